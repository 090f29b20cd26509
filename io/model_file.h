/* Models as HDF5 files; docs/formats.md describes the layout. */
#ifndef MARQ_IO_MODEL_FILE_H
#define MARQ_IO_MODEL_FILE_H

#include "core/model.h"
#include "core/snapshot.h"

/* Whether the file says that it is a marq model, of any version. */
bool model_file_is_model(const char *path);

/* Atomic: `path` holds its old content or the whole model, whatever happens. */
marq_status model_file_write(const Model *model, const char *path, Error *error);

/* A file in memory. It starts as {0}, and the caller frees `bytes`, after a failure too. */
typedef struct {
    char *bytes;
    size_t room, size;
} FileImage;

/* Of a model, a run's state, or both. False if memory runs out. */
bool model_file_image(const Model *model, const Snapshot *state, FileImage *image);
/* Atomic too. The text `ending` follows the image. */
marq_status image_write(const FileImage *image, const char *ending, const char *path, Error *error);

/* Checks all that it reads. The caller frees model->arena, after a failure too. */
marq_status model_file_read(const char *path, Model *model, Error *error);

#endif
