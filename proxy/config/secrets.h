/* secrets.h: the secrets of a configuration or of one session, and where their values come from. */
#ifndef POSTERN_CONFIG_SECRETS_H
#define POSTERN_CONFIG_SECRETS_H

#include "lib/buf.h"
#include "lib/url.h"
#include "proxy/config/login.h"
#include "proxy/config/scope.h"
#include "proxy/secret/cell.h"

#define SECRETS_MAX 64
#define SECRET_COMMAND_TIME (10 * SECOND)

enum secret_source {
    SOURCE_NONE, /* a variable, or a session's own value */
    SOURCE_FILE,
    SOURCE_COMMAND,
    SOURCE_LOGIN,
    SOURCE_AWS,
    SOURCE_AWS_ROLE,
    SOURCE_OAUTH,
    SOURCE_GOOGLE,
    SOURCE_GITHUB_APP,
};

enum client_auth {
    CLIENT_AUTH_BASIC,
    CLIENT_AUTH_FORM,
};

/* How a provider is asked for a token. What it has no use for is zeroed. */
struct mint {
    struct url url;        /* SCHEME_NONE for the one in a Google account's key */
    const char *client_id; /* or a GitHub App's id */
    const struct secret *client_secret, *refresh_token, *key;
    enum client_auth client_auth;
    const char *audience, *subject, *installation_id, *role_arn, *external_id, *region;
    struct scope scope;
};

struct aws_secret {
    const struct secret *access_key_id, *secret_access_key;
    const struct secret *session_token; /* may be NULL */
    struct mint role;                   /* zeroed if the keys are used as they are */
};

struct session_spec;

struct secret {
    const char *name;
    const char *placeholder;  /* the variable in which a sandbox gets a stand-in; may be NULL */
    const char *const *hosts; /* patterns of those that may get it; with none, any rule's */
    size_t host_count;
    enum secret_source source;
    /* One of these eight, or none for a session's own. */
    const char *env, *file;
    const char *const *command; /* one word is a line for the shell */
    size_t command_size;
    const struct login *login;
    const struct aws_secret *aws;
    const struct mint *oauth, *google, *github_app;
    const struct mint *mint;   /* one of those three, or the role of `aws`; or NULL */
    struct scope scope;        /* the mint's, or a session's narrower one */
    struct session_spec *spec; /* that has it; NULL for a configuration's */
    /* Of a session's that has a scope: */
    const char *narrowing;      /* that scope as it was given, in JSON */
    const struct secret *whole; /* the configuration's, of which the rest is a copy; or NULL */
    const char *flaw;           /* why it is not within that one; or NULL */
    /* The values in braces that it is made from. A part has only its key's name, a folder, and one
     * of env, file and command. */
    const struct secret *parts, *next_part;
    const char *folder; /* in which the command runs */
    const char *output; /* of a part's command that may not run again; or NULL */
    usec ttl;
    bool awaits_demand;       /* it is not fetched before something asks for it */
    const char *definition;   /* of one with a source: text that differs whenever the above do */
    struct secret_cell *cell; /* NULL if the configuration was not loaded whole */
};

struct secrets {
    const struct secret *items;
    size_t count;
};

/* NULL if there is none. */
const struct secret *secrets_find(struct secrets secrets, const char *name);
/* The values and recipients of those that reloads removed or renamed. They may still be good. */
struct secret_cell *secrets_removed(void);
/* For secrets just loaded: one whose source is unchanged shares the cell of its namesake in `old`.
 * Any other goes on masking that one's values. */
void secrets_remember(struct secrets secrets, struct secrets old);
/* The same for one, of a configuration or of a session. */
void secret_remember(struct secret *secret, const struct secret *before);
/* Whether its namesake in `successors` shares its cell. */
bool secret_lives_on(const struct secret *secret, struct secrets successors);
void secrets_release(struct secrets secrets);
bool secret_is_for(const struct secret *secret, const struct host *host);

/* What has the variables, files and commands that a secret reads: its parts, or else itself. Go on
 * by `next_part`. */
static inline const struct secret *secret_inputs(const struct secret *secret)
{
    return secret->parts != NULL ? secret->parts : secret;
}

static inline bool secret_is_fetched(const struct secret *secret)
{
    return secret->source != SOURCE_NONE;
}

#endif
