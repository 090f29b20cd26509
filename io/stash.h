/* Bytes that a reader sets aside in one pass and then reads in any order: in memory, or in a file
 * where memory must stay bounded. */
#ifndef MARQ_IO_STASH_H
#define MARQ_IO_STASH_H

#include <stdio.h>

#include "core/status.h"

/* Starts with its first two fields, and the rest 0. */
typedef struct {
    const char *name;   /* of the data, for messages */
    const char *folder; /* for a file that has no name and so cannot be left behind; or NULL */
    FILE *file;
    int64_t start; /* within the file */
    char *bytes;
    int64_t size, room;
} Stash;

/* Makes an empty stash stand for the file of its name from byte `start` on, without a copy. */
marq_status stash_view(Stash *stash, int64_t start, Error *error);
marq_status stash_add(Stash *stash, const void *bytes, int64_t size, Error *error);
marq_status stash_read(const Stash *stash, int64_t offset, int64_t size, void *bytes, Error *error);
void stash_close(Stash *stash);

#endif
