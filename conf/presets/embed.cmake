# Builds each NAME.yaml of this folder into the program, as preset_files in proxy/config/presets.h.

file(GLOB preset_paths CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preset_paths})

set(preset_rows "")
foreach(path IN LISTS preset_paths)
    cmake_path(GET path STEM name)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND preset_rows "    {\"${name}\", SPAN_INIT(\"${bytes}\")},\n")
endforeach()

file(CONFIGURE OUTPUT preset_files.c @ONLY CONTENT [[
#include "proxy/config/presets.h"

const struct preset_file preset_files[] = {
@preset_rows@    {0},
};
]])
target_sources(postern_config PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/preset_files.c)
