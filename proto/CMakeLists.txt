find_program(PROTOC protoc REQUIRED)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/tensorwell.pb-c.c)
add_custom_command(
  OUTPUT ${generated} ${CMAKE_CURRENT_BINARY_DIR}/tensorwell.pb-c.h
  COMMAND ${PROTOC} --c_out=${CMAKE_CURRENT_BINARY_DIR} -I${CMAKE_CURRENT_SOURCE_DIR} tensorwell.proto
  DEPENDS tensorwell.proto)
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
add_library(messages STATIC ${generated})
target_include_directories(messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(messages PUBLIC PkgConfig::libprotobuf-c)

add_library(proto STATIC
  axes.c checkpoint.c element.c file.c flags.c form.c headers.c json.c json_output.c keys.c
  manifest.c number.c output.c problem.c protobuf.c request.c stored.c text.c token.c words.c
  zarr.c zarr_chunk.c)
target_link_libraries(proto PUBLIC kernels messages PkgConfig::jansson PkgConfig::libxxhash)

install(FILES tensorwell.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorwell)
