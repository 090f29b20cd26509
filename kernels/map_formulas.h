/* The arithmetic of searches and online steps that both back ends compile. */
#ifndef MARQ_KERNELS_MAP_FORMULAS_H
#define MARQ_KERNELS_MAP_FORMULAS_H

#include "kernels/map.h"

/* A search scores every node by a matrix product in low precision, and works out the distance only
 * for those within a window of the best score. The score is |code|^2 / 2 - row . code. With gaps,
 * both get as many features again, which take out the share of the missing cells. */

enum { MAP_CHUNK = 64 }; /* nodes that are scored together */

PORTABLE int map_features(const DeviceMap *map) {
    return map_stride(map) * (map->gaps ? 2 : 1);
}

PORTABLE float row_feature(float cell, bool of_gaps) {
    if (isnan(cell))
        return of_gaps ? 1 : 0;
    return of_gaps ? 0 : cell;
}

PORTABLE float code_feature(float cell, bool of_gaps) {
    return of_gaps ? -0.5F * cell * cell : -cell;
}

/* A map is smooth, so chunks taken in order would each beat the one before. This step visits them
 * all, far apart, and the best score then improves only a few times. */
PORTABLE int chunk_step(int chunks) {
    for (int step = (int)(0.382 * chunks) + 1;; step++) {
        int a = chunks;
        for (int b = step, rest = 0; b; a = b, b = rest)
            rest = a % b;
        if (a == 1)
            return step % chunks;
    }
}

/* What is known of the codes, and of the rounding in a score. A back end may take a plane out of
 * the codes and score it apart, so that only the rest of each code is rounded. */
typedef struct {
    float least, most; /* of the codes' norms */
    float plane, rest; /* the largest norms of those two parts */
    /* Rounding moves a rest by at most `slip` times its norm plus `floor`, and the features of
     * gaps by `gap_slip` times their size plus `floor` each. */
    float slip, gap_slip, floor;
    float drift; /* the error of the sum, relative to the sizes of its terms */
} ScoreBounds;

typedef struct {
    float norm, moved; /* of the row, and of what rounding did to it */
    float plane_error; /* of its score for the plane */
    int gaps;
} RowBounds;

/* The winner's score is at most this above any other. */
PORTABLE float score_window(ScoreBounds bounds, RowBounds row, bool seconds) {
    /* Beyond this norm a code is so far behind the smallest that its larger error is no matter. */
    float reach = fminf(bounds.most, row.gaps || seconds ? INFINITY : 3 * row.norm + bounds.least);
    float rest = fminf(bounds.rest, reach + bounds.plane), span = row.norm + reach;
    float slip = bounds.slip * rest + bounds.floor;
    float error = row.moved * (rest + slip) + row.norm * slip + row.plane_error +
                  bounds.drift * (row.norm * rest + reach * reach);
    if (row.gaps)
        error += 0.5F * bounds.gap_slip * reach * reach + (float)row.gaps * bounds.floor;
    /* The further terms take in the nodes that map_key cannot tell apart, and underflow. */
    return 2.05F * error + 0x1p-28F * span * span + 1e-36F;
}

typedef struct {
    float cell[QUAD];
} __attribute__((aligned(QUAD * sizeof(float)))) Cells;

PORTABLE uint64_t exact_key(const DeviceMap *map, int64_t row, int node) {
    int quads = map_stride(map) / QUAD;
    const Cells *cells = (const Cells *)map->rows + row * quads;
    const Cells *code = (const Cells *)map->codes + (int64_t)node * quads;
    double sums[QUAD] = {0};
    for (int q = 0; q < quads; q++) {
        Cells x = cells[q], c = code[q];
        for (int i = 0; i < QUAD; i++) {
            double offset = (double)(isnan(x.cell[i]) ? c.cell[i] : x.cell[i]) - c.cell[i];
            sums[i] += offset * offset;
        }
    }
    return map_key((sums[0] + sums[1]) + (sums[2] + sums[3]), node);
}

/* An online step sums a squared distance in this many strands, which take quads of cells in turn.
 * The upper half of the strands is then added to the lower, until one is left. */
enum { MOST_STRANDS = 32, STRAND_QUADS = 4 };

PORTABLE int map_strands(const DeviceMap *map) {
    int strands = 1;
    while (strands < MOST_STRANDS && strands * STRAND_QUADS * QUAD < map->inputs)
        strands *= 2;
    return strands;
}

PORTABLE float cell_offset(float cell, float code, bool gaps) {
    return gaps && isnan(cell) ? 0 : cell - code;
}

/* 2^-x, for x >= 0, within 3e-7. It is 0 where it could no longer move a code. */
PORTABLE float halvings(float x) {
    /* Adding `whole` rounds a number to an integer, and leaves that in its lowest bits. */
    const float most = 40, whole = 0x1.8p23F;
    float bounded = x < most ? x : most, shifted = bounded + whole;
    float rest = (shifted - whole) - bounded, scale = 0;
    float power = fused(1.5403530e-4F, rest, 1.3333558e-3F);
    power = fused(fused(power, rest, 9.6181291e-3F), rest, 5.5504109e-2F);
    power = fused(fused(fused(power, rest, 0.24022651F), rest, 0.69314718F), rest, 1);
    uint32_t bits = 0;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (127 - bits) << 23;
    memcpy(&scale, &bits, sizeof bits);
    return x < most ? power * scale : 0;
}

/* The share of its way to the row that a node moves, at this squared distance from the winner. */
PORTABLE float step_pull(MapStep step, float square, bool bubble) {
    float inside = square <= step.reach ? 1 : 0;
    return step.rate * (bubble ? inside : halvings(square * step.reach));
}

#endif
