#include "test/unit/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/arena.h"
#include "test/unit/unit.h"

static struct arena *texts;

void scratch_enter(void)
{
    ck_assert_int_eq(chdir(unit_temp_dir()), 0);
}

void scratch_write(const char *path, struct span bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert_int_eq(write(fd, bytes.ptr, bytes.len), (ssize_t)bytes.len);
    close(fd);
}

static struct stat status_of(const char *path)
{
    struct stat status = {0};
    ck_assert_msg(stat(path, &status) == 0, "%s is missing", path);
    return status;
}

const char *scratch_read(const char *path)
{
    if (texts == NULL)
        texts = arena_new();
    size_t size = (size_t)status_of(path).st_size;
    char *text = arena_alloc(texts, size + 1, 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(read(fd, text, size), (ssize_t)size);
    close(fd);
    return text;
}

unsigned scratch_mode(const char *path)
{
    return status_of(path).st_mode & 07777;
}

size_t scratch_count(const char *directory)
{
    DIR *listing = mem_must(opendir(directory));
    size_t count = 0;
    while (readdir(listing) != NULL)
        count++;
    closedir(listing);
    return count - 2; /* . and .. */
}

struct diversion scratch_divert(FILE *stream, const char *path)
{
    fflush(stream);
    struct diversion diversion = {stream, path, dup(fileno(stream))};
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert_int_ge(dup2(fd, fileno(stream)), 0);
    close(fd);
    return diversion;
}

const char *scratch_restore(struct diversion diversion)
{
    fflush(diversion.stream);
    dup2(diversion.saved, fileno(diversion.stream));
    close(diversion.saved);
    return scratch_read(diversion.path);
}

void scratch_contains(const char *text, const char *part, const char *file, int line)
{
    ck_assert_msg(strstr(text, part) != NULL, "%s:%d: \"%.1000s\" lacks \"%.1000s\"", file, line,
                  text, part);
}
