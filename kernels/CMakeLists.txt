set(isa_sources cpu/stages.c cpu/walk.c cpu/overlay/lanes.c cpu/quant/lanes.c)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^cuda/")
list(REMOVE_ITEM sources ${isa_sources})
add_library(kernels STATIC ${sources})
target_link_libraries(kernels PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# The stages once more, for an instruction set. Only these files get that set's flags.
function(add_isa name)
  add_library(stages_${name} OBJECT ${isa_sources})
  target_compile_definitions(stages_${name} PRIVATE
    LANES_HEADER="kernels/lanes/${name}.h" ISA_NAME=${name})
  target_compile_options(stages_${name} PRIVATE ${ARGN})
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:stages_${name}>)
endfunction()

add_isa(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_isa(avx2 -mavx2 -mfma -mf16c)
  # The warning is for gcc's own macros, at -O0.
  add_isa(avx512 -mavx512f -mavx512dq -mavx512bw -mfma -Wno-sign-conversion)
  # gcc 14's check for use after return moves locals to frames that lack 64-byte alignment, and still
  # writes them with aligned stores. The other instruction sets keep that check on the same source.
  if(TENSORWELL_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_compile_options(stages_avx512 PRIVATE --param=asan-use-after-return=0)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_isa(neon)
endif()

# A program links `gpu` beside `kernels`; the tests link the same host code to a stand-in runtime.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS cuda/*.c)
list(FILTER gpu_sources EXCLUDE REGEX "/cuda/(absent|driver)\\.c$")
set(GPU_SOURCES ${gpu_sources} PARENT_SCOPE)
if(WITH_CUDA)
  add_library(gpu OBJECT ${gpu_sources} cuda/driver.c cuda/kernels.cu cuda/quant/kernels.cu
    cuda/overlay/kernels.cu)
  target_include_directories(gpu SYSTEM PUBLIC ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
else()
  add_library(gpu OBJECT cuda/absent.c)
endif()
target_link_libraries(gpu PUBLIC kernels)
