/* A training method, as the loop sees it. A method knows nothing of limits, progress or files. */
#ifndef MARQ_TRAIN_METHOD_H
#define MARQ_TRAIN_METHOD_H

#include "train/fits.h"

/* `runs_blind`, `asks_host` and `settle` may be NULL. */
typedef struct {
    /* Queues what records iteration 0, or what a restored fit needs before its next round. */
    void (*begin)(Fits *);
    /* Queues one attempt at an iteration, or a part of one, for every running fit. */
    marq_status (*round)(Fits *, Error *);
    /* Whether a round never reads `states`, so that several can be queued between looks. */
    bool (*runs_blind)(const Fits *);
    /* Lists the state of a set of one, between two rounds. It is not collective. */
    void (*exchange)(Fits *, Snapshot *);
    /* A round that takes longer is worth a copy of that state, so that it can be cut short. */
    double long_seconds;
    /* Whether a round calls fits_halted. */
    bool (*asks_host)(const Fits *);
    /* Makes an iteration of the rounds since the last, when the run ends there for good. */
    marq_status (*settle)(Fits *, Error *);
} Method;

#define LONG_ROUND_SECONDS 0.2

/* Methods that plan the same System have the same rounds, so their fits may share a set. */
const Method *method_of(const Job *job);

extern const Method LEVENBERG_MARQUARDT; /* lm and br */
extern const Method GRADIENT_DESCENT;
extern const Method EPOCHS; /* sgd, adam and pretraining */

/* Collective, with a status as train_run's: the training loop, on one fit. `round_seconds` is an
 * estimate. It adds to outcome->seconds, which the time limit and the watcher count in. */
marq_status loop_run(Fits *fits, const Method *method, double round_seconds, const Watch *watch,
                     Outcome *outcome, Error *error);

/* Adds what the outcome knows to a method's state, and hands both to the keeper. */
void keeper_save(const Keeper *keeper, Snapshot *state, Outcome *outcome);

#endif
