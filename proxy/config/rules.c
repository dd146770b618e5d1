/* The items of `allow` and `deny`. */
#include "proxy/config/rules.h"

#include <libpsl.h>

#include "lib/json_writer.h"
#include "proxy/config/presets.h"
#include "proxy/config/value_types.h"
#include "proxy/payload/git_rules.h"
#include "proxy/payload/graphql.h"
#include "proxy/payload/mcp.h"
#include "proxy/policy/address_guard.h"

#define PORTS_MAX 1024
#define PATHS_MAX 100000
#define ADDRESSES_MAX 1024
#define QUERY_MAX 64
#define EXCEPTIONS_MAX 64

static bool refuse_method(struct reader *reader, const struct node *node)
{
    if (span_equal_nocase(node->text, SPAN("CONNECT")))
        return refuse_value(reader, node,
                            "is judged by its host and port alone; list the methods "
                            "of the requests inside it");
    struct nearest_word nearest_word = {.typed = node->text};
    for (size_t i = 0; method_names[i] != NULL; i++)
        nearest_word_consider(&nearest_word, method_names[i]);
    return refuse_value(reader, node, "is not a known method; %s",
                        suggestion(reader, &nearest_word,
                                   "write a list such as [GET, HEAD], or "
                                   "remove the key for every method"));
}

static READER(methods)
{
    method_set *methods = value;
    struct items items = items_of(node);
    *methods = 0;
    for (size_t i = 0; i < items.count; i++) {
        if (!expect_text(reader, &items.nodes[i]))
            return false;
        method_set method = method_named(items.nodes[i].text);
        if (method == 0)
            return refuse_method(reader, &items.nodes[i]);
        *methods |= method;
    }
    return items.count > 0 ||
           refuse(reader, node->line, "methods is empty; list at least one, or remove the key");
}

static WRITER(methods)
{
    json_write_array(out, NULL);
    for (size_t i = 0; method_names[i] != NULL; i++)
        if ((*(const method_set *)value >> i & 1) != 0)
            json_write_string(out, NULL, method_names[i]);
    json_write_array_end(out);
}

static READER(pattern)
{
    if (!expect_text(reader, node))
        return false;
    const char *problem = path_pattern_parse(node->text, reader->arena, value);
    return problem == NULL || refuse_value(reader, node, "cannot be used: %s", problem);
}

static WRITER(pattern)
{
    json_write_text(out, NULL, ((const struct path_pattern *)value)->text);
}

static const struct key query_values = {LIST("a parameter under query", span_kind,
                                             struct query_condition, values, value_count,
                                             QUERY_MAX),
                                        .least = 1};

static READER(condition)
{
    ((struct query_condition *)value)->name = arena_copy(reader->arena, node->key);
    return read_key(reader, node, &query_values, value);
}

static WRITER(condition)
{
    const struct query_condition *condition = value;
    json_write_key(out, condition->name);
    if (condition->value_count == 1)
        json_write_text(out, NULL, condition->values[0]);
    else
        write_key(out, &query_values, condition);
}

static READER(websocket)
{
    bool is_allowed = false;
    if (!bool_kind.read(reader, node, key, &is_allowed))
        return false;
    *(enum rule_websocket *)value = is_allowed ? WEBSOCKET_ALLOWED : WEBSOCKET_FORBIDDEN;
    return true;
}

static WRITER(websocket)
{
    json_write_bool(out, NULL, *(const enum rule_websocket *)value == WEBSOCKET_ALLOWED);
}

static const struct kind websocket_kind = KIND(enum rule_websocket, websocket);
static const struct kind methods_kind = KIND(method_set, methods);
const struct kind pattern_kind = KIND(struct path_pattern, pattern);
static const struct kind condition_kind = KIND(struct query_condition, condition);

static bool has_methods(const void *rule)
{
    return ((const struct rule *)rule)->methods != METHODS_ANY;
}

static bool has_rate(const void *rule)
{
    return ((const struct rule *)rule)->rate.count != UNLIMITED;
}

/* A preset's rule has no host, and what it stores of bodies is up to the rule that uses it. */
static bool has_bodies(const void *object)
{
    const struct rule *rule = object;
    return rule->mode == MODE_INSPECT && rule->host != NULL;
}

static const struct key exception_keys[] = {
    {KEY("methods", methods_kind, struct rule, methods), .is_shown = has_methods},
    {LIST("paths", pattern_kind, struct rule, paths, path_count, PATHS_MAX), .least = 1},
    {MAP("query", condition_kind, struct rule, query, query_count, QUERY_MAX), .least = 1},
    {KEY("scope_beyond", text_kind, struct rule, scope_beyond), .is_optional = true},
    {0},
};

static READER(exception)
{
    struct rule *exception = value;
    exception->methods = METHODS_ANY;
    return read_keys(reader, node, exception_keys, exception) &&
           (rule_reads_requests(exception) ||
            refuse(reader, node->line, "this exception is empty; give it methods, paths or query"));
}

const struct kind exception_kind = {.size = sizeof(struct rule),
                                    .read = read_exception,
                                    .write = write_section,
                                    .keys = exception_keys};

/* What is written is the rules that a preset stood for, each marked `from_preset`. */
static const struct kind preset_name_kind = {.read = read_text};

/* expand_presets() does what it says. */
static READER(waiver)
{
    return *(const char **)value != NULL ||
           refuse(reader, node->key_line,
                  "waive lifts a preset's conditions on JSON, and this rule names no preset");
}

static const struct kind waiver_kind = {.read = read_waiver};
const struct kind api_kind = CHOICE(model_api_names);

static const struct key keys[] = {
    {KEY("name", text_kind, struct rule, name), .is_optional = true},
    {KEY("preset", preset_name_kind, struct rule, preset)},
    {KEY("waive", waiver_kind, struct rule, preset)}, /* before from_preset sets that too */
    {KEY("from_preset", text_kind, struct rule, preset), .is_optional = true},
    {KEY("host", text_kind, struct rule, host), .is_optional = true},
    {LIST("ports", port_kind, struct rule, ports, port_count, PORTS_MAX), .least = 1},
    {KEY("methods", methods_kind, struct rule, methods), .is_shown = has_methods},
    {LIST("paths", pattern_kind, struct rule, paths, path_count, PATHS_MAX), .least = 1},
    {KEY("ignore_case", bool_kind, struct rule, ignores_case), .is_optional = true},
    {MAP("query", condition_kind, struct rule, query, query_count, QUERY_MAX), .least = 1},
    {LIST("except", exception_kind, struct rule, exceptions, exception_count, EXCEPTIONS_MAX)},
    {KEY("websocket", websocket_kind, struct rule, websocket), .is_optional = true},
    {KEY("mode", mode_kind, struct rule, mode), .is_optional = true},
    {KEY("api", api_kind, struct rule, api), .is_optional = true},
    {LIST("addresses", cidr_kind, struct rule, addresses, address_count, ADDRESSES_MAX)},
    {KEY("rate", rate_kind, struct rule, rate), .is_shown = has_rate},
    {KEY("headers", header_rules_kind, struct rule, headers), .is_optional = true},
    {KEY("payload", rule_scan_kind, struct rule, scan), .is_optional = true},
    {CHECK("json", json_rules_kind, json_check)},
    {CHECK("mcp", mcp_rules_kind, mcp_check)},
    {CHECK("git", git_rules_kind, git_check)},
    {CHECK("graphql", graphql_rules_kind, graphql_check)},
    {KEY("bodies", bodies_kind, struct rule, bodies), .is_shown = has_bodies},
    {KEY("quiet", bool_kind, struct rule, is_quiet), .is_optional = true},
    {KEY("credential", credential_kind, struct rule, credential), .is_optional = true},
    {0},
};

static bool is_written_alike(const struct key *key, const struct rule *a, const struct rule *b)
{
    const struct key only[] = {*key, {0}};
    struct buf one = {0}, other = {0};
    write_keys(&one, only, a);
    write_keys(&other, only, b);
    bool is_alike = span_equal(buf_peek(&one), buf_peek(&other));
    buf_free(&one);
    buf_free(&other);
    return is_alike;
}

bool rule_checks_cover(const struct rule *used, const struct rule *latest)
{
    static const struct rule none;
    used = used != NULL ? used : &none;
    latest = latest != NULL ? latest : &none;
    for (const struct key *key = keys; used != latest && key->name != NULL; key++) {
        /* A rule's `payload` can also ask less than the policy's, so its absence counts too. */
        bool counts = key->check != NULL ? rule_find_check(latest, key->check) != NULL
                                         : key->kind == &rule_scan_kind;
        if (counts && !is_written_alike(key, used, latest))
            return false;
    }
    return true;
}

/* The item of the first of `names` that the rule has, or else of any check on bodies; or NULL. */
static const struct node *find_any_or_check(const struct node *rule, const char *const *names)
{
    const struct node *found = find_any(rule, names);
    for (const struct key *key = keys; found == NULL && key->name != NULL; key++)
        if (key->check != NULL)
            found = find_key(rule, key->name);
    return found;
}

/* `- example.com: 8443` is a key and a value to YAML. */
static bool is_host_as_key(const struct node *node)
{
    if (node->type != NODE_MAP || node->count != 1)
        return false;
    struct span key = node->items[0].key;
    return span_has(key, '.') && !span_has(key, ':');
}

bool read_rule_keys(struct reader *reader, const struct node *node, struct rule *rule)
{
    *rule = (struct rule){
        .line = node->line,
        .host = "",
        .methods = METHODS_ANY,
        .bodies = reader->policy->bodies,
        .rate = rate_of(UNLIMITED, SECOND),
    };
    if (is_host_as_key(node))
        return refuse(reader, node->line,
                      "\"%.*s\" is followed by a colon and a space; write "
                      "HOST:PORT with no space, or host: HOST above the rule's other keys",
                      SHOWN(node->items[0].key));
    if (node->type == NODE_MAP && !read_keys(reader, node, keys, rule))
        return false;
    if (has_rate(rule))
        rule->rate_slot = reader->policy->rate_slots++;
    return true;
}

/* `siblings` is the list that `rule` is in, which gives its place. */
static bool read_rule(struct reader *reader, const struct node *node, const struct key *list,
                      const struct rule *siblings, struct rule *rule)
{
    if (!read_rule_keys(reader, node, rule))
        return false;
    const struct node *host = node->type == NODE_MAP ? find_key(node, "host") : node;
    if (host == NULL)
        return refuse(reader, node->line,
                      "this rule has no host; add one (\"*\" is every name), "
                      "or remove the - if it continues the rule above");
    if (rule->name == NULL)
        rule->name = arena_printf(reader->arena, "%s/%s/%td", reader->policy->name, list->name,
                                  rule - siblings + 1);
    return read_target(reader, host, rule);
}

static bool check_unread(struct reader *reader, const struct node *node, const struct rule *rule)
{
    const char *mode = rule_mode_name(rule->mode);
    const struct node *reading = find_any_or_check(
        node, (const char *const[]){"methods", "paths", "query", "except", "websocket", "headers",
                                    "payload", "api", "credential", NULL});
    if (reading == NULL && rule->bodies != AUDIT_BODIES_NONE)
        reading = find_key(node, "bodies");
    if (reading != NULL)
        return refuse(reader, reading->key_line,
                      "mode: %s passes bytes unread, so %.*s cannot "
                      "be applied; remove one of the two",
                      mode, SHOWN(reading->key));
    if (rule->path_count > 0)
        return refuse(reader, node->line,
                      "mode: %s passes bytes unread, so the URL's path cannot "
                      "be applied; remove one of the two",
                      mode);
    if (rule->mode == MODE_TCP && rule->port_count == 0)
        return refuse(reader, node->line,
                      "mode: tcp passes any bytes, so its ports must be "
                      "named; add ports, such as ports: [22]");
    warn_at(reader, node->line,
            "mode: %s passes %s unread: its traffic escapes scanning and the "
            "record of bodies, and allows domain fronting to other hosts on the same server",
            mode, rule->host);
    return true;
}

static void warn_of_wide_host(struct reader *reader, const struct rule *rule)
{
    if (strcmp(rule->host, "*") == 0)
        warn_at(reader, rule->line,
                "\"*\" allows every name, so the sandbox can reach any public server");
    else if (rule->host[0] == '*' && psl_is_public_suffix(psl_builtin(), rule->host + 2) != 0)
        warn_at(reader, rule->line,
                "\"%s\" is a wildcard over a public suffix, where anyone can "
                "get a name; list the hosts that are needed",
                rule->host);
}

static void warn_of_addresses(struct reader *reader, const struct rule *rule)
{
    struct ip host;
    bool opens_metadata = ip_parse(span_of(rule->host), &host) && guard_is_metadata(host);
    for (size_t i = 0; i < rule->address_count; i++) {
        struct cidr range = rule->addresses[i];
        opens_metadata |= range.bits == 128 && guard_is_metadata(range.base);
        if (range.bits == (ip_is_v4(range.base) ? 96 : 0))
            warn_at(reader, rule->line,
                    "addresses: %s lets %s lead anywhere in the gateway's "
                    "networks; list only the range that it needs",
                    cidr_text(range).text, rule->host);
    }
    if (opens_metadata)
        warn_at(reader, rule->line,
                "this rule reaches a cloud metadata service, which hands out "
                "the gateway's own credentials");
}

void warn_of_reach(struct reader *reader, const struct rule *rule)
{
    warn_of_wide_host(reader, rule);
    warn_of_addresses(reader, rule);
}

static void warn_of_withheld_credential(struct reader *reader, const struct rule *rule)
{
    const struct secret *secret = secrets_find(reader->config->secrets, rule->credential->secret);
    struct host host;
    if (secret != NULL && rule->host[0] != '*' && host_parse(span_of(rule->host), &host) == NULL &&
        !secret_is_for(secret, &host))
        warn_at(reader, rule->line,
                "%s is not among the hosts of the secret %s, so its requests go without the "
                "credential",
                rule->host, secret->name);
}

static bool read_passing_rule(struct reader *reader, const struct node *node, const struct key *key,
                              const struct rule *siblings, struct rule *rule)
{
    static const uint16_t web_ports[] = {80, 443};
    if (find_key(node, "quiet") != NULL)
        return refuse(reader, find_key(node, "quiet")->key_line,
                      "quiet is for refusals, so it means nothing under %s; remove it", key->name);
    if (names_preset(node))
        return read_preset_use(reader, node, rule);
    if (!read_rule(reader, node, key, siblings, rule))
        return false;
    if (rule->mode != MODE_INSPECT && !check_unread(reader, node, rule))
        return false;
    if (rule->port_count == 0) {
        rule->ports = web_ports;
        rule->port_count = COUNT_OF(web_ports);
    }
    if (strcmp(key->name, "ask") == 0)
        warn_of_addresses(reader, rule); /* however wide its host, a person decides */
    else
        warn_of_reach(reader, rule);
    if (rule->credential != NULL)
        warn_of_withheld_credential(reader, rule);
    return true;
}

static READER(allow_rule)
{
    return read_passing_rule(reader, node, key, reader->policy->allow.items, value);
}

static READER(ask_rule)
{
    return read_passing_rule(reader, node, key, reader->policy->ask.items, value);
}

static READER(deny_rule)
{
    if (names_preset(node))
        return refuse(reader, node->line,
                      "a preset is a set of allow rules; under deny, list the hosts");
    const struct node *idle = find_any_or_check(
        node, (const char *const[]){"except", "websocket", "mode", "addresses", "rate", "headers",
                                    "payload", "api", "credential", NULL});
    if (idle != NULL)
        return refuse(reader, idle->key_line,
                      "%.*s applies to what a rule lets through, so it "
                      "means nothing under deny; remove it",
                      SHOWN(idle->key));
    return read_rule(reader, node, key, reader->policy->deny.items, value);
}

static READER(site_rule)
{
    static const uint16_t https_port = 443;
    static const char *const not_here[] = {"name",   "preset",    "from_preset", "host",
                                           "mode",   "addresses", "rate",        "headers",
                                           "bodies", "payload",   "credential",  NULL};
    const struct node *misplaced = find_any(node, not_here);
    if (misplaced != NULL)
        return refuse(reader, misplaced->key_line,
                      "a preset's rule says only which requests match, so it cannot have %.*s; "
                      "remove it",
                      SHOWN(misplaced->key));
    if (node->count == 0 && node->type != NODE_TEXT)
        return refuse(reader, node->line, "this rule is empty; give it methods or paths");
    *(struct rule *)value = (struct rule){.ports = &https_port,
                                          .port_count = 1,
                                          .methods = METHODS_ANY,
                                          .rate = rate_of(UNLIMITED, SECOND)};
    return read_keys(reader, node, keys, value);
}

const struct kind site_rule_kind = {
    .size = sizeof(struct rule), .read = read_site_rule, .write = write_section, .keys = keys};
const struct kind allow_rule_kind = {
    .size = sizeof(struct rule), .read = read_allow_rule, .write = write_section, .keys = keys};
const struct kind ask_rule_kind = {
    .size = sizeof(struct rule), .read = read_ask_rule, .write = write_section, .keys = keys};
const struct kind deny_rule_kind = {
    .size = sizeof(struct rule), .read = read_deny_rule, .write = write_section, .keys = keys};
