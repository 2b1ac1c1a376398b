set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(sweep programs/sweep.c)
target_link_libraries(sweep PRIVATE m)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(sweep PRIVATE -mfma) # the same bits as without, many times sooner
endif()

add_library(mkl_vendor MODULE programs/mkl_vendor.c)
set_target_properties(mkl_vendor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# What scripts/bench runs. The GPU's sections build their own programs.
add_custom_target(benchmarks)
add_dependencies(benchmarks tensorwell tensorwelld libtensorwell mkl_vendor sweep)
if(TARGET python-engine)
  add_dependencies(benchmarks python-engine)
endif()

if(WITH_CUDA)
  add_executable(gpu_rates gpu_rates.c)
  target_link_libraries(gpu_rates PRIVATE proto gpu)
endif()
# Its rates mean nothing; it shows that the program works.
add_executable(gpu_rates-standin gpu_rates.c)
target_link_libraries(gpu_rates-standin PRIVATE proto standin)
add_test(NAME gpu_rates-standin COMMAND gpu_rates-standin 16KiB memset shape=4096 shape=8,8@4,4,64)
