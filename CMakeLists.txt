cmake_minimum_required(VERSION 3.22)
project(tensorwell VERSION 2.0.0 LANGUAGES C
  DESCRIPTION "Reproducible random tensors, from CPU and CUDA kernels")

option(TENSORWELL_CUDA "Build the CUDA back end if nvcc is found; REQUIRED insists" ON)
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

include(cmake/dependencies.cmake)
add_subdirectory(proto)
add_subdirectory(daemon)
add_subdirectory(client)
add_subdirectory(systemd)
include(cmake/package.cmake)

if(SKBUILD) # pip is building, from pyproject.toml
  set(engine_root ${PROJECT_SOURCE_DIR})
  include(client/python/wheel.cmake)
  install(TARGETS tensorwell tensorwelld DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  # `man` looks beside each folder of PATH.
  install(FILES docs/man/tensorwell.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1 COMPONENT wheel)
  install(FILES docs/man/tensorwelld.8 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man8 COMPONENT wheel)
endif()

if(TENSORWELL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
