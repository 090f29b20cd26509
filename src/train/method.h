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

#endif
