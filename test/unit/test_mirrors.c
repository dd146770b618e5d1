#include "proxy/config/mirrors.h"

#include <stdlib.h>

#include "lib/file.h"
#include "test/unit/scratch.h"
#include "test/unit/unit.h"

#define SOURCES "etc/apt/sources.list"

static const struct {
    enum package_tool tool;
    const char *urls;     /* each followed by a space */
    const char *files[6]; /* a path, its text, and so on */
} cases[] = {
    {TOOL_NPM, "", {0}},
    {TOOL_NPM,
     "https://b.example/x ",
     {"home/.npmrc",
      "\xef\xbb\xbfregistry=https://a.example\r\n registry = \"https://b.example/x/\" ; ours\r\n"
      "@acme:registry=https://c.example\r\n;registry=https://d.example\r\n",
      "etc/npmrc", "registry=https://e.example"}},
    {TOOL_NPM,
     "https://e.example/ ",
     {"home/.npmrc", "fund=false", "etc/npmrc", "registry=https://e.example"}},
    {TOOL_NPM, "https://a.example/t/team ", {"etc/npmrc", "registry=https://a.example/t/team"}},
    {TOOL_APT, "", {SOURCES, "# deb http://a.example/debian stable main\ndeb file:/srv ./"}},
    {TOOL_APT,
     "http://a.example/debian https://b.example:8443/r ",
     {SOURCES,
      "# caf\xe9\ndeb [arch=amd64 signed-by=/k] http://a.example/debian stable main # "
      "http://c.example\n"
      "deb-src\thttp://a.example/debian/ stable main\n",
      SOURCES ".d/b.list", "deb https://u:p@ss@b.example:8443/r ./", SOURCES ".d/c.list.save",
      "deb http://c.example ./"}},
    {TOOL_APT,
     "http://a.example/x http://b.example/y http://d.example/z ",
     {SOURCES ".d/a.sources",
      "Types: deb\n# http://c.example\nURIs: http://a.example/x\n http://b.example/y\n"
      "X-Home: http://c.example\n\n\nURIs: http://c.example\nEnabled: no\n\n"
      "uris: mirror+file:///etc/apt/m.list",
      "etc/apt/m.list", "http://d.example/z\tpriority:1\n"}},
    {TOOL_CONDA, "", {"home/.condarc", "channels: [conda-forge, defaults]"}},
    {TOOL_CONDA,
     "https://a.example/conda-forge ",
     {"etc/conda/.condarc", "channel_alias: https://a.example/"}},
    {TOOL_CONDA,
     "https://a.example/c/bio https://b.example/t/*/own ",
     {"home/.condarc", "channel_alias: https://a.example/c\n"
                       "channels: [bio, nodefaults, 'https://b.example/t/secret/own']"}},
};

TEST_EACH(a_tools_own_files_name_its_mirrors, COUNT_OF(cases))
{
    scratch_enter();
    clearenv();
    setenv("HOME", "home", 1);
    const char *const *files = cases[row].files;
    for (size_t i = 0; i < COUNT_OF(cases[row].files) && files[i] != NULL; i += 2) {
        struct error error;
        char *parent = file_parent(files[i]);
        ck_assert(file_make_dirs(parent, 0700, &error));
        free(parent);
        scratch_write(files[i], span_of(files[i + 1]));
    }
    struct arena *arena = arena_new();
    struct mirrors mirrors = mirrors_find(cases[row].tool, ".", arena);
    const char *urls = "";
    for (size_t i = 0; i < mirrors.count; i++)
        urls = arena_printf(arena, "%s%s ", urls, mirrors.urls[i]);
    ck_assert_str_eq(urls, cases[row].urls);
    arena_free(arena);
}
