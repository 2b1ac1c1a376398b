# kernels/, the parser and `emit` alone, with the project's own flags, for any compiler and architecture.
cmake_minimum_required(VERSION 3.22)
project(pinned VERSION 0 LANGUAGES C)

option(EMULATE_AVX512 "Compile the AVX-512 lanes through SIMDe, for a processor with only AVX2" OFF)
include(../../cmake/flags.cmake)
find_package(Threads REQUIRED)
add_subdirectory(../../kernels kernels)
add_subdirectory(../../proto/spec spec)

if(EMULATE_AVX512)
  get_target_property(options stages_avx2 COMPILE_OPTIONS)
  set_target_properties(stages_avx512 PROPERTIES
    COMPILE_OPTIONS "${options};-Wno-psabi;-include;${CMAKE_CURRENT_SOURCE_DIR}/emulation.h")
  target_compile_definitions(kernels PRIVATE EMULATE_AVX512)
  foreach(stages stages_avx2 stages_avx512)
    target_compile_definitions(${stages} PRIVATE LANES_NOT_INLINED)
  endforeach()
endif()

add_executable(emit emit.c)
target_link_libraries(emit PRIVATE spec gpu)
