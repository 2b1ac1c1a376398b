set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(standin OBJECT ${GPU_SOURCES} standin/curand.c standin/kernels.c standin/runtime.c)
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
