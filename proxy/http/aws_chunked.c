#include "proxy/http/aws_chunked.h"

#define SIZE_DIGITS_MAX 15

static bool take_size(struct aws_chunked *r, char byte)
{
    static const char digits[] = "0123456789abcdef";
    const char *digit = memchr(digits, ascii_lower(byte), sizeof digits - 1);
    if (digit == NULL) {
        r->place = AWS_REST_OF_LINE;
        return r->digit_count > 0 && (byte == ';' || byte == '\r');
    }
    r->left = r->left * 16 + (size_t)(digit - digits);
    return ++r->digit_count <= SIZE_DIGITS_MAX;
}

static bool take_framing(struct aws_chunked *r, char byte)
{
    if (r->place == AWS_SIZE)
        return take_size(r, byte);
    if (r->place == AWS_REST_OF_LINE && byte == '\n')
        r->place = r->left > 0 ? AWS_DATA : AWS_TRAILERS;
    else if (r->place == AWS_AFTER_DATA && byte == '\n')
        *r = (struct aws_chunked){0};
    return r->place != AWS_AFTER_DATA || byte == '\r';
}

bool aws_chunked_take(struct aws_chunked *r, struct span *input, size_t most, struct span *data)
{
    struct span taken = span_take(*input, r->place == AWS_DATA ? MIN(most, r->left) : 1);
    *input = span_skip(*input, taken.len);
    *data = r->place == AWS_DATA ? taken : SPAN("");
    if (r->place != AWS_DATA)
        return take_framing(r, taken.ptr[0]);
    r->left -= taken.len;
    r->place = r->left > 0 ? AWS_DATA : AWS_AFTER_DATA;
    return true;
}
