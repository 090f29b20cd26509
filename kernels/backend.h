/* What a device must do for the trainers. Operations are coarse, so that each can be one fused
 * pass, and each works on a whole set of fits. Sums are over this rank's rows, in an order that
 * depends only on the fit's shape, the device and the number of threads. */
#ifndef MARQ_KERNELS_BACKEND_H
#define MARQ_KERNELS_BACKEND_H

#include "core/device.h"
#include "kernels/dense.h"
#include "kernels/fit.h"
#include "kernels/map.h"

typedef enum {
    /* These linearise, and apply to the fits that have moved. */
    OP_GRADIENT,      /* gradient = J'r */
    OP_SURVEY,        /* the same, gradient[P] = the sum of |row of J|^2, and a new sample */
    OP_REVIEW_SURVEY, /* a rule of rules.h; both are skipped once the sample will do */
    OP_DIAGONAL,      /* matrix = the diagonal of J'J */
    OP_NORMAL_MATRIX, /* matrix = J'J: of `train`, with J'r, or of the sample */
    OP_DUAL_MATRIX,   /* matrix = JJ', with J'r, residual and weights_tangent, of `gathered` */

    /* These apply to the fits that are weighing. */
    OP_FACTOR_UNDAMPED, /* factors matrix + decay I, and sets `unsolved`; may spoil the step */
    OP_TRACE,           /* traces, from that factor */
    OP_PROBE,           /* probe */
    OP_PROBE_BEGIN,     /* OP_INNER_BEGIN, for the probe */
    OP_REESTIMATE,      /* the rule of evidence.h */

    /* These apply to every running fit. */
    OP_FACTOR_SOLVE, /* factors matrix + mu I, sets `unsolved`, and does OP_SOLVE */
    OP_DUAL_STEP,    /* step = J' multipliers - c w over `gathered`, and trial */
    OP_SCORE,        /* scores, of `trial` */
    OP_EVALUATE,     /* scores and gradient = J'r, both of `trial`, in one pass */
    OP_UPDATE,       /* the rule of update.h */
    OP_BEGIN,        /* this and the next four are the rules of rules.h */
    OP_JUDGE,
    OP_INNER_BEGIN,
    OP_BEND_BEGIN,
    OP_BEND_END,

    /* These apply to the fits that are refining their step. */
    OP_PRODUCT,   /* product = J'J direction */
    OP_BEND,      /* bend, from the outputs at `weights` and at `trial`; of `gathered` if dual */
    OP_SOLVE,     /* system_right_side to system_solved, with the last factor */
    OP_INNER_AIM, /* this and the next two are rules too */
    OP_INNER_ADVANCE,
    OP_INNER_RESTART /* OP_INNER_BEGIN, for a bend */
} Operation;

PORTABLE bool operation_applies(Operation operation, const FitState *state) {
    if (state->stop != MARQ_RUNNING)
        return false;
    if (operation == OP_SURVEY || operation == OP_REVIEW_SURVEY)
        return state->moved && state->surveys < SURVEYED;
    if (operation < OP_FACTOR_UNDAMPED)
        return state->moved;
    if (operation < OP_FACTOR_SOLVE)
        return state->weighing;
    return operation < OP_PRODUCT || state->refining;
}

PORTABLE bool operation_factors(Operation operation) {
    return operation == OP_FACTOR_SOLVE || operation == OP_FACTOR_UNDAMPED;
}

/* Nominal rates for the cost model: constants of the hardware, never timings. */
typedef struct {
    double matrix_rate;     /* multiply-adds a second in J'J and JJ' */
    double factor_rate;     /* in a large Cholesky factorisation */
    double pass_rate;       /* in a pass through the network */
    double activation_rate; /* activations a second */
    double column_seconds;  /* the least time that a factorisation takes for each column */
    double launch_seconds;  /* the least time that an operation takes */
    double start_seconds;   /* to open the back end */
    double dense_rates[MARQ_BFLOAT16 + 1]; /* multiply-adds a second in dense.h, by precision */
    double stage_seconds;                  /* the least time that a stage there takes */
} Rates;

/* Connecting GPUs is taken to cost twice as much as opening one. */
static inline double start_up_seconds(const Rates *rates, int ranks) {
    return rates->start_seconds * (ranks > 1 ? 3 : 1);
}

/* A back end's plans and workspace for a set of fits. */
typedef struct FitSet FitSet;

typedef struct Backend Backend;
struct Backend {
    Device device;
    Rates rates;
    double memory; /* bytes free when it was opened */
    int threads;   /* that the host may use for it */

    /* An upper bound on what open_set allocates for this fit. Only the fit's shape, flags and
     * counts are read. It is the factor, the dual system's layer values, and a bounded rest. */
    double (*workspace_bytes)(const Backend *, const Fit *fit);
    /* `fits` is in host memory and outlives the set. Loads all that the operations will need,
     * which may include the rows. The only passes of SYSTEM_NONE are OP_SCORE and OP_EVALUATE.
     * If it sets `*set`, close that after a failure too. */
    marq_status (*open_set)(Backend *, const Fit *fits, int count, FitSet **set, Error *);
    void (*close_set)(FitSet *);
    /* Queues the operation. Failures are sticky; see Device. */
    void (*run)(FitSet *, Operation);
    /* Waits, and returns every fit's state in host memory that is valid until the next look. */
    const FitState *(*look)(FitSet *);

    /* If the set's operations never need the host, records what `queue` runs, without running it,
     * and returns true; replay then queues all of it for the price of one launch. May be NULL. */
    bool (*record)(FitSet *, void (*queue)(void *), void *argument);
    void (*replay)(FitSet *);

    /* A pool is a set that starts empty. `place` puts a fit, with a workspace from `supply`, into
     * the next slot or one whose fit has stopped; it joins in from the next look. A pool's looks
     * leave out FitState.recent. Both may be NULL. */
    marq_status (*open_pool)(Backend *, int capacity, FitSet **set, Error *);
    void (*place)(FitSet *, int slot, const Fit *fit, Supply *supply);

    /* Host memory in and out: `count` x inputs to `count` x outputs. Holds nothing afterwards. */
    marq_status (*predict)(Backend *, const Network *, const double *weights, const double *inputs,
                           int64_t count, double *outputs, Error *);
    Engines engines; /* for the minibatch methods */
    MapOperations maps;

    /* Also frees what Device.allocate gave. */
    void (*close)(Backend *);
};

marq_status cpu_open(int threads, Backend **backend, Error *error);

/* Loads the CUDA module and binds GPU `local_rank` modulo the visible ones. Fails, with the
 * reason, where there is no module, driver or GPU. */
marq_status gpu_open(int local_rank, Backend **backend, Error *error);

/* What a GPU is taken to do before one is opened: an H100's rates. */
static inline Rates gpu_typical_rates(void) {
    Rates rates;
    rates.matrix_rate = 14e12;
    rates.factor_rate = 8e12;
    rates.pass_rate = 10e12;
    rates.activation_rate = 1.5e11;
    rates.column_seconds = 1.5e-7;
    rates.launch_seconds = 4e-6;
    rates.start_seconds = 0.35;
    rates.dense_rates[MARQ_FLOAT64] = rates.dense_rates[MARQ_FLOAT32] = 15e12;
    rates.dense_rates[MARQ_TF32] = 60e12;
    rates.dense_rates[MARQ_BFLOAT16] = 100e12;
    rates.stage_seconds = 4e-6;
    return rates;
}

#endif
