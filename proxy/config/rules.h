/* rules.h: comparing rules that were read apart, as in two policies or in a policy and a grant. */
#ifndef POSTERN_CONFIG_RULES_H
#define POSTERN_CONFIG_RULES_H

#include "proxy/policy/rule.h"

/* Whether contents that pass the checks of `used` are sure to pass those of `latest`. Either may be
 * NULL, and then has none. */
bool rule_checks_cover(const struct rule *used, const struct rule *latest);

#endif
