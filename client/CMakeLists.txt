file(GLOB sources CONFIGURE_DEPENDS lib/*.c)
add_library(client OBJECT ${sources})
target_link_libraries(client PUBLIC
  messages PkgConfig::libcurl PkgConfig::jansson Threads::Threads ${CMAKE_DL_LIBS})

add_library(libtensorwell SHARED)
target_link_libraries(libtensorwell PRIVATE client)
publish_library(libtensorwell tensorwell lib/tensorwell.h "Client of the Tensorwell daemon")

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
foreach(shell bash zsh)
  read_sources(script cli/completion.${shell})
  embed_text(completion_${shell}.inc "${script}")
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.c disk/*.c verify/*.c)
add_library(cli OBJECT ${sources})
target_include_directories(cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cli PUBLIC proto PkgConfig::fuse3)

add_executable(tensorwell)
target_link_libraries(tensorwell PRIVATE cli client gpu)

install(TARGETS tensorwell)

# bash-completion looks for a file with the program's name.
foreach(program tensorwell tensorwelld)
  install(FILES cli/completion.bash RENAME ${program}
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()
# Debian's zsh reads one folder under /usr and another under /usr/local. The prefix can still
# change at `cmake --install`.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
    set(zsh_folder vendor-completions)
  endif()
]])
install(FILES cli/completion.zsh RENAME _tensorwell
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder})
