/* The two passes over one file, or the caller's arrays, for a report. */
#ifndef MARQ_API_REPORT_INTAKE_H
#define MARQ_API_REPORT_INTAKE_H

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
    uint64_t hash;         /* of all its rows, as in RowSet; intake_survey sets it */

    int passes; /* so far */
    bool surveying;
    double *outputs, *scaled_targets, *raw_outputs;
    uint8_t *kinds; /* of a block's rows */
} Intake;

/* Opens `data`. Closing is safe at any time, and leaves the intake as it started. */
marq_status intake_open(Intake *intake, const marq_settings *settings);
void intake_close(Intake *intake);
/* Takes the rows' weights from this column, or with -1 from none. */
marq_status intake_weigh(Intake *intake, int column);

/* Sets the RowKind of `count` rows. */
void intake_name_kinds(const Intake *intake, int64_t first, int64_t count, uint8_t *kinds);
/* Whether the intake can have rows of that kind. */
bool intake_covers(const Intake *intake, RowKind kind);

/* The first starts the surveys of those kinds afresh. */
marq_status intake_survey(Intake *intake);
marq_status intake_gather(Intake *intake);

/* For a map: adds each row's weight to its winner's `hits`. */
marq_status intake_find_winners(Intake *intake, double *hits, marq_scores *scores);

#endif
