#include "proxy/gate/credential.h"

#include "proxy/config/secret_reach.h"
#include "proxy/gate/signing.h"
#include "proxy/secret/inject.h"

static void add_cells(struct mask *mask, struct secrets secrets)
{
    for (size_t i = 0; i < secrets.count; i++)
        mask_add_cell(mask, secrets.items[i].cell);
}

void gather_secrets(struct exchange *x)
{
    if (!x->mask.covers_held)
        x->upload.masker = masker_for_log(&x->mask);
    x->mask.covers_held = true;
    x->mask.cell_count = 0;
    if (x->credential.has_asked_cache) /* the secret that it waits for may have been replaced */
        exchange_wake(x);
    x->credential.has_asked_cache = false;
    if (x->latest_permissions == NULL)
        return;
    x->mask.is_of_session = true;
    add_cells(&x->mask, x->latest_permissions->spec->config->secrets);
    add_cells(&x->mask, x->latest_permissions->spec->secrets);
    if (!mask_is_empty(&x->mask))
        mask_add_cell(&x->mask, secrets_removed());
}

static const struct rule *latest_giver(const struct exchange *x)
{
    return x->latest_permissions == x->permissions ? x->verdict.rule : x->credential.latest_giver;
}

static const struct credential *latest_credential(const struct exchange *x)
{
    return latest_giver(x) != NULL ? latest_giver(x)->credential : NULL;
}

bool secret_belongs_at_origin(const struct exchange *x, const struct secret *secret)
{
    if (secret->host_count > 0)
        return secret_is_for(secret, &x->url.host);
    const struct credential *credential = latest_credential(x);
    return credential != NULL &&
           session_spec_secret(x->latest_permissions->spec, credential->secret) == secret;
}

struct url mask_url(const struct exchange *x, struct url url)
{
    struct arena *arena = x->request->arena;
    struct span name = mask_text(&x->mask, span_of(url.host.name), arena);
    memmove(url.host.name, name.ptr, name.len);
    url.path = mask_text(&x->mask, url.path, arena);
    url.query = mask_text(&x->mask, url.query, arena);
    return url;
}

/* A TRACE is answered with the request itself. */
static bool may_be_traced(const struct exchange *x)
{
    method_set methods = methods_of_request(x->request->method, &x->request->fields) |
                         methods_in_query(x->url.query);
    return (methods & method_named(SPAN("TRACE"))) != 0;
}

struct span prepare_credential(struct exchange *x)
{
    const struct credential *credential = exchange_credential(x);
    if (credential == NULL)
        return x->url.query;
    const struct secret *secret = session_spec_secret(x->permissions->spec, credential->secret);
    bool has_verified_origin = x->url.scheme == SCHEME_HTTPS && x->gate->replay_origin == NULL;
    bool has_place = credential->query == NULL || !span_equal(x->url.path, SPAN("*"));
    x->credential.is_needed = has_verified_origin && has_place && !may_be_traced(x) &&
                              (secret == NULL || secret_is_for(secret, &x->url.host));
    x->credential.secret = x->credential.is_needed ? secret : NULL;
    if (x->credential.secret != NULL && secret->aws != NULL)
        return credential_drop_signature(credential, &x->rewrite.edit, x->url.query,
                                         x->request->arena);
    return credential_drop_foreign(credential, &x->rewrite.edit, x->url.query, x->request->arena);
}

static bool refuse_as_unavailable(struct exchange *x)
{
    return exchange_refuse(x, REASON_CREDENTIAL_UNAVAILABLE, NULL);
}

bool request_credential(struct exchange *x)
{
    if (!x->credential.is_needed)
        return true;
    if (x->credential.secret == NULL)
        return refuse_as_unavailable(x);
    bool is_coming = secret_cache_renew(x->gate->secret_cache, x->permissions->spec->config,
                                        x->credential.secret);
    struct secret_value *value = secret_cell_get(x->credential.secret->cell);
    bool is_here = value != NULL;
    secret_value_release(value);
    return is_here || is_coming || refuse_as_unavailable(x);
}

static bool is_same_text(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* The request was edited and recorded for the first rule's credential, so no other will do. */
static const struct secret *latest_secret(const struct exchange *x)
{
    const struct credential *first = exchange_credential(x), *latest = latest_credential(x);
    if (latest == NULL || !is_same_text(first->secret, latest->secret) ||
        !is_same_text(first->header, latest->header) || !is_same_text(first->query, latest->query))
        return NULL;
    const struct secret *secret = session_spec_secret(x->latest_permissions->spec, latest->secret);
    /* AWS keys only ever sign, and a reload may have changed what kind of secret has the name. */
    bool is_of_same_kind = secret != NULL && (secret->aws != NULL) == (x->signing != NULL);
    if (!is_of_same_kind || !secret_is_for(secret, &x->url.host))
        return NULL;
    /* Or how far it reaches, when the request was not kept to any repositories. */
    return x->github_scope != NULL || !secret_may_outreach(secret, latest_giver(x)) ? secret : NULL;
}

bool add_credential(struct exchange *x)
{
    const struct secret *secret = latest_secret(x);
    if (secret == NULL)
        return exchange_refuse(x, REASON_CREDENTIAL_UNAVAILABLE,
                               "its credential changed while it waited; send it again");
    /* It may have expired while the request waited for its turn, or for an operator. */
    if (!x->credential.has_asked_cache)
        secret_cache_renew(x->gate->secret_cache, x->latest_permissions->spec->config, secret);
    struct secret_value *value = secret_cell_get(secret->cell);
    x->credential.has_asked_cache = value == NULL && secret_cache_await(secret, &x->driver.waiter);
    if (x->credential.has_asked_cache)
        return false;
    if (value == NULL) /* a fetch may have ended just now */
        value = secret_cell_get(secret->cell);
    if (value == NULL)
        return refuse_as_unavailable(x);
    if (x->credential.bare.target.len == 0)
        x->credential.bare = x->rewrite.head;
    x->rewrite.head = x->credential.bare;
    x->rewrite.head.fields = (struct http_fields){0};
    for (size_t i = 0; i < x->credential.bare.fields.count; i++)
        http_fields_add(&x->rewrite.head.fields, x->request->arena,
                        x->credential.bare.fields.items[i].name,
                        x->credential.bare.fields.items[i].value);
    if (x->signing == NULL)
        credential_add(latest_credential(x), value->text, &x->rewrite.head, x->request->arena);
    else if (x->stage == STAGE_CALL) /* once there is a connection, since a signature has a time */
        signing_sign_head(x->signing, value->text);
    secret_cell_add_recipient(secret->cell, x->url.host.name);
    mask_add(&x->mask, value);
    x->credential.sent = value;
    secret_value_release(value);
    return !x->ending.is_set;
}

bool credential_is_withdrawn(const struct exchange *x)
{
    return x->credential.sent != NULL && latest_secret(x) == NULL;
}

/* AWS answers keys that have expired or been revoked with 400 or 403, and a HEAD with no more. */
void renew_credential_if_rejected(struct exchange *x, int status)
{
    bool is_rejected = status == 401 || (x->signing != NULL && (status == 400 || status == 403));
    const struct secret *secret =
        is_rejected && x->credential.sent != NULL ? latest_secret(x) : NULL;
    if (secret != NULL)
        secret_cache_reject(x->gate->secret_cache, x->latest_permissions->spec->config, secret,
                            x->credential.sent);
}

struct http_fields drop_foreign_trailers(const struct exchange *x, struct http_fields trailers)
{
    const struct credential *credential = exchange_credential(x);
    struct http_fields kept = {0};
    for (size_t i = 0; i < trailers.count; i++)
        if (credential == NULL || !credential_is_foreign(credential, &trailers.items[i]))
            http_fields_add(&kept, x->request->arena, trailers.items[i].name,
                            trailers.items[i].value);
    return kept;
}

/* Some proxies' error pages quote the request that they were handed. */
static bool shows_parent_its_credentials(const struct exchange *x)
{
    return x->outbound.call.upstream.is_parent && x->url.scheme == SCHEME_HTTP &&
           x->gate->config->upstream.parent.secret != NULL;
}

static bool is_host_of_any(struct secrets secrets, const struct host *host)
{
    for (size_t i = 0; i < secrets.count; i++)
        if ((secrets.items[i].host_count > 0 && secret_is_for(&secrets.items[i], host)) ||
            secret_cell_has_recipient(secrets.items[i].cell, host->name))
            return true;
    return false;
}

/* An origin that was once given a secret may show it in any later response. */
static bool origin_may_know_a_secret(const struct exchange *x)
{
    const struct session_spec *spec = x->permissions->spec;
    const struct host *host = &x->url.host;
    return x->credential.is_needed ||
           (!mask_is_empty(&x->mask) &&
            (permissions_give_credential_to(x->permissions, host) ||
             is_host_of_any(spec->secrets, host) || is_host_of_any(spec->config->secrets, host) ||
             secret_cell_has_recipient(secrets_removed(), host->name)));
}

/* With other methods, some services take Range for the place to write to. */
void prepare_masking(struct exchange *x)
{
    method_set ranged = method_named(SPAN("GET")) | method_named(SPAN("POST"));
    if (origin_may_know_a_secret(x) && (method_named(x->request->method) & ranged) != 0)
        x->rewrite.range = range_widen(&x->rewrite.edit, x->request->arena);
}

struct response_filter *secret_filter_new(struct exchange *x)
{
    bool is_parents = shows_parent_its_credentials(x);
    if (is_parents)
        mask_add(&x->mask, x->gate->config->upstream.parent.secret);
    x->credential.masks_response = is_parents || origin_may_know_a_secret(x);
    return x->credential.masks_response ? mask_filter_new(&x->mask) : NULL;
}
