# The engine alone, for `pip install ./client/python`. The top-level CMakeLists.txt builds the wheel
# that also has the programs.
cmake_minimum_required(VERSION 3.22)
project(tensorwell VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C)

if(IS_DIRECTORY ${PROJECT_SOURCE_DIR}/engine)
  set(engine_root ${PROJECT_SOURCE_DIR}/engine) # in an sdist
else()
  cmake_path(SET engine_root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
endif()

option(TENSORWELL_CUDA "As in the top-level CMakeLists.txt" ON)

find_package(Threads REQUIRED)
include(GNUInstallDirs)
include(${engine_root}/cmake/flags.cmake)
include(${engine_root}/cmake/cuda.cmake)

add_subdirectory(${engine_root}/kernels kernels EXCLUDE_FROM_ALL)
add_subdirectory(${engine_root}/proto/spec spec EXCLUDE_FROM_ALL)
add_subdirectory(${engine_root}/client/engine api EXCLUDE_FROM_ALL)
include(wheel.cmake)
