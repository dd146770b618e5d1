#include "proxy/audit/verify.h"

#include <inttypes.h>

#include "proxy/audit/chain.h"
#include "proxy/audit/reader.h"
#include "proxy/audit/stored.h"

/* How many checked blobs are remembered, so that a repeated one is read only once. */
#define REMEMBERED_MAX 100000

struct verifier {
    const char *log_dir;
    const struct keyring *ring;
    struct arena *arena;
    struct log_report *report;
    struct digest *digest;

    const char *file;
    int64_t line;

    struct table remembered; /* from a blob's name to its size, both in `memory` */
    struct arena *memory;
};

static void add_problem(struct verifier *verifier, const char *text)
{
    struct log_report *report = verifier->report;
    if (report->problem_count < VERIFY_PROBLEMS_MAX)
        report->problems[report->problem_count] = (struct log_problem){
            .file = verifier->file,
            .line = verifier->line,
            .text = arena_text(verifier->arena, span_of(text)),
        };
    report->problem_count++;
}

/* Bodies */

static void remember_blob(struct verifier *verifier, const struct stored_body *body)
{
    if (verifier->remembered.count == REMEMBERED_MAX) {
        table_free(&verifier->remembered);
        arena_free(verifier->memory);
        verifier->memory = arena_new();
    }
    int64_t *size = arena_alloc(verifier->memory, 1, sizeof *size);
    *size = body->stored;
    table_put(&verifier->remembered, arena_copy(verifier->memory, span_of(body->blob.text)), size);
}

static bool check_blob(struct verifier *verifier, const struct stored_body *body,
                       struct error *error)
{
    const int64_t *size = table_get(&verifier->remembered, span_of(body->blob.text));
    if (size != NULL && *size == body->stored)
        return true;
    if (!stored_body_check_blob(body, verifier->log_dir, verifier->digest, error))
        return false;
    verifier->report->blobs++;
    remember_blob(verifier, body);
    return true;
}

static void check_body(struct verifier *verifier, const json_t *described)
{
    if (described == NULL)
        return;
    struct stored_body body;
    struct error error;
    if (!stored_body_parse(&body, described, verifier->digest, &error) ||
        (body.blob.text[0] != '\0' && !check_blob(verifier, &body, &error)))
        add_problem(verifier, error.text);
    stored_body_free(&body);
}

/* The chain */

/* After a break it goes on from the line in hand, so that one harm is one problem. */
static bool check_link(struct log_report *report, const json_t *record, struct error *error)
{
    int64_t expected = report->last_seq;
    int64_t seq = json_integer_value(json_object_get(record, "seq"));
    if (json_integer_value(json_object_get(record, "v")) != AUDIT_FORMAT_VERSION)
        return fail(error, "the record is not in version %d of the format", AUDIT_FORMAT_VERSION);
    if (seq < 1 || seq > UNLIMITED)
        return fail(error, "the record has no valid seq");
    report->last_seq = seq;
    if (seq != expected)
        return fail(error, "seq is %" PRId64 " where %" PRId64 " is due: records are %s", seq,
                    expected, seq > expected ? "missing" : "repeated or out of order");
    return span_equal(json_span(json_object_get(record, "prev")),
                      sha256_span(&report->last_hash)) ||
           fail(error, "prev is not the hash of the line before: one of the two was changed");
}

static void check_checkpoint(struct verifier *verifier, struct span line, const json_t *record)
{
    struct log_report *report = verifier->report;
    EVP_PKEY *key = keyring_find(verifier->ring, json_span(json_object_get(record, "key")));
    report->checkpoints++;
    if (key == NULL) {
        add_problem(verifier, "the checkpoint is signed by a key that is not trusted");
    } else if (!signature_holds(line, key)) {
        add_problem(verifier, "the checkpoint's signature is wrong: it, or what came before it, "
                              "was changed");
    } else {
        report->unsigned_records = 0;
        report->is_closed = json_is_true(json_object_get(record, "final"));
    }
}

static void check_record(struct verifier *verifier, struct span line, const json_t *record)
{
    struct error error;
    if (!check_link(verifier->report, record, &error))
        add_problem(verifier, error.text);
    if (span_equal(json_span(json_object_get(record, "event")), SPAN("checkpoint")))
        check_checkpoint(verifier, line, record);
    else if (verifier->line == 1 && verifier->report->files > 1)
        add_problem(verifier, "a file after the first must start with a checkpoint");
    check_body(verifier, json_object_get(record, "request_body"));
    check_body(verifier, json_object_get(record, "body"));
}

static void check_line(struct verifier *verifier, struct span line)
{
    struct log_report *report = verifier->report;
    report->records++;
    report->unsigned_records++;
    report->last_seq++;
    report->is_closed = false;

    struct error error;
    json_t *record = record_parse(line, &error);
    if (record != NULL)
        check_record(verifier, line, record);
    else
        add_problem(verifier, error.text);
    json_decref(record);
    report->last_hash = digest_of(verifier->digest, line);
}

static void check_file(struct verifier *verifier, const char *name, bool is_last)
{
    verifier->file = arena_printf(verifier->arena, "%s/%s", verifier->log_dir, name);
    verifier->report->files++;
    struct reader reader;
    reader_open(&reader, verifier->file);
    for (struct span line; reader_next_line(&reader, &line);) {
        verifier->line = reader.line_number;
        check_line(verifier, line);
    }
    verifier->line = reader.line_number + 1;
    int64_t torn_bytes = (int64_t)reader_torn_size(&reader);
    struct error error;
    if (!reader_close(&reader, &error))
        add_problem(verifier, error.text);
    else if (is_last)
        verifier->report->torn_bytes = torn_bytes;
    else if (torn_bytes > 0)
        add_problem(verifier, "the line is torn, though another file follows");
}

void log_verify(const char *log_dir, const struct keyring *ring, struct arena *arena,
                struct log_report *report)
{
    *report = (struct log_report){0};
    memset(report->last_hash.hex, '0', SHA256_DIGITS);
    struct verifier verifier = {
        .log_dir = log_dir,
        .ring = ring,
        .arena = arena,
        .report = report,
        .digest = digest_new(),
        .memory = arena_new(),
    };
    struct names files;
    struct error error;
    bool listed = names_list(log_dir, LOG_FILE_SUFFIX, arena, &files, &error);
    for (size_t i = 0; listed && i < files.count; i++)
        check_file(&verifier, files.items[i], i + 1 == files.count);

    verifier.file = log_dir;
    verifier.line = 0;
    if (!listed)
        add_problem(&verifier, error.text);
    else if (report->records == 0)
        add_problem(&verifier, "there are no records");
    else if (report->checkpoints == 0)
        add_problem(&verifier, "there is no checkpoint, so nothing shows who wrote this log");

    table_free(&verifier.remembered);
    arena_free(verifier.memory);
    digest_free(verifier.digest);
}
