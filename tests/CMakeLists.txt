set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(standin OBJECT ${GPU_SOURCES} standin/kernels.c standin/runtime.c)
target_include_directories(standin PUBLIC standin)
target_link_libraries(standin PUBLIC kernels)

add_executable(tensorwelld-standin ${PROJECT_SOURCE_DIR}/daemon/main.c)
target_link_libraries(tensorwelld-standin PRIVATE daemon standin)
