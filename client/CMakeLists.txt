file(GLOB sources CONFIGURE_DEPENDS lib/*.c)
add_library(client OBJECT ${sources})
target_link_libraries(client PUBLIC
  messages PkgConfig::libcurl PkgConfig::jansson Threads::Threads ${CMAKE_DL_LIBS})

add_library(libtensorwell SHARED)
target_link_libraries(libtensorwell PRIVATE client)
publish_library(libtensorwell tensorwell lib/tensorwell.h "Client of the Tensorwell daemon")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.c disk/*.c verify/*.c)
add_library(cli OBJECT ${sources})
target_link_libraries(cli PUBLIC proto PkgConfig::fuse3)

add_executable(tensorwell)
target_link_libraries(tensorwell PRIVATE cli client gpu)

install(TARGETS tensorwell)
