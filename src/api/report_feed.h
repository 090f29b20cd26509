/* The two passes over one file, or the caller's arrays, for a report. */
#ifndef MARQ_API_REPORT_FEED_H
#define MARQ_API_REPORT_FEED_H

#include "api/report_figures.h"
#include "api/stream.h"

/* Starts with the figures, and the stream's context and model. */
typedef struct {
    Figures *figures;
    Stream stream;
    marq_data data;

    RowKind kind;          /* of all rows, or with TRAINING_ROWS: */
    Split split;           /* which deals them out, */
    const uint8_t *listed; /* unless this has each row's SetName */
    bool test_apart;       /* none of them is then a test row */
    bool accepted;         /* for the figures */
    int64_t offset;        /* of its rows' places */
    uint64_t hash;         /* of all its rows, as in RowSet; feed_survey sets it */

    int passes; /* so far */
    bool surveying;
    double *outputs, *scaled_targets, *raw_outputs;
} RowFeed;

/* Opens `data`. Closing is safe at any time, and leaves the feed as it started. */
marq_status feed_open(RowFeed *feed, const marq_settings *settings);
void feed_close(RowFeed *feed);
/* Takes the rows' weights from this column, or with -1 from none. */
marq_status feed_weigh(RowFeed *feed, int column);

RowKind feed_kind_of(const RowFeed *feed, int64_t row);
/* Whether the feed can have rows of that kind. */
bool feed_covers(const RowFeed *feed, RowKind kind);

/* The first starts the surveys of those kinds afresh. */
marq_status feed_survey(RowFeed *feed);
marq_status feed_gather(RowFeed *feed);

/* For a map: adds each row's weight to its winner's `hits`. */
marq_status feed_find_winners(RowFeed *feed, double *hits, marq_scores *scores);

#endif
