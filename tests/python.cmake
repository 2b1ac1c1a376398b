# The Python package as the tests import it: links to its sources, beside the extension. It is in
# BUILD/python, and on the stand-in CUDA runtime in BUILD/python-standin.
set(TENSORWELL_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH
  "A Python that has tests/requirements, for which to build the extension")

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/client/python/src/tensorwell/*.py*
  ${PROJECT_SOURCE_DIR}/client/python/src/tensorwell/py.typed
  ${PROJECT_SOURCE_DIR}/client/python/src/tensorwell/_sharing
  ${PROJECT_SOURCE_DIR}/client/python/src/tensorwell/model)
foreach(folder python python-standin)
  set(package ${PROJECT_BINARY_DIR}/${folder}/tensorwell)
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/client/python/src/tensorwell_pytest ${package}_pytest
    SYMBOLIC)
  file(GLOB links ${package}/*)
  foreach(link IN LISTS links)
    if(NOT EXISTS ${link}) # its source has moved
      file(REMOVE ${link})
    endif()
  endforeach()
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
  endforeach()
endforeach()

# scripts/bench and scripts/gpu-check configure the tests on hosts that have no such Python.
execute_process(COMMAND ${TENSORWELL_PYTHON} -c
  "import importlib.metadata as m; m.version('apache-tvm-ffi')" RESULT_VARIABLE status ERROR_QUIET)
if(NOT status EQUAL 0)
  message(STATUS "Tensorwell: no Python extension until `scripts/deps test` has set up .venv")
  return()
endif()
# These runtimes must be in the program itself, which Python is not built for.
if(TENSORWELL_SANITIZE MATCHES "thread|fuzzer")
  return()
endif()

set(Python_EXECUTABLE ${TENSORWELL_PYTHON})
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(engine_root ${PROJECT_SOURCE_DIR})
include(${PROJECT_SOURCE_DIR}/client/python/extension.cmake)

# What scripts/python_tables.py reads.
add_executable(python_tables ${PROJECT_SOURCE_DIR}/scripts/python_tables.c)
target_include_directories(python_tables SYSTEM PRIVATE ${tvm_ffi}/3rdparty/dlpack/include)
target_link_libraries(python_tables PRIVATE spec gpu)

# pytest itself imports this one, and would abort without the sanitizer's runtime preloaded.
if(NOT TENSORWELL_SANITIZE)
  add_extension(python-engine gpu)
  set_target_properties(python-engine PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tensorwell)
endif()
add_extension(python-engine-standin standin)
target_sources(python-engine-standin PRIVATE ${CMAKE_CURRENT_LIST_DIR}/standin/python.c)
set_target_properties(python-engine-standin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python-standin/tensorwell)
