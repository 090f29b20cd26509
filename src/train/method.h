/* A training method, as the loop sees it. A method knows nothing of limits, progress or files. */
#ifndef MARQ_TRAIN_METHOD_H
#define MARQ_TRAIN_METHOD_H

#include "train/fits.h"

typedef struct {
    /* Queues what records iteration 0. */
    void (*begin)(Fits *);
    /* Queues one attempt at an iteration, for every running fit. */
    marq_status (*round)(Fits *, Error *);
    /* Whether a round never reads `states`, so that several can be queued between looks. */
    bool (*runs_blind)(const Fits *);
} Method;

/* Methods that plan the same System have the same rounds, so their fits may share a set. */
const Method *method_of(const Job *job);

extern const Method LEVENBERG_MARQUARDT; /* lm and br */
extern const Method GRADIENT_DESCENT;
extern const Method EPOCHS; /* sgd, adam and pretraining */

/* Collective, with a status as train_run's: the training loop, on one fit. `round_seconds` is an
 * estimate. It adds to outcome->seconds, which the time limit and the watcher count in. */
marq_status loop_run(Fits *fits, const Method *method, double round_seconds, const Watch *watch,
                     Outcome *outcome, Error *error);

#endif
