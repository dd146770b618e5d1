#include "proxy/payload/github_scope.h"

#include "proxy/payload/body_checks.h"
#include "proxy/payload/graphql.h"
#include "test/unit/config_rig.h"
#include "test/unit/scratch.h"
#include "test/unit/unit.h"

static const struct span repos[] = {SPAN_INIT("acme/app"), SPAN_INIT("tools/*")};
static const struct span mutation = SPAN_INIT("open");
static const struct graphql_rules rules = {.mutations = {&mutation, 1}};

static bool knows_id(const struct github_scope *scope, struct span id)
{
    (void)scope;
    return span_equal(id, SPAN("OURS"));
}

/* ' stands for a quote, and ` for an escaped one. */
static struct span json_of(const char *text)
{
    struct span json = SPAN("");
    for (; *text != '\0'; text++) {
        struct span quote = *text == '`' ? SPAN("\\\"") : SPAN("\"");
        json = arena_extend(rig_arena(), json,
                            span_has(SPAN("'`"), *text) ? quote : (struct span){text, 1});
    }
    return json;
}

static const char *examine(const char *target, const char *type, const char *text)
{
    struct github_scope scope = {.repos = {repos, COUNT_OF(repos)}, .knows_id = knows_id};
    struct rule_check check = {&graphql_check, &rules};
    struct body_checks_setup setup = {.checks = {&check, 1}, .limit = MIB, .github_scope = &scope};
    struct http_head head = {.method = SPAN("POST"), .target = span_of(target)};
    http_fields_add(&head.fields, rig_arena(), SPAN("Content-Type"), span_of(type));
    struct body_checks *checks = body_checks_new(&setup, &head);
    const struct check_result *result = body_checks_result(checks);
    for (struct span body = json_of(text); body.len > 0 && result->reason == REASON_NONE;) {
        struct span piece = span_take(body, 1 + unit_random_below(body.len));
        body = span_skip(body, body_checks_read(checks, piece, &(int64_t){1}));
    }
    if (result->reason == REASON_NONE)
        body_checks_end(checks);
    const char *outcome = result->reason != REASON_NONE ? result->detail.text
                          : scope.reply_has_other_ids   ? "teaches nothing"
                                                        : "passes";
    outcome = arena_text(rig_arena(), span_of(outcome));
    body_checks_free(checks);
    return outcome;
}

#define JSON "application/json"
#define APP "repository(owner: `acme`, name: `app`)"
#define BY_VARIABLES "query($o: String = `evil`) { repository(owner: $o, name: `app`) { id } }"
#define BY_INPUT "mutation($i: In) { open(input: $i) { pullRequest { id } } }"

/* A document, its variables, and a part of the outcome. */
static const char *const operations[][3] = {
    {"{ viewer { login } a: " APP " { ...R parent { ...R } } } fragment R on R { id name }", "null",
     "passes"},
    {"{ repository(name: `X.y`, followRenames: true, owner: `Tools`) { id } }", "{}", "passes"},
    {"{ " APP " { issue: issueOrPullRequest { ... on Issue { body author { login } } } } }", "{}",
     "passes"},
    {"{ __typename T: __type(name: `T`) { fields { name } } }", "{}", "passes"},
    {"{ node(id: `OURS`) { ... on PullRequest { title } } }", "{}", "passes"},
    {"{ user(login: `a`) { id } }", "{}", "teaches nothing"},
    {BY_VARIABLES, "{'l':[{'o':'evil'}],'m':{'o':'evil'},'o':'acme'}", "passes"},
    {BY_INPUT, "{'i':{'repositoryId':'OURS','headRepositoryId':null,'labelIds':['x']}}", "passes"},
    {"mutation { open(input: {a: {bId: 1}, subjectId: $s, c: [1]}) { a } }", "{'s':'OURS'}",
     "passes"},

    {"{ repository(owner: `acme`, name: `app2`) { id } }", "{}", "not under repos"},
    {"query A { " APP " { id } } query B { ... { repository(owner: `a`, name: `b`) { id } } }",
     "{}", "not under repos"},
    {"{ repository(owner: `tools`, name: `../a/b`) { id } }", "{}", "needs an owner"},
    {"{ repository(owner: `tools`, name: `\\\\u002f`) { id } }", "{}", "needs an owner"},
    {"{ repository(owner: `evil`, name: `app`, owner: `acme`) { id } }", "{}", "needs an owner"},
    {BY_VARIABLES, "{'o':'evil'}", "not under repos"},
    {BY_VARIABLES, "{'o':'acme\\u0000'}", "needs an owner"},
    {BY_VARIABLES, "{'m':{'o':'acme'}}", "needs an owner"},
    {BY_VARIABLES, "[{'o':'acme'}]", "needs an owner"},
    {BY_VARIABLES, "'{`o`:`acme`}'", "needs an owner"},

    {"{ repository: search(query: `a`) { nodes { id } } }", "{}", "field search"},
    {"{ viewer { id } }", "{}", "field id"},
    {"{ user(login: `a`) { pullRequests { nodes { id } } } }", "{}", "field pullRequests"},
    {"{ " APP " { owner { repository(name: `b`) { id } } } }", "{}", "field repository"},
    {"{ " APP " { ...R parent { ...R } } } fragment R on R { object { id } }", "{}",
     "field object"},
    {"{ " APP " { issue { parent { body } } } }", "{}", "field body"},
    {"{ " APP " { issue { timelineItems { totalCount } } } }", "{}", "field timelineItems"},
    {"{ " APP " { issueType { issues { totalCount } } } }", "{}", "field issues"},
    {"{ " APP " { ...Absent } }", "{}", "fragment that it lacks"},
    {"{ " APP " { issue { id: body } } }", "{}", "alias"},
    {"{ " APP " { issue: parent { id } } }", "{}", "alias"},
    {"{ node(id: `THEIRS`) { id } }", "{}", "no recent query"},

    {BY_INPUT, "{'i':{'subjectId':'THEIRS'}}", "no recent query"},
    {BY_INPUT, "{'i':{'repositoryId':'OURS','headRepositoryId':'THEIRS'}}", "no recent query"},
    {BY_INPUT, "{'i':{'subjectId':7,'repositoryId':'OURS'}}", "no recent query"},
    {BY_INPUT, "{'i':{'clientMutationId':'OURS'},'subjectId':'OURS'}", "no target"},
    {"mutation { open(input: {subjectId: `THEIRS`, subjectId: `OURS`}) { a } }", "{}",
     "no recent query"},
    {"mutation { open(input: {id: `OURS`}) { actor { login } } }", "{}", "field actor"},
    {"mutation { drop(input: {id: `OURS`}) { a } }", "{}", "does not list drop"},
};

TEST_EACH(an_operation_is_kept_to_repos_whichever_key_comes_first, COUNT_OF(operations))
{
    const char *query = arena_printf(rig_arena(), "'query':'%s'", operations[row][0]);
    const char *variables = arena_printf(rig_arena(), "'variables':%s", operations[row][1]);
    assert_contains(examine("/", JSON, arena_printf(rig_arena(), "{%s,%s}", query, variables)),
                    operations[row][2]);
    assert_contains(examine("/", JSON, arena_printf(rig_arena(), "{%s,%s}", variables, query)),
                    operations[row][2]);
}

TEST(no_other_form_of_request_gets_around_it)
{
    assert_contains(examine("/?variables=x", JSON, "{'query':'{__typename}'}"), "URL has a query");
    assert_contains(examine("/", "application/graphql", "{ viewer { id } }"), "field id");
    assert_contains(examine("/", JSON,
                            "[{'query':'" BY_VARIABLES "','variables':{'o':'acme'}},"
                            " {'query':'" BY_VARIABLES "'}]"),
                    "needs an owner");
}

/* The start of a body, what is repeated after it, its end, and a part of the outcome. */
static const char *const long_bodies[][4] = {
    {"{'query':'{" APP "{", "a%d ", "}}'}", "2000 fields"},
    {"{'query':'{", "a%d: " APP "{id}", "}'}", "100 repositories"},
    {"{'query':'{a", "%d", "}'}", "a field with a long name could"},
    {"{'query':'{__typename}','variables':{", "'a%d':1,", "'b':1}}", "256 names"},
    {"{'query':'{repository(owner:`tools`,name:$n){id}}','variables':{'n':'", "%d", "/'}}",
     "needs an owner"},
};

TEST_EACH(what_is_too_long_to_judge_is_refused, COUNT_OF(long_bodies))
{
    struct buf body = {0};
    buf_append(&body, span_of(long_bodies[row][0]));
    for (int i = 0; i < 2001; i++) {
        struct span after = span_of(long_bodies[row][1]), before = span_cut(&after, '%');
        buf_printf(&body, "%.*s%d%s", SPAN_ARG(before), i, after.ptr + 1);
    }
    buf_append(&body, span_of(long_bodies[row][2]));
    assert_contains(examine("/", JSON, buf_text(&body)), long_bodies[row][3]);
    buf_free(&body);
}

TEST(only_the_ids_of_a_repository_and_its_own_items_are_learnt)
{
    struct span reply = json_of(
        "{'errors':[{'id':'x'}],'extensions':{'a':{'id':'x'}},'data':{'id':'x','r':{"
        "'parent':{'id':'x','issue':{'id':'x'}},'id':'1','forks':{'nodes':[{'id':'x'}]},"
        "'pullRequests':{'nodes':[{'author':{'id':'x'},'id':'2'},null,{'id':'3','body':'x'}]},"
        "'entries':[{'id':'x'}],'issue':{'id':'4','labels':{'nodes':[{'id':'x'}]}}}}}");
    struct github_id_reader reader = {0};
    struct buf learnt = {0};
    for (; reply.len > 0; reply = span_skip(reply, 1)) {
        reader.json.input = span_take(reply, 1);
        for (struct span id; github_next_id(&reader, &id);)
            buf_append(&learnt, id);
    }
    ck_assert_str_eq(buf_text(&learnt), "1234");
    buf_free(&learnt);
    json_stream_free(&reader.json);
}
