/* What the writer and the reader of HDF5 datasets agree on. */
#ifndef MARQ_IO_DATASET_LAYOUT_H
#define MARQ_IO_DATASET_LAYOUT_H

#include "io/hdf5_file.h"
#include "io/output.h"
#include "io/source.h"

#define INPUTS_PATH "/inputs"
#define TARGETS_PATH "/targets"
#define NAMES_ATTRIBUTE "names"
#define CATEGORIES_ATTRIBUTE "categories_%d" /* by the column within its array, from 0 */
/* These two have a number for each column of their array. */
#define CLASSES_ATTRIBUTE "coded"
#define ORIGINS_ATTRIBUTE "positions"
/* These are single numbers on the inputs. */
#define IMAGE_ATTRIBUTE "image"
#define NAMED_ATTRIBUTE "file_named"
#define ORDER_ATTRIBUTE "file_order" /* optional */
#define ORIGIN_COLUMNS_ATTRIBUTE "file_columns"
#define ORIGIN_TARGETS_ATTRIBUTE "file_targets"

enum { ATTRIBUTE_SIZE = 32 };

typedef struct DatasetWriter DatasetWriter;

/* Writes into the output's temporary file. `*writer` is in the arena, and is set after a failure
 * too, when it needs dataset_close. */
marq_status dataset_create(Output *output, const Source *table, Arena *arena,
                           DatasetWriter **writer, Error *error);
marq_status dataset_append(DatasetWriter *writer, const double *cells, int64_t count, Error *error);
marq_status dataset_close(DatasetWriter *writer, marq_status status, Error *error);

#endif
