/* A block of a link: its update, and the copies of it that products read. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_LINKS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_LINKS_H

#include "kernels/cpu/vector/dense_product.h"

#define FOR_STRIPS(row, column, block)                                                             \
    for (int row = 0; row < (block).rows; row++)                                                   \
        for (int column = 0; column < (block).columns; column += STRIP)

INLINE void update_cells(const StoredLink *link, Stride stride, Block sums, bool adam) {
    stride.adam = adam;
    Block weights = block_in(&link->parts[LINK_WEIGHTS], sums);
    Real *velocity = block_in(&link->parts[LINK_VELOCITY], sums).cells;
    Real *squares = block_in(&link->parts[LINK_SQUARES], sums).cells;
    FOR_STRIPS(row, column, sums) {
        const Real *sum = sums.cells + row * sums.pitch + column;
        int64_t at = row * weights.pitch + column;
#pragma omp simd
        for (int c = 0; c < STRIP; c++)
            weights.cells[at + c] = cell_update(&stride, sum[c], weights.cells[at + c],
                                                &velocity[at + c], &squares[at + c]);
    }
}

static void update_block(const StoredLink *link, const Stride *stride, Block sums) {
    if (stride->adam)
        update_cells(link, *stride, sums, true);
    else
        update_cells(link, *stride, sums, false);
}

static void round_block(Block to, const Real *from, int dropped) {
    FOR_STRIPS(row, column, to) {
        int64_t at = row * to.pitch + column;
#pragma omp simd
        for (int c = 0; c < STRIP; c++)
            to.cells[at + c] = as_operand(from[at + c], dropped);
    }
}

/* Half of a's lanes, from lane i, each followed by b's. */
#define ZIP_2(i) a[i], b[i]
#define ZIP_4(i) ZIP_2(i), ZIP_2((i) + 1)
#define ZIP_8(i) ZIP_4(i), ZIP_4((i) + 2)
#define ZIP_16(i) ZIP_8(i), ZIP_8((i) + 4)
#if LANES == 16
#define ZIP ZIP_16
#elif LANES == 8
#define ZIP ZIP_8
#elif LANES == 4
#define ZIP ZIP_4
#else
#define ZIP ZIP_2
#endif

/* A perfect shuffle rotates the bits of a cell's index by one, so as many of them as a lane's index
 * has bits swap its row and column. */
INLINE void transpose_square(Real *to, int64_t to_pitch, const Real *from, int64_t from_pitch) {
    Vector rows[LANES];
    UNROLLED (int r = 0; r < LANES; r++)
        rows[r] = load(from + r * from_pitch);
    UNROLLED (int round = 0; round < __builtin_ctz(LANES); round++) {
        Vector shuffled[LANES];
        UNROLLED (int r = 0; r < LANES / 2; r++) {
            Vector a = rows[r], b = rows[r + LANES / 2];
            shuffled[2 * r] = (Vector){ZIP(0)};
            shuffled[2 * r + 1] = (Vector){ZIP(LANES / 2)};
        }
        UNROLLED (int r = 0; r < LANES; r++)
            rows[r] = shuffled[r];
    }
    UNROLLED (int r = 0; r < LANES; r++)
        store(to + r * to_pitch, rows[r]);
}

static void transpose_block(const Panels *to, Block from) {
    Real *corner = cell_at(to, from.left, from.top);
    int64_t pitch = to->pitch;
    for (int column = 0; column < from.columns; column += LANES)
        for (int row = 0; row < from.rows; row += LANES)
            transpose_square(corner + column * pitch + row, pitch,
                             from.cells + row * from.pitch + column, from.pitch);
}

static void copy_block(const StoredLink *link, Block block, int dropped) {
    Block forward = block_in(&link->forward, block);
    if (dropped)
        round_block(forward, block_in(&link->parts[LINK_WEIGHTS], block).cells, dropped);
    if (link->backward.cells)
        transpose_block(&link->backward, forward);
}

#endif
