# Each FOLDER/test_NAME.c is one program. The .c files here are helpers that all of them may use.

pkg_check_modules(CHECK REQUIRED QUIET IMPORTED_TARGET check)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS test_*.c)
if(POSTERN_SANITIZE STREQUAL "thread") # these start none
    list(FILTER tests EXCLUDE REGEX "/unit/(config/|http/|model/|payload/|policy/|test_presets)")
endif()
file(GLOB helpers CONFIGURE_DEPENDS *.c)
list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")

add_library(unit STATIC ${helpers})
target_link_libraries(unit PUBLIC postern_lib PkgConfig::CHECK)
# For stall.c.
target_link_options(unit PUBLIC LINKER:--wrap=job_thread_take,-u,__wrap_job_thread_take)
target_compile_definitions(unit PRIVATE POSTERN_FIXTURES="${PROJECT_SOURCE_DIR}/test/fixtures")

foreach(source IN LISTS tests)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE unit ${highest})
    add_test(NAME ${name} COMMAND ${name})
endforeach()
