# The parser. With `kernels` it needs only libc, to build and to run, as libtensorwell-engine
# and the Python package must.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(spec STATIC ${sources})
target_link_libraries(spec PUBLIC kernels)
