cmake_minimum_required(VERSION 3.22)
project(tensorwell VERSION 1.1.0 LANGUAGES C
  DESCRIPTION "Reproducible random tensors, from CPU and CUDA kernels")

option(TENSORWELL_CUDA "Build the CUDA back end if nvcc is found" ON)
option(TENSORWELL_ENGINE_ONLY "Build libtensorwell-engine alone, which needs no other library" OFF)
option(TENSORWELL_TESTS "Build the tests and benchmarks" OFF)
option(TENSORWELL_WERROR "Treat warnings as errors" OFF)
set(TENSORWELL_SANITIZE "" CACHE STRING "A list for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/flags.cmake)
include(cmake/cuda.cmake)
include(cmake/library.cmake)

find_package(Threads REQUIRED)
add_subdirectory(kernels)
add_subdirectory(proto/spec)
add_subdirectory(client/engine)
if(TENSORWELL_ENGINE_ONLY)
  return()
endif()

find_package(PkgConfig REQUIRED)
foreach(library fuse3 gnutls jansson libcurl libmicrohttpd libprotobuf-c libsystemd)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)
include(cmake/package.cmake)

if(TENSORWELL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
