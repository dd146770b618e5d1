/* The answer is one byte that says what follows, then the value or a sentence. A minting's inputs
 * come before it, after a byte of their own. */
#include "proxy/server/helper_secrets.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/file.h"
#include "proxy/broker/source.h"
#include "proxy/config/scope_keys.h"

#define INPUTS '='
#define VALUE '+'
#define COMPLAINT '-'
#define DETAILS_MAX (256 * KIB)
#define TIMEOUT_MS (int)((SECRET_COMMAND_TIME + 2 * SECOND) / MILLISECOND)

struct token_hash helper_secret_name(const struct secret *secret)
{
    return token_hash_of(span_of(secret->definition));
}

static const struct secret *find(const struct config *config, const struct token_hash *name)
{
    for (size_t i = 0; config != NULL && i < config->secrets.count; i++) {
        const struct secret *secret = &config->secrets.items[i];
        if (!secret_is_fetched(secret))
            continue;
        struct token_hash its = helper_secret_name(secret);
        if (memcmp(&its, name, sizeof its) == 0)
            return secret;
    }
    return NULL;
}

/* Whether `config` has a secret to fetch that `other`, which may be NULL, lacks. */
static bool has_more(const struct config *config, const struct config *other)
{
    for (size_t i = 0; config != NULL && i < config->secrets.count; i++) {
        const struct secret *secret = &config->secrets.items[i];
        if (!secret_is_fetched(secret))
            continue;
        struct token_hash name = helper_secret_name(secret);
        if (find(other, &name) == NULL)
            return true;
    }
    return false;
}

/* One that adds nothing to the new one goes before the oldest does, whose tokens may yet have
 * to be revoked. */
void known_configs_add(struct known_configs *known, const struct config *config)
{
    if (!has_more(config, NULL))
        return;
    size_t place = 0;
    while (place < CONFIGS_KNOWN - 1 && has_more(known->items[place], config))
        place++;
    config_release(known->items[place]);
    for (; place > 0; place--)
        known->items[place] = known->items[place - 1];
    known->items[0] = config_hold(config);
}

static bool check_file(const char *path, const char *untrusted, struct error *error)
{
    return path == NULL || !file_leads_through(path, untrusted) ||
           fail(error,
                "%s is reached through the state directory, which the proxy can write; move it",
                path);
}

/* With roots of its own choosing, the proxy could pose as a token endpoint. */
static bool check_inputs(const struct secret *secret, const struct config *config,
                         const char *untrusted, struct error *error)
{
    for (const struct secret *input = secret_inputs(secret); input != NULL;
         input = input->next_part)
        if (!check_file(input->file, untrusted, error))
            return false;
    return (secret->login == NULL || check_file(secret->login->file, untrusted, error)) &&
           (!secret_uses_network(secret) || check_file(config->upstream.ca_file, untrusted, error));
}

void helper_secret_write_details(struct buf *out, const struct fetch_request *request)
{
    const char *narrowing = request->revoked.len == 0 ? request->secret->narrowing : NULL;
    buf_printf(out, "%.*s\n%.*s\n%.*s\n%s", SPAN_ARG(request->session_id),
               SPAN_ARG(request->rejected), SPAN_ARG(request->revoked),
               narrowing != NULL ? narrowing : "");
}

static bool fetch_with_details(struct fetch_request request, struct span details,
                               struct fetched *out, struct error *error)
{
    if (details.len == 0)
        return fail(error, "the request was cut short");
    struct arena *arena = arena_new();
    struct secret secret = *request.secret;
    request.secret = &secret;
    request.session_id = span_cut(&details, '\n');
    request.rejected = span_cut(&details, '\n');
    request.revoked = span_cut(&details, '\n');
    bool is_fetched = (details.len == 0 || secret_narrow(&secret, details, arena, error)) &&
                      source_fetch(&request, out, error);
    arena_free(arena);
    return is_fetched;
}

static bool find_usable(const struct known_configs *known, const struct token_hash *name,
                        const char *untrusted, struct fetch_request *request, struct error *error)
{
    for (size_t i = 0; i <= CONFIGS_KNOWN; i++) {
        request->config = i < CONFIGS_KNOWN ? known->items[i] : known->offered;
        const struct secret *secret = request->secret = find(request->config, name);
        if (secret == NULL)
            continue;
        /* A run marks so each secret whose command its jail could change. */
        if (secret->cell != NULL && secret->cell->renew_at == UNLIMITED)
            return fail(error, "it is never renewed");
        return check_inputs(secret, request->config, untrusted, error);
    }
    fail(error, "the helper knows no such secret; reload postern");
    return false;
}

static void send_answer(int fd, char kind, struct span text)
{
    if (!file_write_all(fd, (struct span){&kind, 1}) || !file_write_all(fd, text))
        say("the proxy did not wait for the helper's answer: %m");
}

static void send_inputs(const struct fetch_request *request, const struct fetched *fetched)
{
    struct buf text = {0};
    fetched_write_inputs(&text, fetched);
    if (fetched->input_count > 0)
        send_answer(*(const int *)request->context, INPUTS, buf_peek(&text));
    buf_free(&text);
}

void helper_secret_run(const struct known_configs *known, const struct token_hash *name,
                       const char *untrusted, const char *state_dir, int fd)
{
    struct fetch_request request = {
        .on_inputs = send_inputs, .context = &fd, .state_dir = state_dir};
    struct fetched fetched = {0};
    struct buf text = {0};
    struct error error;
    char *details = mem_alloc(DETAILS_MAX);
    ssize_t size = recv(fd, details, DETAILS_MAX, MSG_WAITALL);
    bool is_fetched =
        find_usable(known, name, untrusted, &request, &error) &&
        fetch_with_details(request, (struct span){details, (size_t)MAX(size, 0)}, &fetched, &error);
    fetched_write(&text, &fetched, is_fetched ? NULL : &error);
    helper_secret_answer(fd, is_fetched || fetched.input_count > 0 ? &text : NULL, &error);
    free(details);
    fetched_release(&fetched);
    buf_free(&text);
}

void helper_secret_answer(int fd, const struct buf *value, const struct error *error)
{
    if (value != NULL)
        send_answer(fd, VALUE, buf_peek(value));
    else
        send_answer(fd, COMPLAINT, span_of(error->text));
}

/* Once they are whole. */
static void take_inputs(const struct fetch_request *request, struct buf *answer)
{
    struct span text = buf_peek(answer);
    if (request == NULL || text.ptr[0] != INPUTS || !span_contains(text, SPAN("\n\n")))
        return;
    struct fetched fetched = {0};
    buf_consume(answer, text.len - fetched_read_inputs(&fetched, span_skip(text, 1)).len);
    request->on_inputs(request, &fetched);
    fetched_release(&fetched);
}

bool helper_secret_read(int fd, const struct fetch_request *request, struct buf *out,
                        struct error *error)
{
    ssize_t size = -1;
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, TIMEOUT_MS) > 0 &&
           (size = read(fd, buf_reserve(out, SECRET_MAX), SECRET_MAX)) > 0) {
        buf_commit(out, (size_t)size);
        take_inputs(request, out);
    }
    if (size != 0 || buf_len(out) == 0)
        return fail(error, "the helper process gave no answer in time");
    bool is_value = buf_peek(out).ptr[0] == VALUE;
    buf_consume(out, 1);
    return is_value || fail(error, "%s", buf_text(out));
}
