#include "proxy/log/unpack.h"

#include <stdlib.h>
#include <zstd.h>

#include "lib/file.h"
#include "proxy/log/bundle.h"
#include "proxy/log/deflate_tokens.h"
#include "proxy/log/reader.h"
#include "proxy/log/zstd_tokens.h"

#define PACK_FILE_MAX (PACK_SIDES * PACK_CONTENT_MAX + KIB)
/* Of a chain. Frames that cannot shrink are a little longer than what they give. */
#define FRAMES_MAX (PACK_WORK_MAX + PACK_DEPTH_MAX * KIB)

/* A part's content. */
struct unpacked {
    struct buf bytes;
    enum pack_form form;
    size_t depth, work; /* what reading it from nothing takes */
    struct buf key;
    struct list use;
};

/* A part that is still to be applied to its base's content. */
struct step {
    struct step *next;
    struct pack_part part; /* its frame follows */
    char frame[];
};

const struct token_codec *pack_form_codec(enum pack_form form)
{
    static const struct token_codec *const codecs[PACK_FORMS] = {
        [PACK_DEFLATE_TOKENS] = &deflate_tokens, [PACK_ZSTD_TOKENS] = &zstd_tokens};
    return codecs[form];
}

static void unpacked_free(struct unpacked *content)
{
    buf_free(&content->bytes);
    buf_free(&content->key);
    free(content);
}

/* The cache */

static void write_key(struct buf *key, const char *log_dir, const struct pack_place *place)
{
    buf_clear(key);
    buf_printf(key, "%s/%s#%d", log_dir, place->name.text, (int)place->side);
}

static size_t memory_of(const struct unpacked *content)
{
    return sizeof *content + content->bytes.cap + content->key.cap;
}

static struct unpacked *cache_remove(struct pack_cache *cache, struct span key)
{
    struct unpacked *content = cache != NULL ? table_remove(&cache->by_place, key) : NULL;
    if (content != NULL) {
        list_remove(&content->use);
        cache->size -= memory_of(content);
    }
    return content;
}

static void cache_shrink(struct pack_cache *cache, size_t size)
{
    while (cache->size > size) {
        const struct unpacked *oldest = CONTAINER_OF(cache->by_use.next, struct unpacked, use);
        unpacked_free(cache_remove(cache, buf_peek(&oldest->key)));
    }
}

static void cache_add(struct pack_cache *cache, struct unpacked *content)
{
    if (cache->size == 0)
        list_init(&cache->by_use);
    table_put(&cache->by_place, buf_peek(&content->key), content);
    list_append(&cache->by_use, &content->use);
    cache->size += memory_of(content);
    cache_shrink(cache, PACK_CACHE_SIZE);
}

void pack_cache_free(struct pack_cache *cache)
{
    cache_shrink(cache, 0);
    table_free(&cache->by_place);
    *cache = (struct pack_cache){0};
}

/* Reading */

/* `file` is only lent, so that one buffer serves a whole chain. */
static struct step *read_step(const char *log_dir, const char *path, const struct pack_place *place,
                              struct buf *file, struct error *error)
{
    struct file_reader reader;
    file_reader_open(&reader, path);
    buf_clear(file);
    for (struct span piece;
         reader.offset <= PACK_FILE_MAX && file_reader_next_piece(&reader, &piece);)
        buf_append(file, piece);
    if (!file_reader_close(&reader, error) && !bundle_read(log_dir, &place->name, file))
        return NULL;
    struct sha256 hash = sha256_of(buf_peek(file));
    struct pack pack;
    if (!span_equal(sha256_span(&hash), blob_hash(&place->name)) ||
        !pack_parse(&pack, &place->name, buf_peek(file))) {
        fail(error, "%s does not hold the bytes that were recorded", path);
        return NULL;
    }
    const struct pack_part *part = &pack.parts[place->side];
    struct step *step = mem_alloc(sizeof *step + part->frame.len);
    *step = (struct step){.part = *part};
    step->part.frame.ptr = memcpy(step->frame, part->frame.ptr, part->frame.len);
    return step;
}

/* Follows the bases to one that is cached or has none. Fills `steps`, the earliest first, and
 * returns the content that they start from. */
static struct unpacked *read_steps(const char *log_dir, struct pack_place place,
                                   struct pack_cache *cache, struct step **steps,
                                   struct error *error)
{
    struct buf key = {0}, file = {0};
    struct unpacked *start = NULL;
    for (size_t depth = 0, held = 0;; depth++) {
        write_key(&key, log_dir, &place);
        start = place.name.text[0] == '\0' ? mem_zalloc(1, sizeof *start)
                                           : cache_remove(cache, buf_peek(&key));
        if (start != NULL)
            break;
        char *path = file_join(log_dir, place.name.text);
        struct step *step = NULL;
        if (depth < PACK_DEPTH_MAX && held <= FRAMES_MAX)
            step = read_step(log_dir, path, &place, &file, error);
        else
            fail(error, "%s is one base more than a body may have", path);
        free(path);
        if (step == NULL)
            break;
        step->next = *steps;
        *steps = step;
        held += step->part.frame.len;
        place.name = step->part.base;
    }
    buf_free(&key);
    buf_free(&file);
    return start;
}

/* The library would also read the formats from before RFC 8878. */
static bool apply(struct unpacked *content, const struct pack_part *part, ZSTD_DCtx *zstd,
                  struct buf *scratch)
{
    struct span base = buf_peek(&content->bytes);
    struct span context = span_skip(base, part->context_at);
    size_t size = part->size - part->shared;
    content->form = part->form;
    content->work += size;
    if (++content->depth > PACK_DEPTH_MAX || content->work > PACK_WORK_MAX ||
        part->shared > base.len || !span_starts(part->frame, SPAN("\x28\xb5\x2f\xfd")))
        return false;
    char *fresh = buf_reserve(scratch, size + 1);
    if (ZSTD_isError(ZSTD_DCtx_refPrefix(zstd, context.ptr, context.len)) ||
        ZSTD_decompressDCtx(zstd, fresh, size, part->frame.ptr, part->frame.len) != size)
        return false;
    content->bytes.tail = content->bytes.head + part->shared;
    buf_append(&content->bytes, (struct span){fresh, size});
    return true;
}

static bool fail_as_malformed(const char *log_dir, const struct pack_place *place,
                              struct error *error)
{
    return fail(error, "%s/%s cannot be unpacked", log_dir, place->name.text);
}

static struct unpacked *unpack(const char *log_dir, const struct pack_place *place,
                               struct pack_cache *cache, struct error *error)
{
    struct step *steps = NULL;
    struct unpacked *content = read_steps(log_dir, *place, cache, &steps, error);
    ZSTD_DCtx *zstd = steps != NULL ? mem_must(ZSTD_createDCtx()) : NULL;
    struct buf scratch = {0};
    for (struct step *step; (step = steps) != NULL; free(step)) {
        steps = step->next;
        if (content != NULL && !apply(content, &step->part, zstd, &scratch)) {
            fail_as_malformed(log_dir, place, error);
            unpacked_free(content);
            content = NULL;
        }
    }
    buf_free(&scratch);
    ZSTD_freeDCtx(zstd);
    return content;
}

bool unpack_content(const char *log_dir, const struct pack_place *place, struct buf *out,
                    struct error *error)
{
    struct unpacked *content = unpack(log_dir, place, NULL, error);
    if (content == NULL)
        return false;
    *out = content->bytes;
    free(content);
    return true;
}

bool unpack_body(const char *log_dir, const struct pack_place *place, struct pack_cache *cache,
                 struct buf *out, struct error *error)
{
    struct unpacked *content = unpack(log_dir, place, cache, error);
    if (content == NULL)
        return false;
    const struct token_codec *codec = pack_form_codec(content->form);
    if (codec == NULL)
        buf_append(out, buf_peek(&content->bytes));
    bool is_well = codec == NULL ||
                   tokens_to_data(codec, buf_peek(&content->bytes), PACK_CONTENT_MAX, out) ||
                   fail_as_malformed(log_dir, place, error);
    write_key(&content->key, log_dir, place);
    if (cache != NULL)
        cache_add(cache, content);
    else
        unpacked_free(content);
    return is_well;
}
