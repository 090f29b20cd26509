/* One block of a chore's product. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_PRODUCT_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_PRODUCT_H

#include "kernels/cpu/dense_kernels.h"
#include "kernels/cpu/vector/lanes.h"

enum {
    SIDE = SIDE_BYTES / REAL_BYTES,
    CACHED_DEPTH = 1024 /* so many rows of a panel stay in the second cache */
};

/* Where a block lies in a chore's result, and where its numbers are. */
typedef struct {
    int top, left;
    int rows, columns; /* the columns are whole strips */
    Real *cells;
    int64_t pitch;
} Block;

INLINE Real *cell_at(const Panels *matrix, int row, int column) {
    return (Real *)matrix->cells + cell_index(matrix, SIDE, row, column);
}

/* The same place in another matrix. */
INLINE Block block_in(const Panels *matrix, Block block) {
    block.cells = cell_at(matrix, block.top, block.left);
    block.pitch = matrix->pitch;
    return block;
}

/* A stretch of a block's sums. The left factor's rows lie `down` apart. Its columns lie `across`
 * apart, and `leap` further after each SIDE of them. */
typedef struct {
    const Real *left, *right;
    int64_t down, across, leap, right_pitch;
    int depth;
    bool add;
    Real *out;
    int64_t out_pitch;
} Factoring;

INLINE void sum_patch(const Factoring *f, int row, int count, int vectors) {
    Patch sums;
    Real *out = f->out + row * f->out_pitch;
    patch_load(sums, count, vectors, out, f->out_pitch, f->add);
    const Real *left = f->left + row * f->down;
    const Real *right = f->right;
    for (int rest = f->depth; rest > 0; rest -= SIDE, left += f->leap)
        for (int k = (int)smaller(rest, SIDE); k > 0;
             k--, left += f->across, right += f->right_pitch)
            patch_add(sums, count, vectors, left, f->down, right, 1);
    patch_store(sums, count, vectors, out, f->out_pitch);
}

INLINE void sum_rows(const Factoring *f, int rows, int vectors) {
    int row = 0;
    for (; row + PATCH_FEATURES <= rows && row + 8 != rows; row += PATCH_FEATURES)
        sum_patch(f, row, PATCH_FEATURES, vectors);
    for (; row + 4 <= rows; row += 4)
        sum_patch(f, row, 4, vectors);
    for (; row < rows; row++)
        sum_patch(f, row, 1, vectors);
}

static void sum_vectors(Factoring f, int rows, int vectors) {
    for (; vectors >= PATCH_VECTORS; vectors -= PATCH_VECTORS) {
        sum_rows(&f, rows, PATCH_VECTORS);
        f.right += PATCH_ROWS;
        f.out += PATCH_ROWS;
    }
    UNROLLED (int fewer = 1; fewer < PATCH_VECTORS; fewer++)
        if (vectors == fewer)
            sum_rows(&f, rows, fewer);
}

static void sum_term(const Chore *chore, int term, Block block, int vectors) {
    const Panels *left = &chore->left[term];
    const Panels *right = &chore->right[term];
    bool turned = chore->stage->kind == STAGE_UPDATE;
    Factoring f = {.down = turned ? 1 : left->pitch,
                   .across = turned ? left->pitch : 1,
                   .leap = turned ? 0 : left->panel_step - SIDE,
                   .right_pitch = right->pitch,
                   .out = block.cells,
                   .out_pitch = block.pitch};
    for (int first = 0; first < right->rows; first += CACHED_DEPTH) {
        f.left = turned ? cell_at(left, first, block.top) : cell_at(left, block.top, first);
        f.right = cell_at(right, first, block.left);
        f.depth = (int)smaller(CACHED_DEPTH, right->rows - first);
        f.add = term > 0 || first > 0;
        sum_vectors(f, block.rows, vectors);
    }
}

static void sum_block(const Chore *chore, Block block) {
    int vectors = (int)pieces(smaller(SIDE, chore->summed - block.left), LANES);
    for (int term = 0; term < chore->term_count; term++)
        sum_term(chore, term, block, vectors);
    for (int column = vectors * LANES; column < block.columns; column += LANES)
        for (int row = 0; row < block.rows; row++)
            store(block.cells + row * block.pitch + column, (Vector){0});
}

#endif
