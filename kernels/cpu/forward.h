/* The inner loops that run a trained network on coded rows in raw units. They work on the calling
 * thread, and allocate nothing. A row's result never depends on the rows beside it. */
#ifndef MARQ_KERNELS_CPU_FORWARD_H
#define MARQ_KERNELS_CPU_FORWARD_H

#include "core/model.h"
#include "kernels/cpu/kernels.h"

typedef struct {
    const Model *model; /* a plain network, or an ensemble's member */
    double *scratch;    /* forward_scratch numbers, aligned to a line */
    double *packed;     /* what `pack` made of the weights, or NULL */
} Forward;

/* For one row, a layer with few inputs is faster transposed, because its sums then need no adding
 * across a vector. The others use the model's own weights, which threads share. */
static inline bool layer_is_packed(const Layer *layer) {
    return layer->inputs <= 64 && layer->outputs > 2;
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

/* Two layers of a panel; or all layers of one row, and the derivatives by two of them. */
static inline int64_t forward_scratch(const Network *network) {
    int64_t row = network->inputs + network->all_outputs + LINE * (network->depth + 1);
    return larger(2 * PANEL * forward_widest(network), row + 2 * forward_widest(network));
}

struct ForwardLoops {
    void (*pack)(const Forward *);
    /* Both give the network's own outputs. Those of `row` lie in the scratch. */
    const double *(*row)(const Forward *, const double *inputs);
    void (*rows)(const Forward *, const double *inputs, int64_t count, double *outputs);
    /* After `row`: the derivatives of one output by the scaled inputs, also in the scratch. */
    const double *(*slopes)(const Forward *, int output);
    bool (*finite)(const double *values, int64_t count);
};

#endif
