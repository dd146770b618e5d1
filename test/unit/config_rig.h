/* config_rig.h: configurations from text, for tests of rules and of the reader. All that these
 * return lasts until the test ends. */
#ifndef POSTERN_TEST_UNIT_CONFIG_RIG_H
#define POSTERN_TEST_UNIT_CONFIG_RIG_H

#include "proxy/config/config.h"

/* Loads `text` as the file c.yaml of a working directory that the first call makes. NULL, with the
 * error set, if it is refused. Only the latest result is valid. */
const struct config *rig_try(struct span text, struct error *error);
const struct config *rig_config(const char *text);
/* The policy whose keys are `keys`, in YAML's flow style. */
const struct policy *rig_policy(const char *keys);
/* Why `text` is refused. */
const char *rig_error(const char *text);
/* What `check --json` prints. */
const char *rig_describe(const struct config *config);
/* The name of the rule that allows "METHOD URL", or else the reason for its refusal. */
const char *rig_judge(const struct policy *policy, const char *request);

/* Enters the working directory, for a test that puts other files there. */
void rig_enter(void);
/* An arena that the test need not free. */
struct arena *rig_arena(void);

#endif
