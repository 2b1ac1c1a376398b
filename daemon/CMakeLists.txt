# The OpenAPI document's fixed part, as the bytes of a C array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(CONFIGURE OUTPUT openapi.inc CONTENT "${bytes}\n")

add_library(daemon STATIC
  buffers.c conditions.c connections.c exchange.c framing.c http.c layouts.c listener.c metrics.c
  options.c peer.c raw_reply.c route_checkpoint.c route_info.c route_openapi.c route_tensor.c
  route_zarr.c routes.c share.c stream.c transaction.c)
target_include_directories(daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(daemon PUBLIC
  proto PkgConfig::gnutls PkgConfig::libmicrohttpd PkgConfig::libsystemd)

add_executable(tensorwelld main.c)
target_link_libraries(tensorwelld PRIVATE daemon gpu)
install(TARGETS tensorwelld)
