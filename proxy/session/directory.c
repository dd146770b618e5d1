#include "proxy/session/directory.h"

#include <stdlib.h>

#include "lib/encoding.h"

#define ADDRESS_BITS 128

struct directory {
    struct session **sessions;
    size_t count;
    struct table by_name;
    struct table by_source; /* keyed by the bytes of a struct cidr */
    bool has_prefix_length[ADDRESS_BITS + 1];
};

static struct span key_of(const struct cidr *cidr)
{
    return (struct span){(const char *)cidr, sizeof *cidr};
}

static void add(struct directory *directory, struct session *session)
{
    const struct session_config *config = session->config;
    directory->sessions[directory->count++] = session;
    table_put(&directory->by_name, span_of(config->name), session);
    for (size_t i = 0; i < config->source_count; i++) {
        table_put(&directory->by_source, key_of(&config->sources[i]), session);
        directory->has_prefix_length[config->sources[i].bits] = true;
    }
}

struct directory *directory_new(const struct config *config)
{
    struct directory *directory = mem_zalloc(1, sizeof *directory);
    directory->sessions = mem_zalloc(config->session_count, sizeof(struct session *));
    for (size_t i = 0; i < config->session_count; i++)
        add(directory, session_new(&config->sessions[i]));
    return directory;
}

void directory_free(struct directory *directory)
{
    if (directory == NULL)
        return;
    for (size_t i = 0; i < directory->count; i++)
        session_free(directory->sessions[i]);
    free(directory->sessions);
    table_free(&directory->by_name);
    table_free(&directory->by_source);
    free(directory);
}

void directory_record(const struct directory *directory, struct audit_port *audit,
                      const char *action)
{
    for (size_t i = 0; i < directory->count; i++)
        session_record(directory->sessions[i], audit, action);
}

struct session *directory_at_source(const struct directory *directory, struct ip source)
{
    for (int bits = ADDRESS_BITS; bits >= 0; bits--) {
        if (!directory->has_prefix_length[bits])
            continue;
        struct cidr range = cidr_of(source, (unsigned)bits);
        struct session *session = table_get(&directory->by_source, key_of(&range));
        if (session != NULL && cidr_contains(range, source))
            return session;
    }
    return NULL;
}

static struct session *with_credentials(const struct directory *directory, struct ip source,
                                        struct span name, struct span token)
{
    struct session *session = table_get(&directory->by_name, name);
    if (session == NULL || !session_has_token(session, token))
        return NULL;
    bool is_at_home = session->config->source_count == 0 || session_has_source(session, source);
    return is_at_home ? session : NULL;
}

static struct session *with_basic(const struct directory *directory, struct ip source,
                                  struct span value)
{
    struct session *session = NULL;
    struct buf decoded = {0};
    if (span_equal_nocase(span_cut(&value, ' '), SPAN("Basic")) &&
        base64_decode(&decoded, span_trim(value))) {
        struct span token = buf_peek(&decoded);
        struct span name = span_cut(&token, ':');
        session = with_credentials(directory, source, name, token);
    }
    buf_free(&decoded);
    return session;
}

struct session *directory_identify(const struct directory *directory, struct ip source,
                                   const struct http_fields *fields)
{
    struct span name = SPAN("Proxy-Authorization");
    const struct http_field *credentials = http_fields_find(fields, name);
    if (credentials == NULL) {
        struct session *session = directory_at_source(directory, source);
        return session != NULL && session->config->token == NULL ? session : NULL;
    }
    if (http_fields_count(fields, name) > 1)
        return NULL;
    return with_basic(directory, source, credentials->value);
}
