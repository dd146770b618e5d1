#include "proxy/payload/secret_formats.h"

#include "lib/arena.h"

#define ALNUM "[A-Za-z0-9]"
#define BASE64 "[A-Za-z0-9+/]"
#define BASE64URL "[A-Za-z0-9_-]"
#define HEX "[0-9a-f]"
#define SPACE "[ +]" /* as forms spell it too */
#define IS "[\"' ]{0,3}[=:][\"' ]{0,3}"

#define WORD_START "(?:^|[^A-Za-z0-9_-])"
#define RUN_START "(?:^|[^A-Za-z0-9+/_-])"
/* Download hosts redirect to signed URLs, which name a key after Credential= or AWSAccessKeyId=. */
#define UNSIGNED "(?:^=?|[^\\nA-Za-z0-9+/=_-]|[^ld]=|[^a]l=|[^I]d=)"
/* Seven of the characters `set`, other than the EXAMPLE that AWS's documentation has in its keys.
 */
#define NOT_EXAMPLE(set)                                                                      \
    "(?:[A-DF-Z" set "][A-Z" set "]{6}|E[A-WYZ" set "][A-Z" set "]{5}|EX[B-Z" set "][A-Z" set \
    "]{4}|"                                                                                   \
    "EXA[A-LN-Z" set "][A-Z" set "]{3}|EXAM[A-OQ-Z" set "][A-Z" set "]{2}|"                   \
    "EXAMP[A-KM-Z" set "][A-Z" set "]|EXAMPL[A-DF-Z" set "])"
/* In base64 a run of zeros is a run of A, so some lines of a sparse file start like an AWS key. At
 * the start of a line this is the whole of the format, as an alternative to what follows it. */
#define OR_AWS_LINE "\\nA[KS]IA(?:[B-Z0-9][A-Z0-9]|A[B-Z0-9])[A-Z0-9]{7}" NOT_EXAMPLE("0-9") "|"

/* Where lengths vary, a pattern ends at the shortest: it must match before the last byte. None
 * may match a NUL, or have an anchor but in `before`. */
const struct format formats[] = {
    /* Clouds */
    {"aws-access-key", "A[KS]IA[A-Z0-9]{9}" NOT_EXAMPLE("0-9"), OR_AWS_LINE UNSIGNED},
    {"aws-bedrock-key", "ABSK" BASE64 "{80}", RUN_START},
    {"aws-secret-key",
     "(?i:secret_?access_?key)" IS BASE64 "{30}" NOT_EXAMPLE("a-z0-9+/") BASE64 "{3}", NULL},
    {"azure-storage-key", "AccountKey=" BASE64 "{86}", NULL},
    {"digitalocean-token", "do[opr]_v1_" HEX "{64}", NULL},
    {"google-api-key", "AIzaSy" BASE64URL "{33}", RUN_START},
    {"google-auth-key", "AQ\\." BASE64URL "{40}", WORD_START},
    {"google-oauth-secret", "GOCSPX-" BASE64URL "{28}", NULL},
    {"google-oauth-token", "ya29\\.(?:c\\.)?" BASE64URL "{50}", NULL},
    {"tailscale-key", "tskey-[a-z]{3,8}-" ALNUM "{8,20}-" ALNUM "{20}", NULL},
    {"terraform-token", "\\.atlasv1\\." BASE64URL "{60}", NULL},
    {"vault-token", "hv[sb]\\." BASE64URL "{24}", WORD_START},

    /* Forges and registries */
    {"crates-token", "(?i:token)" IS "cio" ALNUM "{32}", NULL},
    {"docker-token", "dckr_[po]at_" BASE64URL "{27}", NULL},
    {"github-app-token", "ghs_[0-9]{1,12}_ey" BASE64URL "{15}", NULL},
    {"github-fine-grained-token", "github_pat_" ALNUM "{22}_" ALNUM "{59}", NULL},
    {"github-token", "gh[pousr]_" ALNUM "{36}", WORD_START},
    {"gitlab-token", "gl(?:pat|ptt|rt|dt)-" BASE64URL "{20}", WORD_START},
    {"npm-token", "npm_" ALNUM "{36}", WORD_START},
    {"pypi-token", "pypi-AgE" BASE64URL "{50}", NULL},
    {"rubygems-key", "rubygems_" HEX "{48}", NULL},

    /* Models */
    {"anthropic-key", "sk-ant-(?:[a-z]{3,5}[0-9]{2}|usr)-" BASE64URL "{40}", NULL},
    {"groq-key", "gsk_" ALNUM "{52}", WORD_START},
    {"huggingface-oauth-token", "hf_oauth_[A-Za-z0-9_.-]{30}", NULL},
    {"huggingface-token", "hf_" ALNUM "{34}", WORD_START},
    {"openai-key", "sk-(?:proj|svcacct|admin)-" BASE64URL "{40}", WORD_START},
    {"openai-legacy-key", ALNUM "{20}T3BlbkFJ" ALNUM "{20}", "sk-"},
    {"openrouter-key", "sk-or-v1-" HEX "{64}", NULL},
    {"perplexity-key", "pplx-" ALNUM "{48}", WORD_START},
    {"xai-key", "xai-" ALNUM "{80}", WORD_START},

    /* Services */
    {"atlassian-token", "ATATT3xF" BASE64URL "{100}", NULL},
    {"databricks-token", "dapi" HEX "{32}", WORD_START},
    {"grafana-token", "glsa_" ALNUM "{32}_" HEX "{8}", NULL},
    {"linear-key", "lin_api_" ALNUM "{40}", NULL},
    {"postern-token", "pst_" HEX "{48}", NULL},
    {"sendgrid-key", "SG\\." BASE64URL "{22}\\." BASE64URL "{43}", NULL},
    {"shopify-token", "shp(?:at|ca|pa|ss)_" HEX "{32}", NULL},
    {"slack-app-token", "xapp-[0-9]-[A-Za-z0-9-]{30}", NULL},
    {"slack-rotating-token", "xoxe(?:\\.xox[bp])?-[0-9]-[A-Za-z0-9-]{30}", NULL},
    {"slack-token", "xox[abeprs]-[0-9]{8,14}-[A-Za-z0-9-]{20}", NULL},
    {"slack-webhook", "hooks\\.slack\\.com/services/T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/" ALNUM "{24}",
     NULL},
    {"stripe-key", "[sr]k_live_" ALNUM "{24}", NULL},

    /* Private keys. A first line alone is common in source code, so some of the key must follow. */
    {"age-key", "AGE-SECRET-KEY-1[A-Z0-9]{58}", NULL},
    {"pgp-private-key",
     "PGP" SPACE "PRIVATE" SPACE "KEY" SPACE "BLOCK-----\\s+(?:Version:|Comment:|" BASE64 "{16})",
     NULL},
    {"private-key", "PRIVATE" SPACE "KEY-----\\s*(?:Proc-Type:|" BASE64 "{16})",
     "BEGIN" SPACE "(?:[A-Z0-9]+" SPACE ")?"},
    {"putty-private-key", "Private-Lines: [0-9]+\\s+" BASE64 "{16}", NULL},
};

const size_t format_count = COUNT_OF(formats);

struct matcher *formats_compile(bool is_plain, struct error *error)
{
    struct arena *arena = arena_new();
    const char **expressions = (const char **)arena_alloc(arena, format_count, sizeof(char *));
    for (size_t i = 0; i < format_count; i++) {
        const char *before = is_plain && formats[i].before != NULL ? formats[i].before : "";
        expressions[i] = arena_printf(arena, "%s%s", before, formats[i].pattern);
    }
    struct matcher *matcher = matcher_new_portable(expressions, format_count, error);
    arena_free(arena);
    return matcher;
}
