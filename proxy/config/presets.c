/* A preset's file, whether it is built in or named under `presets`. */
#include "proxy/config/presets.h"

#include <assert.h>

#include "lib/file.h"
#include "lib/json_writer.h"
#include "proxy/config/value_types.h"

#define OWN_FILE_MAX MIB
#define ITEMS_MAX 64

static READER(site_host)
{
    struct rule target = {0};
    if (!read_target(reader, node, &target))
        return false;
    *(const char **)value = target.host;
    return target.port_count == 0 ||
           refuse_value(reader, node, "is more than a host; put ports and paths in its rules");
}

static const struct kind site_host_kind = {
    .size = sizeof(char *), .read = read_site_host, .write = write_text};

static bool read_text_of(struct reader *reader, struct preset *preset, const struct node *use);

/* The rules of a built-in preset's first site, for another host of the same API. */
static READER(json_of)
{
    const struct embedded_file *file = preset_files;
    while (file->name != NULL && !span_equal_nocase(span_of(file->name), node->text))
        file++;
    if (file->name == NULL)
        return refuse_value(reader, node, "is not a built-in preset");
    struct preset other = {.name = file->name, .text = file->text};
    if (!read_text_of(reader, &other, NULL))
        return false;
    assert(other.sites != NULL); /* a preset without sites does not load */
    *(struct json_rules *)value = other.sites[0].json;
    return true;
}

static const struct kind json_of_kind = {.size = sizeof(struct json_rules), .read = read_json_of};

static const struct key site_keys[] = {
    {LIST("hosts", site_host_kind, struct site, hosts, host_count, ITEMS_MAX), .least = 1},
    {KEY("credentials", bool_kind, struct site, takes_credentials)},
    {KEY("anonymous", bool_kind, struct site, is_anonymous), .is_optional = true},
    {KEY("fallback", bool_kind, struct site, is_fallback), .is_optional = true},
    {KEY("api", api_kind, struct site, api), .is_optional = true},
    {KEY("json_of", json_of_kind, struct site, json)},
    {KEY("json", json_rules_kind, struct site, json), .is_optional = true},
    {KEY("credential_as", credential_form_kind, struct site, credential_form), .is_optional = true},
    {LIST("allow", site_rule_kind, struct site, rules, rule_count, ITEMS_MAX), .least = 1},
    {0},
};

static READER(site)
{
    struct site *site = value;
    if (find_key(node, "json") != NULL && find_key(node, "json_of") != NULL)
        return refuse(reader, node->line, "a site takes json or json_of; remove one of the two");
    if (!read_keys(reader, node, site_keys, site))
        return false;
    for (size_t i = 0; i < site->rule_count; i++) {
        if (site->json.count > 0 && rule_find_check(&site->rules[i], &json_check) == NULL)
            rule_set_check(&site->rules[i], &json_check, &site->json, reader->arena);
        if (site->rules[i].api == API_NONE)
            site->rules[i].api = site->api;
    }
    return site->rule_count > 0 ||
           refuse(reader, node->line, "this site has no rules; add them under allow");
}

static const struct kind site_kind = {
    .size = sizeof(struct site), .read = read_site, .write = write_section, .keys = site_keys};

static READER(home_path)
{
    if (!expect_text(reader, node))
        return false;
    struct span path = span_skip(node->text, span_starts(node->text, SPAN("~/")) ? 2 : 0);
    path.len -= span_ends(path, SPAN("/"));
    const char *whole = arena_printf(reader->arena, "/%.*s/", SPAN_ARG(path));
    if (strstr(whole, "//") != NULL || strstr(whole, "/./") != NULL ||
        strstr(whole, "..") != NULL || strcmp(whole, "/~/") == 0)
        return refuse(reader, node->line, "write this path from the home, with no .. in it");
    *(const char **)value = arena_text(reader->arena, path);
    return true;
}

const struct kind home_path_kind = {
    .size = sizeof(char *), .read = read_home_path, .write = write_text};

static const struct key home_file_keys[] = {
    {KEY("path", home_path_kind, struct home_file, path)},
    {KEY("text", text_kind, struct home_file, text)},
    {KEY("for", text_kind, struct home_file, condition), .is_optional = true},
    {0},
};

static READER(home_file)
{
    struct home_file *file = value;
    if (!read_keys(reader, node, home_file_keys, file))
        return false;
    return (file->path != NULL && file->text != NULL) ||
           refuse(reader, node->line, "a file under home needs a path and a text");
}

const struct kind home_file_kind = {.size = sizeof(struct home_file),
                                    .read = read_home_file,
                                    .write = write_section,
                                    .keys = home_file_keys};
static const struct kind tool_kind = CHOICE(package_tool_names);

static const struct key keys[] = {
    {MAP("parameters", parameter_kind, struct preset, parameters.items, parameters.count,
         ITEMS_MAX)},
    {KEY("summary", text_kind, struct preset, summary), .is_optional = true},
    {KEY("hosts_from", tool_kind, struct preset, hosts_from), .is_optional = true},
    {LIST("roots", pattern_kind, struct preset, roots, root_count, ITEMS_MAX), .least = 1},
    {LIST("except", exception_kind, struct preset, exceptions, exception_count, ITEMS_MAX)},
    {LIST("sites", site_kind, struct preset, sites, site_count, ITEMS_MAX), .least = 1},
    {LIST("home", home_file_kind, struct preset, home_files, home_file_count, ITEMS_MAX),
     .is_optional = true},
    {0},
};

static bool check_sites(struct reader *reader, const struct node *root, const struct preset *preset)
{
    if (preset->site_count == 0)
        return refuse(reader, root->line,
                      "a preset needs sites; `postern presets pypi` prints an example");
    for (size_t i = 0; i < preset->site_count; i++)
        if ((preset->sites[i].host_count > 0) == (preset->hosts_from != TOOL_NONE))
            return refuse(reader, items_of(find_key(root, "sites")).nodes[i].line,
                          "either give every site its hosts, or give none and set hosts_from");
    return true;
}

static size_t place_of(const struct config *config, struct span name)
{
    size_t i = 0;
    while (i < config->presets.count &&
           !span_equal_nocase(span_of(config->presets.items[i]->name), name))
        i++;
    return i;
}

static void add_or_replace(struct reader *reader, const struct preset *preset)
{
    struct config *config = reader->config;
    size_t place = place_of(config, span_of(preset->name));
    if (place == config->presets.count)
        config->presets.items = arena_grow(reader->arena, (void *)config->presets.items,
                                           config->presets.count++, sizeof(void *));
    config->presets.items[place] = preset;
}

static bool read_root(struct reader *reader, struct node *root, const struct node *use,
                      struct arena *tree, struct preset *preset)
{
    const struct node *parameters = find_key(root, keys[0].name);
    if (parameters != NULL && !read_key(reader, parameters, &keys[0], preset))
        return false;
    struct parameters noted = preset->parameters; /* read_keys() reads them afresh */
    bool is_good = fill_template(reader, noted, use, tree, root) &&
                   read_keys(reader, root, keys, preset) && check_sites(reader, root, preset);
    preset->parameters = noted;
    return is_good;
}

/* Messages name the preset's own file and line. `use` may be NULL. */
static bool read_text_of(struct reader *reader, struct preset *preset, const struct node *use)
{
    const char *origin = reader->origin;
    reader->origin = preset->path != NULL ? preset->path : preset->name;
    struct arena *tree = arena_new();
    struct node root;
    struct flaw flaw;
    bool ok = node_parse(preset->text, tree, &root, &flaw)
                  ? read_root(reader, &root, use, tree, preset)
                  : refuse(reader, flaw.line, "%s", flaw.error.text);
    arena_free(tree);
    reader->origin = origin;
    return ok;
}

bool read_built_in_presets(struct reader *reader)
{
    for (const struct embedded_file *file = preset_files; file->name != NULL; file++) {
        struct preset *preset = arena_alloc(reader->arena, 1, sizeof *preset);
        *preset = (struct preset){.name = file->name, .text = file->text};
        if (!read_text_of(reader, preset, NULL))
            return false;
        add_or_replace(reader, preset);
    }
    return true;
}

bool read_own_file(struct reader *reader, const struct node *node, const struct key *key,
                   const char **path, struct span *text)
{
    if (node->type == NODE_MAP)
        return refuse(reader, node->line,
                      "each of the %s has a file of its own; move these keys there, and write "
                      "%.*s: FILE",
                      key->name, SHOWN(node->key));
    if (!path_kind.read(reader, node, key, (void *)path))
        return false;
    struct buf bytes = {0};
    struct error error;
    bool is_read = read_named_file(reader, *path, OWN_FILE_MAX, &bytes, &error);
    *text = arena_copy(reader->arena, buf_peek(&bytes));
    buf_free(&bytes);
    return is_read || refuse(reader, node->line, "%s: %s", key->name, error.text);
}

static READER(preset)
{
    struct preset *preset = value;
    if (!read_name(reader, node, &preset->name) ||
        !read_own_file(reader, node, key, &preset->path, &preset->text) ||
        !read_text_of(reader, preset, NULL))
        return false;
    add_or_replace(reader, preset);
    return true;
}

static WRITER(preset)
{
    const struct preset *preset = value;
    json_write_key(out, span_of(preset->name));
    json_write_string(out, NULL, preset->path);
}

const struct kind preset_kind = KIND(struct preset, preset);

const struct preset *preset_find(const struct config *config, struct span name, struct error *error)
{
    size_t place = place_of(config, name);
    if (place < config->presets.count)
        return config->presets.items[place];
    struct nearest_word nearest_word = {.typed = name};
    struct buf names = {0};
    for (size_t i = 0; i < config->presets.count; i++) {
        nearest_word_consider(&nearest_word, config->presets.items[i]->name);
        buf_printf(&names, "%s%s", i > 0 ? ", " : "", config->presets.items[i]->name);
    }
    if (nearest_word.nearest != NULL)
        fail(error, "there is no preset \"%.*s\"; did you mean \"%s\"?", SHOWN(name),
             nearest_word.nearest);
    else
        fail(error, "there is no preset \"%.*s\"; the presets are %s", SHOWN(name),
             buf_text(&names));
    buf_free(&names);
    return NULL;
}

const struct preset *preset_for_use(struct reader *reader, const struct preset *preset,
                                    const struct node *use)
{
    bool has_arguments = false;
    if (!check_arguments(reader, preset->parameters, use, &has_arguments))
        return NULL;
    if (!has_arguments)
        return preset;
    struct preset *filled = arena_alloc(reader->arena, 1, sizeof *filled);
    *filled = (struct preset){.name = preset->name, .path = preset->path, .text = preset->text};
    bool is_good =
        read_text_of(reader, filled, use) && check_effects(reader, filled->parameters, use);
    return is_good ? filled : NULL;
}

void preset_describe(const struct preset *preset, struct buf *out)
{
    write_keys(out, keys, preset);
}
