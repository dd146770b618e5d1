# Builds report.html, report.css and report.js into the program, as proxy/forensics/report.h says.

set(page_parts "")
foreach(kind IN ITEMS html css js)
    set(path ${CMAKE_CURRENT_LIST_DIR}/report.${kind})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND page_parts "const struct span report_${kind} = SPAN_INIT(\"${bytes}\");\n")
endforeach()

file(CONFIGURE OUTPUT report_page.c @ONLY CONTENT [[
#include "proxy/forensics/report.h"

@page_parts@]])
target_sources(postern_forensics PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.c)
