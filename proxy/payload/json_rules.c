#include "proxy/payload/json_rules.h"

#include <assert.h>
#include <stdlib.h>

/* Bit N: the keys so far can be the first N steps of a path. */
typedef uint16_t progress;

/* `loose` counts every key that an origin could take for a step, and `exact` only the step. */
struct standing {
    progress loose, exact;
};

struct followed {
    struct json_breach subject;
    struct standing next; /* of the value that comes next */
    struct standing open[TOKENIZER_DEPTH_MAX];
};

struct json_trial {
    const struct json_rules *rules;
    uint64_t have_values; /* a bit for each condition */
    size_t count;
    struct followed paths[];
};

static bool is_any_depth(struct span step)
{
    return span_equal(step, SPAN("**"));
}

static bool is_any_key(struct span step)
{
    return span_equal(step, SPAN("*"));
}

const char *json_path_parse(struct span text, struct arena *arena, struct json_path *path)
{
    if (!span_starts(text, SPAN("/")))
        return "it must start with a slash, as in /tools/type";
    struct span *steps = arena_alloc(arena, JSON_STEPS_MAX, sizeof *steps);
    *path = (struct json_path){.text = arena_copy(arena, text), .steps = steps};
    struct span rest = span_skip(path->text, 1);
    do {
        struct span step = span_cut(&rest, '/');
        int64_t index = 0;
        if (path->step_count == JSON_STEPS_MAX)
            return "it has too many keys";
        if (step.len == 0 || span_ends(text, SPAN("/")))
            return "a key in it is empty";
        if (span_has(step, '*') && !is_any_key(step) && !is_any_depth(step))
            return "* and ** stand for whole keys";
        if (span_has(step, '[') || span_to_number(step, UNLIMITED, &index))
            return "an array stands for each of its items, so leave the index out";
        steps[path->step_count++] = step;
    } while (rest.len > 0);
    return NULL;
}

/* A `**` may stand for no key at all. */
static progress past_wildcards(const struct json_path *path, progress at)
{
    for (size_t i = 0; i < path->step_count; i++)
        if ((at >> i & 1) != 0 && is_any_depth(path->steps[i]))
            at |= (progress)(2U << i);
    return at;
}

static progress after_key(const struct json_path *path, progress at, struct span key,
                          bool (*is_step)(struct span key, struct span step))
{
    progress next = 0;
    for (size_t i = 0; at >> i != 0 && i < path->step_count; i++) {
        if ((at >> i & 1) == 0)
            continue;
        if (is_any_depth(path->steps[i]))
            next |= (progress)(1U << i);
        else if (is_any_key(path->steps[i]) || is_step(key, path->steps[i]))
            next |= (progress)(2U << i);
    }
    return next != 0 ? past_wildcards(path, next) : 0;
}

struct json_trial *json_trial_new(const struct json_rules *rules)
{
    size_t count = 0;
    for (size_t i = 0; i < rules->count; i++)
        count += rules->items[i].path_count;
    assert(count <= JSON_PATHS_MAX);
    struct json_trial *trial = mem_alloc(sizeof *trial + count * sizeof trial->paths[0]);
    *trial = (struct json_trial){.rules = rules};
    for (const struct json_condition *c = rules->items; c < rules->items + rules->count; c++) {
        for (const struct json_path *path = c->paths; path < c->paths + c->path_count; path++) {
            struct followed *followed = &trial->paths[trial->count++];
            progress start = past_wildcards(path, 1);
            followed->subject = (struct json_breach){c, path};
            followed->next = (struct standing){start, start};
        }
    }
    return trial;
}

static bool permits(const struct json_condition *condition, struct span value)
{
    if (condition->never.count > 0)
        return !names_may_have(condition->never, value);
    return names_surely_have(condition->is.count > 0 ? condition->is : condition->only, value);
}

static bool sees_value(struct json_trial *trial, const struct followed *f, struct span value)
{
    size_t end = f->subject.path->step_count;
    if ((f->next.exact >> end & 1) != 0)
        trial->have_values |= UINT64_C(1) << (f->subject.condition - trial->rules->items);
    return (f->next.loose >> end & 1) == 0 || permits(f->subject.condition, value);
}

/* False if the token breaks the path's condition. */
static bool follow(struct json_trial *trial, struct followed *f, const struct tokenizer *reader,
                   enum token token)
{
    const struct json_path *path = f->subject.path;
    switch (token) {
    case TOKEN_KEY: {
        struct standing object = f->open[reader->depth - 1];
        f->next.loose = after_key(path, object.loose, reader->text, may_be_name);
        if (f->subject.condition->is.count > 0)
            f->next.exact = after_key(path, object.exact, reader->text, span_equal);
        return true;
    }
    case TOKEN_OBJECT:
    case TOKEN_ARRAY:
        f->open[reader->depth - 1] = f->next;
        return token == TOKEN_ARRAY || sees_value(trial, f, SPAN(""));
    case TOKEN_OBJECT_END:
    case TOKEN_ARRAY_END:
        f->next = f->open[reader->depth]; /* for the next item, if this was one */
        return true;
    case TOKEN_STRING:
    case TOKEN_WORD:
        return sees_value(trial, f, reader->text);
    default:
        return true;
    }
}

struct json_breach json_trial_see(struct json_trial *trial, const struct tokenizer *reader,
                                  enum token token)
{
    for (size_t i = 0; i < trial->count; i++)
        if (!follow(trial, &trial->paths[i], reader, token))
            return trial->paths[i].subject;
    return (struct json_breach){0};
}

struct json_breach json_trial_end(const struct json_trial *trial)
{
    for (size_t i = 0; i < trial->rules->count; i++) {
        const struct json_condition *condition = &trial->rules->items[i];
        if (condition->is.count > 0 && (trial->have_values >> i & 1) == 0)
            return (struct json_breach){condition, condition->paths};
    }
    return (struct json_breach){0};
}

void json_trial_free(struct json_trial *trial)
{
    free(trial);
}
