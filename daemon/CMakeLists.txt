include(${PROJECT_SOURCE_DIR}/cmake/page.cmake)

read_sources(openapi routes/openapi.json)
embed_text(openapi.inc "${openapi}")
embed_page(
  DOCUMENT page/page.html
  STYLE page/page.css
  SCRIPTS
    page/dom.js
    page/text.js
    page/daemon.js
    page/download.js
    page/sampling.js
    page/values.js
    page/heat_map.js
    page/histogram.js
    page/snippets.js
    page/folder_snippets.js
    page/code_panel.js
    page/form.js
    page/tensor.js
    page/folders.js
    page/main.js
)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources main.c)
add_library(daemon STATIC ${sources})
target_include_directories(daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(daemon PUBLIC
  proto PkgConfig::gnutls PkgConfig::libmicrohttpd PkgConfig::libsystemd)

add_executable(tensorwelld main.c)
target_link_libraries(tensorwelld PRIVATE daemon gpu)
install(TARGETS tensorwelld)
