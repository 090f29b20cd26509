/* A tile is a few rows on their way through the network, small enough for a core's cache or a
 * multiprocessor's shared memory. It is stored by feature: one feature of all its rows, then the
 * next. A team works on it: one thread on a CPU, a block on a GPU.
 *
 * pass.h and rules.h are written once, for a team. Before including them a back end defines:
 *
 *   TEAM                        what precedes a function
 *   TEAM_FOR(i, count)          shares a loop of independent turns; a member always gets the same i
 *   TEAM_SUMS(i, count, sums)   the same, where the body adds to the variables that are listed
 *   FOR_ROWS(r, tile)           likewise for all of a tile's rows, padding included
 *   FOR_RUNS(r, tile)           likewise for the first of each ABREAST rows (see loss.h)
 *   FOR_CELLS(at, tile, count)  likewise for the offsets of those rows in `count` features
 *   FOR_GRID(i, r, tile, count) likewise for each of `count` features and each row
 *   team_leads(), team_sync(), team_sum(x)    the sum is every member's result, and syncs
 *   team_load(tile, cells, width, matrix, batch)  transposes the batch's rows in; padding gets 0
 *   team_multiply(tile, product)
 *   team_outer(tile, sum, left, m, right, n)      sum[j n + i] += left feature j . right feature i
 *   team_norms(tile, norms, left, m, right, n)    norms[r] += |left of r|^2 |right of r|^2
 *   team_emit(tile, factors, first, cells, count) stores features in the back end's type Factors
 *
 * Only team_sync and team_sum wait for the other members. A team may put its outer products off
 * until the end of a pass, so nothing that they read changes after them. */
#ifndef MARQ_KERNELS_TILE_H
#define MARQ_KERNELS_TILE_H

#include <stddef.h>

#include "kernels/fit.h"

typedef struct {
    int rows, stride;
    double *inputs;   /* of each layer in turn, each followed by a feature of ones */
    double *outputs;  /* directly after them */
    double *deltas;   /* a feature for each neuron: derivatives by its sum, or tangents */
    double *residual; /* the targets, and then r */
    double *root;     /* see loss.h */
    double *probed;   /* like outputs: the last layer's sums at other weights */
    double *weight;   /* one feature */
    double *norms;    /* one feature */
    double *squares;  /* SYSTEM_DIAGONAL: like deltas */
} Tile;

PORTABLE int64_t tile_features(const Network *network, System system) {
    return (int64_t)network->all_inputs + 4 * (int64_t)network->outputs + 2 +
           (int64_t)network->all_outputs * (system == SYSTEM_DIAGONAL ? 2 : 1);
}

/* `memory` holds tile_features x stride numbers, which must be fewer than 2^31. */
PORTABLE Tile tile_over(double *memory, const Network *network, int rows, int stride) {
    Tile tile;
    tile.rows = rows;
    tile.stride = stride;
    tile.inputs = memory;
    tile.outputs = tile.inputs + network->all_inputs * stride;
    tile.deltas = tile.outputs + network->outputs * stride;
    tile.residual = tile.deltas + network->all_outputs * stride;
    tile.root = tile.residual + network->outputs * stride;
    tile.probed = tile.root + network->outputs * stride;
    tile.weight = tile.probed + network->outputs * stride;
    tile.norms = tile.weight + stride;
    tile.squares = tile.norms + stride;
    return tile;
}

/* The rows that a pass goes over: all of `rows`, or those that `index` lists. */
typedef struct {
    Rows rows;            /* with an index, its count and weights are those of the list */
    const int64_t *index; /* or NULL */
} Selection;

/* The part of a selection that is in a tile. */
typedef struct {
    int64_t first;
    int count;
    const int64_t *index;  /* the selection's */
    const int64_t *stored; /* the rows' own */
} Batch;

PORTABLE Batch batch_at(const Selection *selection, int64_t first, int rows) {
    Batch batch = {first, (int)smaller(rows, selection->rows.count - first), selection->index,
                   selection->rows.index};
    return batch;
}

PORTABLE int64_t batch_row(Batch batch, int r) {
    int64_t row = batch.index ? batch.index[batch.first + r] : batch.first + r;
    return batch.stored ? batch.stored[row] : row;
}

PORTABLE Selection select_all(Rows rows) {
    Selection selection = {rows, NULL};
    return selection;
}

/* The rows that the fit's matrix is built from. */
PORTABLE Selection matrix_rows(const Fit *fit, const FitState *state) {
    Selection selection = select_all(fit->system == SYSTEM_DUAL ? fit->gathered : fit->train);
    if (fit->system == SYSTEM_SAMPLED) {
        selection.rows.count = state->sampled;
        selection.rows.weights = fit->sample_weights;
        selection.index = fit->sample_rows;
    }
    if (fit->sample_inputs) {
        selection.rows.inputs = fit->sample_inputs;
        selection.rows.targets = fit->sample_targets;
        selection.rows.index = selection.index = NULL;
    }
    return selection;
}

typedef enum {
    FINISH_PLAIN,
    FINISH_ACTIVATE, /* out = f(out) */
    FINISH_DERIVE    /* out *= the derivative of f where its value is `values` */
} Finish;

/* out[j] = finish((add ? out[j] : 0) + the sum over i of matrix[j down + i across] in[i]), for
 * features j < outputs and i < inputs. A member handles the same cells whenever `outputs` is the
 * same, so a product may add to the one before without a sync. */
typedef struct {
    const double *matrix;
    int down, across;
    int outputs, inputs;
    const double *in;
    double *out;
    bool add;
    Finish finish;
    Activation activation;
    const double *values;
} Product;

/* The most backward sweeps that a sum of squares over the outputs may take. With more outputs than
 * that, several share a sweep, with random signs, so that their cross terms cancel in the mean. */
enum { MOST_SWEEPS = 16 };

PORTABLE int sweep_count(const Network *network) {
    return (int)smaller(network->outputs, MOST_SWEEPS);
}

/* A row's factors are what its rows of J are made of. Their features are the tile's `inputs`, and
 * then for each output k the tile's `deltas` for that output and r[k]. */
PORTABLE int factor_stride(const Network *network) {
    return network->all_outputs + 1;
}

PORTABLE int64_t factor_features(const Network *network) {
    return network->all_inputs + (int64_t)network->outputs * factor_stride(network);
}

#endif
