# Writes a text to the build folder as the bytes of a C array, for #include.
function(embed_text output text)
  string(HEX "${text}" hex)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(CONFIGURE OUTPUT ${output} CONTENT "${bytes}\n")
endfunction()

# Sets a variable to the text of some source files, with a blank line between them. An edit of one
# makes CMake run again.
function(read_sources variable)
  set(all "")
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    if(NOT all STREQUAL "")
      string(APPEND all "\n")
    endif()
    string(APPEND all "${text}")
  endforeach()
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()
