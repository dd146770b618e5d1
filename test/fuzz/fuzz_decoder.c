/* Content codings. The input is their list, a newline, and a body. */
#include <zlib.h>
#include <zstd.h>

#include "proxy/http/decoder.h"
#include "test/fuzz/rig.h"

#define LIMIT (128 * KIB)

/* NULL if it is refused. */
static struct buf *decoded(struct span codings, struct span body, bool is_split)
{
    struct error error = {0};
    struct decoder *decoder = decoder_new(codings, LIMIT, &error);
    if (decoder == NULL)
        return NULL;
    struct buf *out = rig_buf();
    enum decoded step = DECODED_ALL;
    struct feed *feed = feed_new(body, is_split);
    for (struct span piece; step == DECODED_ALL && feed_next(feed, &piece);) {
        decoder_feed(decoder, piece);
        for (struct span some; (step = decoder_read(decoder, &some, &error)) == DECODED_SOME;)
            buf_append(out, some);
    }
    bool is_whole = step == DECODED_ALL && decoder_finish(decoder, &error);
    decoder_free(decoder);
    require(buf_len(out) <= MAX(LIMIT, body.len) && (is_whole || strlen(error.text) > 0));
    return is_whole ? out : NULL;
}

static struct span deflated(struct span plain)
{
    uLongf size = compressBound(plain.len);
    char *out = arena_alloc(rig_arena(), size, 1);
    require(compress2((Bytef *)out, &size, (const Bytef *)plain.ptr, plain.len, 1) == Z_OK);
    return (struct span){out, size};
}

static struct span zstd_of(struct span plain)
{
    size_t room = ZSTD_compressBound(plain.len);
    char *out = arena_alloc(rig_arena(), room, 1);
    return (struct span){out, ZSTD_compress(out, room, plain.ptr, plain.len, 1)};
}

/* It comes back as it was, and not at all if its end is missing. */
static void check_round_trip(struct span plain)
{
    struct span codings = SPAN("deflate, zstd"), body = zstd_of(deflated(plain));
    struct buf *back = decoded(codings, body, true);
    require(back != NULL);
    require_same(buf_peek(back), plain);
    require(decoded(codings, span_take(body, 1 + rig_random_below(body.len - 1)), false) == NULL);
}

void fuzz(struct span input)
{
    struct span codings = span_cut(&input, '\n');
    struct buf *whole = decoded(codings, input, false), *split = decoded(codings, input, true);
    require((whole == NULL) == (split == NULL));
    if (whole != NULL)
        require_same(buf_peek(whole), buf_peek(split));
    if (codings.len == 0 && input.len < LIMIT / 2)
        check_round_trip(input);
}
