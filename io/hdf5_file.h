/* What the readers and writers of HDF5 files share. */
#ifndef MARQ_IO_HDF5_FILE_H
#define MARQ_IO_HDF5_FILE_H

#include <hdf5.h>
#include <stdbool.h>

#include "core/arena.h"

enum { MAX_HANDLES = 48, SCALAR = -1 };

/* An open file, and a stack of the handles in use, which are closed together. */
typedef struct {
    const char *path;
    hid_t file;
    hid_t handles[MAX_HANDLES];
    int handle_count;
    bool failed; /* a call did, so that many can share one check */
    H5E_auto2_t printer;
    void *printer_data;
} Hdf5;

/* All calls to HDF5 go between these two. The first stops HDF5 from printing errors, and the second
 * gives the calling program its own setting back. */
void hdf5_enter(Hdf5 *h5);
void hdf5_leave(Hdf5 *h5);

/* Pushes a handle, unless it is invalid, and returns it. */
hid_t hdf5_keep(Hdf5 *h5, hid_t handle);
/* Closes the handles from `mark`, an earlier handle_count, on. 0 closes the file too. */
void hdf5_release(Hdf5 *h5, int mark);

/* Properties for a file without locks, in HDF5 1.8's format: the oldest that has checksums. */
hid_t hdf5_writing_access(Hdf5 *h5);
/* Properties of one of HDF5's classes for creating an object, without time stamps. */
hid_t hdf5_creation(Hdf5 *h5, hid_t class_id);

/* Whether the bytes are the start of an HDF5 file, which may begin with a user block. */
bool hdf5_has_signature(const char *bytes, size_t size);
marq_status hdf5_open(Hdf5 *h5, const char *path, Error *error);

/* A dataset or an attribute that is open. */
typedef struct {
    const char *name; /* for messages */
    hid_t id, type, space;
    hid_t slice; /* the shape of what `space` selects, or 0 for all */
    bool is_attribute;
    int rank;
    hsize_t shape[H5S_MAX_RANK];
    int64_t count;
} Array;

/* Each refuses an array whose declared size is more than the file holds. */
marq_status hdf5_dataset(Hdf5 *h5, const char *name, hid_t access, Array *array, Error *error);
marq_status hdf5_attribute(Hdf5 *h5, hid_t owner, const char *name, Array *array, Error *error);

/* Makes `slice` stand for some rows of a dataset, until its handles are released. */
marq_status hdf5_slice(Hdf5 *h5, const Array *array, int64_t first, int64_t rows, Array *slice,
                       Error *error);

bool hdf5_is_numeric(const Array *array);
marq_status hdf5_unreadable(const Hdf5 *h5, const char *name, Error *error);
/* Reads all of a numeric array as `type`. */
marq_status hdf5_read_numbers(const Hdf5 *h5, const Array *array, hid_t type, void *values,
                              Error *error);
/* Reads all of an array of UTF-8 strings, of fixed or variable length. */
marq_status hdf5_read_texts(Hdf5 *h5, const Array *array, Arena *arena, const char ***texts,
                            Error *error);

/* Strings laid out for writing. They have a fixed length, because HDF5 keeps the other kind where
 * no checksum covers them. */
typedef struct {
    hid_t type;
    char *bytes;
} PackedTexts;

PackedTexts hdf5_pack_texts(Hdf5 *h5, Arena *arena, const char *const *texts, int64_t count);
/* `count` may be SCALAR. */
void hdf5_write_attribute(Hdf5 *h5, hid_t owner, const char *name, hid_t type, int64_t count,
                          const void *values);
void hdf5_write_text_attribute(Hdf5 *h5, hid_t owner, const char *name, const char *const *texts,
                               int64_t count);

#endif
