/* Training: plan a job, then run it. Every function here is collective. */
#ifndef MARQ_TRAIN_TRAIN_H
#define MARQ_TRAIN_TRAIN_H

#include "core/snapshot.h"
#include "kernels/backend.h"
#include "mpi/comm.h"
#include "train/programs.h"

/* A stage of pretraining. A rate of 0 is sized to the layers. */
typedef struct {
    int64_t epochs;
    double rate;
} Course;

/* For sgd, adam and pretraining. */
typedef struct {
    int precision; /* a marq_precision, or MARQ_AUTO */
    int64_t batch; /* over all ranks; any above the rows is all of them */
    marq_schedule schedule;
    double momentum, decay;
    Dropout dropout;
    Course contrast, autoencoder;
    int contrast_steps;
    bool warm;       /* the hidden layers have been trained before */
    bool unlabelled; /* the job ends with its pretraining */
} Minibatch;

static inline bool is_minibatch(marq_method method) {
    return method == MARQ_SGD || method == MARQ_ADAM;
}

/* One network to fit. All of it is in host memory. */
typedef struct {
    const Network *network;
    Rows train, validation;        /* this rank's */
    const double *centre, *spread; /* as in Fit */
    Rules rules;                   /* a first_damping or rate of 0 is sized to the data */
    double *weights;               /* in: the start. out: the best weights, on every rank */
    bool crowded;                  /* as in Fit; train_many sets it */
    Minibatch minibatch;
    const struct Store *lender; /* that has the rows on the device already, or NULL */
    struct Keeper *keeper;      /* for train_many, which has no Watch; or NULL */
} Job;

typedef struct {
    marq_solver solver; /* AUTO only for SYSTEM_NONE */
    System system;
    double sample_size;       /* SYSTEM_SAMPLED */
    Streaming streaming;      /* to a GPU */
    double bytes;             /* of device memory for a rank, beyond any rows that do not stream */
    double iteration_seconds; /* the cost model's estimate */
} Plan;

typedef struct {
    marq_stop stop;
    int64_t iterations, trials, inner_iterations;
    int64_t best_iteration; /* whose weights were kept */
    double loss;            /* theirs, as a mean: on the validation rows, or else in training */
    double seconds;         /* the iterations alone; 0 for a fit that shared a GPU */
    int64_t pretrained;     /* epochs; their time is in `seconds` too */
    const char *too_high;   /* after a divergence, the option at fault */
    double rate;            /* that of the last method or stage to run */
} Outcome;

/* Takes a run's state from time to time, and gives it back to a later run of the same job. */
typedef struct Keeper {
    /* Both are called on rank 0, between rounds. `last` says that the run is cancelled.
     * A keeper that fails has the watcher stop the run. */
    bool (*wants)(void *user, bool last);
    void (*save)(void *user, const Snapshot *state, const Outcome *so_far);
    void *user;
    double *model; /* as in Snapshot */
    /* On every rank, and `restoring`; or NULL. The stage that it belongs to takes it, and may free
     * it. */
    Snapshot *resumed;

    /* The trainers set the rest. */
    bool advanced;        /* this run has made a round */
    double round_seconds; /* how long it may be until `wants` is called again */
    bool ends_slowly;     /* it has made its last iteration, and a pass over the rows is long */
    /* Turns the model and outcome of a stage into those of the job. */
    void (*amend)(void *amender, double *model, Outcome *outcome);
    void *amender;
} Keeper;

/* The state to go on from, or NULL. So may the keeper be. */
static inline Snapshot *keeper_resumed(const Keeper *keeper) {
    return keeper ? keeper->resumed : NULL;
}

typedef struct {
    double seconds; /* the time limit; 0 for none */
    /* Called on every rank with each iteration in turn. If it returns true on any, all stop. */
    bool (*observe)(void *user, const marq_iteration *iteration);
    void *user;
    bool (*attend)(void *user); /* likewise, within an iteration that may be long; or NULL */
    bool (*observe_pretraining)(void *user, const marq_pretraining *epoch); /* likewise */
    Keeper *keeper;                                                         /* or NULL */
} Watch;

/* These are not collective. For sgd and adam, the iterations and the patience are MARQ_AUTO and the
 * rate is 0: see lessons.h. */
Rules rules_default(marq_method method);
/* What Minibatch.precision means on this device. */
marq_precision train_precision(int wanted, const Device *device);

/* The cost model's estimate of the whole job, start-up included, on a device with these rates and
 * enough memory. It is a formula, so it gives the same answer every time. */
double train_estimate(Comm *comm, const Rates *rates, const Job *job, marq_solver solver);

/* Chooses how to solve the steps within `memory` bytes for each rank (0: what the device has
 * free). A named solver is used whenever it fits, and is refused, with the sizes, if not. */
marq_status train_plan(Comm *comm, const Backend *backend, const Job *job, marq_solver solver,
                       double memory, Plan *plan, Error *error);

/* `comm` must be attached to the back end's device. The status is agreed, unless comm_abandoned
 * says otherwise. */
marq_status train_run(Comm *comm, Backend *backend, const Job *job, const Plan *plan,
                      const Watch *watch, Outcome *outcome, Error *error);

/* Where train_many gets its jobs and leaves their results. Calls may come from any thread, but
 * never two at once. In a group of several ranks, each must be given the same jobs in one order. */
typedef struct {
    /* Fills in the next job and its solver, or returns false when there are no more. `*ticket`
     * comes back with the result. The job's network and weights must last until then. Its rows and
     * scaling must stay unchanged until train_many returns: a GPU keeps one copy for each address.
     */
    bool (*take)(void *user, Job *job, marq_solver *solver, void **ticket);
    /* `failure` is NULL, or says why this job could not be fitted; the others go on. */
    void (*give)(void *user, void *ticket, const Outcome *outcome, const char *failure);
    /* Called every few milliseconds or after each iteration. True, on any rank of the group, ends
     * the run, and must then stay true; jobs under way are given back as MARQ_STOP_CANCELLED. */
    bool (*attend)(void *user);
    void *user;
    int64_t most_jobs; /* to hold at once */
    int threads;       /* on a CPU, each fits a job of its own */
    double memory;     /* as for train_plan, for all jobs under way together */
} Feed;

/* Fits jobs until the feed runs dry: together on a GPU, side by side on a CPU, and one at a time in
 * a group of several ranks. A job's result depends on the device and the group's size, and not on
 * the threads or the other jobs. Adds the time in iterations to `*seconds`. */
marq_status train_many(Comm *group, Backend *backend, const Feed *feed, double *seconds,
                       Error *error);

#endif
