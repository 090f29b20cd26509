/* The inner loops of the CPU back end. vector/ is compiled once for each instruction set, and
 * each build fills one table. Everything here runs on the calling thread. */
#ifndef MARQ_KERNELS_CPU_KERNELS_H
#define MARQ_KERNELS_CPU_KERNELS_H

#include "kernels/backend.h"
#include "kernels/pairs.h"

/* The type of a sum. Only the minibatch methods' inner loops are also built for float. */
#ifdef KERNELS_SINGLE
typedef float Real;
#define REAL_BYTES 4
#else
typedef double Real;
#define REAL_BYTES 8
#endif

enum {
    PANEL = 32, /* rows come in whole panels, and a block is PANEL features of one panel */
    BLOCK = PANEL * PANEL,
    UPDATE_COLUMNS = 2 * PANEL, /* of a block_update whose operands fit the first cache */
    LINE = 8                    /* numbers in a cache line. Every feature starts on one */
};

static inline int64_t round_up(int64_t count, int64_t size) {
    return pieces(count, size) * size;
}

/* The extra line spreads successive features over the cache's sets. */
static inline int stride_for(int rows) {
    return rows + LINE;
}

/* Feature f of row r is at start[r / PANEL * panel_step + f * stride + r % PANEL]. */
typedef struct {
    double *start;
    int64_t stride, panel_step;
} Factors;

/* `row` starts a panel. */
static inline Factors factors_from(Factors factors, int64_t row) {
    factors.start += row / PANEL * factors.panel_step;
    return factors;
}

typedef enum {
    PASS_PREDICT, /* at `trial` */
    PASS_SCORE,
    PASS_EVALUATE, /* a score, and the gradient there */
    PASS_GRADIENT, /* this and the rest are at `weights` */
    PASS_PROBE,
    PASS_SURVEY,
    PASS_DIAGONAL,
    PASS_PRODUCT,
    PASS_BEND,
    PASS_DUAL_STEP,
    PASS_DUAL_FACTORS, /* the next, with J'r and the dual system's right-hand sides */
    PASS_FACTORS
} Pass;

/* One thread's share of a pass: rows `first` up to `end` of the selection. */
typedef struct {
    Pass pass;
    const Fit *fit;
    Selection selection;
    int64_t first, end;
    double *tile;
    int tile_rows;
    double *sum;     /* added to: P numbers, or a survey's P + 1 */
    Score *score;    /* added to */
    double *outputs; /* PASS_PREDICT: of the whole selection */
    Factors factors; /* row `first` is their row 0 */
    /* PASS_SURVEY: the rows drawn, up to the fit's sample_capacity. */
    int64_t drawn, *drawn_rows;
    double *drawn_weights;
} Stretch;

/* sum[j sum_stride + i] += left feature j . right feature i */
typedef struct {
    double *sum;
    int64_t sum_stride;
    const double *left, *right;
    int left_count, right_count;
    int rows, stride;
} Dots;

/* Feature p of `out` = the sum over t < terms of the product of the two features of pair
 * first + p, in the features that start at from + t term_step. */
typedef struct {
    double *out;
    const double *from;
    const PairSide *side;
    int64_t first;
    int count, terms;
    int64_t term_step;
    int rows, stride;
} PairRun;

typedef struct DenseKernels DenseKernels; /* see dense_kernels.h */
typedef struct MapLoops MapLoops;         /* see map.h */
typedef struct ForwardLoops ForwardLoops; /* see forward.h */

typedef struct {
    const char *name;
    double multiply_rate;   /* nominal multiply-adds a second on one core */
    double activation_rate; /* likewise */

    void (*pass)(Stretch *);
    void (*rule)(const Fit *, Operation);
    void (*update)(const Fit *);
    void (*multiply)(const Product *, int rows, int stride);
    void (*dots)(const Dots *);
    void (*pairs)(const PairRun *);

    /* On column-major blocks. out = (add ? out : 0) - in across', each of `count` columns. */
    void (*block_update)(double *out, const double *in, const double *across, int count, bool add);
    /* Turns the lower triangle into its Cholesky factor L. False if there is none. */
    bool (*block_factor)(double *block);
    /* block = block L'^-1 */
    void (*block_divide)(double *block, const double *factor);

    const DenseKernels *dense_double, *dense_single;
    const MapLoops *maps;
    const ForwardLoops *forward;

    /* If set, the kernels may only be used by a `work` that this calls. */
    void (*confine)(void (*work)(void *), void *argument);
} Kernels;

extern const Kernels kernels_avx512, kernels_avx2, kernels_baseline;

/* Those that this processor runs, the fastest first; NULL after the last. */
const Kernels *usable_kernels(int index);

marq_status cpu_open_with(const Kernels *kernels, int threads, Backend **backend, Error *error);

#endif
