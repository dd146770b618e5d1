/* Which requests the parameters of the github preset allow, and which get its credential. */
#include "proxy/config/secret_reach.h"
#include "proxy/payload/git_rules.h"
#include "proxy/payload/graphql.h"
#include "test/unit/config_rig.h"
#include "test/unit/scratch.h"
#include "test/unit/unit.h"

#define WEB " https://github.com"
#define API " https://api.github.com"
#define STORAGE " https://github-cloud.s3.amazonaws.com"
#define APP API "/repos/acme/app"
#define TO_PUSH "/info/refs?service=git-receive-pack"
#define ALL "repos: [acme/app, tools/*], push: agent/*, pull_requests: true"

/* "refused", or how it goes: "bare", "basic" or "bearer", and what judges its body. */
static const char *fate_of(const struct config *config, const char *line)
{
    struct span target = span_of(line);
    struct url url;
    struct policy_request request = {.method = span_cut(&target, ' '), .url = &url};
    ck_assert_ptr_null(url_parse(target, &url));
    struct verdict verdict = policy_judge(config->policies, &request);
    if (!verdict.allowed)
        return "refused";
    const struct credential *credential = verdict.rule->credential;
    const struct secret *secret =
        credential != NULL ? secrets_find(config->secrets, credential->secret) : NULL;
    const struct graphql_rules *graphql = rule_find_check(verdict.rule, &graphql_check);
    const char *check = rule_find_check(verdict.rule, &git_check) != NULL ? " git" : "";
    if (graphql != NULL)
        check = graphql->mutations.count > 0 ? " mutations" : " queries";
    const char *form = credential != NULL && credential->basic != NULL ? "basic" : "bearer";
    return arena_printf(rig_arena(), "%s%s%s", credential != NULL ? form : "bare", check,
                        secret_may_outreach(secret, verdict.rule) ? " in scope" : "");
}

static const char *const requests[][3] = {
    {"", "GET" API "/user", "bearer"},
    {"", "POST" API "/graphql", "bearer queries"},
    {"", "GET" API "/graphql?query=x", "bearer queries"},
    {"", "POST" APP "/pulls", "refused"},
    {"pull_requests: false", "POST" API "/graphql", "bearer queries"},
    {"pull_requests: true", "POST" API "/repos/any/one/pulls", "bearer"},
    {"pull_requests: true", "POST" WEB "/acme/app/git-receive-pack", "refused"},
    {"push: a", "POST" WEB "/any/one.git/git-receive-pack", "basic git"},
    {"repos: acme/app", "GET" WEB "/acme/app" TO_PUSH, "refused"},
    {"repos: acme/app", "POST" API "/graphql", "bearer queries in scope"},
    {ALL, "POST" API "/graphql", "bearer mutations in scope"},
    {"pull_requests: true", "POST" API "/graphql", "bearer mutations"},
    {ALL, "GET" WEB "/acme/app.git" TO_PUSH, "basic"},
    {ALL, "POST" WEB "/Acme/APP/git-receive-pack", "basic git"},
    {ALL, "POST" WEB "/tools/x.git/git-upload-pack", "basic"},
    {ALL, "GET" WEB "/acme/other.git" TO_PUSH, "refused"},
    {ALL, "POST" WEB "/acme/app.wiki.git/git-receive-pack", "refused"},
    {ALL, "POST" WEB "/acme/app2/git-upload-pack", "bare"},
    {ALL, "GET" WEB "/acme/app2.git/info/refs?service=git-upload-pack", "bare"},
    {ALL, "GET" WEB "/acme/app/../other", "refused"},
    {ALL, "GET" APP, "bearer"},
    {ALL, "GET" API "/repos/ACME/App/pulls/1", "bearer"},
    {ALL, "GET" APP "2", "bare"},
    {ALL, "GET" API "/repositories/7/contents/a", "bare"},
    {ALL, "GET" API "/search/code?q=a", "bare"},
    {ALL, "GET https://codeload.github.com/acme/app/zip/main", "bearer"},
    {ALL, "GET https://codeload.github.com/acme/other/zip/main", "bare"},
    {ALL, "GET https://raw.githubusercontent.com/acme/app/main/a", "bearer"},
    {ALL, "GET https://raw.githubusercontent.com/acme/other/main/a", "bare"},
    {ALL, "GET https://objects.githubusercontent.com/acme/app/a", "bare"},
    {ALL, "POST" APP "/pulls", "bearer"},
    {ALL, "PATCH" APP "/pulls/1", "bearer"},
    {ALL, "PATCH" APP "/pulls/1?_method=PUT", "refused"},
    {ALL, "PATCH" APP "/pulls/1%2Fmerge", "refused"},
    {ALL, "POST" API "/repos/acme/other/pulls", "refused"},
    {ALL, "POST" API "/repositories/7/pulls", "refused"},
    {ALL, "POST" APP "/pulls/1/reviews", "refused"},
    {ALL, "PUT" APP "/pulls/1/merge", "refused"},
    {ALL, "PUT" APP "/pulls/1/update-branch", "refused"},
    {ALL, "POST" APP "/git/refs", "refused"},
    {ALL, "PATCH" APP "/git/refs/heads/main", "refused"},
    {ALL, "PUT" APP "/contents/pulls/1", "refused"},
    {ALL, "POST" APP "/merges", "refused"},
    {ALL, "POST" APP "/branches/pulls/rename", "refused"},
    {ALL, "POST" APP "/releases", "refused"},
    {"", "GET" API "/GraphQL/?query=x", "bearer queries"},
    {"", "HEAD" API "/graphql?query=x", "bearer queries"},
    {"repos: acme/app", "HEAD" API "/graphql?query=x", "bearer queries in scope"},
    {ALL, "HEAD" API "/graphql?query=x", "bearer mutations in scope"},
    {"host: m.example", "GET https://m.example/api/graphql?query=x", "bearer queries"},
    {ALL, "POST" WEB "/acme/app.git/info/lfs/locks/verify", "basic"},
    {ALL, "POST" WEB "/acme/app.git/info/lfs/locks", "refused"},
    {ALL, "PUT" STORAGE "/alambic/media/7/ab/cd/abcd", "refused"},
    {"lfs: false", "PUT" STORAGE "/alambic/media/7/ab/cd/abcd", "refused"},
    {ALL ", lfs: true", "PUT" STORAGE "/alambic/media/7/ab/cd/abcd", "bare"},
    {ALL ", lfs: true", "POST https://lfs.github.com/acme/app/objects/abcd/verify", "bare"},
    {ALL ", lfs: true", "POST https://lfs.github.com/acme/other/objects/abcd/verify", "refused"},
    {ALL ", lfs: true, host: m.example", "PUT https://m.example/repos/acme/app/contents/a",
     "refused"},
    {ALL ", host: m.example", "GET https://m.example/acme/app/a", "basic"},
    {ALL ", host: m.example", "GET https://m.example/acme/other/a", "bare"},
};

TEST_EACH(a_request_has_one_fate_also_in_the_effective_configuration, COUNT_OF(requests))
{
    setenv("KEY", "made-up-key", 1);
    const struct config *config = rig_config(arena_printf(
        rig_arena(),
        "secrets: {gh: {env: KEY}}\npolicies: {p: {allow: {preset: github, credential: gh, %s}}}",
        requests[row][0]));
    ck_assert_str_eq(fate_of(config, requests[row][1]), requests[row][2]);
    config = rig_config(rig_describe(config));
    ck_assert_str_eq(fate_of(config, requests[row][1]), requests[row][2]);
}

/* What limits the token, the rule's repos, and the fate of a query. */
static const char *const tokens[][3] = {
    {", repositories: [App, tool-a]", "acme/app, acme/tool-*", "bearer queries"},
    {", repositories: [app, payroll]", "acme/app, acme/tool-*", "bearer queries in scope"},
    {"", "acme/app, acme/tool-*", "bearer queries in scope"},
    {", repositories: [app]", "acme/app, tools/*", "bearer queries"},
    {", repositories: [app, payroll]", "acme/app, tools/*", "bearer queries in scope"},
    {", repositories: [app, payroll]", "acme/payroll, a*/app", "bearer queries in scope"},
};

TEST_EACH(queries_are_kept_to_repos_unless_the_token_is, COUNT_OF(tokens))
{
    setenv("KEY", "made-up-key", 1);
    const struct config *config = rig_config(arena_printf(
        rig_arena(),
        "secrets: {gh: {github_app: {app_id: 5, installation_id: 7, key: {env: KEY}%s}}}\n"
        "policies: {p: {allow: {preset: github, credential: gh, repos: [%s]}}}",
        tokens[row][0], tokens[row][1]));
    ck_assert_str_eq(fate_of(config, "POST" API "/graphql"), tokens[row][2]);
    ck_assert_str_eq(fate_of(rig_config(rig_describe(config)), "POST" API "/graphql"),
                     tokens[row][2]);
}

TEST(one_use_does_not_take_the_requests_of_the_next)
{
    setenv("KEY", "made-up-key", 1);
    const struct config *config =
        rig_config("secrets: {gh: {env: KEY}}\n"
                   "policies: {p: {allow: [{preset: github, credential: gh, repos: acme/lib},\n"
                   "                       {preset: github, credential: gh, " ALL "}]}}");
    ck_assert_str_eq(fate_of(config, "POST" WEB "/acme/app/git-upload-pack"), "basic");
    ck_assert_str_eq(fate_of(config, "GET" APP "/pulls"), "bearer");
    ck_assert_str_eq(fate_of(config, "POST" API "/graphql"), "bearer mutations in scope");
    ck_assert_str_eq(fate_of(config, "POST" WEB "/acme/lib/git-receive-pack"), "refused");
    ck_assert_str_eq(fate_of(config, "GET" API "/repos/acme/other"), "bare");
}

TEST(lfs_without_push_is_an_error_in_the_line_that_gives_it)
{
    assert_contains(rig_error("policies:\n p:\n  allow:\n   preset: github\n   lfs: true"),
                    ":5: lfs does nothing without push");
}

TEST(a_file_of_ones_own_takes_parameters)
{
    static const char config[] = "presets: {own: own.yaml}\n"
                                 "policies: {p: {allow: {preset: own, projects: [a/b, c/d]}}}";
    rig_enter();
    scratch_write("own.yaml", SPAN("parameters: {projects: repositories}\n"
                                   "sites: {hosts: a.test, allow: {paths: /p/$projects/**}}"));
    const struct config *loaded = rig_config(config);
    ck_assert_str_eq(fate_of(loaded, "GET https://a.test/p/c/d/e"), "bare");
    ck_assert_str_eq(fate_of(loaded, "GET https://a.test/p/c/e"), "refused");
    scratch_write("own.yaml", SPAN("parameters: {projects: repositories}\n"
                                   "sites: [{without: project, hosts: a.test}]"));
    assert_contains(rig_error(config), "own.yaml:2: without: \"project\" is not listed");
}
