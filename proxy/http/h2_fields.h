/* h2_fields.h: between HTTP/2's blocks of fields and heads with no version in them. */
#ifndef POSTERN_HTTP_H2_FIELDS_H
#define POSTERN_HTTP_H2_FIELDS_H

#include <nghttp2/nghttp2.h>

#include "proxy/http/channel.h"

/* A block as it arrives. Set `arena`, and zero the rest. */
struct h2_block {
    struct arena *arena;
    struct span method, path, authority, status;
    struct http_fields fields;
    int64_t size;
    const char *flaw; /* once set, nothing more is kept */
    enum fault fault;
};

void h2_block_add(struct h2_block *block, const struct http_limits *limits, struct span name,
                  struct span value);
/* Fills in `head`, which owns the block's arena, and may find a flaw. The :authority becomes a host
 * field, and cookies become one, as HTTP/1.1 needs them. */
void h2_block_to_head(struct h2_block *block, bool ends_stream, struct http_head *head);

/* A block to send. It borrows from the fields that it was made of. */
struct h2_list {
    nghttp2_nv *items;
    size_t count;
};

struct h2_list h2_list_of_head(const struct http_head *head, struct span scheme,
                               struct arena *arena);
/* This one borrows nothing. */
struct h2_list h2_list_of_trailers(const struct http_fields *trailers, struct arena *arena);

#endif
