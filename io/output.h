/* Files that appear whole or not at all. */
#ifndef MARQ_IO_OUTPUT_H
#define MARQ_IO_OUTPUT_H

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#include "core/status.h"

/* A stretch of a file that a thread is sending to the disk. */
typedef struct {
    pthread_t thread;
    bool running;
    int file, cause; /* an errno, or 0 */
    int64_t start, end;
} Drain;

/* Content goes to a file beside `path`, which takes its place at output_commit. "-" is standard
 * output; it, and a path that is a device or a pipe, is written directly. */
typedef struct {
    FILE *stream;
    char *path, *temporary;
    Drain drain;
} Output;

/* Whether it is "-", a pipe or a device. */
bool path_is_stream(const char *path);

/* Whether output_open would work, so that a long job can fail before it starts. */
marq_status output_check(const char *path, Error *error);
marq_status output_open(Output *output, const char *path, Error *error);
/* Reports a write to the stream that failed with the errno `cause`. */
marq_status output_failure(const Output *output, int cause, Error *error);
/* For a large file whose first `size` bytes are written: sends them to the disk meanwhile, which
 * leaves the final sync little to wait for. The output must not be moved from then on. */
marq_status output_drain(Output *output, int64_t size, Error *error);
/* For a log: flushes, and puts the file in place while it is still being written. */
marq_status output_show(Output *output, Error *error);
/* Flushes, syncs, renames and syncs the folder. Closes the output, after a failure too. */
marq_status output_commit(Output *output, Error *error);
/* Does nothing to an output that is zeroed or already closed. */
void output_discard(Output *output);

#endif
