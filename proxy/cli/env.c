#include <stdlib.h>

#include "lib/file.h"
#include "lib/jw.h"
#include "proxy/cli/commands.h"

enum source {
    PROXY_URL,
    BUNDLE_PATH,
    FIXED,
};

static const struct variable {
    const char *name;
    enum source source;
    const char *fixed;
} variables[] = {
    /* wget and apt read only the lower case, and some programs only the upper. */
    {"http_proxy", PROXY_URL, NULL},
    {"https_proxy", PROXY_URL, NULL},
    {"HTTP_PROXY", PROXY_URL, NULL},
    {"HTTPS_PROXY", PROXY_URL, NULL},
    /* An inherited value would send some requests elsewhere. */
    {"no_proxy", FIXED, ""},
    {"NO_PROXY", FIXED, ""},
    {"all_proxy", FIXED, ""},
    {"ALL_PROXY", FIXED, ""},
    {"NODE_USE_ENV_PROXY", FIXED, "1"},
    {"GIT_HTTP_PROXY_AUTHMETHOD", FIXED, "basic"}, /* or git sends its token only after a 407 */
    {"SSL_CERT_FILE", BUNDLE_PATH, NULL},
    {"REQUESTS_CA_BUNDLE", BUNDLE_PATH, NULL},
    {"CURL_CA_BUNDLE", BUNDLE_PATH, NULL},
    {"PIP_CERT", BUNDLE_PATH, NULL},
    {"GIT_SSL_CAINFO", BUNDLE_PATH, NULL},
    {"NODE_EXTRA_CA_CERTS", BUNDLE_PATH, NULL},
    {"CARGO_HTTP_CAINFO", BUNDLE_PATH, NULL},
};

static bool is_unreserved(char c)
{
    char lower = ascii_lower(c);
    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || span_has(SPAN("-._~"), c);
}

static void append_percent_encoded(struct buf *out, const char *text)
{
    for (; *text != '\0'; text++) {
        if (is_unreserved(*text))
            buf_append_byte(out, *text);
        else
            buf_printf(out, "%%%02X", (unsigned char)*text);
    }
}

static bool has_any_token(const struct config *config)
{
    for (size_t i = 0; i < config->session_count; i++)
        if (config->sessions[i].token != NULL)
            return true;
    return false;
}

/* Sessions without tokens all have the same variables, so none of them need be picked. */
static bool append_credentials(struct buf *url, const struct call *call,
                               const struct config *config)
{
    if (!cli_has(call, &session_flag) && !has_any_token(config))
        return true;
    const struct session_config *session = cli_pick_session(call, config);
    if (session != NULL && session->token != NULL) {
        append_percent_encoded(url, session->name);
        buf_append_byte(url, ':');
        append_percent_encoded(url, session->token);
        buf_append_byte(url, '@');
    }
    return session != NULL;
}

static bool append_address(struct buf *url, const struct config *config)
{
    if (config->advertise.proxy != NULL) {
        buf_append(url, span_of(config->advertise.proxy));
        return true;
    }
    if (config->listen.proxy.count == 0 || config->listen.proxy.items[0].port == 0) {
        say("the proxy has no fixed port; give --listen, or set advertise.proxy");
        return false;
    }
    struct endpoint listener = config->listen.proxy.items[0];
    if (ip_is_unspecified(listener.ip)) {
        buf_printf(url, "%s:%u", ip_is_v4(listener.ip) ? "127.0.0.1" : "[::1]", listener.port);
        say("warning: these lines reach the proxy over loopback; for a sandbox elsewhere, set "
            "advertise.proxy");
    } else {
        buf_printf(url, "%s", endpoint_text(listener).text);
    }
    return true;
}

/* Absolute, since the lines are used in any directory. NULL on failure, which it says. */
static char *find_bundle(const struct call *call, const struct config *config)
{
    if (config->advertise.ca_path != NULL)
        return mem_strdup(config->advertise.ca_path);
    if (!cli_publish_ca(call, config))
        return NULL;
    struct error error;
    char *path = file_join(config->state_dir, CA_BUNDLE_FILE);
    char *absolute = file_absolute(path, &error);
    free(path);
    if (absolute == NULL)
        say("%s", error.text);
    return absolute;
}

/* Between single quotes a shell gives no byte a meaning but the quote itself. */
static void append_export(struct buf *out, const char *name, const char *value)
{
    buf_printf(out, "export %s='", name);
    for (; *value != '\0'; value++)
        buf_append(out, *value == '\'' ? SPAN("'\\''") : (struct span){value, 1});
    buf_append(out, SPAN("'\n"));
}

static void print_variables(const char *proxy_url, const char *bundle_path, bool as_json)
{
    struct buf out = {0};
    if (as_json)
        jw_object(&out, NULL);
    for (const struct variable *each = variables; each < variables + COUNT_OF(variables); each++) {
        const char *values[] = {
            [PROXY_URL] = proxy_url, [BUNDLE_PATH] = bundle_path, [FIXED] = each->fixed};
        if (as_json)
            jw_string(&out, each->name, values[each->source]);
        else
            append_export(&out, each->name, values[each->source]);
    }
    if (as_json) {
        jw_object_end(&out);
        buf_append_byte(&out, '\n');
    }
    cli_print(buf_peek(&out));
    buf_free(&out);
}

static enum status run(const struct call *call)
{
    struct config *config = cli_load_config(call, WITH_TOKENS);
    if (config == NULL)
        return STATUS_USAGE;
    struct buf url = {0};
    buf_append(&url, SPAN("http://"));
    bool has_url = append_credentials(&url, call, config) && append_address(&url, config);
    char *bundle_path = has_url ? find_bundle(call, config) : NULL;
    enum status status = bundle_path != NULL ? STATUS_DONE : STATUS_USAGE;
    if (status == STATUS_DONE)
        print_variables(buf_text(&url), bundle_path, cli_has(call, &json_flag));
    free(bundle_path);
    buf_free(&url);
    config_free(config);
    return status;
}

const struct command env_command = {
    .name = "env",
    .summary = "Print the variables that send a sandbox's clients through the proxy",
    .details = "The lines hold the session's token, if it has one.\n"
               "\n"
               "  eval \"$(postern env --config postern.yaml --session build)\"\n",
    .flags =
        FLAGS(&config_flag, &session_flag, &allow_flag, &listen_flag, &state_dir_flag, &json_flag),
    .run = run,
};
