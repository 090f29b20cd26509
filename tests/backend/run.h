/* Whole runs of the trainer. */
#ifndef MARQ_TESTS_BACKEND_RUN_H
#define MARQ_TESTS_BACKEND_RUN_H

#include "suite.h"
#include "train/train.h"

enum { MOST_ITERATIONS = 100, MOST_WEIGHTS = 400 };

typedef struct {
    Job job;
    Streaming streaming;
    Outcome outcome;
    int seen;
    int cancel_at; /* an iteration, or 0 */
    bool (*attend)(void *run);
    int attentions;
    marq_iteration history[MOST_ITERATIONS + 1];
} Run;

/* For lm, on a copy of the problem's weights. */
void run_prepare(Run *run, Problem *problem, int64_t iterations, bool validated);
/* Changes to the method and its defaults, but for the iterations. */
void run_choose(Run *run, marq_method method);
marq_status run_try(Backend *backend, Run *run, System system, Error *error);
void run_train(Backend *backend, Run *run, System system);

/* A job of one rank on the back end. */
Comm *attach_alone(Backend *backend);
void detach_alone(Comm *comm);

/* Whether it is quick to train with every system. */
bool is_trainable(const Problem *problem);
double training_loss(Problem *problem, const double *weights);

#endif
