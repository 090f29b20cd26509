/* Tables of results, written row by row. */
#ifndef MARQ_IO_TABLE_WRITER_H
#define MARQ_IO_TABLE_WRITER_H

#include <stdbool.h>

#include "core/arena.h"
#include "io/source.h"

typedef struct TableWriter TableWriter;

/* Writes CSV with a header, through output.h. Of each column it reads the name, the categories
 * and is_target. Numbers read back exactly, in any locale; NaN is an empty cell; text cannot
 * become a spreadsheet formula. A path that ends in .h5 or .hdf5 gets an HDF5 dataset instead,
 * with /inputs, /targets and the columns' names and categories. */
marq_status table_open(const char *path, const Column *columns, int column_count,
                       TableWriter **writer, Error *error);
/* The same, with all that a dataset can record of the table. */
marq_status table_open_like(const char *path, const Source *table, TableWriter **writer,
                            Error *error);
bool table_is_hdf5(const char *path);

/* `cells` is count x column_count: numbers, or category indices. */
marq_status table_write(TableWriter *writer, const double *cells, int64_t count, Error *error);
/* For CSV whose first columns are COLUMN_IDENTIFIER: `texts` has those, and `cells` the rest. */
marq_status table_write_led(TableWriter *writer, const char *const *texts, const double *cells,
                            int64_t count, Error *error);
/* Makes the CSV rows so far visible under the table's name, where they stay whatever follows. */
marq_status table_show(TableWriter *writer, Error *error);
/* Commits if `status` is MARQ_OK and discards if not, frees the writer, and returns the status. */
marq_status table_close(TableWriter *writer, marq_status status, Error *error);

/* A text as table_write spells it in CSV, or NULL if memory ran out. */
const char *table_cell(Arena *arena, const char *text);

#endif
