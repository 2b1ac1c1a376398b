set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(standin OBJECT ${GPU_SOURCES} standin/curand.c standin/kernels.c standin/runtime.c
  standin/threads.c)
target_link_options(standin PUBLIC LINKER:--wrap=dlsym)
target_include_directories(standin PUBLIC standin)
target_link_libraries(standin PUBLIC kernels)

add_executable(tensorwelld-standin ${PROJECT_SOURCE_DIR}/daemon/main.c)
target_link_libraries(tensorwelld-standin PRIVATE daemon standin)

# What a client loads in place of NVIDIA's driver, given LD_LIBRARY_PATH.
add_library(standin_driver SHARED standin/driver.c)
set_target_properties(standin_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/driver)

add_executable(tensorwell-standin)
target_link_libraries(tensorwell-standin PRIVATE cli client standin)

pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
add_library(support OBJECT support/support.c)
target_link_libraries(support PUBLIC proto PkgConfig::cmocka)

# Each test_NAME.c in the folders that mirror the source is the program test_NAME, and the test NAME.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS client/test_*.c daemon/test_*.c kernels/test_*.c
  proto/test_*.c)
list(FILTER sources EXCLUDE REGEX "test_rejection\\.c$")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "^test_" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE support standin)
  add_test(NAME ${name} COMMAND ${program})
endforeach()
foreach(name api callers strided)
  target_link_libraries(test_${name} PRIVATE engine_api)
endforeach()

# It compiles the stages itself, to give them its own words.
foreach(isa scalar avx2 avx512 neon)
  if(TARGET stages_${isa})
    add_executable(test_rejection-${isa} kernels/generators/test_rejection.c)
    foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS)
      set_property(TARGET test_rejection-${isa} PROPERTY ${property}
        $<TARGET_PROPERTY:stages_${isa},${property}>)
    endforeach()
    target_link_libraries(test_rejection-${isa} PRIVATE support standin)
    add_test(NAME rejection-${isa} COMMAND test_rejection-${isa})
    set_tests_properties(rejection-${isa} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()

# The reference for our own XXH3. It is all in its header, so nothing is linked.
target_compile_definitions(test_parser PRIVATE XXH_INLINE_ALL)

set_tests_properties(specs PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# The locales that test_parser runs in.
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
add_test(NAME locale-de COMMAND localedef -i de_DE -f UTF-8 ${locales}/de_DE.UTF-8)
add_test(NAME locale-tr COMMAND localedef -i tr_TR -f ISO-8859-9 ${locales}/tr_TR.ISO-8859-9)
set_tests_properties(locale-de locale-tr PROPERTIES FIXTURES_SETUP locales)
set_tests_properties(parser PROPERTIES FIXTURES_REQUIRED locales ENVIRONMENT LOCPATH=${locales})

target_link_options(test_quant PRIVATE LINKER:--wrap=make_values,--wrap=cudaLaunchKernel)
target_link_options(test_scale_table PRIVATE LINKER:--wrap=make_values)
target_link_options(test_screen PRIVATE LINKER:--wrap=make_values)
target_link_options(test_self_test PRIVATE LINKER:--wrap=cudaLaunchKernel)

# The test presets choose by these labels. See CONTRIBUTING.md.
add_test(NAME devices-walk COMMAND test_devices --walk)
set_tests_properties(devices-walk PROPERTIES LABELS "slow;walk" COST 100) # so that it starts first
set_tests_properties(quotient PROPERTIES LABELS slow)
set_tests_properties(api default_env engine job quant scale_table tensor PROPERTIES LABELS threads)

if(NOT TENSORWELL_SANITIZE MATCHES "thread|fuzzer")
  add_executable(tensorwelld-faulty ${PROJECT_SOURCE_DIR}/daemon/main.c standin/faults.c)
  target_link_libraries(tensorwelld-faulty PRIVATE daemon standin)
  set_source_files_properties(standin/faults.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
endif()

# Only the preset `fuzz` has libFuzzer to link it with.
add_library(fuzz_targets OBJECT fuzz/targets.c)
target_link_libraries(fuzz_targets PUBLIC daemon)
if(TENSORWELL_SANITIZE MATCHES "fuzzer")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets gpu -fsanitize=fuzzer)
endif()

add_executable(probe support/probe.c)
target_link_libraries(probe PRIVATE proto)

# What scripts/gpu-check runs. The same test on the stand-in shows that the test itself works.
add_executable(emit pinned/emit.c)
target_link_libraries(emit PRIVATE spec gpu)
add_executable(emit-standin pinned/emit.c)
target_link_libraries(emit-standin PRIVATE spec standin)
add_executable(shared_buffer ${PROJECT_SOURCE_DIR}/examples/shared_buffer.c)
target_link_libraries(shared_buffer PRIVATE libtensorwell ${CMAKE_DL_LIBS})
add_executable(test_kernels-standin gpu/test_kernels.c)
target_link_libraries(test_kernels-standin PRIVATE support standin)
add_test(NAME kernels-standin COMMAND test_kernels-standin --small)
if(WITH_CUDA)
  add_executable(test_kernels gpu/test_kernels.c)
  target_link_libraries(test_kernels PRIVATE support gpu)
  add_test(NAME kernels-gpu COMMAND test_kernels)
  set_tests_properties(kernels-gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

include(python.cmake)
add_subdirectory(emulation)
