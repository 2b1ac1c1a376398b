# Joins the browser page into one document, and hashes its parts for its content security policy.
include(${CMAKE_CURRENT_LIST_DIR}/embed.cmake)

# Sets a variable to "sha256-" and the text's digest in base64, which CMake lacks.
function(policy_hash variable text)
  set(alphabet "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  string(REGEX MATCHALL "..." triples "${hex}00") # three hex digits make two characters
  set(digest "")
  foreach(triple ${triples})
    foreach(shift 6 0)
      math(EXPR place "(0x${triple} >> ${shift}) & 63")
      string(SUBSTRING ${alphabet} ${place} 1 character)
      string(APPEND digest ${character})
    endforeach()
  endforeach()
  string(SUBSTRING ${digest} 0 43 digest)
  set(${variable} "sha256-${digest}=" PARENT_SCOPE)
endfunction()

# Writes page.inc and page_hashes.h. The style and the scripts go in the document's empty <style>
# and <script>. The scripts become one module, in the order given, and so share their names.
function(embed_page)
  cmake_parse_arguments(PARSE_ARGV 0 page "" "DOCUMENT;STYLE" SCRIPTS)
  read_sources(document ${page_DOCUMENT})
  read_sources(style ${page_STYLE})
  read_sources(script ${page_SCRIPTS})
  string(REPLACE "</style>" "${style}</style>" document "${document}")
  string(REPLACE "</script>" "${script}</script>" document "${document}")
  embed_text(page.inc "${document}")
  policy_hash(style_hash "${style}")
  policy_hash(script_hash "${script}")
  file(CONFIGURE OUTPUT page_hashes.h CONTENT
    "#define PAGE_STYLE_HASH \"${style_hash}\"\n#define PAGE_SCRIPT_HASH \"${script_hash}\"\n")
endfunction()
