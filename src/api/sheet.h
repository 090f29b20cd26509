/* The user's data as one table, of which each rank reads its own consecutive rows. */
#ifndef MARQ_API_SHEET_H
#define MARQ_API_SHEET_H

#include "api/context.h"
#include "io/source.h"

/* Which columns must be read as categories, whatever their cells look like, and which lines are
 * rows. */
typedef struct {
    bool classes; /* the target column that the settings name */
    bool (*is_category)(void *user, const char *name, int position, int columns, bool named);
    void *user;
    const char *text; /* one more column, by name or number, or NULL */
    /* The rest are as in SourceOptions. */
    bool keeps_empty_rows;
    const char **wanted;
    int wanted_count;
    const char *spill_folder; /* NULL for the scratch folder */
    bool defers;              /* if there are no labels; the caller then calls sheet_settle */
} Reading;

/* Starts as {0}. */
typedef struct {
    Arena arena;
    /* All columns: the data's, then those of the labels file, which are then the only targets. It
     * has no reader. */
    Source table;
    int weight_column;    /* or -1; an array of weights follows the last column */
    bool *is_declared;    /* for each column: it is in --categories */
    int first_label;      /* among the columns, if there is a labels file */
    int64_t first, count; /* this rank's rows */

    const marq_data *data;
    Source *source, *labels;
    bool *is_label;    /* for each column of `labels` */
    int64_t *partners; /* the row of `labels` for each row, where keys pair them; or NULL */
    int64_t block;
    double *cells, *label_cells, *joined; /* a block of each file, and of both or of the arrays */
} Sheet;

/* Collective. Close the sheet after a failure too. */
marq_status sheet_open(marq_context *context, const marq_data *data, const marq_settings *settings,
                       Reading reading, Sheet *sheet);
/* Takes up the description and the notes of a source that was pending and is now finished. */
void sheet_settle(const marq_context *context, Sheet *sheet);
void sheet_close(Sheet *sheet);

/* Refuses what several ranks cannot all read. */
marq_status sheet_check_shared(marq_context *context, const char *path);

/* How many rows of `width` numbers make a block. */
int64_t block_rows(int64_t width);

/* Consecutive rows, at most the sheet's `block`. The cells are as source_read gives them. */
typedef struct {
    int64_t first, count;
    int64_t stride; /* from one row's cells to the next's */
    const double *cells;
} RowBlock;

typedef marq_status VisitBlock(void *user, RowBlock block);

/* Calls `visit` with each block of these rows in turn, until one fails. Of arrays, they must be
 * this rank's. Within a visit, several threads may call sheet_refuse on the block's rows. */
marq_status sheet_scan_blocks(Sheet *sheet, int64_t first, int64_t rows, VisitBlock *visit,
                              void *user, Error *error);

typedef marq_status Visit(void *user, int64_t row, const double *cells);

/* Calls `visit` with each row of this rank in turn, until one fails. */
marq_status sheet_scan(Sheet *sheet, Visit *visit, void *user, Error *error);
/* The same for any rows of a file. */
marq_status sheet_scan_rows(Sheet *sheet, int64_t first, int64_t rows, Visit *visit, void *user,
                            Error *error);

/* Refuses a cell: "plant.csv, line 17, column 'flow': " and the cause. */
marq_status sheet_refuse(const Sheet *sheet, int64_t row, int column, Error *error,
                         const char *format, ...) __attribute__((format(printf, 5, 6)));

#endif
