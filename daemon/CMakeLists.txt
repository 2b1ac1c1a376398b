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
    page/form.js
    page/tensor.js
    page/folders.js
    page/main.js
)

add_library(daemon STATIC
  http/body.c
  http/bypass.c
  http/certificate.c
  http/conditions.c
  http/connections.c
  http/cross_origin.c
  http/exchange.c
  http/framing.c
  http/http.c
  http/presence.c
  http/reply_output.c
  http/transaction.c
  listener.c
  metrics.c
  options.c
  origins.c
  routes/catalogue.c
  routes/checkpoint.c
  routes/health.c
  routes/hub.c
  routes/info.c
  routes/key_schema.c
  routes/manifest_cache.c
  routes/manifest_file.c
  routes/metrics.c
  routes/openapi.c
  routes/page.c
  routes/routes.c
  routes/s3.c
  routes/s3_access.c
  routes/s3_listing.c
  routes/s3_query.c
  routes/s3_signature.c
  routes/s3_subresource.c
  routes/s3_xml.c
  routes/tensor.c
  routes/zarr.c
  secrets.c
  share/buffers.c
  share/peer.c
  share/share.c
  shortage.c
  watchdog.c
)
target_include_directories(daemon PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(daemon PUBLIC
  proto PkgConfig::gnutls PkgConfig::libmicrohttpd PkgConfig::libsystemd)

add_executable(tensorwelld main.c)
target_link_libraries(tensorwelld PRIVATE daemon gpu)
install(TARGETS tensorwelld)
