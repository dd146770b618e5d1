/* message.h: the head of a request or response, with no HTTP version's syntax in it. */
#ifndef POSTERN_HTTP_MESSAGE_H
#define POSTERN_HTTP_MESSAGE_H

#include "lib/arena.h"

struct http_field {
    struct span name, value;
};

/* In order, with their case and repeats. A zeroed list is empty. */
struct http_fields {
    struct http_field *items;
    size_t count;
};

enum http_version {
    HTTP_1_0,
    HTTP_1_1,
    HTTP_2,
    HTTP_OVER_SOCKS, /* a CONNECT that stands for a SOCKS5 request */
    HTTP_OVER_TLS,   /* or for the ClientHello of a client that knows of no proxy */
};

#define HTTP_LENGTH_UNKNOWN (-1)

struct http_head {
    struct arena *arena; /* holds a head that was received, and all that it points to */
    enum http_version version;
    struct span method, target; /* of a request */
    int status;                 /* of a response */
    struct span phrase;
    struct http_fields fields;
    /* How many bytes of body follow. Codecs frame by this alone, never by a field. */
    int64_t body_length;
    bool may_have_trailers; /* even if that length is 0, as only HTTP/2 can say */
    bool ends_connection;   /* nothing follows this message on its connection */
};

/* The most that a head, or a block of trailers, may hold. */
struct http_limits {
    int64_t head_size;
    int64_t field_count;
};

struct http_head *http_head_new(void);
void http_head_free(struct http_head *head);
/* What the head or the fields take as HTTP/1.1: the measure that budgets use. */
int64_t http_head_size(const struct http_head *head);
int64_t http_fields_size(const struct http_fields *fields);
const char *http_version_name(enum http_version version);

/* Borrows `name` and `value`. Always give one list the same arena. */
void http_fields_add(struct http_fields *fields, struct arena *arena, struct span name,
                     struct span value);

static inline bool http_field_is(const struct http_field *field, struct span name)
{
    return span_equal_nocase(field->name, name);
}

/* Returns a new list without the fields of that name, and adds those to `removed`. */
struct http_fields http_fields_without(const struct http_fields *fields, struct span name,
                                       struct http_fields *removed, struct arena *arena);
/* The first field of that name in any case, or NULL. */
const struct http_field *http_fields_find(const struct http_fields *fields, struct span name);
size_t http_fields_count(const struct http_fields *fields, struct span name);
/* Whether any field of that name lists `token` between its commas, in any case. */
bool http_fields_list_has(const struct http_fields *fields, struct span name, struct span token);

/* RFC 9110's token: what a method or a field's name is made of. */
bool http_is_token(struct span text);
/* No control character but tab. */
bool http_is_field_value(struct span text);
bool http_method_is_idempotent(struct span method);
bool http_status_allows_body(int status);
/* For a response that came with none, since some clients show only the phrase. May be empty. */
const char *http_usual_phrase(int status);

#endif
