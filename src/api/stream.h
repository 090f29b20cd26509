/* Takes data past a trained model, a block of coded rows at a time.
 *
 * Ranks take a file's blocks in turn, and rank 0 gets what they make of them in the file's order.
 * The blocks are the same for any number of ranks, and so are the results. */
#ifndef MARQ_API_STREAM_H
#define MARQ_API_STREAM_H

#include "api/carried.h"
#include "api/runner.h"

/* Starts with the context and the model alone. */
typedef struct {
    marq_context *context;
    const marq_model *model;
    marq_model shown; /* whose outputs are wanted: the model, or its first layers */
    marq_settings settings;
    bool with_targets; /* to be scored */
    bool lines_up;     /* set before it is opened, if its rows are to be laid beside the file's */
    bool may_block;    /* likewise, if rank 0 may rightly keep the others waiting for its output */
    Arena arena;
    Sheet sheet;
    Placement placement;
    Coder coder;
    Runner runner;
    Carried carried; /* carries nothing unless the caller opens it */

    int64_t slope_count; /* the derivatives in a row of predictions */
    int64_t capacity;    /* of a block */
    RowSet block;        /* its `first` counts all rows */
    RowSet room;         /* for a block, once one is coded */

    /* For a time series. */
    Predictor feeder; /* of past targets, if coder.feeds_back */
    Coder past;       /* for the rows of other ranks, which count their missing cells */
    int64_t followed; /* the series is known up to this row */
} Stream;

/* Collective. Whether the data is a file that every rank can read, which a pipe is not. */
bool stream_is_shared(marq_context *context, const marq_data *data);

/* Collective. Close the stream after a failure too; that returns `status`. */
marq_status stream_open(Stream *stream, const marq_data *data, const marq_settings *settings,
                        bool with_targets);
marq_status stream_close(Stream *stream, marq_status status);

typedef struct {
    /* Adds to the empty `product` what comes of the stream's block. */
    marq_status (*produce)(void *user, Bytes *product);
    /* Gets each product in order, on rank 0; of arrays, each rank gets its own.
     * It may be NULL if all products are empty. */
    marq_status (*consume)(void *user, const Bytes *product);
    void *user;
} Handler;

/* Collective. Goes through all rows, and notes what was missing. */
marq_status stream_all(Stream *stream, Handler handler);

/* For a map's `produce`: adds the block to the totals of the runner's finder. */
marq_status stream_add_matches(Stream *stream);

#endif
