# The benchmark's origin and load, on postern's own streams and codecs. test/bench/run builds them.
cmake_minimum_required(VERSION 3.25)
project(traffic LANGUAGES C)

set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_subdirectory(../../.. postern EXCLUDE_FROM_ALL)
foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value DIRECTORY ../../.. ${property})
    set_property(DIRECTORY PROPERTY ${property} ${value})
endforeach()

link_libraries(postern_http)
add_executable(origin origin.c content.c)
add_executable(load load.c dial.c content.c)
