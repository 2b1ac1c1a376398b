add_library(client OBJECT
  lib/address.c lib/client.c lib/fetch.c lib/import.c lib/info.c lib/libcuda.c lib/query.c
  lib/share.c lib/status.c)
target_link_libraries(client PUBLIC
  messages PkgConfig::libcurl PkgConfig::jansson Threads::Threads ${CMAKE_DL_LIBS})

add_library(libtensorwell SHARED)
target_link_libraries(libtensorwell PRIVATE client)
publish_library(libtensorwell tensorwell lib/tensorwell.h "Client of the Tensorwell daemon")

add_library(cli OBJECT
  cli/bench.c cli/byte_damage.c cli/check.c cli/check_files.c cli/check_folder.c cli/check_index.c
  cli/check_manifest.c cli/check_set.c cli/check_spec.c cli/checkpoint.c cli/commands.c
  cli/compare.c cli/crew.c cli/damage.c cli/destination.c cli/drain.c cli/extension.c cli/extents.c
  cli/findings.c cli/findings_json.c cli/findings_text.c cli/get.c cli/input.c cli/loader.c
  cli/local_engine.c cli/lookalike.c cli/ls.c cli/main.c cli/node.c cli/preview.c cli/progress.c
  cli/source.c cli/survey.c cli/tree.c cli/verify.c cli/write.c
  cli/disk/disk_file.c cli/disk/free_space.c cli/disk/inputs.c cli/disk/leftovers.c
  cli/disk/names.c cli/disk/old_bytes.c cli/disk/old_files.c cli/disk/records.c cli/disk/save.c
  cli/disk/signals.c cli/disk/writer.c)
target_link_libraries(cli PUBLIC proto)

add_executable(tensorwell)
target_link_libraries(tensorwell PRIVATE cli client gpu)

install(TARGETS tensorwell)
