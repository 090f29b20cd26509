/* Runs a model on blocks of coded rows, with this rank's threads or its GPU. On the CPU, a thread
 * takes a few rows all the way to their use while they are in its cache. */
#ifndef MARQ_API_RUNNER_H
#define MARQ_API_RUNNER_H

#include "api/slopes.h"
#include "core/bytes.h"
#include "som/score.h"

/* One thread's own. Workers take consecutive rows, in their order. */
typedef struct {
    Predictor predictor;
    const double *mean, *deviation; /* of the rows in hand, after runner_outputs */
    Slopes slopes;                  /* with --jacobian */
    Bytes text;
    marq_status status;
    Error error;
} Worker;

/* Starts as {0}. */
typedef struct {
    const Model *model;
    Arena arena;
    Backend *backend; /* NULL for a network on the CPU */
    Predictor on_gpu;
    Finder finder; /* a map has this in the place of the predictors */
    int threads;
    Worker *workers;
    int64_t chunk;   /* the most rows that a worker has in hand */
    double row_work; /* of runner_outputs, in multiply-adds */
} Runner;

/* Collective. For `rows` in all, in blocks of at most `capacity`. Close it after a failure too. */
marq_status runner_open(marq_context *context, const marq_settings *settings, const Model *model,
                        int64_t rows, int64_t capacity, Runner *runner);
void runner_close(Runner *runner);

/* A failure's message goes into the worker. */
typedef marq_status Errand(void *user, Worker *worker, int64_t first, int64_t count);

/* Shares `rows` among the workers, if at `row_work` multiply-adds each they are worth it. The
 * failure is that of the earliest rows. */
marq_status runner_share(Runner *runner, int64_t rows, double row_work, Errand *errand, void *user,
                         Error *error);

/* For a network: its outputs for a whole block, as a predictor's mean. */
marq_status runner_run(Runner *runner, const RowSet *block, double *outputs, Error *error);

/* The same in two steps: call the first once for a block, and then the second within errands. */
marq_status runner_begin(Runner *runner, const RowSet *block, Error *error);
void runner_outputs(const Runner *runner, Worker *worker, const RowSet *block, int64_t first,
                    int64_t count);
/* Whether the workers have met an input that is not finite, since this was last asked. */
bool runner_saw_gaps(Runner *runner);

#endif
