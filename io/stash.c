#include "io/stash.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

marq_status stash_view(Stash *stash, int64_t start, Error *error) {
    struct stat about;
    stash->file = fopen(stash->name, "rbe");
    if (!stash->file || fstat(fileno(stash->file), &about) != 0)
        return BAD_INPUT(error, "cannot open %s: %s", stash->name, strerror(errno));
    stash->start = start;
    stash->size = about.st_size - start;
    return MARQ_OK;
}

static marq_status file_failure(const Stash *stash, Error *error) {
    return FAILURE(error, "cannot keep the rows of %s in a temporary file in %s: %s", stash->name,
                   stash->folder, strerror(errno));
}

static marq_status create_file(Stash *stash, Error *error) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/.marq-rows-XXXXXX", stash->folder);
    int file = mkstemp(path);
    if (file < 0)
        return file_failure(stash, error);
    unlink(path);
    stash->file = fdopen(file, "w+b");
    if (stash->file)
        return MARQ_OK;
    close(file);
    return file_failure(stash, error);
}

static marq_status add_to_file(Stash *stash, const void *bytes, int64_t size, Error *error) {
    if (!stash->file)
        TRY(create_file(stash, error));
    bool written = fwrite(bytes, 1, (size_t)size, stash->file) == (size_t)size;
    return written ? MARQ_OK : file_failure(stash, error);
}

/* Large blocks grow without a copy, and their unused end costs nothing. */
static marq_status add_to_memory(Stash *stash, const void *bytes, int64_t size, Error *error) {
    int64_t needed = stash->size + size;
    if (needed > stash->room) {
        char *larger = realloc(stash->bytes, (size_t)(needed + needed / 4));
        if (!larger)
            return FAILURE(error, "out of memory while reading %s; marq convert needs little",
                           stash->name);
        stash->bytes = larger;
        stash->room = needed + needed / 4;
    }
    memcpy(stash->bytes + stash->size, bytes, (size_t)size);
    return MARQ_OK;
}

marq_status stash_add(Stash *stash, const void *bytes, int64_t size, Error *error) {
    if (size > 0)
        TRY((stash->folder ? add_to_file : add_to_memory)(stash, bytes, size, error));
    stash->size += size;
    return MARQ_OK;
}

static marq_status read_file(const Stash *stash, int64_t offset, int64_t size, char *bytes,
                             Error *error) {
    if (fflush(stash->file) != 0)
        return file_failure(stash, error);
    for (ssize_t count = 0; size > 0; size -= count, offset += count, bytes += count) {
        count = pread(fileno(stash->file), bytes, (size_t)size, stash->start + offset);
        if (count <= 0)
            return FAILURE(error, "cannot read %s: %s", stash->name,
                           count ? strerror(errno) : "it has shrunk");
    }
    return MARQ_OK;
}

marq_status stash_read(const Stash *stash, int64_t offset, int64_t size, void *bytes,
                       Error *error) {
    if (stash->file)
        return read_file(stash, offset, size, bytes, error);
    if (size > 0)
        memcpy(bytes, stash->bytes + offset, (size_t)size);
    return MARQ_OK;
}

void stash_close(Stash *stash) {
    if (stash->file)
        (void)fclose(stash->file);
    free(stash->bytes);
    *stash = (Stash){0};
}
