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
  folders/checkpoint.c
  folders/confinement.c
  folders/dataset.c
  folders/dataset_arrays.c
  folders/dataset_fields.c
  folders/dataset_format.c
  folders/dataset_output.c
  folders/dataset_parquet.c
  folders/dataset_tar.c
  folders/folder.c
  folders/globs.c
  folders/inheritance.c
  folders/levels.c
  folders/manifest.c
  folders/manifest_parts.c
  folders/manifest_warnings.c
  folders/own_file.c
  folders/recipe.c
  folders/recipe_files.c
  folders/resolver.c
  folders/shard.c
  folders/watch.c
  folders/zarr.c
  folders/zarr_array.c
  folders/zarr_chunk.c
  formats/dispatch.c
  formats/element.c
  formats/json_output.c
  formats/json_scan.c
  formats/npy.c
  formats/npy_descr.c
  formats/output.c
  formats/parquet.c
  formats/protobuf_tensor.c
  formats/python_literal.c
  formats/safetensors.c
  formats/safetensors_read.c
  formats/stored_tensor.c
  formats/tar.c
  formats/tensor_output.c
  formats/thrift.c
  program/device_list.c
  program/environment.c
  program/file.c
  program/flags.c
  program/log.c
  program/modes.c
  program/token.c
  wire/json.c
  wire/json_build.c
  wire/json_parse.c
  wire/json_tree.c
  wire/problem.c
  wire/protobuf.c
)
target_link_libraries(proto PUBLIC spec messages PkgConfig::jansson PkgConfig::libxxhash)

install(FILES tensorwell.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorwell)
