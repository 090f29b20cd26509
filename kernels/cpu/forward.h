/* The inner loops that run a trained network on coded rows in raw units. They work on the calling
 * thread, and allocate nothing. A row's result never depends on the rows beside it. */
#ifndef MARQ_KERNELS_CPU_FORWARD_H
#define MARQ_KERNELS_CPU_FORWARD_H

#include "core/model.h"
#include "kernels/cpu/kernels.h"

typedef struct Forward {
    const Model *model; /* a plain network, or an ensemble's member */
    double *scratch;    /* forward_scratch numbers, aligned to a line */
    double *packed;     /* what `pack` made of the weights, or NULL */
    /* ForwardLoops.row, or a faster one that `pack` chose. */
    const double *(*row)(struct Forward *, const double *inputs);
    bool saw_gaps; /* `row` sets it at an input that is NaN or infinite */
} Forward;

/* For one row, a layer with few inputs is faster transposed, because its sums then need no adding
 * across a vector, and the first then needs no scaling either. The others use the model's own
 * weights, which threads share. */
static inline bool layer_is_packed(const Layer *layer) {
    return layer->inputs <= (layer->outputs > 2 || layer->first_weight == 0 ? 64 : 12);
}

static inline int64_t layer_packed_size(const Layer *layer) {
    return layer_is_packed(layer) ? (layer->inputs + 1) * round_up(layer->outputs, LINE) : 0;
}

static inline int64_t forward_packed_size(const Network *network) {
    int64_t size = 0;
    for (int l = 0; l < network->depth; l++)
        size += layer_packed_size(&network->layer[l]);
    return size;
}

/* Room for the widest layer and its bias, in whole lines. */
static inline int64_t forward_widest(const Network *network) {
    int64_t widest = network->inputs;
    for (int l = 0; l < network->depth; l++)
        widest = larger(widest, network->layer[l].outputs);
    return round_up(widest + 1, LINE);
}

/* The rows that go through together. Weights beyond the second cache are fetched for several panels
 * at once, where the memory for those is of no account. */
static inline int64_t forward_group(const Network *network) {
    return network->weights > 1 << 17 && forward_widest(network) < 1 << 14 ? 4 * PANEL : PANEL;
}

/* Two layers of a group; or all layers of one row, and the derivatives by two of them. */
static inline int64_t forward_scratch(const Network *network) {
    int64_t row = network->inputs + network->all_outputs + LINE * (network->depth + 1);
    return larger(2 * forward_group(network) * forward_widest(network),
                  row + 2 * forward_widest(network));
}

struct ForwardLoops {
    void (*pack)(Forward *);
    /* Both give the network's own outputs. Those of `row` lie in the scratch, and `rows` returns
     * whether all its inputs were finite. */
    const double *(*row)(Forward *, const double *inputs);
    bool (*rows)(const Forward *, const double *inputs, int64_t count, double *outputs);
    /* After `row`: the derivatives of one output by the scaled inputs, also in the scratch. */
    const double *(*slopes)(const Forward *, int output);
    bool (*finite)(const double *values, int64_t count);
};

#endif
