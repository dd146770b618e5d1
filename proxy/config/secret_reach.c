#include "proxy/config/secret_reach.h"

#include "proxy/payload/github_scope.h"
#include "proxy/payload/graphql.h"

static bool is_listed_for_every_owner(struct name_list repos, const char *name)
{
    for (size_t i = 0; i < repos.count; i++) {
        struct span listed = repos.items[i];
        if (!github_repos_have(repos, span_cut(&listed, '/'), span_of(name)))
            return false;
    }
    return true;
}

/* Only of a token that postern mints is it known how far it reaches. It names no owner, and its
 * installation may be that of any owner in `repos`. */
static bool stays_within(const struct secret *secret, struct name_list repos)
{
    struct names reached = secret->scope.repositories;
    for (size_t i = 0; i < reached.count; i++)
        if (!is_listed_for_every_owner(repos, reached.items[i]))
            return false;
    return secret->source == SOURCE_GITHUB_APP && reached.count > 0;
}

bool secret_may_outreach(const struct secret *secret, const struct rule *rule)
{
    const struct graphql_rules *graphql = rule_find_check(rule, &graphql_check);
    return graphql != NULL && graphql->repos.count > 0 &&
           !span_equal(graphql->repos.items[0], SPAN("*/*")) &&
           (secret == NULL || !stays_within(secret, graphql->repos));
}
