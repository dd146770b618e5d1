#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/encoding.h"
#include "lib/file.h"
#include "proxy/audit/lookup.h"
#include "proxy/audit/reader.h"
#include "proxy/cli/audit.h"
#include "proxy/http/decoder.h"

#define DECODED_MAX (4 * GIB)

static const struct flag raw_flag = {.name = "raw", .help = "Leave its content encoding on"};

struct output {
    struct decoder *decoder;
    bool is_terminal;
    struct buf held; /* for a terminal: what may be the start of a character */
};

/* A sandbox chose these bytes, so a terminal gets only those that it will not obey. */
static void show_held(struct buf *held, bool is_last)
{
    struct buf shown = {0};
    struct span rest = buf_peek(held);
    while (rest.len > 0) {
        uint32_t code_point = 0;
        size_t size = utf8_read(rest, &code_point);
        if (size == 0 && rest.len < 4 && !is_last)
            break;
        if (code_point == '\n' || code_point == '\t' || (code_point >= ' ' && code_point < 0x7f) ||
            code_point >= 0xa0) {
            buf_append(&shown, span_take(rest, size));
        } else {
            size = 1;
            buf_append(&shown, SPAN("\\x"));
            hex_encode(&shown, span_take(rest, size));
        }
        rest = span_skip(rest, size);
    }
    cli_print(buf_peek(&shown));
    buf_free(&shown);
    buf_consume(held, buf_len(held) - rest.len);
}

static bool suggest_raw(struct error *error)
{
    return fail(error, "%s; --raw gives the bytes as they were sent", error->text);
}

static bool put(struct output *output, struct span encoded, struct error *error)
{
    decoder_feed(output->decoder, encoded);
    for (struct span bytes;;) {
        enum decoded step = decoder_read(output->decoder, &bytes, error);
        if (step != DECODED_SOME)
            return step == DECODED_ALL || suggest_raw(error);
        if (output->is_terminal) {
            buf_append(&output->held, bytes);
            show_held(&output->held, false);
        } else if (bytes.len > 0 && !cli_print(bytes)) {
            return fail(error, "the body was not written whole");
        }
    }
}

/* It is checked before any of it is printed. */
static bool put_blob(struct output *output, const struct stored_body *body, const char *log_dir,
                     struct digest *digest, struct error *error)
{
    if (!stored_body_check_blob(body, log_dir, digest, error))
        return false;
    char *path = file_join(log_dir, body->blob.text);
    struct reader reader;
    reader_open(&reader, path);
    bool printed = true;
    for (struct span piece; printed && reader_next_piece(&reader, &piece);)
        printed = put(output, piece, error);
    printed = reader_close(&reader, error) && printed;
    free(path);
    return printed;
}

static bool judge_ending(const struct stored_body *body, const struct decoder *decoder,
                         struct error *error)
{
    if (body->stored < body->size)
        say("the log holds only the first %" PRId64 " of this body's %" PRId64 " bytes",
            body->stored, body->size);
    else if (!body->is_complete)
        say("this body was cut short after %" PRId64 " bytes", body->size);
    else
        return decoder_finish(decoder, error) || suggest_raw(error);
    return true;
}

static bool print_body(const struct stored_body *body, struct span codings, const char *log_dir,
                       struct digest *digest, struct error *error)
{
    if (body->stored == 0 && body->size > 0)
        return fail(error,
                    "the log holds the size%s of this body (%" PRId64 " bytes), not its bytes",
                    body->hash.hex[0] != '\0' ? " and hash" : "", body->size);
    struct output output = {
        .decoder = decoder_new(codings, DECODED_MAX, error),
        .is_terminal = isatty(STDOUT_FILENO),
    };
    if (output.decoder == NULL)
        return suggest_raw(error);
    bool printed = body->blob.text[0] != '\0' ? put_blob(&output, body, log_dir, digest, error)
                                              : put(&output, buf_peek(&body->bytes), error);
    show_held(&output.held, true);
    printed = printed && judge_ending(body, output.decoder, error);
    decoder_free(output.decoder);
    return printed;
}

static bool print_side(const struct call *call, const char *log_dir,
                       const struct logged_exchange *exchange, enum side side, struct error *error)
{
    const json_t *described = logged_body(exchange, side);
    if (described == NULL)
        return fail(error, "the log describes no %s body for that id: %s", side_name(side),
                    exchange->response == NULL ? "it was refused, is a CONNECT, or has not ended"
                                               : "none passed, or it was a tunnel");
    struct buf codings = {0};
    if (!cli_has(call, &raw_flag))
        logged_codings(exchange, side, &codings);
    struct digest *digest = digest_new();
    struct stored_body body;
    bool printed = stored_body_parse(&body, described, digest, error) &&
                   print_body(&body, buf_peek(&codings), log_dir, digest, error);
    stored_body_free(&body);
    digest_free(digest);
    buf_free(&codings);
    return printed;
}

static bool names_side(const struct call *call, enum side side)
{
    return span_equal_nocase(span_of(cli_operand(call, 1)), span_of(side_name(side)));
}

static enum status find_and_print(const struct call *call, struct names logs)
{
    enum side side = names_side(call, SIDE_REQUEST) ? SIDE_REQUEST : SIDE_RESPONSE;
    struct logged_exchange exchange;
    struct error error;
    bool printed = logged_exchange_find(logs, cli_operand(call, 0), &exchange, &error) &&
                   print_side(call, exchange.log_dir, &exchange, side, &error);
    logged_exchange_free(&exchange);
    return printed ? STATUS_DONE : cli_fail(STATUS_FAILED, &error);
}

static enum status run(const struct call *call)
{
    if (!names_side(call, SIDE_REQUEST) && !names_side(call, SIDE_RESPONSE))
        return cli_misuse(call, "\"%s\" should be request or response", cli_operand(call, 1));
    return cli_with_logs(call, find_and_print);
}

const struct command audit_body_command = {
    .name = "body",
    .summary = "Print the body of a request or of its response",
    .details = "ID is a record's id, or a reply's Postern-Id. Content encodings are undone, up to\n"
               "4 GiB. A pipe or file gets the exact bytes; a terminal gets controls escaped.\n",
    .operands = OPERANDS("ID", "request|response"),
    .flags = FLAGS(&config_flag, &state_dir_flag, &raw_flag),
    .run = run,
};
