#include "io/scribe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/checkpoint_file.h"

static void join(Scribe *scribe) {
    if (scribe->started)
        pthread_join(scribe->thread, NULL);
    scribe->started = false;
}

static void fail(Scribe *scribe, const Error *cause) {
    error_set(&scribe->error, "the checkpoint was not saved: %s", cause->message);
    scribe->failed = true;
}

void scribe_fail(Scribe *scribe, const char *path, const Error *cause) {
    join(scribe);
    Error whole;
    error_set(&whole, "cannot write %s: %s", path, cause->message);
    if (!scribe->failed)
        fail(scribe, &whole);
}

/* A second link leaves no moment without a file at `path`. None is kept where there are no links,
 * or where a file of the user's has that name. */
static void keep_previous(const Scribe *scribe) {
    checkpoint_file_remove(scribe->previous);
    (void)!linkat(AT_FDCWD, scribe->path, AT_FDCWD, scribe->previous, AT_SYMLINK_FOLLOW);
}

static void *write_image(void *argument) {
    Scribe *scribe = argument;
    Error cause;
    if (scribe->previous)
        keep_previous(scribe);
    if (checkpoint_file_write(&scribe->image, scribe->path, &cause) != MARQ_OK)
        fail(scribe, &cause);
    free(scribe->image.bytes);
    free(scribe->path);
    scribe->busy = false;
    return NULL;
}

void scribe_post(Scribe *scribe, const Model *model, const Snapshot *state, const char *path,
                 const char *previous) {
    join(scribe);
    if (scribe->failed)
        return;
    scribe->image = (FileImage){0};
    scribe->previous = previous;
    scribe->path = strdup(path);
    if (!scribe->path || state->arena.refused != 0 ||
        !model_file_image(model, state, &scribe->image)) {
        free(scribe->image.bytes);
        free(scribe->path);
        scribe_fail(scribe, path, &(Error){"out of memory"});
        return;
    }
    scribe->busy = true;
    scribe->started = pthread_create(&scribe->thread, NULL, write_image, scribe) == 0;
    if (!scribe->started)
        write_image(scribe);
}

marq_status scribe_finish(Scribe *scribe, Error *error) {
    join(scribe);
    return scribe->failed ? FAILURE(error, "%s", scribe->error.message) : MARQ_OK;
}
