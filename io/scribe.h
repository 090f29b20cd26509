/* Writes checkpoints in a thread of its own, so that training does not wait for the disk. */
#ifndef MARQ_IO_SCRIBE_H
#define MARQ_IO_SCRIBE_H

#include <pthread.h>
#include <stdatomic.h>

#include "io/model_file.h"

/* Starts as {0}. Any thread may read `busy` and `failed`; the functions are for one at a time. */
typedef struct {
    atomic_bool busy, failed; /* after a failure it writes nothing more */
    Error error;

    bool started;
    pthread_t thread;
    FileImage image;
    char *path;
    const char *previous;
} Scribe;

/* Waits for the checkpoint before, copies this one and returns. `model` may be NULL. Unless
 * `previous` is NULL, the file that is replaced lives on under that name. */
void scribe_post(Scribe *scribe, const Model *model, const Snapshot *state, const char *path,
                 const char *previous);
/* For a checkpoint that could not even be put together. */
void scribe_fail(Scribe *scribe, const char *path, const Error *cause);
/* Waits until all is on the disk, and gives the first failure. The scribe then holds nothing. */
marq_status scribe_finish(Scribe *scribe, Error *error);

#endif
