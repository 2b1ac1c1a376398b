# Finds nvcc, and sets WITH_CUDA.
set(WITH_CUDA OFF)
if(TENSORWELL_CUDA)
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
endif()

if(TENSORWELL_CUDA AND CMAKE_CUDA_COMPILER)
  set(WITH_CUDA ON)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    # Machine code for each family that this nvcc knows, and PTX of the last for those to come.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(family 75 80 90 100 120)
      if(known MATCHES "sm_${family}\n")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${family}-real)
        set(newest ${family})
      endif()
    endforeach()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest}-virtual)
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static) # so that the programs start without a driver
  enable_language(CUDA)
  # The bytes depend on these: no operation may be fused or approximated, nor a subnormal flushed.
  set(cuda_flags --fmad=false --ftz=false --prec-div=true --prec-sqrt=true)
  list(APPEND cuda_flags --threads=0 -Xfatbin=-compress-all) # a fifth of the size
  if(TENSORWELL_WERROR)
    list(APPEND cuda_flags --Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
  message(STATUS "Tensorwell: CUDA for ${CMAKE_CUDA_ARCHITECTURES}")
else()
  message(STATUS "Tensorwell: building without CUDA, for the CPU only")
endif()
