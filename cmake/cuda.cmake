# Finds nvcc, and sets WITH_CUDA. `gpus_from` names the setting that chose the architectures.
include(${CMAKE_CURRENT_LIST_DIR}/architectures.cmake)

set(gpus_help "The GPUs to compile for: all, host, or a list as for CMAKE_CUDA_ARCHITECTURES")
if(SKBUILD) # each architecture adds to the time that pip takes
  set(TENSORWELL_GPUS host CACHE STRING ${gpus_help})
else()
  set(TENSORWELL_GPUS all CACHE STRING ${gpus_help})
endif()
if(NOT "$ENV{CUDAARCHS}" STREQUAL "")
  set(TENSORWELL_GPUS "$ENV{CUDAARCHS}" CACHE STRING ${gpus_help} FORCE)
  # Otherwise CMake caches it as CMAKE_CUDA_ARCHITECTURES, which no preset resets.
  unset(ENV{CUDAARCHS})
endif()

set(WITH_CUDA OFF)
if(TENSORWELL_CUDA)
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
endif()

if(TENSORWELL_CUDA AND CMAKE_CUDA_COMPILER)
  set(WITH_CUDA ON)
  set(gpus_from "TENSORWELL_GPUS=${TENSORWELL_GPUS}")
  if(DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(gpus_from CMAKE_CUDA_ARCHITECTURES)
  elseif(TENSORWELL_GPUS STREQUAL "all")
    all_architectures(CMAKE_CUDA_ARCHITECTURES)
  elseif(TENSORWELL_GPUS STREQUAL "host")
    host_architectures(CMAKE_CUDA_ARCHITECTURES)
    # Other hosts may share pip's environment. Their driver can compile this PTX for any GPU.
    if(SKBUILD AND NOT 75 IN_LIST CMAKE_CUDA_ARCHITECTURES)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 75-virtual)
    endif()
  else()
    set(CMAKE_CUDA_ARCHITECTURES ${TENSORWELL_GPUS})
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static) # so that the programs start without a driver
  enable_language(CUDA)
  # The bytes depend on these: no operation may be fused or approximated, nor a subnormal flushed.
  set(cuda_flags --fmad=false --ftz=false --prec-div=true --prec-sqrt=true)
  list(APPEND cuda_flags --threads=0 -Xfatbin=-compress-all) # a fifth of the size
  if(TENSORWELL_WERROR)
    # Emulation checks the other uses of local memory, kernel by kernel.
    list(APPEND cuda_flags --Werror=all-warnings -Xptxas=--warn-on-spills)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
  message(STATUS "Tensorwell: CUDA for ${CMAKE_CUDA_ARCHITECTURES}, from ${gpus_from}, "
    "with nvcc ${CMAKE_CUDA_COMPILER_VERSION}")
elseif(TENSORWELL_CUDA STREQUAL "REQUIRED")
  message(FATAL_ERROR "CUDA needs nvcc: on PATH, in /usr/local/cuda/bin or named by CUDACXX")
else()
  message(STATUS "Tensorwell: building without CUDA, for the CPU only")
endif()
