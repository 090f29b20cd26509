/* Bytes that are gathered piece by piece. */
#ifndef MARQ_CORE_BYTES_H
#define MARQ_CORE_BYTES_H

#include <stdlib.h>
#include <string.h>

#include "core/status.h"

/* Starts as {0}. */
typedef struct {
    char *data;
    size_t size, room;
} Bytes;

/* Makes room for `more` bytes after the present ones. */
static inline marq_status bytes_reserve(Bytes *bytes, size_t more, Error *error) {
    if (bytes->data && bytes->size + more <= bytes->room)
        return MARQ_OK;
    size_t room = bytes->size + bytes->size / 2 + more + 1;
    char *data = realloc(bytes->data, room);
    if (!data)
        return FAILURE(error, "out of memory: could not allocate %.0f MB", (double)room / 1e6);
    *bytes = (Bytes){data, bytes->size, room};
    return MARQ_OK;
}

static inline marq_status bytes_add(Bytes *bytes, const void *from, size_t size, Error *error) {
    if (size == 0)
        return MARQ_OK;
    TRY(bytes_reserve(bytes, size, error));
    memcpy(bytes->data + bytes->size, from, size);
    bytes->size += size;
    return MARQ_OK;
}

static inline void bytes_free(Bytes *bytes) {
    free(bytes->data);
    *bytes = (Bytes){0};
}

#endif
