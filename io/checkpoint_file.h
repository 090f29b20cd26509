/* A checkpoint is an HDF5 file with a run's state, most often a model file too. A seal follows its
 * last byte, because HDF5's own checksums leave parts of a file out. See docs/formats.md. */
#ifndef MARQ_IO_CHECKPOINT_FILE_H
#define MARQ_IO_CHECKPOINT_FILE_H

#include "io/model_file.h"

/* Atomic, as model_file_write. It makes no call to HDF5, so any thread may use it. */
marq_status checkpoint_file_write(const FileImage *image, const char *path, Error *error);

/* Whether the file ends in a seal, sound or not. */
bool checkpoint_file_is_sealed(const char *path);
/* Leaves any other file alone. */
void checkpoint_file_remove(const char *path);
/* Fails unless it has a seal that matches its content. */
marq_status checkpoint_file_verify(const char *path, Error *error);

/* Leaves `state` restoring. The caller frees it, after a failure too. */
marq_status checkpoint_file_read(const char *path, Snapshot *state, Error *error);

#endif
