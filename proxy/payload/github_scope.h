/* github_scope.h: keeps a request to GitHub's GraphQL within some repositories, whatever its token
 * could reach. Mutations name their targets by opaque ids, so an id counts as within them only once
 * GitHub has given it in reply to a request that was judged here. */
#ifndef POSTERN_PAYLOAD_GITHUB_SCOPE_H
#define POSTERN_PAYLOAD_GITHUB_SCOPE_H

#include "lib/error.h"
#include "proxy/payload/graphql_document.h"

struct github_scope {
    struct name_list repos; /* OWNER/NAME, with any * */
    bool (*knows_id)(const struct github_scope *scope, struct span id);
    bool reply_has_other_ids; /* judging sets this: no id may be learnt from the reply */
};

/* Whether the name is one of those, in any case. */
bool github_repos_have(struct name_list repos, struct span owner, struct span name);

/* `document` is one that graphql_judge() has passed. `why` may quote names from it. */
MUST_USE bool github_scope_allows(struct github_scope *scope, struct span document,
                                  const struct graphql_value *variables, struct error *why);

/* Finds in a reply the ids of listed repositories, and of their pull requests and issues. */
struct github_id_reader {
    struct json_stream json; /* set its input, and free it */
    size_t trusted_depth;    /* how many of the open keys lead only to such things */
    bool is_at_id;
};

/* False once the input is used up. */
bool github_next_id(struct github_id_reader *reader, struct span *id);

#endif
