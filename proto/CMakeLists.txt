set(generated ${CMAKE_CURRENT_BINARY_DIR}/tensorwell.pb-c.c)
add_custom_command(
  OUTPUT ${generated} ${CMAKE_CURRENT_BINARY_DIR}/tensorwell.pb-c.h
  COMMAND ${PROTOC} --plugin=protoc-gen-c=${PROTOC_GEN_C}
    --c_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} tensorwell.proto
  DEPENDS tensorwell.proto)
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
add_library(messages STATIC ${generated})
target_include_directories(messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(messages PUBLIC PkgConfig::libprotobuf-c)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS folders/*.c formats/*.c manifest/*.c program/*.c wire/*.c)
add_library(proto STATIC ${sources})
target_link_libraries(proto PUBLIC spec messages PkgConfig::jansson)

install(FILES tensorwell.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorwell)
