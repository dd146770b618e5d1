#include "proxy/log/unpack.h"

#include <stdio.h>
#include <zstd.h>

#include "lib/file.h"
#include "test/unit/audit_rig.h"

#define DAY_DIRECTORY "blobs/2026-01-01"

/* Stores `content` as a response that builds on `base`. */
static struct pack_place store(struct rig *rig, struct pack_place base, struct span content)
{
    struct buf frame = {0}, file = {0};
    size_t most = ZSTD_compressBound(content.len);
    buf_commit(&frame, ZSTD_compress(buf_reserve(&frame, most), most, content.ptr, content.len, 1));
    struct pack pack = {.parts[SIDE_RESPONSE] = {
                            .base = base.name, .size = content.len, .frame = buf_peek(&frame)}};
    pack_write(&pack, &file);
    struct pack_place place = {.side = SIDE_RESPONSE};
    snprintf(place.name.text, sizeof place.name.text, DAY_DIRECTORY "/%s" PACK_SUFFIX,
             sha256_of(buf_peek(&file)).hex);
    rig_write(rig_path(rig, place.name.text), buf_peek(&file));
    buf_free(&frame);
    buf_free(&file);
    return place;
}

/* The packer counts content, and the frames of noise are longer than that. */
TEST(a_chain_of_noise_that_takes_all_the_work_allowed_is_read)
{
    struct rig rig;
    struct error error = {0};
    rig_init(&rig);
    ck_assert(file_make_dirs(rig_path(&rig, DAY_DIRECTORY), 0700, &error));
    struct span noise = rig_noise(&rig, PACK_CONTENT_MAX - KIB / 4);
    struct pack_place place = store(&rig, (struct pack_place){0}, span_take(noise, KIB));
    for (size_t work = KIB; work < PACK_WORK_MAX; work += noise.len)
        place = store(&rig, place, noise);

    struct buf body = {0};
    ck_assert_msg(unpack_body(rig.log_dir, &place, NULL, &body, &error), "%s", error.text);
    ck_assert(span_equal(buf_peek(&body), noise));
    buf_free(&body);
    rig_free(&rig);
}
