#include "proxy/audit/stored.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/encoding.h"
#include "lib/file.h"

json_t *record_parse(struct span line, struct error *error)
{
    json_error_t why;
    json_t *record = json_loadb(line.ptr, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
    if (json_is_object(record))
        return record;
    fail(error, "the line is not a JSON object (at byte %d)", record == NULL ? why.position : 0);
    json_decref(record);
    return NULL;
}

struct span json_span(const json_t *string)
{
    if (!json_is_string(string))
        return SPAN("");
    return (struct span){json_string_value(string), json_string_length(string)};
}

static bool parse_measures(struct stored_body *body, const json_t *described, struct error *error)
{
    const json_t *size = json_object_get(described, "size");
    const json_t *stored = json_object_get(described, "stored");
    struct span hash = json_span(json_object_get(described, "sha256"));
    body->size = json_integer_value(size);
    body->stored = stored != NULL ? json_integer_value(stored) : body->size;
    body->is_complete = !json_is_false(json_object_get(described, "complete"));
    if (hash.len == SHA256_DIGITS)
        memcpy(body->hash.hex, hash.ptr, hash.len);
    return (json_is_integer(size) && body->stored >= 0 && body->stored <= body->size) ||
           fail(error, "a body's size is missing or impossible");
}

static struct span hash_in_name(const struct blob_name *name)
{
    return span_skip(span_of(name->text), strlen(name->text) - SHA256_DIGITS);
}

static bool parse_blob(struct stored_body *body, struct span name, struct error *error)
{
    if (!blob_name_is_valid(name))
        return fail(error, "a body's blob is not of the form blobs/DAY/SHA256");
    memcpy(body->blob.text, name.ptr, name.len);
    return body->stored < body->size ||
           span_equal(hash_in_name(&body->blob), sha256_span(&body->hash)) ||
           fail(error, "%s is not named for its body's hash", body->blob.text);
}

static bool check_bytes(const struct stored_body *body, struct digest *digest, struct error *error)
{
    bool matches = (int64_t)buf_len(&body->bytes) == body->stored;
    if (matches && body->stored == body->size)
        matches = strcmp(digest_of(digest, buf_peek(&body->bytes)).hex, body->hash.hex) == 0;
    return matches || fail(error, "a body does not match its size and hash");
}

bool stored_body_parse(struct stored_body *body, const json_t *described, struct digest *digest,
                       struct error *error)
{
    *body = (struct stored_body){0};
    if (!parse_measures(body, described, error))
        return false;
    const json_t *blob = json_object_get(described, "blob");
    const json_t *text = json_object_get(described, "text");
    const json_t *base64 = json_object_get(described, "base64");
    if (blob != NULL)
        return parse_blob(body, json_span(blob), error);
    if (text == NULL && base64 == NULL) {
        body->stored = 0;
        return true;
    }
    buf_append(&body->bytes, json_span(text));
    if (!base64_decode(&body->bytes, json_span(base64)))
        return fail(error, "a body is not valid base64");
    return check_bytes(body, digest, error);
}

void stored_body_free(struct stored_body *body)
{
    buf_free(&body->bytes);
}

bool stored_body_check_blob(const struct stored_body *body, const char *log_dir,
                            struct digest *digest, struct error *error)
{
    char *path = file_join(log_dir, body->blob.text);
    struct sha256 hash;
    int64_t size = 0;
    bool holds = digest_of_file(digest, path, &hash, &size, error);
    if (holds && size != body->stored)
        holds = fail(error, "%s has %" PRId64 " bytes, not the %" PRId64 " that were recorded",
                     path, size, body->stored);
    else if (holds && !span_equal(sha256_span(&hash), hash_in_name(&body->blob)))
        holds = fail(error, "%s does not hold the bytes that were recorded", path);
    free(path);
    return holds;
}
