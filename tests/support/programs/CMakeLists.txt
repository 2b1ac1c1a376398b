# A user's project, which test_library.py copies out of the checkout.
cmake_minimum_required(VERSION 3.22)
project(probe LANGUAGES C)

find_package(tensorwell 1.0 REQUIRED)

add_executable(probe probe.c)
target_link_libraries(probe PRIVATE tensorwell::tensorwell ${CMAKE_DL_LIBS})
