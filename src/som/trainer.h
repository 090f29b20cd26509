/* One call of som_train, which som.c leads through start.c and then batch.c or online.c. */
#ifndef MARQ_SOM_TRAINER_H
#define MARQ_SOM_TRAINER_H

#include "som/replica.h"
#include "som/som.h"

typedef struct {
    Comm *comm;
    SomJob *job;
    Replica replica;
    Arena arena;
    Error *error;
    double started; /* the clock, before the first epoch */

    /* The rows that have a cell and a weight above 0. Only those count, in every draw too. */
    Rows rows;
    int64_t all_rows;
    double mass;      /* their total weight */
    double extent;    /* the largest row_extent */
    double magnitude; /* the weighted sum of row_extent */

    /* In host memory, for one epoch's neighbourhood or one chunk's steps. */
    double *taps, *cells;
    int64_t *picks;
    MapStep *steps;
} Trainer;

/* The value that has come a share `progress` of its way from `first` to `last`. */
double som_decay(const SomRules *rules, double first, double last, double progress);
/* The share for step `at` of `count`: 0 for the first, and 1 for the last. */
double som_progress(double at, double count);

/* Collective. Gives every rank the rows with these numbers, counted over all ranks. */
void trainer_fetch(const Trainer *trainer, const int64_t *picks, int64_t count, double *cells);

/* Collective. Stops if any rank asks to, or has run out of time. */
marq_stop trainer_attend(const Trainer *trainer, bool asks);

/* Collective. Sets the model's codes. */
marq_status start_codes(const Trainer *trainer);

/* The first of each pair takes host memory. The second is collective, makes the rest of an epoch,
 * counts it, and gives its mean travel. An online epoch may end early, and set the job's stop. */
marq_status batch_open(Trainer *trainer);
marq_status batch_epoch(Trainer *trainer, double *travel);
marq_status online_open(Trainer *trainer);
marq_status online_epoch(Trainer *trainer, double *travel);

/* How many steps go to the device together. */
int64_t online_chunk(int inputs);

#endif
