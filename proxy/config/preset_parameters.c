#include "proxy/config/preset_parameters.h"

#include "lib/encoding.h"
#include "lib/json_writer.h"
#include "proxy/config/value_types.h"
#include "proxy/policy/field_name.h"

#define VALUES_MAX 256
#define REPOSITORY_MAX 200

static const char *const type_names[] = {
    [PARAMETER_FLAG] = "flag",
    [PARAMETER_REFS] = "refs",
    [PARAMETER_REPOSITORIES] = "repositories",
    NULL,
};

static READER(parameter)
{
    struct parameter *parameter = value;
    size_t type = 0;
    if (!read_name(reader, node, &parameter->name) || !read_word(reader, node, type_names, &type))
        return false;
    parameter->type = (enum parameter_type)type;
    return true;
}

static WRITER(parameter)
{
    const struct parameter *parameter = value;
    json_write_key(out, span_of(parameter->name));
    json_write_string(out, NULL, type_names[parameter->type]);
}

const struct kind parameter_kind = KIND(struct parameter, parameter);

struct parameter *parameter_find(struct parameters parameters, struct span name)
{
    for (size_t i = 0; i < parameters.count; i++)
        if (field_name_is(name, span_of(parameters.items[i].name)))
            return &parameters.items[i];
    return NULL;
}

/* Arguments */

static bool is_segment(struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_unreserved(text.ptr[i]) && text.ptr[i] != '*')
            return false;
    return text.len > 0 && !span_contains(text, SPAN("**")) && !span_equal(text, SPAN(".")) &&
           !span_equal(text, SPAN(".."));
}

static READER(repository)
{
    if (!span_kind.read(reader, node, key, value))
        return false;
    struct span name = node->text;
    struct span owner = span_cut(&name, '/');
    return (is_segment(owner) && is_segment(name) && node->text.len <= REPOSITORY_MAX &&
            !span_ends(name, SPAN(".git"))) ||
           refuse_value(reader, node,
                        "is not OWNER/NAME; write acme/app or acme/*, with no host and no .git");
}

const struct kind owner_and_name_kind = {
    .size = sizeof(struct span), .read = read_repository, .write = write_span};

static bool check_argument(struct reader *reader, const struct parameter *parameter,
                           const struct node *node)
{
    if (parameter->type == PARAMETER_FLAG)
        return bool_kind.read(reader, node, NULL, &(bool){false});
    const struct kind *kind =
        parameter->type == PARAMETER_REFS ? &ref_pattern_kind : &owner_and_name_kind;
    const struct key list = {
        LIST(parameter->name, *kind, struct name_list, items, count, VALUES_MAX), .least = 1};
    return read_key(reader, node, &list, &(struct name_list){0});
}

bool check_arguments(struct reader *reader, struct parameters parameters, const struct node *use,
                     bool *has_any)
{
    for (size_t i = 0; i < use->count; i++) {
        const struct node *item = &use->items[i];
        const struct parameter *parameter = parameter_find(parameters, item->key);
        if (parameter == NULL)
            continue;
        *has_any = true;
        if (find_key(use, parameter->name) != item)
            return refuse(reader, item->key_line, "\"%s\" is repeated; merge the two or remove one",
                          parameter->name);
        if (!check_argument(reader, parameter, item))
            return false;
    }
    return true;
}

/* The template */

struct filling {
    struct reader *reader;
    struct parameters parameters;
    const struct node *use;
    struct arena *tree;
    bool has_failed;
};

static const struct node *argument_of(const struct filling *f, const struct parameter *parameter)
{
    const struct node *argument = f->use != NULL ? find_key(f->use, parameter->name) : NULL;
    bool is_on = true;
    if (argument != NULL && parameter->type == PARAMETER_FLAG)
        bool_kind.read(f->reader, argument, NULL, &is_on);
    return is_on ? argument : NULL;
}

static void note_effects(struct filling *f, struct items names, const char *lacked)
{
    for (size_t i = 0; i < names.count; i++) {
        struct parameter *parameter = parameter_find(f->parameters, names.nodes[i].text);
        if (lacked == NULL)
            parameter->has_effect = true;
        else if (argument_of(f, parameter) != NULL)
            parameter->lacks = lacked;
    }
}

/* Whether each parameter that the item names under `key` is given, or else whether none is. */
static bool meets(struct filling *f, const struct node *item, const char *key, bool are_given)
{
    const struct node *named = find_key(item, key);
    struct items names = named != NULL ? items_of(named) : (struct items){0};
    const char *unmet = NULL;
    for (size_t i = 0; i < names.count; i++) {
        const struct node *name = &names.nodes[i];
        const struct parameter *parameter = parameter_find(f->parameters, name->text);
        if (parameter == NULL) {
            f->has_failed = true;
            return refuse_value(f->reader, name, "is not listed under parameters");
        }
        if ((argument_of(f, parameter) != NULL) != are_given)
            unmet = parameter->name;
    }
    note_effects(f, names, are_given ? unmet : NULL);
    return unmet == NULL;
}

static void add_item(struct filling *f, struct node *parent, struct node item)
{
    struct node *items = arena_grow(f->tree, (void *)parent->items, parent->count, sizeof item);
    items[parent->count++] = item;
    parent->items = items;
}

/* Adds to `list` the texts that `node` stands for. False if it names no parameter. */
static bool add_texts(struct filling *f, const struct node *node, struct node *list)
{
    static const struct node every_repository = {.type = NODE_TEXT, .text = SPAN_INIT("*/*")};
    struct span rest = node->text;
    struct span start = span_cut(&rest, '$');
    size_t size = 0;
    while (size < rest.len && !span_has(SPAN("/."), rest.ptr[size]))
        size++;
    struct parameter *parameter = parameter_find(f->parameters, span_take(rest, size));
    if (parameter == NULL)
        return false;
    parameter->has_effect = true;
    const struct node *argument = argument_of(f, parameter);
    if (argument == NULL && parameter->type == PARAMETER_REPOSITORIES)
        argument = &every_repository;
    struct items values = argument != NULL ? items_of(argument) : (struct items){0};
    for (size_t i = 0; i < values.count; i++) {
        struct node text = *node;
        text.text =
            span_of(arena_printf(f->tree, "%.*s%.*s%.*s", SPAN_ARG(start),
                                 SPAN_ARG(values.nodes[i].text), SPAN_ARG(span_skip(rest, size))));
        add_item(f, list, text);
    }
    return true;
}

static bool is_condition(const struct node *item)
{
    return field_name_is(item->key, SPAN("with")) || field_name_is(item->key, SPAN("without"));
}

/* NOLINTNEXTLINE(misc-no-recursion): a tree is at most NODE_DEPTH_MAX deep. */
static struct node filled(struct filling *f, const struct node *node, bool is_in_list)
{
    struct node copy = *node;
    copy.items = NULL;
    copy.count = 0;
    if (node->type == NODE_TEXT && add_texts(f, node, &copy))
        copy.type = NODE_LIST;
    for (size_t i = 0; i < node->count; i++) {
        const struct node *item = &node->items[i];
        if (node->type == NODE_MAP && !(is_in_list && is_condition(item)))
            add_item(f, &copy, filled(f, item, false));
        else if (node->type == NODE_LIST && !add_texts(f, item, &copy) &&
                 meets(f, item, "with", true) && meets(f, item, "without", false))
            add_item(f, &copy, filled(f, item, true));
    }
    return copy;
}

bool fill_template(struct reader *reader, struct parameters parameters, const struct node *use,
                   struct arena *tree, struct node *root)
{
    struct filling f = {.reader = reader, .parameters = parameters, .use = use, .tree = tree};
    if (parameters.count > 0)
        *root = filled(&f, root, false);
    return !f.has_failed;
}

bool check_effects(struct reader *reader, struct parameters parameters, const struct node *use)
{
    for (size_t i = 0; i < parameters.count; i++) {
        const struct parameter *each = &parameters.items[i];
        if (each->lacks != NULL && !each->has_effect)
            return refuse(reader, find_key(use, each->name)->key_line,
                          "%s does nothing without %s; add that, or remove %s", each->name,
                          each->lacks, each->name);
    }
    return true;
}
