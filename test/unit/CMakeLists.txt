# Each test_NAME.c is one program. Every other .c here is a helper that all of them may use.

pkg_check_modules(CHECK REQUIRED QUIET IMPORTED_TARGET check)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS *.c)
list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")

add_library(unit STATIC ${helpers})
target_link_libraries(unit PUBLIC postern_lib PkgConfig::CHECK)
target_compile_definitions(unit PRIVATE POSTERN_FIXTURES="${PROJECT_SOURCE_DIR}/test/fixtures")

# The library of the highest room that SOURCE includes. Linking no more than that lets a test be
# built while the rooms above are being changed.
function(highest_library source result)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(STRINGS ${source} includes REGEX "^#include \"proxy/")
    set(${result} postern_lib PARENT_SCOPE)
    foreach(room IN LISTS ROOMS)
        if(includes MATCHES "\"proxy/${room}/")
            set(${result} postern_${room} PARENT_SCOPE)
        endif()
    endforeach()
endfunction()

foreach(source IN LISTS tests)
    cmake_path(GET source STEM name)
    highest_library(${source} library)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE unit ${library})
    add_test(NAME ${name} COMMAND ${name})
endforeach()
