# What scripts/gpu-emulate builds; none of it is part of `all`. See CONTRIBUTING.md.
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The real launch code and the stand-in runtime, without the stand-in's kernels.
get_target_property(standin_sources standin SOURCES)
list(FILTER standin_sources EXCLUDE REGEX "standin/kernels\\.c$")
list(TRANSFORM standin_sources PREPEND ../ REGEX "^standin/")
add_library(emulator OBJECT ${standin_sources} emulator.c registry.c)
target_include_directories(emulator PUBLIC ../standin)
target_link_libraries(emulator PUBLIC kernels)
target_link_options(emulator PUBLIC $<TARGET_PROPERTY:standin,INTERFACE_LINK_OPTIONS>
  LINKER:--wrap=cudaLaunchKernel,--wrap=gpu_launch,--wrap=gpu_launch_bytes
  LINKER:--wrap=gpu_launch_strided)

add_library(machine STATIC
  machine/arithmetic.c machine/formats.c machine/integers.c machine/memory.c)
target_compile_options(machine PRIVATE -frounding-math)

if(NOT WITH_CUDA)
  return()
endif()

get_target_property(cuda_sources gpu SOURCES)
list(FILTER cuda_sources INCLUDE REGEX "\\.cu$")
list(TRANSFORM cuda_sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/ REGEX "^[^/]")

# nvcc also takes flags from these two, where neither the build tool nor a compiler cache looks.
set(hidden_flags "$ENV{NVCC_PREPEND_FLAGS}$ENV{NVCC_APPEND_FLAGS}")

# Sources with the product's own flags, for one architecture. NAME.objects lists the result.
function(add_nvcc_output name architecture)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES ${architecture}
    COMPILE_OPTIONS $<TARGET_PROPERTY:gpu,COMPILE_OPTIONS>
    COMPILE_DEFINITIONS $<TARGET_PROPERTY:gpu,COMPILE_DEFINITIONS>)
  if(hidden_flags)
    string(MD5 digest "${hidden_flags}")
    target_compile_definitions(${name} PRIVATE NVCC_ENVIRONMENT_${digest})
    set_target_properties(${name} PROPERTIES CUDA_COMPILER_LAUNCHER "")
  endif()
  file(GENERATE OUTPUT ${name}.objects CONTENT "$<TARGET_OBJECTS:${name}>")
endfunction()

# Where the product is compiled for an architecture, its own objects are the ones to emulate.
set(product_objects "$<FILTER:$<TARGET_OBJECTS:gpu>,INCLUDE,\\.cu\\.o$>")
foreach(architecture 75-virtual 80-virtual 89-virtual 90 100-virtual 120-virtual)
  string(REPLACE -virtual "" number ${architecture}) # the counts need sm_90's machine code too
  if(architecture IN_LIST CMAKE_CUDA_ARCHITECTURES AND NOT hidden_flags)
    add_custom_target(nvcc_${number} DEPENDS gpu)
    file(GENERATE OUTPUT nvcc_${number}.objects CONTENT "${product_objects}")
  else()
    add_nvcc_output(nvcc_${number} ${architecture} ${cuda_sources})
  endif()
endforeach()
add_nvcc_output(nvcc_probes 90 probes.cu)

string(TOUPPER ${CMAKE_BUILD_TYPE} type)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/user_flags.txt
  "${CMAKE_CUDA_FLAGS} ${CMAKE_CUDA_FLAGS_${type}}")

# cuRAND's loops, to count beside ours. They get the flags that cuRAND's users would give them.
add_library(nvcc_peers OBJECT ${PROJECT_SOURCE_DIR}/bench/curand_loops.cu)
set_target_properties(nvcc_peers PROPERTIES CUDA_ARCHITECTURES 90 COMPILE_OPTIONS "")
file(GENERATE OUTPUT nvcc_peers.objects CONTENT "$<TARGET_OBJECTS:nvcc_peers>")

# The host's half of nvcc's output is the same for every architecture. It needs C++'s runtime.
function(add_emulated name source)
  add_executable(${name}-emulated ${source} "${product_objects}")
  target_link_libraries(${name}-emulated PRIVATE support emulator stdc++)
  set_target_properties(${name}-emulated PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)
endfunction()

add_emulated(count count.c)
add_emulated(emit ../pinned/emit.c)
add_emulated(test_callers ../client/engine/test_callers.c)
target_link_libraries(test_callers-emulated PRIVATE engine_api)
add_emulated(test_kernels ../gpu/test_kernels.c)
add_emulated(test_sameness ../kernels/generators/test_sameness.c)
