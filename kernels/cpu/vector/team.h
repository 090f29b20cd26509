/* The team of tile.h, as one thread. */
#ifndef MARQ_KERNELS_CPU_VECTOR_TEAM_H
#define MARQ_KERNELS_CPU_VECTOR_TEAM_H

#include "kernels/cpu/vector/dots.h"
#include "kernels/cpu/vector/multiply.h"

#define TEAM static inline
#define TEAM_FOR(i, count) for (int i = 0, end_ = (count); i < end_; i++)
#define FOR_ROWS(r, tile) TEAM_FOR (r, (tile)->rows)
#define FOR_GRID(i, r, tile, count)                                                                \
    TEAM_FOR (i, count)                                                                            \
        FOR_ROWS (r, tile)
#define FOR_CELLS(at, tile, count)                                                                 \
    TEAM_FOR (feature_, count)                                                                     \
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
    int whole = batch.count / 4 * 4;
    for (int r = 0; r < whole; r += 4) {
        const double *rows[4];
        UNROLLED (int n = 0; n < 4; n++)
            rows[n] = matrix + batch_row(batch, r + n) * width;
        for (int i = 0; i < width; i++)
            *(Quad *)(cells + i * stride + r) =
                (Quad){rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
    }
    for (int r = whole; r < batch.count; r++) {
        const double *row = matrix + batch_row(batch, r) * width;
        for (int i = 0; i < width; i++)
            cells[i * stride + r] = row[i];
    }
    for (int r = batch.count; r < tile->rows; r++)
        for (int i = 0; i < width; i++)
            cells[i * stride + r] = 0;
}

TEAM void team_multiply(const Tile *tile, const Product *product) {
    multiply(product, tile->rows, tile->stride);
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
