/* One network being fitted. Everything that changes from step to step lives in device memory, so
 * the host need not take part in an iteration.
 *
 * The objective is F = loss + decay |w|^2, where the loss is the weighted sum of squared errors or
 * twice the cross-entropy. J and r are the Jacobian and residual with row weights, missing targets
 * and the loss's curvature folded in, so that near w
 *     loss(w + s) = loss(w) - 2 s.J'r + s.J'J s,
 * and a step solves (J'J + (damping + decay) I) s = J'r - decay w. */
#ifndef MARQ_KERNELS_FIT_H
#define MARQ_KERNELS_FIT_H

#include "core/network.h"
#include "core/rows.h"
#include "kernels/belt.h"

/* What `Fit.matrix` holds, and so which linear system a step solves. */
typedef enum {
    SYSTEM_NORMAL,   /* J'J, packed as in pairs.h, then J'r */
    SYSTEM_DUAL,     /* JJ', column-major, its lower triangle; row n's output k is entry n K + k */
    SYSTEM_SAMPLED,  /* J'J of a sample, packed, to precondition conjugate gradients */
    SYSTEM_DIAGONAL, /* the diagonal of J'J, likewise */
    SYSTEM_NONE      /* nothing: the method uses only gradients */
} System;

enum { SYSTEMS = SYSTEM_NONE }; /* that there are to solve */

/* Sums over rows, weighted. */
typedef struct {
    double loss, error;
} Score;

typedef struct {
    Score train, validation;
} Scores;

enum { SCORE_ENTRIES = sizeof(Scores) / sizeof(double) };

enum { METHODS = MARQ_ADAM + 1 };
enum { MOST_PRODUCTS = 500 }; /* that conjugate gradients make for a step, by default */

typedef struct {
    marq_method method;
    double rate;
    marq_conjugacy conjugacy;
    marq_damping_rule damping_rule;
    double first_damping, max_damping;
    double prior; /* the strength of the decay; see decay_for in progress.h */
    int64_t iterations;
    int64_t patience;   /* iterations without a better validation loss */
    bool trained_start; /* only then may the start be kept: a random one wins only by luck */
    marq_measure measure;
    double goal;            /* for the training error; negative for none */
    double min_gradient;    /* for the norm of the mean gradient */
    double inner_tolerance; /* the share of the model's gain that conjugate gradients may leave */
    int inner_iterations;
    bool geodesic; /* bend each step along the outputs' second derivative */
    uint64_t seed;
} Rules;

enum { RECENT_ITERATIONS = 64 };
enum { SURVEYED = 2 };

/* The share of the plain step over which a second derivative is differenced. */
#define BEND_PROBE 0.1

/* A point w + at p of a line: how far the mean objective is above that at w, and its derivative. */
typedef struct {
    double at, rise, slope;
} LinePoint;

/* The line search of cg.h. */
typedef struct {
    LinePoint best, other; /* the lowest point, and the latest beside it */
    double end;            /* a minimum lies between `best` and here; infinite at first */
    double moves[2];       /* the lengths of the last two */
    int trials;
} LineSearch;

/* The line of line.h. */
typedef struct {
    double square, overlap; /* p.p and p.w */
    double slope;           /* at w */
    double steepness;       /* the square of the whole gradient at w; 0 at first */
    double at;              /* of the trial */
    double curvature;       /* for a unit of length */
    int turns;              /* since the last line of steepest descent */
    int probing;            /* scg: the trial only measures the curvature */
    double damping;         /* scg */
    LineSearch search;
} LineState;

typedef struct {
    marq_stop stop;
    int begun;    /* iteration 0 is recorded */
    int moved;    /* the weights have changed since the last linearisation */
    int unsolved; /* the last factorisation failed, so there is no step */
    int refining; /* conjugate gradients want another product, or a bend wants solving */
    int bending;  /* the system being solved is that of `bend`, and not of the step */
    int weighing; /* br has yet to find gamma at these weights, for which it leaves out the damping
                   */
    int lapses;   /* iterations in a row whose loss was well above the start's */
    int64_t iterations, trials, inner_iterations;
    double damping; /* lambda */
    double growth;  /* nu: what the next rejection multiplies the damping by */
    double decay;   /* delta */
    double loss;    /* at `weights` */
    double first_loss;
    double gamma;
    double least_surprise; /* see evidence.h */
    double best_loss;      /* on the validation rows, or else in training */
    int64_t best_iteration;

    double assumed_norms; /* what the last survey took the sum of |row of J|^2 to be; 0 at first */
    double opening_norms; /* what that was when the weights last moved */
    int surveys;          /* made at these weights; SURVEYED once the sample will do */
    int64_t sampled;      /* rows of this rank in the sample */

    int inner;         /* products made for this step */
    double inner_dot;  /* remainder . preconditioned */
    double inner_gain; /* of the quadratic model */
    double inner_last_gain;

    LineState line;

    marq_iteration recent[RECENT_ITERATIONS]; /* iteration i is at i % RECENT_ITERATIONS */
} FitState;

enum { TRACE_ROWS = 32 };

/* What that many rows of the factored matrix add to the traces of its inverse and its logarithm. */
typedef struct {
    double inverse, logarithm;
} Traces;

/* Every pointer is to device memory, and vectors have P entries unless they say otherwise. */
typedef struct {
    System system;
    bool crowded; /* it shares the device with many, so throughput matters and latency does not */
    /* A promise that the fit is only ever linearised at the trial last scored. Most trials are
     * accepted, so a back end may then begin that work while it scores. */
    bool follows_trials;
    FitState *state;
    Rows train, validation; /* this rank's */
    Streaming streaming;    /* if they are streamed, all their arrays but `raw` are the host's */
    Scores mass;            /* what turns each score, summed over ranks, into a mean */
    double constant_loss;   /* of a network that always answers with the mean target */
    double noise_share;     /* how much of a squared error the decay takes for noise */
    Rules rules;
    /* For each output: a target in its own units is scaled * spread + centre. */
    const double *centre, *spread;

    double *weights;
    double *best;     /* directly after `weights`: the best on validation, or the latest */
    double *step;     /* followed directly by `trial` */
    double *trial;    /* weights + step */
    Scores *scores;   /* of `trial` */
    double *gradient; /* J'r, then one more entry: a survey's sum of |row of J|^2 */
    double *matrix;

    /* SYSTEM_DUAL. The vectors have an entry for each output of each gathered row. */
    Rows gathered;           /* the training rows of all ranks */
    double *residual;        /* r */
    double *weights_tangent; /* J w */
    double *multipliers;     /* the dual solution: step = J' multipliers - c w */

    /* SYSTEM_SAMPLED. */
    double sample_size;      /* the rows wanted, over all ranks */
    double all_rows;         /* training rows, over all ranks */
    int spare_products;      /* that a step may spend on going beyond the tolerance */
    int64_t sample_capacity; /* of the next two; rows beyond it are dropped */
    int64_t *sample_rows;    /* rising indices into `train` */
    double *sample_weights;  /* row weight / chance of being drawn */
    /* A back end's own copy of a streamed sample's rows, or NULL. */
    double *sample_inputs, *sample_targets;

    /* Conjugate gradients. */
    double *remainder, *preconditioned, *direction, *product;

    /* Geodesic acceleration, or NULL. With b = -(the outputs' second derivative along the plain
     * step) / 2, the same damped system with J'b in place of J'r gives a correction to the step. */
    double *plain_step;
    double *bend; /* J'b, or for SYSTEM_DUAL b itself */

    /* Bayesian regularisation, or NULL. */
    Traces *traces; /* trace_parts of them */
    double *probe;  /* SYSTEM_DIAGONAL: J'(random signs) */

    /* SYSTEM_NONE uses `weights` and `direction` for a line, or else `step`. Its `gradient` is at
     * `trial`, and `scores` follow that directly. All else that changes is one block of memory,
     * which starts with `state` and `trial`. */
    double *slope;  /* the mean objective's gradient at the last iteration */
    double *lowest; /* cg: `gradient` and `scores` at the line's lowest point */

    Network network;
} Fit;

PORTABLE bool validates(const Fit *fit) {
    return fit->mass.validation.loss > 0;
}

PORTABLE bool is_factored(const Fit *fit) {
    return fit->system < SYSTEM_DIAGONAL;
}

/* The order of the matrix that is factored. */
PORTABLE int64_t system_order(const Fit *fit) {
    return fit->system == SYSTEM_DUAL ? fit->gathered.count * fit->network.outputs
                                      : fit->network.weights;
}

PORTABLE int64_t trace_parts(const Fit *fit) {
    return pieces(system_order(fit), TRACE_ROWS);
}

/* mu: what is added to that matrix's diagonal. */
PORTABLE double system_shift(const FitState *state) {
    return (state->weighing ? 0 : state->damping) + state->decay;
}

/* c, in the dual step J' (JJ' + mu I)^-1 (r + c J w) - c w. */
PORTABLE double decay_share(const FitState *state) {
    return state->bending ? 0 : state->decay / system_shift(state);
}

/* Entry p of J'r - decay w: the way downhill. */
PORTABLE double descent(const Fit *fit, int64_t p) {
    return fit->gradient[p] - fit->state->decay * fit->weights[p];
}

PORTABLE void set_step(const Fit *fit, int64_t p, double step) {
    fit->step[p] = step;
    fit->trial[p] = fit->weights[p] + step;
}

/* Entry p of the right-hand side in the space of the weights. */
PORTABLE double weights_right_side(const Fit *fit, int64_t p) {
    if (fit->probe && fit->state->weighing)
        return fit->probe[p];
    return fit->state->bending ? fit->bend[p] : descent(fit, p);
}

/* Takes entry p of J' multipliers. */
PORTABLE void set_dual_step(const Fit *fit, int64_t p, double sum) {
    set_step(fit, p, sum - decay_share(fit->state) * fit->weights[p]);
}

/* Entry i of the right-hand side for the factored matrix. */
PORTABLE double system_right_side(const Fit *fit, int64_t i) {
    if (fit->system != SYSTEM_DUAL)
        return fit->system == SYSTEM_NORMAL ? weights_right_side(fit, i) : fit->remainder[i];
    if (fit->state->bending)
        return fit->bend[i];
    return fit->residual[i] + decay_share(fit->state) * fit->weights_tangent[i];
}

/* Takes entry i of the solution. */
PORTABLE void system_solved(const Fit *fit, int64_t i, double value) {
    if (fit->system == SYSTEM_NORMAL)
        set_step(fit, i, value);
    else
        (fit->system == SYSTEM_DUAL ? fit->multipliers : fit->preconditioned)[i] = value;
}

#endif
