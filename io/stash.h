/* Bytes that a reader sets aside in one pass and then reads in any order: in memory, and in a file
 * once they outgrow their share of it. */
#ifndef MARQ_IO_STASH_H
#define MARQ_IO_STASH_H

#include <stdio.h>

#include "core/bytes.h"

/* Starts with its first three fields, and the rest 0. */
typedef struct {
    const char *name;   /* of the data, for messages */
    const char *folder; /* for a scratch file, or NULL */
    int64_t limit;      /* of the bytes in memory, if there is a folder */
    FILE *file;
    int64_t start; /* within the file */
    Bytes bytes;
    int64_t size;
} Stash;

/* Reads all of these bytes of the file called `name`. */
marq_status read_at(int file, const char *name, int64_t offset, int64_t size, char *bytes,
                    Error *error);

/* Makes an empty stash stand for the file of its name from byte `start` on, without a copy. */
marq_status stash_view(Stash *stash, int64_t start, Error *error);
marq_status stash_add(Stash *stash, const void *bytes, int64_t size, Error *error);
marq_status stash_read(const Stash *stash, int64_t offset, int64_t size, void *bytes, Error *error);
/* Empties a stash that is in memory. */
void stash_clear(Stash *stash);
void stash_close(Stash *stash);

#endif
