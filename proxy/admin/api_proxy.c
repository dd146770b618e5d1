/* Calls about the proxy as a whole. */

#include "proxy/admin/call.h"
#include "proxy/config/environment.h"

static json_t *settings_of(const struct config *config)
{
    struct buf text = {0};
    config_describe_settings(config, &text);
    json_t *settings = mem_must(json_loads(buf_text(&text), 0, NULL));
    buf_free(&text);
    return settings;
}

static void write_strings(struct buf *out, const char *key, json_t *strings)
{
    jw_array(out, key);
    for (size_t i = 0; i < json_array_size(strings); i++)
        jw_string(out, NULL, json_string_value(json_array_get(strings, i)));
    jw_array_end(out);
}

static void warn_of_fixed_settings(const struct config *boot, const struct config *config,
                                   json_t *warnings)
{
    json_t *running = settings_of(boot), *wanted = settings_of(config);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(running, key)))
            json_array_append_new(warnings,
                                  json_sprintf("the change under %s needs a restart", key));
    json_decref(running);
    json_decref(wanted);
}

static bool apply(struct admin *admin, json_t *warnings, struct error *error)
{
    struct config *config = admin->load(admin, error);
    bool is_applied =
        config != NULL && registry_reconfigure(admin->registry, config, warnings, error);
    if (is_applied) {
        warn_of_fixed_settings(admin->boot, config, warnings);
        for (size_t i = 0; i < config->warning_count; i++)
            json_array_append_new(warnings, json_string(config->warnings[i]));
    }
    config_free(config);
    return is_applied;
}

static bool reload(struct admin *admin, json_t *warnings, struct error *error)
{
    bool is_applied = apply(admin, warnings, error);
    struct buf *record = audit_event_begin(admin->registry->audit, "reload");
    jw_bool(record, "applied", is_applied);
    if (is_applied)
        write_strings(record, "warnings", warnings);
    else
        jw_string(record, "detail", error->text);
    audit_event_end(admin->registry->audit);
    return is_applied;
}

void admin_reload_by_signal(struct admin *admin)
{
    struct error error;
    json_t *warnings = mem_must(json_array());
    if (reload(admin, warnings, &error)) {
        admin->registry->review(admin->registry->workers, NULL);
        for (size_t i = 0; i < json_array_size(warnings); i++)
            say("warning: %s", json_string_value(json_array_get(warnings, i)));
        say("reloaded");
    } else {
        say("not reloaded: %s", error.text);
    }
    json_decref(warnings);
}

void api_reload(struct api_call *call)
{
    struct error error;
    json_t *warnings = mem_must(json_array());
    if (reload(call->admin, warnings, &error)) {
        write_strings(&call->answer, "warnings", warnings);
        api_record(call, "reload", NULL);
        api_commit(call, 200, COMMIT_STOPS);
    } else {
        api_refuse(call, 400, "bad_configuration", "%s", error.text);
    }
    json_decref(warnings);
}

/* Why traffic cannot pass, or REASON_NONE. */
static enum reason obstacle(const struct admin *admin)
{
    if (admin->is_draining || admin->registry->directory.oversight.all_are_suspended)
        return REASON_PROXY_SUSPENDED;
    return audit_is_available(admin->registry->audit) ? REASON_NONE : REASON_AUDIT_UNAVAILABLE;
}

void api_health(struct api_call *call)
{
    jw_string(&call->answer, "status", "ok");
    api_reply(call, 200);
}

void api_readiness(struct api_call *call)
{
    enum reason reason = obstacle(call->admin);
    if (reason == REASON_NONE)
        api_health(call);
    else
        api_refuse(call, 503, reason_info(reason)->name, "%s", reason_info(reason)->sentence);
}

const char *const session_states[SESSION_STATE_COUNT] = {"active", "suspended", "expired",
                                                         "revoked"};

void count_sessions(const struct registry *registry, int64_t counts[SESSION_STATE_COUNT])
{
    memset(counts, 0, SESSION_STATE_COUNT * sizeof *counts);
    list_each (link, &registry->members) {
        const char *state = session_state_name(CONTAINER_OF(link, struct member, link)->session);
        for (size_t i = 0; i < SESSION_STATE_COUNT; i++)
            counts[i] += strcmp(state, session_states[i]) == 0;
    }
}

static void describe_sessions(const struct registry *registry, struct buf *out)
{
    int64_t counts[SESSION_STATE_COUNT];
    count_sessions(registry, counts);
    jw_object(out, "sessions");
    for (size_t i = 0; i < SESSION_STATE_COUNT; i++)
        jw_number(out, session_states[i], counts[i]);
    jw_object_end(out);
}

/* Of the sessions that are remembered, since this process began. */
static void count_traffic(const struct registry *registry, struct buf *out)
{
    int64_t connections = 0, requests = 0, denials = 0;
    list_each (link, &registry->members) {
        const struct session *session = CONTAINER_OF(link, struct member, link)->session;
        connections += session->connections;
        requests += session->requests;
        denials += session->denials;
    }
    jw_number(out, "connections", connections);
    jw_number(out, "requests", requests);
    jw_number(out, "denials", denials);
}

void api_status(struct api_call *call)
{
    struct registry *registry = call->registry;
    struct buf *out = &call->answer, unused = {0};
    jw_string(out, "version", POSTERN_VERSION);
    jw_time(out, "started", call->admin->started);
    jw_bool(out, "ready", obstacle(call->admin) == REASON_NONE);
    jw_bool(out, "suspended", registry->directory.oversight.all_are_suspended);
    jw_bool(out, "draining", call->admin->is_draining);
    jw_bool(out, "audit_available", audit_is_available(registry->audit));
    jw_bool(out, "state_available", journal_is_available(registry->journal));
    struct endpoint proxy = environment_reachable(call->admin->doors[DOOR_PROXY].items[0]);
    jw_string(out, "proxy", endpoint_text(proxy).text);
    describe_sessions(registry, out);
    count_traffic(registry, out);
    jw_number(out, "approvals", describe_approvals(registry, &unused));
    buf_free(&unused);
    api_reply(call, 200);
}
