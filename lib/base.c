#include "lib/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

void fatal(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "postern: %s\n", text);
    abort();
}

void *mem_must(void *allocated)
{
    if (allocated == NULL)
        fatal("out of memory");
    return allocated;
}

void *mem_alloc(size_t size)
{
    return mem_must(malloc(MAX(size, 1)));
}

void *mem_zalloc(size_t count, size_t size)
{
    return mem_must(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem_resize(void *block, size_t count, size_t size)
{
    return mem_must(reallocarray(block, MAX(count, 1), MAX(size, 1)));
}

char *mem_strdup(const char *text)
{
    return mem_must(strdup(text));
}

void random_fill(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)out + done, size - done, 0);
        if (got < 0 && errno != EINTR)
            fatal("the kernel gives no random bytes: %m");
        done += got > 0 ? (size_t)got : 0;
    }
}
