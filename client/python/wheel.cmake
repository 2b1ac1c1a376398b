# The extension, as both of pip's builds put it in their wheel. First set `engine_root`.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(${CMAKE_CURRENT_LIST_DIR}/extension.cmake)
add_extension(extension gpu)
install(TARGETS extension LIBRARY DESTINATION tensorwell COMPONENT wheel)
