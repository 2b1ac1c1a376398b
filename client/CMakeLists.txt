add_library(cli OBJECT cli/get.c cli/main.c cli/preview.c cli/sink.c cli/source.c)
target_link_libraries(cli PUBLIC proto)

add_executable(tensorwell)
target_link_libraries(tensorwell PRIVATE cli gpu)
install(TARGETS tensorwell)
