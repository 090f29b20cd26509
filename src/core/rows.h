/* Rows as a network sees them: coded, scaled and row-major. */
#ifndef MARQ_CORE_ROWS_H
#define MARQ_CORE_ROWS_H

#include "core/pager.h"
#include "core/portable.h"

/* How a raw column is scaled on its way into a network. */
typedef struct {
    double centre, scale;
    double missing; /* the scaled value that stands in for NaN; NaN for a target */
} RawColumn;

typedef struct {
    int64_t count;         /* this rank's rows; may be 0 */
    int64_t first;         /* the rows of this set that lower ranks hold */
    const double *inputs;  /* count x inputs, all finite */
    const double *targets; /* count x outputs; NaN is a missing target. Classes are one-hot, or 0
                              and 1 in a single output; they are missing for a whole row or not */
    const double *weights; /* count, each 0 or more; NULL means all 1 */

    /* Fits on different folds share one table, each with its own rows and scaling. With an index,
     * `inputs` and `targets` have `stored` rows, and the set's row n is their row index[n], which
     * rises. With `raw`, an entry for each input and then each output, they are not yet scaled. */
    const int64_t *index;
    int64_t stored;
    const RawColumn *raw;

    const Pager *pager; /* that has the arrays, or NULL. Rows that have been used must be left */
    bool distant;       /* the arrays are host memory that the device cannot read */
} Rows;

/* Bytes of rows that are never streamed, whatever the limit on memory. */
enum { FEW_ROW_BYTES = 16 << 20 };

PORTABLE int64_t stored_row(const Rows *rows, int64_t n) {
    return rows->index ? rows->index[n] : n;
}

PORTABLE double scale_raw(RawColumn column, double value) {
    return isnan(value) ? column.missing : (value - column.centre) * column.scale;
}

PORTABLE double rows_weight(const Rows *rows, int64_t n) {
    return rows->weights ? rows->weights[n] : 1;
}

/* Work on rows `first` to `first + count`, in rows_parts consecutive parts. A part may come in
 * several calls, which are in order. */
typedef struct {
    void (*work)(void *job, int part, int64_t first, int64_t end);
    void *job;
    int64_t first, count;
    int width, threads;
} RowWork;

enum { MOST_ROW_PARTS = 64 };

/* Room for rows that were picked. Any array may be NULL. */
typedef struct {
    int input_count, output_count;
    double *inputs, *targets, *weights;
} Gathered;

#ifdef __cplusplus
extern "C" {
#endif

/* Copies rows `first` to `first + count` out as the network sees them, and passes them. Either
 * array may be NULL. */
void rows_copy(const Rows *rows, int input_count, int output_count, int64_t first, int64_t count,
               double *inputs, double *targets);
/* Copies rows as they are stored, from anywhere. Spoils the picks. */
void rows_gather(const Rows *rows, Pick *picks, int64_t count, Gathered to);

/* As pager_leave. The second also expects as many of the rows that lie ahead. */
void rows_leave(const Rows *rows, int64_t first, int64_t end);
void rows_move_on(const Rows *rows, int64_t first, int64_t end);

/* It depends on the size alone, so that sums by part do not depend on the threads. */
int rows_parts(int64_t count, int width);
/* Does the work on several threads, and leaves the rows. */
void rows_share(const Rows *rows, RowWork task);

#ifdef __cplusplus
}
#endif

/* For a loop that goes through all rows in order: it is done with row n. */
static inline void rows_pass(const Rows *rows, int64_t n) {
    if (rows->pager && ((n + 1) % rows->pager->leg_rows == 0 || n + 1 == rows->count))
        rows_leave(rows, n - n % rows->pager->leg_rows, n + 1);
}

#endif
