/* The scanner: what it finds does not depend on the pieces, and what it seeks is found in any text.
 */
#include "lib/encoding.h"
#include "proxy/payload/scan.h"
#include "test/fuzz/rig.h"

#define CANARY "CANARY-7f3a91c2?>"
#define TOKEN "\x67hp_0123456789abcdefghijklmnopqrstuvwxyz" /* escaped, to look like no leak */
#define NAMES_MAX 64

/* In the order of their bits. */
static const char *const samples[] = {CANARY, "ACME-123456", TOKEN};

static const struct scan_rules *rules(void)
{
    static struct sought canary = {"canary", NULL, SCAN_BLOCK};
    static const struct sought pattern = {"ticket", "ACME-[0-9]{6}", SCAN_ALERT};
    static struct scan_rules compiled = {SCAN_BLOCK, &canary, &pattern, 1, 1, {0}, NULL};
    static struct arena *arena;
    if (arena == NULL) {
        const struct sought *culprit = NULL;
        arena = arena_new();
        canary.expression = canary_expression(SPAN(CANARY), arena);
        require(scan_rules_compile(&compiled, arena, &culprit, &(struct error){0}));
    }
    return &compiled;
}

/* Keeps a set of names, in which each has the bit of its first appearance in this process. */
static void note(void *owner, struct finding finding)
{
    static const char *names[NAMES_MAX] = {"canary", "ticket", "github-token"};
    size_t bit = 0;
    while (names[bit] != NULL && strcmp(names[bit], finding.name) != 0)
        require(++bit < NAMES_MAX);
    names[bit] = finding.name;
    *(uint64_t *)owner |= UINT64_C(1) << bit;
}

static uint64_t findings_in(struct span text, bool is_split)
{
    uint64_t found = 0;
    struct scan *scan = scan_new(rules(), note, &found);
    struct feed *feed = feed_new(text, is_split);
    for (struct span piece; feed_next(feed, &piece);)
        scan_feed(scan, piece);
    scan_end(scan);
    scan_free(scan);
    return found;
}

void fuzz(struct span input)
{
    static void (*const disguises[])(struct buf *, struct span) = {buf_append, base64_encode,
                                                                   hex_encode, percent_encode};
    require(findings_in(input, false) == findings_in(input, true));

    size_t at = rig_random_below(input.len + 1), sample = rig_random_below(COUNT_OF(samples));
    struct buf *planted = rig_buf(), *disguised = rig_buf();
    buf_append(planted, span_take(input, at));
    buf_printf(planted, " %s", samples[sample]); /* a `%` or `\` might take its first letters */
    buf_append(planted, span_skip(input, at));
    disguises[rig_random_below(COUNT_OF(disguises))](disguised, buf_peek(planted));
    require((findings_in(buf_peek(disguised), rig_random_below(2) == 0) >> sample & 1) != 0);
}
