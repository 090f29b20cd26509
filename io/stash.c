#include "io/stash.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/scratch.h"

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
    int file = scratch_open(stash->folder);
    if (file < 0)
        return file_failure(stash, error);
    stash->file = fdopen(file, "w+b");
    if (stash->file)
        return MARQ_OK;
    close(file);
    return file_failure(stash, error);
}

static marq_status add_to_file(Stash *stash, const void *bytes, int64_t size, Error *error) {
    bool written = size == 0 || fwrite(bytes, 1, (size_t)size, stash->file) == (size_t)size;
    return written ? MARQ_OK : file_failure(stash, error);
}

static marq_status spill(Stash *stash, Error *error) {
    TRY(create_file(stash, error));
    TRY(add_to_file(stash, stash->bytes.data, stash->size, error));
    bytes_free(&stash->bytes);
    return MARQ_OK;
}

marq_status stash_add(Stash *stash, const void *bytes, int64_t size, Error *error) {
    if (!stash->file && stash->folder && stash->size + size > stash->limit)
        TRY(spill(stash, error));
    TRY(stash->file ? add_to_file(stash, bytes, size, error)
                    : bytes_add(&stash->bytes, bytes, (size_t)size, error));
    stash->size += size;
    return MARQ_OK;
}

marq_status read_at(int file, const char *name, int64_t offset, int64_t size, char *bytes,
                    Error *error) {
    for (ssize_t count = 0; size > 0; size -= count, offset += count, bytes += count) {
        count = pread(file, bytes, (size_t)size, offset);
        if (count <= 0)
            return FAILURE(error, "cannot read %s: %s", name,
                           count ? strerror(errno) : "it has shrunk");
    }
    return MARQ_OK;
}

marq_status stash_read(const Stash *stash, int64_t offset, int64_t size, void *bytes,
                       Error *error) {
    if (stash->file && fflush(stash->file) != 0)
        return file_failure(stash, error);
    if (stash->file)
        return read_at(fileno(stash->file), stash->name, stash->start + offset, size, bytes, error);
    if (size > 0)
        memcpy(bytes, stash->bytes.data + offset, (size_t)size);
    return MARQ_OK;
}

void stash_clear(Stash *stash) {
    stash->size = 0;
    stash->bytes.size = 0;
}

void stash_close(Stash *stash) {
    if (stash->file)
        (void)fclose(stash->file);
    bytes_free(&stash->bytes);
    *stash = (Stash){0};
}
