/* The team of tile.h, as one thread. */
#ifndef MARQ_KERNELS_CPU_VECTOR_TEAM_H
#define MARQ_KERNELS_CPU_VECTOR_TEAM_H

#include "kernels/cpu/vector/dots.h"
#include "kernels/cpu/vector/multiply.h"
#include "kernels/cpu/vector/transpose.h"
#include "kernels/loss.h"

_Static_assert(PANEL % ABREAST == 0, "a tile has whole runs of rows");

#define TEAM static inline
#define PRAGMA(text) _Pragma(#text)
#define IN_TURN(i, count) for (int i = 0, end_ = (count); i < end_; i++)
#define TEAM_FOR(i, count) PRAGMA(omp simd) for (int i = 0; i < (count); i++)
#define TEAM_SUMS(i, count, ...)                                                                   \
    PRAGMA(omp simd reduction(+ : __VA_ARGS__)) for (int i = 0; i < (count); i++)
#define FOR_ROWS(r, tile) IN_TURN (r, (tile)->rows)
#define FOR_RUNS(r, tile) for (int r = 0; r < (tile)->rows; r += ABREAST)
#define FOR_GRID(i, r, tile, count)                                                                \
    IN_TURN (i, count)                                                                             \
        FOR_ROWS (r, tile)
#define FOR_CELLS(at, tile, count)                                                                 \
    IN_TURN (feature_, count)                                                                      \
        for (int at = feature_ * (tile)->stride, stop_ = at + (tile)->rows; at < stop_; at++)

TEAM bool team_leads(void) {
    return true;
}

TEAM void team_sync(void) {}

TEAM double team_sum(double x) {
    return x;
}

TEAM void team_load(const Tile *tile, double *cells, int width, const double *matrix, Batch batch) {
    int64_t stride = tile->stride;
    for (int top = 0; top < batch.count; top += LINE) {
        const double *rows[LINE];
        UNROLLED (int r = 0; r < LINE; r++)
            rows[r] = matrix + batch_row(batch, (int)smaller(top + r, batch.count - 1)) * width;
        transpose_rows(rows, width, cells + top, stride);
    }
    for (int i = 0; i < width && batch.count < tile->rows; i++)
        for (int r = batch.count; r < tile->rows; r++)
            cells[i * stride + r] = 0;
}

/* A transposed matrix has a cache line for each term of a patch, which no prefetcher foresees. So
 * it is taken in blocks that stay in the second cache while all rows pass. */
TEAM void team_multiply(const Tile *tile, const Product *product) {
    enum { CACHED_OUTPUTS = 96, CACHED_INPUTS = 96 };
    if (product->across == 1 || product->inputs <= CACHED_INPUTS) {
        multiply(product, tile->rows, tile->stride);
        return;
    }
    int inputs = (int)pieces(product->inputs, pieces(product->inputs, CACHED_INPUTS));
    for (int j = 0; j < product->outputs; j += CACHED_OUTPUTS) {
        for (int i = 0; i < product->inputs; i += inputs) {
            Product block = product_block(product, tile->stride, j, CACHED_OUTPUTS, i, inputs);
            multiply(&block, tile->rows, tile->stride);
        }
    }
}

TEAM void team_outer(const Tile *tile, double *sum, const double *left, int m, const double *right,
                     int n) {
    add_dots(&(Dots){sum, n, left, right, m, n, tile->rows, tile->stride});
}

INLINE void sum_squares(Vector *sums, const double *cells, int count, int stride) {
    UNROLLED (int v = 0; v < 4; v++)
        sums[v] = (Vector){0};
    for (int i = 0; i < count; i++, cells += stride)
        UNROLLED (int v = 0; v < 4; v++)
            sums[v] += load(cells + v * LANES) * load(cells + v * LANES);
}

TEAM void team_norms(const Tile *tile, double *norms, const double *left, int m,
                     const double *right, int n) {
    for (int r = 0; r < tile->rows; r += 4 * LANES) {
        Vector lefts[4];
        Vector rights[4];
        sum_squares(lefts, left + r, m, tile->stride);
        sum_squares(rights, right + r, n, tile->stride);
        UNROLLED (int v = 0; v < 4; v++)
            store(norms + r + v * LANES, load(norms + r + v * LANES) + lefts[v] * rights[v]);
    }
}

TEAM void team_emit(const Tile *tile, const Factors *factors, int first, const double *cells,
                    int count) {
    for (int f = 0; f < count; f++, cells += tile->stride) {
        double *to = factors->start + (first + f) * factors->stride;
        for (int r = 0; r < tile->rows; r += PANEL, to += factors->panel_step)
            UNROLLED (int at = 0; at < PANEL; at += LANES)
                store(to + at, load(cells + r + at));
    }
}

#endif
