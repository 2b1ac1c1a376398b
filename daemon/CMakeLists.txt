add_library(daemon STATIC
  conditions.c exchange.c http.c listener.c options.c route_info.c route_tensor.c routes.c
  stream.c)
target_link_libraries(daemon PUBLIC proto PkgConfig::libmicrohttpd)

add_executable(tensorwelld main.c)
target_link_libraries(tensorwelld PRIVATE daemon gpu)
install(TARGETS tensorwelld)
