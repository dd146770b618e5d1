/* preset_parameters.h: a preset's file as a template, which the rule that uses it fills in. An item
 * of a list is kept only if the parameters under its `with` are given and those under its `without`
 * are not. A text with $NAME in it stands for one text for each value of that parameter. */
#ifndef POSTERN_CONFIG_PRESET_PARAMETERS_H
#define POSTERN_CONFIG_PRESET_PARAMETERS_H

#include "proxy/config/schema.h"

enum parameter_type {
    PARAMETER_FLAG,
    PARAMETER_REFS,
    PARAMETER_REPOSITORIES, /* OWNER/NAME; if none is given, $NAME stands for every one */
};

struct parameter {
    const char *name;
    enum parameter_type type;
    /* Filling in sets these: */
    bool has_effect;
    const char *lacks; /* another, for want of which an item `with` this one was left out */
};

struct parameters {
    struct parameter *items;
    size_t count;
};

extern const struct kind parameter_kind;      /* struct parameter, under its name */
extern const struct kind owner_and_name_kind; /* struct span: OWNER/NAME, with any stars */

/* NULL if there is none of that name. */
struct parameter *parameter_find(struct parameters parameters, struct span name);
/* Checks the values that the rule `use` gives, and says whether it gives any. */
MUST_USE bool check_arguments(struct reader *reader, struct parameters parameters,
                              const struct node *use, bool *has_any);
/* Changes `root` for the checked rule `use`, which may be NULL. New nodes live in `tree`. */
MUST_USE bool fill_template(struct reader *reader, struct parameters parameters,
                            const struct node *use, struct arena *tree, struct node *root);
/* After that, refuses a value of `use` that does nothing for want of another. */
MUST_USE bool check_effects(struct reader *reader, struct parameters parameters,
                            const struct node *use);

#endif
