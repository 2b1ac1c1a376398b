# Compiler flags for every C file.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
include_directories(${root})
add_compile_definitions(_GNU_SOURCE TENSORWELL_VERSION="${PROJECT_VERSION}")

# The bytes depend on the first two: no operation may be fused, reordered or approximated.
set(c_flags -fno-fast-math -ffp-contract=off -fno-math-errno
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(TENSORWELL_WERROR)
  list(APPEND c_flags -Werror)
endif()
if(TENSORWELL_SANITIZE)
  list(APPEND c_flags -fsanitize=${TENSORWELL_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_compile_definitions(LANES_NOT_INLINED)
  add_link_options(-fsanitize=${TENSORWELL_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
