#include "proxy/payload/github_scope.h"

#include <fnmatch.h>

#include "lib/encoding.h"

#define FIELDS_MAX 2000
#define TARGETS_MAX 100 /* repositories and ids */
#define NAME_SHOWN_MAX 100

/* What a set of selections is about. */
enum place {
    PLACE_NONE,
    PLACE_QUERY,
    PLACE_MUTATION,
    PLACE_INSIDE, /* a listed repository, or a part of one */
    PLACE_NAMED,  /* a person, a team or another repository, of which little but names is told */
    PLACE_PROJECT,
    PLACE_VIEWER,
    PLACE_SCHEMA,
    PLACE_SCALAR,
};

/* A field that is not here is refused, so one that GitHub adds opens nothing. Types are not known,
 * so a name must keep to its place on every type that this table leads to in GitHub's schema. An
 * issueType, for one, is not inside: it has the `issues` of any repository. */
static const struct {
    enum place from, to;
    const char *fields;
} ways[] = {
    {PLACE_QUERY, PLACE_INSIDE, "repository node"},
    {PLACE_QUERY, PLACE_NAMED, "user organization"},
    {PLACE_QUERY, PLACE_VIEWER, "viewer"},
    {PLACE_QUERY, PLACE_SCHEMA, "__type __schema"},
    {PLACE_INSIDE, PLACE_INSIDE,
     "nodes edges node pageInfo pullRequest pullRequests issue issues issueOrPullRequest comments "
     "commentEdge reviews latestReviews reviewRequests reviewThreads reactionGroups files commits "
     "commit authors mergeCommit potentialMergeCommit autoMergeRequest statusCheckRollup contexts "
     "checkRunCountsByState statusContextCountsByState checkSuite workflowRun workflow label "
     "labels milestone milestones ref refs baseRef defaultBranchRef target object "
     "entries branchProtectionRule issueTemplates pullRequestTemplates release releases "
     "latestRelease licenseInfo languages primaryLanguage repositoryTopics topic"},
    {PLACE_INSIDE, PLACE_NAMED,
     "owner author user users assignees assignedActors assignableUsers suggestedActors mergedBy "
     "enabledBy requestedReviewer headRepository headRepositoryOwner parent forks issueType"},
    {PLACE_INSIDE, PLACE_PROJECT, "projectCards projectItems"},
    {PLACE_NAMED, PLACE_NAMED, "nodes pageInfo owner organization team teams defaultBranchRef"},
    {PLACE_NAMED, PLACE_SCALAR,
     "id databaseId login name nameWithOwner slug url sshUrl description color isPrivate "
     "viewerPermission hasIssuesEnabled hasWikiEnabled totalCount hasNextPage endCursor"},
    {PLACE_PROJECT, PLACE_PROJECT, "nodes pageInfo project column fieldValueByName"},
    {PLACE_PROJECT, PLACE_SCALAR, "id name title optionId totalCount hasNextPage endCursor"},
    {PLACE_VIEWER, PLACE_SCALAR, "login"},
};

/* From a field at the top, these keys lead only to ids that may be learnt. No other field may take
 * one as its alias, or a comment's text could pass for an id. */
#define KEYS_TO_IDS "id pullRequest pullRequests issue issues issueOrPullRequest nodes"

struct visit {
    struct visit *next;
    const struct graphql_set *set;
    enum place place;
};

struct walk {
    struct github_scope *scope;
    const struct graphql_value *variables;
    struct arena *arena;
    struct visit *to_visit;
    size_t fields, targets;
    struct error *why;
};

bool github_repos_have(struct name_list repos, struct span owner, struct span name)
{
    struct buf wanted = {0}, listed = {0};
    buf_printf(&wanted, "%.*s/%.*s", SPAN_ARG(owner), SPAN_ARG(name));
    bool is_listed = false;
    for (size_t i = 0; i < repos.count && !is_listed; i++) {
        buf_clear(&listed);
        buf_append(&listed, repos.items[i]);
        is_listed = fnmatch(buf_text(&listed), buf_text(&wanted), FNM_PATHNAME | FNM_CASEFOLD) == 0;
    }
    buf_free(&wanted);
    buf_free(&listed);
    return is_listed;
}

/* Arguments */

/* NULL unless exactly one has the name. */
static const struct graphql_value *find(const struct graphql_value *values, struct span name)
{
    const struct graphql_value *found = NULL;
    size_t count = 0;
    for (; values != NULL; values = values->next) {
        if (span_equal(values->name, name)) {
            found = values;
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

/* A variable that was not sent has a default, which is not read. */
static struct graphql_value resolve(const struct walk *w, const struct graphql_value *value)
{
    if (value != NULL && value->kind == GRAPHQL_VARIABLE)
        value = find(w->variables, value->text);
    return value != NULL ? *value : (struct graphql_value){.kind = GRAPHQL_OTHER};
}

/* NULL unless it is a string that has one reading. */
static const char *plain_text(const struct walk *w, const struct graphql_value *value)
{
    struct graphql_value string = resolve(w, value);
    if (string.kind != GRAPHQL_STRING)
        return NULL;
    for (size_t i = 0; i < string.text.len; i++)
        if (!is_unreserved(string.text.ptr[i]) && !span_has(SPAN("+/="), string.text.ptr[i]))
            return NULL;
    return arena_text(w->arena, string.text);
}

static bool count_target(struct walk *w)
{
    return ++w->targets <= TARGETS_MAX ||
           fail(w->why, "it names more than %d repositories and ids", TARGETS_MAX);
}

static bool judge_repository(struct walk *w, const struct graphql_value *arguments)
{
    const char *owner = plain_text(w, find(arguments, SPAN("owner")));
    const char *name = plain_text(w, find(arguments, SPAN("name")));
    if (owner == NULL || name == NULL || strchr(owner, '/') != NULL || strchr(name, '/') != NULL)
        return fail(w->why, "repository needs an owner and a name, as plain text or variables");
    return count_target(w) && (github_repos_have(w->scope->repos, span_of(owner), span_of(name)) ||
                               fail(w->why, "it names a repository that is not under repos"));
}

static bool judge_id(struct walk *w, const struct graphql_value *value)
{
    const char *id = plain_text(w, value);
    return count_target(w) &&
           ((id != NULL && w->scope->knows_id(w->scope, span_of(id))) ||
            fail(w->why, "it names an id that no recent query gave for a listed repository, pull "
                         "request or issue; ask for the id first"));
}

/* GitHub itself keeps milestones and labels to the target's repository. */
static bool names_a_target(const struct graphql_value *member)
{
    return (span_ends(member->name, SPAN("Id")) || span_equal(member->name, SPAN("id"))) &&
           !span_is_among(member->name, "clientMutationId milestoneId") &&
           member->kind != GRAPHQL_NULL;
}

static bool judge_mutation(struct walk *w, const struct graphql_value *arguments)
{
    struct graphql_value input = resolve(w, find(arguments, SPAN("input")));
    size_t before = w->targets;
    for (const struct graphql_value *each = input.members; each != NULL; each = each->next)
        if (names_a_target(each) && !judge_id(w, each))
            return false;
    return w->targets > before || fail(w->why, "the input of a mutation in it names no target");
}

static bool judge_top_field(struct walk *w, enum place place, const struct graphql_selection *field)
{
    const struct graphql_value *arguments = graphql_read_arguments(field->arguments, w->arena);
    if (place == PLACE_MUTATION)
        return judge_mutation(w, arguments);
    if (span_equal(field->name, SPAN("node")))
        return judge_id(w, find(arguments, SPAN("id")));
    return judge_repository(w, arguments);
}

/* Fields */

static enum place place_of(enum place from, const struct graphql_selection *field)
{
    bool is_scalar = field->set == NULL;
    if (is_scalar && (from == PLACE_INSIDE || from == PLACE_SCHEMA ||
                      span_equal(field->name, SPAN("__typename"))))
        return PLACE_SCALAR;
    if (from == PLACE_MUTATION || from == PLACE_SCHEMA)
        return from == PLACE_MUTATION ? PLACE_INSIDE : PLACE_SCHEMA;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (ways[i].from == from && (ways[i].to == PLACE_SCALAR) == is_scalar &&
            span_is_among(field->name, ways[i].fields))
            return ways[i].to;
    return PLACE_NONE;
}

/* A fragment is judged once for each place that it is used in. */
static void visit_later(struct walk *w, struct graphql_set *set, enum place place)
{
    if (set == NULL || (set->marks & 1U << place) != 0)
        return;
    set->marks |= 1U << place;
    struct visit *visit = arena_alloc(w->arena, 1, sizeof *visit);
    *visit = (struct visit){w->to_visit, set, place};
    w->to_visit = visit;
}

static bool judge_selection(struct walk *w, enum place from, const struct graphql_selection *each)
{
    if (++w->fields > FIELDS_MAX)
        return fail(w->why, "it has more than %d fields", FIELDS_MAX);
    if (each->is_spread) {
        visit_later(w, each->set, from);
        return each->set != NULL || fail(w->why, "it uses a fragment that it lacks");
    }
    enum place to = place_of(from, each);
    /* A name is never cut, since what was left of a secret in it would not be masked. */
    if (to == PLACE_NONE && each->name.len > NAME_SHOWN_MAX)
        return fail(w->why, "a field with a long name could lead out of repos");
    if (to == PLACE_NONE)
        return fail(w->why, "the field %.*s could lead out of repos", SPAN_ARG(each->name));
    if (span_is_among(each->alias, KEYS_TO_IDS) && !span_is_among(each->name, KEYS_TO_IDS))
        return fail(w->why, "%.*s may not be an alias", SPAN_ARG(each->alias));
    w->scope->reply_has_other_ids |= from == PLACE_QUERY && to == PLACE_NAMED;
    visit_later(w, each->set, to);
    return to != PLACE_INSIDE || from == PLACE_INSIDE || judge_top_field(w, from, each);
}

bool github_scope_allows(struct github_scope *scope, struct span document,
                         const struct graphql_value *variables, struct error *why)
{
    struct walk w = {.scope = scope, .variables = variables, .arena = arena_new(), .why = why};
    struct graphql_document read = graphql_read(document, w.arena);
    bool is_allowed = read.problem == NULL || fail(why, "%s", read.problem);
    for (struct graphql_set *each = read.operations; each != NULL; each = each->next)
        visit_later(&w, each, each->is_mutation ? PLACE_MUTATION : PLACE_QUERY);
    while (is_allowed && w.to_visit != NULL) {
        const struct visit *visit = w.to_visit;
        w.to_visit = visit->next;
        for (const struct graphql_selection *each = visit->set->selections;
             each != NULL && is_allowed; each = each->next)
            is_allowed = judge_selection(&w, visit->place, each);
    }
    arena_free(w.arena);
    return is_allowed;
}

/* Replies */

static void see_key(struct github_id_reader *reader)
{
    struct span key = reader->json.text;
    size_t depth = reader->json.depth;
    if (reader->trusted_depth + 1 < depth)
        return;
    bool is_trusted =
        depth == 1 ? span_equal(key, SPAN("data")) : depth == 2 || span_is_among(key, KEYS_TO_IDS);
    reader->trusted_depth = is_trusted ? depth : depth - 1;
    reader->is_at_id = depth > 2 && span_equal(key, SPAN("id"));
}

bool github_next_id(struct github_id_reader *reader, struct span *id)
{
    for (enum token token; (token = json_stream_next(&reader->json)) > TOKEN_BAD;) {
        bool is_id = reader->is_at_id && token == TOKEN_STRING;
        reader->is_at_id = false;
        if (token == TOKEN_KEY)
            see_key(reader);
        /* The items of `nodes` are as good as it is. */
        if (token == TOKEN_ARRAY && reader->json.depth > 3 &&
            reader->trusted_depth + 1 == reader->json.depth)
            reader->trusted_depth++;
        if (is_id) {
            *id = reader->json.text;
            return true;
        }
    }
    return false;
}
