#include "proxy/payload/scan.h"

#include <stdlib.h>

#include "lib/encoding.h"
#include "lib/prefix_cache.h"
#include "proxy/config/config.h"
#include "proxy/payload/secret_formats.h"
#include "test/unit/config_rig.h"
#include "test/unit/unit.h"

#define CANARY "CANARY-7f3a91c2?>"
#define EVERYTHING \
    "payload: {credentials: block, canaries: ['" CANARY "'], patterns: {ticket: 'ACME-[0-9]{6}'}}"

static struct buf found;

static void note(void *owner, struct finding finding)
{
    (void)owner;
    const char *entry = arena_printf(rig_arena(), "%s%s;", finding.name, finding.blocks ? "" : "?");
    if (!span_contains(buf_peek(&found), span_of(entry)))
        buf_append(&found, span_of(entry));
}

/* What is found before the stream's end is known. Pieces have from 1 to `most` bytes. */
static const char *findings(const struct scan_rules *rules, struct span text, size_t most)
{
    buf_clear(&found);
    struct scan *scan = scan_new(rules, note, NULL);
    scan_skip_repeats(scan, SPAN("session"));
    while (text.len > 0) {
        struct span piece = span_take(text, 1 + unit_random_below(most));
        scan_feed(scan, piece);
        text = span_skip(text, piece.len);
    }
    scan_free(scan);
    return buf_text(&found);
}

/* `~a9` stands for nine random letters, and likewise A for capitals, h for hex and d for digits. A
 * bar stands for nothing: it keeps this file from looking like a leak. */
static const char *const samples[][2] = {
    {"aws-access-key", "AWS_ACCESS_KEY_ID=AK|IA~A16"},
    {"aws-secret-key", "aws_secret_|access_key = ~a40"},
    {"aws-bedrock-key", "AB|SK~a80"},
    {"google-auth-key", "A|Q.~a40"},
    {"google-oauth-token", "ya|29.c.~a50"},
    {"github-app-token", "gh|s_~d7_ey~a15"},
    {"anthropic-key", "sk-|ant-usr-~a40"},
    {"huggingface-oauth-token", "h|f_oauth_~a30"},
    {"slack-app-token", "xa|pp-1-~A11-~d13-~h4"},
    {"slack-rotating-token", "xo|xe.xoxp-1-~a30"},
    {"azure-storage-key", "Account|Key=~a86"},
    {"digitalocean-token", "dop_|v1_~h64"},
    {"google-api-key", "AI|zaSy~a33"},
    {"google-oauth-secret", "GOC|SPX-~a28"},
    {"google-oauth-token", "ya|29.~a50"},
    {"tailscale-key", "ts|key-auth-~a12-~a20"},
    {"terraform-token", "~a14.atlas|v1.~a60"},
    {"vault-token", "hv|s.~a24"},
    {"crates-token", "token = \"c|io~a32"},
    {"docker-token", "dckr_|pat_~a27"},
    {"github-fine-grained-token", "github_|pat_~a22_~a59"},
    {"github-token", "gh|p_~a36"},
    {"gitlab-token", "gl|pat-~a20"},
    {"npm-token", "np|m_~a36"},
    {"pypi-token", "pypi-|AgE~a50"},
    {"rubygems-key", "ruby|gems_~h48"},
    {"anthropic-key", "sk-|ant-api03-~a40"},
    {"groq-key", "gs|k_~a52"},
    {"huggingface-token", "h|f_~a34"},
    {"openai-key", "sk-|proj-~a40"},
    {"openai-legacy-key", "sk-~a20T3Bl|bkFJ~a20"},
    {"openrouter-key", "sk-|or-v1-~h64"},
    {"perplexity-key", "pp|lx-~a48"},
    {"xai-key", "xa|i-~a80"},
    {"atlassian-token", "ATA|TT3xF~a100"},
    {"databricks-token", "da|pi~h32"},
    {"grafana-token", "gl|sa_~a32_~h8"},
    {"linear-key", "lin_|api_~a40"},
    {"postern-token", "ps|t_~h48"},
    {"sendgrid-key", "S|G.~a22.~a43"},
    {"shopify-token", "shp|at_~h32"},
    {"slack-token", "xo|xb-~d12-~d12-~a7"},
    {"slack-webhook", "hooks.slack|.com/services/T~A8/B~A10/~a24"},
    {"stripe-key", "sk_|live_~a24"},
    {"age-key", "AGE-SECRET|-KEY-1~A58"},
    {"pgp-private-key", "-----BEGIN PGP PRIV|ATE KEY BLOCK-----\n\n~a16"},
    {"private-key", "-----BEGIN OPENSSH PRIV|ATE KEY-----\r\n~a16"},
    {"putty-private-key", "Private-|Lines: 14\r\n~a16"},
    {"canary/1", CANARY},
    {"ticket", "ACME-~d6"},
};

static const char *alphabet_of(char letter)
{
    if (letter == 'h' || letter == 'd')
        return letter == 'h' ? "0123456789abcdef" : "0123456789";
    /* Without I, h, k and m, no sample holds another format's prefix by chance. */
    return letter == 'A' ? "ABCDEFGHJKLMNOPQRSTUVWXYZ" : "abcdefgijlnopqrstuvwxyzABCXYZ";
}

static void make_sample(struct buf *out, const char *recipe)
{
    while (*recipe != '\0') {
        char *end = (char *)recipe + 1;
        for (long n = *recipe == '~' ? strtol(recipe + 2, &end, 10) : 0; n > 0; n--) {
            const char *alphabet = alphabet_of(recipe[1]);
            buf_append_byte(out, alphabet[unit_random_below(strlen(alphabet))]);
        }
        if (*recipe != '~' && *recipe != '|')
            buf_append_byte(out, *recipe);
        recipe = end;
    }
}

static void as_it_is(struct buf *out, struct span text)
{
    buf_append(out, text);
}

static void in_some_escapes(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        size_t way = unit_random_below(4);
        if (way == 0)
            buf_append_byte(out, text.ptr[i]);
        else
            buf_printf(out, "%s%02X", (const char *[]){"%", "\\u00", "\\x"}[way - 1], text.ptr[i]);
    }
}

static void then(struct buf *out, struct span text, void (*first)(struct buf *, struct span),
                 void (*second)(struct buf *, struct span))
{
    struct buf between = {0};
    first(&between, text);
    second(out, buf_peek(&between));
    buf_free(&between);
}

static void in_two_layers(struct buf *out, struct span text)
{
    then(out, text, in_some_escapes, percent_encode);
}

static void after_some_bytes(struct buf *out, struct span text)
{
    buf_append(out, span_take(SPAN("xyz"), unit_random_below(3)));
    buf_append(out, text);
}

static void in_base64(struct buf *out, struct span text)
{
    then(out, text, after_some_bytes, base64_encode);
    while (span_ends(buf_peek(out), SPAN("=")))
        out->tail--;
}

static void in_lines_and_url_safe(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++) {
        const char *odd = strchr("+/", text.ptr[i]);
        buf_printf(out, "%s%c", i % 20 == 19 ? "\\r\\n" : "",
                   odd == NULL ? text.ptr[i] : "-_"[*odd == '/']);
    }
}

static void in_wrapped_base64(struct buf *out, struct span text)
{
    then(out, text, in_base64, in_lines_and_url_safe);
}

static void in_escaped_base64(struct buf *out, struct span text)
{
    then(out, text, in_base64, percent_encode);
}

static void in_hex_with_colons(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.len; i++)
        buf_printf(out, ":%02X", text.ptr[i]);
}

static void (*const disguises[])(struct buf *, struct span) = {
    as_it_is,          in_some_escapes,   in_two_layers, in_base64,
    in_wrapped_base64, in_escaped_base64, hex_encode,    in_hex_with_colons,
};

/* Each sample is as short as it can be, so its last byte is the one that completes the match. */
TEST(everything_is_found_in_every_disguise_at_its_last_byte_however_the_stream_is_cut)
{
    const struct scan_rules *rules = rig_policy(EVERYTHING)->scan;
    ck_assert_uint_eq(COUNT_OF(samples), format_count + 4);
    struct buf sample = {0};
    struct buf text = {0};
    for (size_t round = 0; round < 4 * COUNT_OF(samples) * COUNT_OF(disguises); round++) {
        const char *const *named = samples[round / COUNT_OF(disguises) % COUNT_OF(samples)];
        size_t lead = round % 13 == 0 ? 8100 + unit_random_below(100) : unit_random_below(9);
        buf_clear(&sample);
        buf_clear(&text);
        make_sample(&sample, named[1]);
        make_sample(&text, arena_printf(rig_arena(), "~a%zu ", lead));
        disguises[round % COUNT_OF(disguises)](&text, buf_peek(&sample));
        size_t most = UNIT_PICK(((size_t[]){1, 5, 40, 100000}));
        const char *result = findings(rules, buf_peek(&text), most);
        ck_assert_msg(strcmp(result, arena_printf(rig_arena(), "%s;", named[0])) == 0,
                      "%s in %s: %s", named[0], buf_text(&text) + lead, result);
        ck_assert_str_eq(findings(rules, span_take(buf_peek(&text), buf_len(&text) - 1), most), "");
        scan_text(rules, buf_peek(&text), note, NULL);
        ck_assert_str_eq(buf_text(&found), arena_printf(rig_arena(), "%s;", named[0]));
    }
    buf_free(&sample);
    buf_free(&text);
}

/* The first block is the same each time, and so is skipped, with the secret's start in it. */
TEST(a_secret_is_found_each_time_that_it_is_sent_wherever_it_lies_in_a_block)
{
    const struct scan_rules *rules = rig_policy(EVERYTHING)->scan;
    struct buf sample = {0};
    struct buf secret = {0};
    for (size_t round = 0; round < COUNT_OF(samples) * COUNT_OF(disguises); round++) {
        const char *const *named = samples[round / COUNT_OF(disguises)];
        buf_clear(&sample);
        buf_clear(&secret);
        make_sample(&sample, named[1]);
        disguises[round % COUNT_OF(disguises)](&secret, buf_peek(&sample));
        int lead = (int)(PREFIX_BLOCK - unit_random_below(buf_len(&secret) * 5 / 4));
        const char *text = arena_printf(rig_arena(), "%*s%s%*s", lead, "! ", buf_text(&secret),
                                        (int)buf_len(&secret), "!");
        for (int turn = 0; turn < 2; turn++)
            ck_assert_str_eq(findings(rules, span_of(text), SIZE_MAX / 2),
                             arena_printf(rig_arena(), "%s;", named[0]));
    }
    buf_free(&sample);
    buf_free(&secret);
}

TEST(text_that_has_passed_is_scanned_anew_under_other_rules)
{
    struct span text =
        span_of(arena_printf(rig_arena(), "one xai-%080d%*s", 1, (int)PREFIX_BLOCK, ""));
    static const char *const cases[][2] = {{"{credentials: off, patterns: {p: two}}", ""},
                                           {"{credentials: off, patterns: {p: one}}", "p;"},
                                           {"{credentials: block}", "xai-key;"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *policy = arena_printf(rig_arena(), "payload: %s", cases[i][0]);
        ck_assert_str_eq(findings(rig_policy(policy)->scan, text, SIZE_MAX / 2), cases[i][1]);
    }
}

TEST(the_keys_in_the_documentation_of_aws_are_no_finding)
{
    struct span text = SPAN("id=AKIAIOSFODNN7EXAMPLE\nAKIAI44QH8DHBEXAMPLE\n"
                            "aws_secret_access_key=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY\n");
    ck_assert_str_eq(findings(rig_policy(EVERYTHING)->scan, text, 100), "");
}

/* Patterns this short match by chance in some view, so any byte that a cut changes would show. */
TEST(what_is_found_in_noise_does_not_depend_on_the_cuts)
{
    static const char bytes[] = "%%\\\\ux004aAn/+- ";
    const struct scan_rules *rules = rig_policy("payload: {patterns: {p: 'J.', q: '\\x04', r: "
                                                "'[\\x80-\\x8f]{2}', s: '%4[^a]', t: 'u\\n'}}")
                                         ->scan;
    for (int round = 0; round < 2000; round++) {
        char text[24];
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = bytes[unit_random_below(strlen(bytes))];
        struct span noise = {text, sizeof text};
        struct span whole = arena_copy(rig_arena(), span_of(findings(rules, noise, SIZE_MAX / 2)));
        struct span cut = span_of(findings(rules, noise, 3));
        ck_assert_uint_eq(cut.len, whole.len);
        for (size_t i = 0; i < cut.len; i++)
            ck_assert(span_has(whole, cut.ptr[i]));
    }
}

static const char *const harmless[] = {
    "sha256:~h64 ~h8-~h4-~h4-~h4-~h12 sha512-~a86==",
    "/a.zip?X-Amz-Credential=AK|IA~A16%2F20260101%2Fus-east-1&X-Amz-Signature=~h64",
    "/a.zip?AWSAccessKeyId=AS|IA~A16&Signature=~a27",
    "~a76\nAK|IAAA~A70\n", /* mostly zeros, in lines of base64 */
    "~a30gh|p_~a36 ~a9/AK|IA~A16",
    "if line == '-----BEGIN RSA PRIV|ATE KEY-----':\n    pass",
    "-----BEGIN PUBLIC KEY-----\n~a64",
    "Bearer eyJ~a30.eyJ~a90.~a43 task-proj-~a40",
};

TEST(hashes_signed_urls_and_images_pass)
{
    const struct scan_rules *rules = rig_policy(EVERYTHING)->scan;
    struct buf text = {0};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        buf_clear(&text);
        make_sample(&text, harmless[i]);
        ck_assert_msg(findings(rules, buf_peek(&text), 99)[0] == '\0', "%s", buf_text(&text));
    }
    static char image[MIB];
    unit_random_fill(image, sizeof image);
    for (size_t i = 0; i < COUNT_OF(disguises); i++) {
        buf_clear(&text);
        disguises[i](&text, (struct span){image, i % 3 == 0 ? sizeof image : 20000});
        ck_assert_str_eq(findings(rules, buf_peek(&text), 99999), "");
    }
    buf_free(&text);
}

static const char *const outcomes[][3] = {
    {"canaries: [Canary One 1]", "x.canary+ONE+1.example", "canary/1;"},
    {"canaries: [aaaaaaaa, 'a.c[d]+\\f']", "a.c[d]+\\f", "canary/2;"},
    {"canaries: [cafe-au-lait]", "100%cafe-au-lait", "canary/1;"},
    {"patterns: {p: {match: 'a+b', action: alert}}", "aab", "p?;"},
    {"patterns: {p: 'a+b'}, ignore: p", "aab", ""},
    {"canaries: [aaaaaaaa], ignore: '*'", "aaaaaaaa", "canary/1;"},
    {"credentials: block", "a\nAK|IAAB~A14", "aws-access-key;"},
    {"credentials: block", "a\nAS|IAQ~A15", "aws-access-key;"},
    {"credentials: alert", "gh|p_~a36", "github-token?;"},
    {"credentials: block, ignore: github-*", "gh|p_~a36 np|m_~a36", "npm-token;"},
    {"canaries: [aaaaaaaa]", "gh|p_~a36", "github-token?;"},
    {"credentials: off", "gh|p_~a36", ""},
    /* This would take a backtracking engine for ever. */
    {"patterns: {p: '(x+x+)+y1234'}", "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxy123",
     ""},
};

TEST_EACH(the_policy_says_what_is_found_and_what_follows, COUNT_OF(outcomes))
{
    const struct policy *policy =
        rig_policy(arena_printf(rig_arena(), "payload: {%s}", outcomes[row][0]));
    struct buf text = {0};
    make_sample(&text, outcomes[row][1]);
    ck_assert_str_eq(findings(policy->scan, buf_peek(&text), 4), outcomes[row][2]);
    buf_free(&text);
}

TEST(the_end_completes_a_match_and_begins_a_new_stream)
{
    const struct policy *policy = rig_policy("payload: {patterns: {p: 'secret\\b'}}");
    struct scan *scan = scan_new(policy->scan, note, NULL);
    scan_feed(scan, SPAN("sec"));
    scan_end(scan);
    scan_feed(scan, SPAN("ret secret"));
    ck_assert_uint_eq(buf_len(&found), 0);
    scan_end(scan);
    ck_assert_str_eq(buf_text(&found), "p;");
    scan_free(scan);
}

/* Vectorscan's code for AVX-512 overlooks some matches near the end of a piece. */
TEST(a_match_is_found_wherever_it_lies_in_a_piece)
{
    const struct policy *policy =
        rig_policy("payload: {canaries: ['" CANARY "'], patterns: {ticket: 'ACME-[0-9]{6}'}}");
    for (int before = 0; before < 200; before++) {
        for (int after = 0; after < 64; after += 7) {
            const char *text = arena_printf(rig_arena(), "%*s%*s", before, CANARY, after, "");
            buf_clear(&found);
            scan_text(policy->scan, span_of(text), note, NULL);
            ck_assert_str_eq(buf_text(&found), "canary/1;");
        }
    }
}
