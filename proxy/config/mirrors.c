#include "proxy/config/mirrors.h"

#include <glob.h>
#include <stdlib.h>

#include "lib/file.h"
#include "proxy/config/schema.h"
#include "proxy/config/text.h"

#define SETTINGS_FILE_MAX MIB

const char *const package_tool_names[] = {
    [TOOL_NONE] = "none", [TOOL_NPM] = "npm", [TOOL_APT] = "apt", [TOOL_CONDA] = "conda", NULL,
};

struct search {
    enum package_tool tool;
    const char *root;
    struct arena *arena;
    struct mirrors found;
};

/* Takes what it finds in one file's text. */
typedef void file_reader(struct search *search, struct span text);

/* A URL goes into messages and the log, so it loses its user and password, and conda's /t/TOKEN. */
static void add_url(struct search *search, struct span url)
{
    if (!span_starts_nocase(url, SPAN("http://")) && !span_starts_nocase(url, SPAN("https://")))
        return;
    while (span_ends(url, SPAN("/")))
        url.len--;
    struct span scheme = span_cut(&url, ':');
    struct span path = span_skip(url, 2);
    struct span host = span_cut(&path, '/');
    while (span_has(host, '@'))
        span_cut(&host, '@');
    bool has_token = search->tool == TOOL_CONDA && span_starts(path, SPAN("t/"));
    if (has_token) {
        path = span_skip(path, 2);
        span_cut(&path, '/');
    }
    const char *text = arena_printf(search->arena, "%.*s://%.*s/%s%.*s", SPAN_ARG(scheme),
                                    SPAN_ARG(host), has_token ? "t/*/" : "", SPAN_ARG(path));
    struct mirrors *found = &search->found;
    for (size_t i = 0; i < found->count; i++)
        if (strcmp(found->urls[i], text) == 0)
            return;
    if (found->count < MIRRORS_MAX)
        found->urls[found->count++] = text;
}

static void read_with(struct search *search, const char *path, file_reader *reader)
{
    struct buf bytes = {0};
    struct buf text = {0};
    struct flaw flaw;
    if (file_read(path, SETTINGS_FILE_MAX, &bytes, &flaw.error)) {
        /* A stray byte in a comment is no reason to pass over the rest. */
        bool is_clean = text_clean(buf_peek(&bytes), &text, &flaw);
        reader(search, buf_peek(is_clean ? &text : &bytes));
    }
    buf_free(&bytes);
    buf_free(&text);
}

static struct span variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL ? span_trim(span_of(value)) : SPAN("");
}

/* Each place is $VARIABLE, $VARIABLE/FILE or a system file. The first that names a mirror wins. */
static void read_first(struct search *search, const char *const *places, file_reader *reader)
{
    for (; *places != NULL && search->found.count == 0; places++) {
        struct span start = span_of(search->root);
        const char *rest = strchrnul(*places, '/');
        if (**places == '$') {
            struct span name = {*places + 1, (size_t)(rest - *places) - 1};
            start = variable(arena_text(search->arena, name));
            if (start.len == 0)
                continue;
        }
        read_with(search, arena_printf(search->arena, "%.*s%s", SPAN_ARG(start), rest), reader);
    }
}

/* Empty at the end of the line, or at a comment. */
static struct span next_word(struct span *line)
{
    *line = span_trim(*line);
    size_t len = 0;
    while (len < line->len && line->ptr[0] != '#' && !span_has(SPAN(" \t"), line->ptr[len]))
        len++;
    struct span word = span_take(*line, len);
    *line = span_skip(*line, len);
    return word;
}

static void read_npmrc(struct search *search, struct span text)
{
    struct span registry = {0};
    while (text.len > 0) {
        struct span value = span_cut(&text, '\n');
        if (span_equal(span_trim(span_cut(&value, '=')), SPAN("registry")))
            registry = next_word(&value);
    }
    if (registry.len >= 2 && span_has(SPAN("\"'"), registry.ptr[0]))
        registry = span_take(span_skip(registry, 1), registry.len - 2);
    add_url(search, registry);
}

static void find_npm(struct search *search)
{
    static const char *const places[] = {"$npm_config_userconfig",
                                         "$NPM_CONFIG_USERCONFIG",
                                         "$HOME/.npmrc",
                                         "/usr/local/etc/npmrc",
                                         "/usr/etc/npmrc",
                                         "/etc/npmrc",
                                         NULL};
    struct span registry = variable("npm_config_registry");
    add_url(search, registry.len > 0 ? registry : variable("NPM_CONFIG_REGISTRY"));
    read_first(search, places, read_npmrc);
}

static void read_apt_mirror_list(struct search *search, struct span text)
{
    while (text.len > 0) {
        struct span line = span_cut(&text, '\n');
        add_url(search, next_word(&line));
    }
}

/* A source's other words are options, suites and components, none of which looks like a URL. */
static void add_apt_words(struct search *search, struct span line)
{
    for (struct span word; (word = next_word(&line)).len > 0;) {
        add_url(search, word);
        if (span_equal(span_cut(&word, ':'), SPAN("mirror+file")))
            read_with(search, arena_printf(search->arena, "%s%.*s", search->root, SPAN_ARG(word)),
                      read_apt_mirror_list);
    }
}

static void read_apt_list(struct search *search, struct span text)
{
    while (text.len > 0)
        add_apt_words(search, span_cut(&text, '\n'));
}

/* Paragraphs of fields, in which an indented line continues the one before. */
static void read_apt_sources(struct search *search, struct span text)
{
    while (text.len > 0) {
        size_t count_before = search->found.count;
        bool is_enabled = true;
        struct span field = {0};
        for (struct span line; span_trim(line = span_cut(&text, '\n')).len > 0;) {
            if (line.ptr[0] == '#')
                continue;
            if (!span_has(SPAN(" \t"), line.ptr[0]))
                field = span_cut(&line, ':');
            if (span_equal_nocase(field, SPAN("URIs")))
                add_apt_words(search, line);
            else if (span_equal_nocase(field, SPAN("Enabled")))
                is_enabled = span_equal_nocase(span_trim(line), SPAN("yes")) ||
                             span_equal_nocase(span_trim(line), SPAN("true"));
        }
        if (!is_enabled)
            search->found.count = count_before;
    }
}

static void read_every(struct search *search, const char *pattern, file_reader *reader)
{
    glob_t paths = {0};
    if (glob(arena_printf(search->arena, "%s%s", search->root, pattern), 0, NULL, &paths) == 0)
        for (size_t i = 0; i < paths.gl_pathc; i++)
            read_with(search, paths.gl_pathv[i], reader);
    globfree(&paths);
}

static void find_apt(struct search *search)
{
    read_every(search, "/etc/apt/sources.list", read_apt_list);
    read_every(search, "/etc/apt/sources.list.d/*.list", read_apt_list);
    read_every(search, "/etc/apt/sources.list.d/*.sources", read_apt_sources);
}

/* A channel is a URL, or a name below the alias. */
static void add_channel(struct search *search, struct span alias, struct span channel)
{
    if (span_has(channel, ':')) {
        add_url(search, channel);
    } else if (!span_ends(channel, SPAN("defaults"))) {
        const char *slash = span_ends(alias, SPAN("/")) ? "" : "/";
        add_url(search, span_of(arena_printf(search->arena, "%.*s%s%.*s", SPAN_ARG(alias), slash,
                                             SPAN_ARG(channel))));
    }
}

static void read_condarc(struct search *search, struct span text)
{
    struct node root;
    struct flaw flaw;
    if (!node_parse(text, search->arena, &root, &flaw))
        return;
    const struct node *written = find_key(&root, "channel_alias");
    struct span alias = variable("CONDA_CHANNEL_ALIAS");
    if (alias.len == 0 && written != NULL)
        alias = written->text;
    const struct node *channels = find_key(&root, "channels");
    for (size_t i = 0; channels != NULL && i < channels->count; i++)
        if (channels->items[i].text.len > 0)
            add_channel(search, alias, channels->items[i].text);
    if (search->found.count == 0)
        add_channel(search, alias, SPAN("conda-forge"));
}

static void find_conda(struct search *search)
{
    static const char *const places[] = {"$CONDARC",
                                         "$HOME/.mambarc",
                                         "$HOME/.condarc",
                                         "$HOME/.conda/.condarc",
                                         "$HOME/.config/conda/.condarc",
                                         "$CONDA_ROOT/.condarc",
                                         "/opt/conda/.condarc",
                                         "/etc/conda/.condarc",
                                         "/etc/conda/condarc",
                                         NULL};
    read_first(search, places, read_condarc);
    if (search->found.count == 0)
        read_condarc(search, SPAN(""));
}

struct mirrors mirrors_find(enum package_tool tool, const char *root, struct arena *arena)
{
    struct search search = {.tool = tool, .root = root, .arena = arena};
    switch (tool) {
    case TOOL_NPM:
        find_npm(&search);
        break;
    case TOOL_APT:
        find_apt(&search);
        break;
    case TOOL_CONDA:
        find_conda(&search);
        break;
    case TOOL_NONE:
        break;
    }
    return search.found;
}
