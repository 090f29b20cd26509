/* A batch epoch's sums by node, and their smoothing over the grid, for both back ends.
 *
 * A Gaussian is a product of one across and one down, so it takes a pass each way; on a hexagonal
 * grid the first is made for both shifts of a line. A bubble covers a stretch of each line, which
 * is a difference of running sums. The includer defines SMOOTH_RUN, a divisor of SUM_RUN: how many
 * columns go together. */
#ifndef MARQ_KERNELS_MAP_SUMS_H
#define MARQ_KERNELS_MAP_SUMS_H

#include "kernels/map.h"

PORTABLE double rounded(double term, double rounder) {
    return (term + rounder) - rounder;
}

PORTABLE double value_term(const DeviceMap *map, double weight, float cell) {
    return isnan(cell) ? 0 : rounded(weight * cell, map->value_rounder);
}

PORTABLE double row_weight(const DeviceMap *map, int64_t row) {
    return map->weights ? rounded(map->weights[row], map->weight_rounder) : 1;
}

PORTABLE double travel_term(const DeviceMap *map, int64_t row) {
    return rounded(row_weight(map, row) * key_distance(map->winners[row]), map->travel_rounder);
}

/* Consecutive places, which on a torus may run on past the last. */
typedef struct {
    int first, count;
} Span;

/* The places within `reach` of `centre`, both in halves of a place. */
PORTABLE Span span_around(int centre, int reach, int places, bool wraps) {
    int first = (centre - reach + 1) >> 1, last = (centre + reach) >> 1;
    if (!wraps)
        first = (int)larger(first, 0), last = (int)smaller(last, places - 1);
    Span span = {(first % places + places) % places, (int)smaller(last - first + 1, places)};
    return span;
}

PORTABLE int span_at(Span span, int i, int places) {
    return span.first + i - (span.first + i < places ? 0 : places);
}

PORTABLE void add_run(double *run, double factor, const double *from) {
    for (int c = 0; c < SMOOTH_RUN; c++)
        run[c] += factor * from[c];
}

PORTABLE void put_run(double *to, const double *run) {
    for (int c = 0; c < SMOOTH_RUN; c++)
        to[c] = run[c];
}

PORTABLE void blur_across(const DeviceMap *map, int item, int column) {
    Lattice lattice = map->lattice;
    int64_t columns = map_columns(map);
    int width = lattice.width, shift = item / lattice_nodes(lattice);
    int y = item / width - shift * lattice.height;
    int centre = 2 * (item % width) + shift - lattice_shift(lattice, y);
    Span span = span_around(centre, map->reach_across, width, lattice.toroidal);
    const double *line = map->sums + y * width * columns + column;
    double run[SMOOTH_RUN] = {0};
    for (int i = 0; i < span.count; i++) {
        int x = span_at(span, i, width);
        add_run(run, map->taps[lattice_across(lattice, centre - 2 * x)], line + x * columns);
    }
    put_run(map->partial + item * columns + column, run);
}

PORTABLE void run_across(const DeviceMap *map, int y, int column) {
    int64_t columns = map_columns(map), at = y * map->lattice.width * columns + column;
    double run[SMOOTH_RUN] = {0};
    for (int x = 0; x < map->lattice.width; x++, at += columns) {
        add_run(run, 1, map->sums + at);
        put_run(map->partial + at, run);
    }
}

/* `line` has running sums. */
PORTABLE void add_stretch(double *run, const double *line, int64_t columns, Span span, int width) {
    int end = span.first + span.count;
    if (span.count <= 0)
        return;
    if (span.first > 0)
        add_run(run, -1, line + (span.first - 1) * columns);
    add_run(run, 1, line + (smaller(end, width) - 1) * columns);
    if (end > width)
        add_run(run, 1, line + (end - width - 1) * columns);
}

PORTABLE void blur_down(const DeviceMap *map, int node, int column) {
    Lattice lattice = map->lattice;
    int64_t columns = map_columns(map);
    int width = lattice.width, x = node % width, shift = lattice_shift(lattice, node / width);
    Span span =
        span_around(node / width * 2, 2 * map->reach_down, lattice.height, lattice.toroidal);
    double run[SMOOTH_RUN] = {0};
    for (int i = 0; i < span.count; i++) {
        int y = span_at(span, i, lattice.height);
        double tap = map->taps[2 * width + lattice_down(lattice, node / width - y)];
        const double *line = map->partial + y * width * columns + column;
        int centre = 2 * x + shift - lattice_shift(lattice, y);
        if (map->bubble)
            add_stretch(run, line, columns, span_around(centre, (int)tap, width, lattice.toroidal),
                        width);
        else
            add_run(run, tap, line + (shift * lattice_nodes(lattice) + x) * columns);
    }
    put_run(map->sums + node * columns + column, run);
}

PORTABLE void take_means(const DeviceMap *map, int node, int column) {
    const double *sums = map->sums + (int64_t)node * map_columns(map);
    for (int c = column; c < column + SMOOTH_RUN && c < map->inputs; c++) {
        double weight = sums[map->inputs + (map->gaps ? c : 0)];
        /* The rounding of a tiny weight must not carry a code beyond the rows. */
        if (weight > 0)
            map->codes[(int64_t)node * map_stride(map) + c] =
                (float)fmin(fmax(sums[c] / weight, -4.0), 4.0);
    }
}

/* Each stage has independent items, and needs all of the stage before. */
typedef enum { SMOOTH_ACROSS, SMOOTH_DOWN, SMOOTH_MEANS, SMOOTH_STAGES } SmoothStage;

PORTABLE int smooth_items(const DeviceMap *map, SmoothStage stage) {
    if (stage != SMOOTH_ACROSS)
        return lattice_nodes(map->lattice);
    return map->bubble ? map->lattice.height
                       : lattice_nodes(map->lattice) * (map->lattice.hexagonal ? 2 : 1);
}

PORTABLE void smooth_item(const DeviceMap *map, SmoothStage stage, int item, int column) {
    if (stage == SMOOTH_MEANS)
        take_means(map, item, column);
    else if (stage == SMOOTH_DOWN)
        blur_down(map, item, column);
    else if (map->bubble)
        run_across(map, item, column);
    else
        blur_across(map, item, column);
}

#endif
