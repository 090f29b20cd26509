/* What a device must do for the minibatch methods. Their networks may be far too wide for a tile,
 * so a step is a short program of matrix products, each with a formula applied to its result.
 * Backpropagation, contrastive divergence and the tied autoencoder are different programs.
 *
 * A *batch* matrix has a row for each of a step's slots, and `width` columns and then one more. The
 * extra column holds 1 in a layer's values, which brings in the bias, and 0 in its deltas. A *link*
 * is a layer's weights: outputs + 1 rows of inputs + 1. Its last column is the biases, and its last
 * row the biases of the way back. A back end lays both out, and pads them, as it likes.
 *
 * Sums, weights and optimiser state are double for MARQ_FLOAT64, and float otherwise. A product's
 * operands are rounded to the program's precision. The formulas are in dense_cells.h. */
#ifndef MARQ_KERNELS_DENSE_H
#define MARQ_KERNELS_DENSE_H

#include "core/shuffle.h"
#include "kernels/fit.h"

enum { NO_BATCH = -1 };

typedef enum {
    /* out = the step's rows, with dropout. It is a routine's first stage, and sets each slot's
     * weight: its row's, or 0 for an empty slot, whose inputs are 0. */
    STAGE_GATHER,

    /* These take z = in x link', or with `backward` in x link, without its extra column. */
    STAGE_ACTIVATE, /* out = f(z), with dropout; or see `sign`, `drawn` and `other` */
    STAGE_DERIVE,   /* out = z f'(other), with the dropout of the stage that wrote `other` */
    STAGE_REBUILD,  /* out = weight (other - f(z)), and weight (other - f(z))^2 is scored as loss */
    STAGE_LOSS,     /* out = output_descent of each cell, and weight x output_score is scored */

    /* Moves the link along the sum over the terms of deltas' x values. It takes effect when the
     * step ends, and no later stage of the step writes what it reads. A link has at most one. */
    STAGE_UPDATE
} StageKind;

typedef struct {
    int deltas, values;
} Term;

/* Batches and links are named by their index in the program. */
typedef struct {
    StageKind kind;
    int link;
    bool backward;
    int in, out; /* `out` may be NO_BATCH where there is `drawn`, and in STAGE_LOSS */
    int other;   /* STAGE_ACTIVATE: NO_BATCH, or what f(z) is scored against as in STAGE_REBUILD */
    int drawn;   /* STAGE_ACTIVATE: NO_BATCH, or it gets 1 with chance f(z), and else 0 */
    int sign;    /* STAGE_ACTIVATE: unless 0, all of `out` is multiplied by sign x weight */
    Activation activation;
    double dropout; /* the chance that a cell is dropped */
    uint32_t draws; /* names the stream of random numbers for `dropout` or `drawn` */
    int term_count; /* STAGE_UPDATE: 1 or 2 */
    Term terms[2];
} Stage;

/* Which row a slot holds at each step.
 *
 * In training, the rows of all ranks are cut into as many consecutive strata as the global batch
 * has slots, and each epoch goes through every stratum in a new random order. So the order does not
 * depend on the ranks, every rank has the same share of every batch, and a file sorted by class
 * gives balanced batches. A stratum that is a row short leaves its slot empty once an epoch.
 * Long strata are shuffled by windows, so that rows on a disk are read in blocks.
 *
 * With no strata, step s takes this rank's rows from s x slots on, in order. */
typedef struct {
    Rows rows;           /* this rank's, in device memory */
    int slots;           /* this rank's; at least 1 */
    int64_t strata;      /* at most `all_rows` */
    int64_t first_slot;  /* the stratum of this rank's slot 0 */
    int64_t all_rows;    /* of all ranks */
    int64_t epoch_steps; /* pieces(all_rows, strata) */
    uint64_t seed;       /* of the order, and of all draws */
    int64_t window_rows; /* of a stratum; 0 if it is shuffled as a whole */
    /* Unless 0, `rows` have been dealt already, into a ring that has a row for each slot of this
     * many steps. */
    int64_t ring_steps;
} Dealer;

/* The order of a slot's stratum in an epoch. */
PORTABLE Shuffle stratum_order(const Dealer *dealer, int64_t epoch, int slot) {
    uint64_t key =
        scramble(scramble(dealer->seed, (uint64_t)epoch), (uint64_t)(dealer->first_slot + slot));
    return shuffle_keyed(dealer->epoch_steps, key, 2);
}

/* As dealt_row, for the row at this place in the slot's stratum. */
PORTABLE int64_t stratum_row(const Dealer *dealer, int slot, int64_t place) {
    int64_t stratum = dealer->first_slot + slot;
    int64_t row = share_start(dealer->all_rows, stratum, dealer->strata) + place;
    if (row >= share_start(dealer->all_rows, stratum + 1, dealer->strata))
        return -1;
    row -= dealer->rows.first;
    return row >= 0 && row < dealer->rows.count ? row : -1;
}

/* An index into `rows`, or -1 if the slot is empty or its row is another rank's. */
PORTABLE int64_t dealt_row(const Dealer *dealer, int64_t step, int slot) {
    if (dealer->ring_steps)
        return step % dealer->ring_steps * dealer->slots + slot;
    if (!dealer->strata) {
        int64_t row = step * dealer->slots + slot;
        return row < dealer->rows.count ? row : -1;
    }
    Shuffle order = stratum_order(dealer, step / dealer->epoch_steps, slot);
    int64_t turn = step % dealer->epoch_steps;
    return stratum_row(dealer, slot,
                       dealer->window_rows
                           ? windowed_at(order.count, dealer->window_rows, order.key, turn)
                           : shuffle_at(&order, turn));
}

PORTABLE bool stage_writes(const Stage *stage, int batch) {
    return stage->kind != STAGE_UPDATE &&
           (stage->out == batch || (stage->kind == STAGE_ACTIVATE && stage->drawn == batch));
}

/* One step's stages, in order. A batch belongs to one routine, and has its slots. */
typedef struct {
    Dealer dealer;
    int stage_count;
    const Stage *stages;
} Routine;

typedef struct {
    bool adam;
    double rate, momentum, decay;
    double square_momentum, epsilon; /* Adam's */
    marq_schedule schedule;
    int64_t steps;   /* that the schedule spans */
    int64_t warm_up; /* steps over which the rate first rises */
    double scale;    /* turns a sum over a batch into a mean */
} Optimiser;

/* Adds a gradient up over the ranks, in place. */
typedef struct {
    /* NULL with one rank. `values` are float if `single`, and else double. */
    void (*sum)(void *user, void *values, int64_t count, bool single, void *stream);
    void *user;
    bool queues; /* it only queues work, on whichever stream it is given */
} Reducer;

typedef struct {
    int inputs, outputs;
} Link;

enum { ROUTINE_TRAIN, ROUTINE_VALIDATE, ROUTINES };

/* It is in host memory, and with its arrays outlives the engine. */
typedef struct {
    marq_precision precision;
    int link_count, batch_count;
    const Link *links;
    const int *widths;          /* of the batches */
    Routine routines[ROUTINES]; /* one that is not wanted has no stages */
    Optimiser optimiser;
    Reducer reducer;
    /* Read are the network's inputs, outputs, loss and last activation, the measure, and `centre`
     * and `spread`. */
    const Fit *fit;
} Program;

/* What a link keeps for each weight. All start as 0. */
typedef enum { LINK_WEIGHTS, LINK_KEPT, LINK_VELOCITY, LINK_SQUARES, LINK_PARTS } LinkPart;

/* A program, ready to run on a device. Failures are sticky; see Device. */
typedef struct Engine Engine;
struct Backend;

typedef struct {
    /* An upper bound on what `open` allocates. It reads no rows. */
    double (*bytes)(const struct Backend *, const Program *);
    /* Loads and records all that `run` will need, without running a step or a sum. If it sets
     * `*engine`, close that after a failure too. On a GPU, Device.release frees its memory. */
    marq_status (*open)(struct Backend *, const Program *, Engine **engine, Error *);
    void (*close)(Engine *);

    /* Queues `count` steps. A step depends on its number and the links alone. */
    void (*run)(Engine *, int routine, int64_t first, int64_t count);
    /* Queues a copy of every link's LINK_WEIGHTS to its LINK_KEPT. */
    void (*keep)(Engine *);
    /* These wait. The first returns what this rank's steps of the routine have scored since it was
     * last called. The others take host memory, row-major and unpadded. */
    Score (*collect)(Engine *, int routine);
    void (*put)(Engine *, int link, LinkPart, const double *values);
    void (*get)(Engine *, int link, LinkPart, double *values);

    /* A GPU's only. As Device.send, for the rows of `count` steps, step after step, from host
     * memory that is locked. They are copied as stored, and an empty slot only gets a weight of 0.
     */
    void (*fetch)(struct Backend *, const Dealer *, int64_t first, int64_t count, Gathered to);
} Engines;

#endif
