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
    int64_t chunk; /* the steps of a round, on all ranks */

    /* What a GPU is sent of the legs that it does not keep: all of them, or one for each bay. */
    char *cargo;
    bool packed;
} Trainer;

/* The value that has come a share `progress` of its way from `first` to `last`. */
double som_decay(const SomRules *rules, double first, double last, double progress);
/* The share for step `at` of `count`: 0 for the first, and 1 for the last. */
double som_progress(double at, double count);

/* Of an online step, or else of finding a row's winner. */
double som_row_seconds(const Rates *rates, bool on_host, const SomJob *job, bool step);
Replica som_replica(Backend *backend, const SomJob *job);
/* Gives the replica as many of this many rows at a time as fit. */
marq_status som_plan(Comm *comm, const SomJob *job, int64_t rows, Replica *replica, Error *error);

/* Collective. Sets `rows`, and what the trainer knows of them. */
marq_status trainer_survey(Trainer *trainer);
/* Collective. Gives every rank the rows with these numbers, counted over all ranks. `weights` is
 * zeroed, or NULL. */
void trainer_fetch(const Trainer *trainer, const int64_t *numbers, int64_t count, double *cells,
                   double *weights);

/* Collective, with a status as train_run's. Makes all epochs, on codes that are on the device. */
marq_status trainer_run(Trainer *trainer, double round_seconds);

/* Collective. Sets the model's codes. */
marq_status start_codes(const Trainer *trainer);

/* The first of each pair takes host memory. The second is collective, and makes a round. If that
 * ends an epoch, it counts the epoch and gives its mean travel. */
marq_status batch_open(Trainer *trainer);
marq_status batch_epoch(Trainer *trainer, double *travel);
marq_status online_open(Trainer *trainer);
marq_status online_round(Trainer *trainer, double *travel);
/* Collective. That of the epoch's steps so far. */
marq_status online_travel(Trainer *trainer, double *travel);

/* How many steps go to the device together. */
int64_t online_chunk(int inputs);

#endif
