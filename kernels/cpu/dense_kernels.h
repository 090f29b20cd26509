/* The inner loops of the CPU's engines. A step is a list of chores, and a chore is cut into square
 * blocks of its result. The cut depends on shapes alone and each block is one thread's, so results
 * do not depend on the number of threads. vector/dense.c is compiled for each instruction set and
 * each type of sum. */
#ifndef MARQ_KERNELS_CPU_DENSE_KERNELS_H
#define MARQ_KERNELS_CPU_DENSE_KERNELS_H

#include "kernels/cpu/kernels.h"
#include "kernels/dense_cells.h"

enum {
    SIDE_BYTES = 256, /* of a block's row: the four widest vectors */
    STRIP = 16        /* columns come in whole strips, padded with zeros */
};

/* A matrix cut into panels as wide as a block, each row-major. That is how a product wants its
 * operands, so they are never packed. Its columns include the extra one. */
typedef struct {
    void *cells; /* NULL for no matrix */
    int rows, columns;
    int pitch;          /* from row to row: a panel's width, or less if there is only one */
    int64_t panel_step; /* from panel to panel */
} Panels;

static inline int64_t cell_index(const Panels *matrix, int side, int row, int column) {
    return column / side * matrix->panel_step + (int64_t)row * matrix->pitch + column % side;
}

/* A link, with a row for each input. Its rows come in whole strips too. */
typedef struct {
    Panels parts[LINK_PARTS];
    Panels forward;  /* the weights, rounded; if there is no rounding, the weights themselves */
    Panels backward; /* that transposed, if a stage goes backward */
    Panels gradient; /* only with a reducer */
} StoredLink;

typedef struct {
    int64_t row; /* as dealt_row gives it */
    double weight;
} Slot;

/* Where a block of a slot's window lies in its stratum. */
typedef struct {
    int64_t block;
    int64_t stamp; /* 1 + the first step of the window that this is for */
} PlacedBlock;

typedef enum {
    CHORE_GATHER, /* the blocks of these two are whole rows */
    CHORE_LOSS,   /* from `sums` */
    CHORE_FINISH, /* a product, and the stage's formula */
    CHORE_SUMS,   /* a product, left in `sums` */
    CHORE_UPDATE, /* from a product, or with no terms from `sums` */
    CHORE_COPY    /* renews the link's `forward` and `backward` */
} ChoreKind;

typedef struct {
    ChoreKind kind;
    const Program *program;
    const Dealer *dealer;
    const Stage *stage;
    Slot *slots;
    PlacedBlock *placed; /* for each slot, each block of a window */

    int rows, columns; /* of the result */
    int summed;        /* its first columns; the product is not wanted, or is 0, in the rest */
    /* The product is the sum over the terms of left x right, or for STAGE_UPDATE left' x right. */
    int term_count;
    Panels left[2], right[2];
    Panels sums, out, other, drawn;
    const StoredLink *link;
} Chore;

/* What changes from step to step. */
typedef struct {
    int64_t step;
    Stride stride;
} Moment;

struct DenseKernels {
    /* Does the block that starts at row `top` and column `left`, and returns its score. `scratch`
     * has 2 ABREAST numbers for each output of the network. */
    Score (*block)(const Chore *, const Moment *, int top, int left, double *scratch);
};

#endif
