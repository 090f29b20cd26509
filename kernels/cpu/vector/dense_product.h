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

INLINE Real as_operand(Real value, int dropped) {
    return REAL_BYTES == sizeof(double) ? value : round_operand((float)value, dropped);
}

INLINE Real *cell_at(const Panels *matrix, int row, int column) {
    return (Real *)matrix->cells + cell_index(matrix, SIDE, row, column);
}

/* With no gaps between its rows, and no cells yet. */
INLINE Block block_at(const Chore *chore, int top, int left) {
    int columns = (int)round_up(smaller(SIDE, chore->columns - left), STRIP);
    return (Block){top, left, (int)smaller(SIDE, chore->rows - top), columns, NULL, columns};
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

/* Inlined, the strides of its loops would be spilled for the sake of the loops around them. */
__attribute__((noinline)) static void sum_any_patch(const Factoring *f, int row, int count,
                                                    int vectors) {
    UNROLLED (int constant = 1; constant <= PATCH_VECTORS; constant++) {
        if (vectors == constant && count == PATCH_FEATURES)
            sum_patch(f, row, PATCH_FEATURES, constant);
        else if (vectors == constant && count == 4)
            sum_patch(f, row, 4, constant);
        else if (vectors == constant)
            sum_patch(f, row, 1, constant);
    }
}

static void sum_vectors(Factoring f, int rows, int vectors) {
    for (; vectors > 0; vectors -= PATCH_VECTORS, f.right += PATCH_ROWS, f.out += PATCH_ROWS) {
        for (int row = 0, count = 0; row < rows; row += count) {
            int rest = rows - row;
            count = rest >= PATCH_FEATURES && rest != 8 ? PATCH_FEATURES : rest >= 4 ? 4 : 1;
            sum_any_patch(&f, row, count, (int)smaller(vectors, PATCH_VECTORS));
        }
    }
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
