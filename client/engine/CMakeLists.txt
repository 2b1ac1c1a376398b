# The engine in a user's process. Link it beside `gpu`, or beside the tests' stand-in.
add_library(engine_api OBJECT library.c process.c)
target_link_libraries(engine_api PUBLIC spec)

# The Python package's build has its own use for those objects, and installs no library.
if(COMMAND publish_library)
  add_library(libtensorwell-engine SHARED escape.c)
  target_link_libraries(libtensorwell-engine PRIVATE engine_api gpu)
  # Its worker threads outlive any dlclose, so its code must too.
  target_link_options(libtensorwell-engine PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
  if(WITH_CUDA) # nvcc's host code calls the C++ runtime
    target_link_options(libtensorwell-engine PRIVATE -static-libstdc++ -static-libgcc)
  endif()
  publish_library(libtensorwell-engine tensorwell-engine tensorwell_engine.h
    "Tensorwell's reproducible random tensors, made in the caller's process")
endif()
