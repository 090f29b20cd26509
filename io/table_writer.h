/* Tables of results, written row by row. */
#ifndef MARQ_IO_TABLE_WRITER_H
#define MARQ_IO_TABLE_WRITER_H

#include <stdbool.h>

#include "core/arena.h"
#include "core/bytes.h"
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
/* Makes the CSV rows so far visible under the table's name, where they stay whatever follows. */
marq_status table_show(TableWriter *writer, Error *error);
/* Commits if `status` is MARQ_OK and discards if not, frees the writer, and returns the status. */
marq_status table_close(TableWriter *writer, marq_status status, Error *error);

/* table_write in two halves, of which any thread or rank can do the first. */
typedef struct {
    bool binary;
    int column_count;
    int text_count; /* in CSV, the first columns that are COLUMN_IDENTIFIER */
    size_t row_room;
    struct Spellings *spellings;
} TableFormat;

/* For the table that table_open would make. */
marq_status table_format(const char *path, const Column *columns, int column_count, Arena *arena,
                         TableFormat *format, Error *error);
/* Adds rows to `bytes`. `texts` has their first text_count columns, and `cells` the rest. */
marq_status table_encode(const TableFormat *format, const char *const *texts, const double *cells,
                         int64_t count, Bytes *bytes, Error *error);
marq_status table_put(TableWriter *writer, const Bytes *rows, Error *error);

/* A text as table_write spells it in CSV, or NULL if memory ran out. */
const char *table_cell(Arena *arena, const char *text);

#endif
