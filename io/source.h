/* A data file of any format, seen as a table whose rows can be read in blocks. */
#ifndef MARQ_IO_SOURCE_H
#define MARQ_IO_SOURCE_H

#include <stdbool.h>
#include <stddef.h>

#include "core/arena.h"

typedef enum {
    COLUMN_NUMBER,
    COLUMN_CATEGORY,   /* text with few values */
    COLUMN_IDENTIFIER, /* text with too many values to code, dates, or an unnamed row index */
    COLUMN_MIXED,      /* numbers with a stray word or an infinity: an error if it is used */
    COLUMN_EMPTY       /* every cell is missing */
} ColumnKind;

typedef struct {
    const char *name; /* from the file, or else made up; never empty, and unique */
    ColumnKind kind;
    bool is_target;          /* the format says so, as HDF5's /targets does */
    int category_count;      /* COLUMN_CATEGORY */
    const char **categories; /* sorted bytewise */
    const char *problem;     /* COLUMN_MIXED: a whole message, with file, line, column and value */
    bool classes;            /* its numbers are categories, unless the user regresses on it */
    bool unused;             /* the format says that it is not to be trained on */
    bool is_key;             /* an identifier whose cells are numbers, which other files refer to */
    int origin;              /* see origin_columns */
    bool has_missing;        /* see knows_missing */
    int text_place;          /* from 1, among the columns whose text is kept; or 0 */
} Column;

/* What shows that the rows are no time series. Converted datasets hold these numbers. */
typedef enum { ORDER_PLAIN, ORDER_GAPPED, ORDER_BACKWARDS } RowOrder;

typedef enum { HEADER_GUESS, HEADER_YES, HEADER_NO } HeaderRule;

/* All zero means: guess or use the default. */
typedef struct {
    char delimiter; /* ' ' is runs of blanks */
    char decimal;
    HeaderRule header;
    const char *encoding;
    const char *const *missing; /* further codes for a missing cell */
    int missing_count;
    /* In text, a line of delimiters alone is a row of missing cells, unless no row follows it. */
    bool keeps_empty_rows;
    const char *inputs_path, *targets_path; /* within an HDF5 file */
    /* Asked for each column of text once its name is known. True makes it COLUMN_CATEGORY whatever
     * its cells look like: for a class column, or one that a model knows as categories. A binary
     * file's numbers stay numbers, so that no rank has to read all rows. */
    bool (*is_category)(void *user, const char *name, int position, int columns, bool named);
    /* Likewise. True keeps the text of its cells for source_cell_text. */
    bool (*keeps_text)(void *user, const char *name, int position);
    void *user;
    int threads;
    /* The names of columns that the caller will look for, which a sparse file has without saying.
     */
    const char *const *wanted;
    int wanted_count;
    /* Where a file can only be read in one pass, its rows wait in this folder, if there is one,
     * once they outgrow `memory` bytes. */
    const char *spill_folder;
    int64_t memory;
    bool defers; /* a large text file may be left `pending` */
} SourceOptions;

typedef struct {
    const char *path;
    const char *description; /* for people: "comma-separated text with a header" */
    bool named;              /* the file names its columns */
    bool binary;
    bool marks_targets; /* its format does, if it has any; they are the last columns */
    bool image;         /* its inputs are the pixels of one image */
    bool sparse;        /* it has any of the columns that were `wanted` */
    bool single;        /* float32 holds its inputs exactly */
    bool knows_missing; /* so each column's has_missing is set */
    /* The file's size, if its rows and the kinds of its columns are still unknown; or 0. See
     * pending.h. */
    int64_t pending;
    RowOrder order;
    /* A converted dataset recalls its first file: the count of columns, how many of the last were
     * marked as targets, and as each column's `origin`, its place. Otherwise 0. */
    int origin_columns, origin_targets;
    int64_t rows;
    int column_count;
    Column *columns;
    int note_count; /* what the user should know: skipped titles, empty rows */
    const char **notes;
    struct SourceReader *reader;
} Source;

/* "-" is standard input. The rows of a plain binary file are not read until they are asked for,
 * and those of a large plain table of text are then parsed again. */
marq_status source_open(const char *path, const SourceOptions *options, Source **source,
                        Error *error);
void source_close(Source *source);

/* Fills `cells`, count x column_count, with numbers, category indices, and NaN for missing cells.
 * Cells of other kinds of column are 0, or NaN if missing. A binary file's infinities are passed
 * on, because only the caller knows whether the column is used. */
marq_status source_read(Source *source, int64_t first, int64_t count, double *cells, Error *error);

/* A cell as the file has it, but with a decimal point, in a column that has a text_place. */
marq_status source_cell_text(const Source *source, int64_t row, int column, Arena *arena,
                             const char **text, Error *error);

/* Where a row is, for a message: "plant.csv, line 17" or "plant.h5, row 16". */
void source_locate(const Source *source, int64_t row, char *text, size_t size);

#endif
