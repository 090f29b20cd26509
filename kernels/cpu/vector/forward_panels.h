/* Many rows through a network, by the products that training uses. */
#ifndef MARQ_KERNELS_CPU_VECTOR_FORWARD_PANELS_H
#define MARQ_KERNELS_CPU_VECTOR_FORWARD_PANELS_H

#include "kernels/cpu/forward.h"
#include "kernels/cpu/vector/multiply.h"
#include "kernels/cpu/vector/transpose.h"
#include "kernels/loss.h"

/* So many of a layer's weights stay in the second cache, beside their inputs in several panels. */
enum { CACHED_INPUTS = 512, CACHED_NEURONS = 48 };

static bool all_finite(const double *values, int64_t count) {
    int64_t wild = 0;
#pragma omp simd reduction(| : wild)
    for (int64_t i = 0; i < count; i++)
        wild |= !(fabs(values[i]) <= DBL_MAX);
    return !wild;
}

/* Turns rows into the features of a panel, whose spare rows repeat the last. */
static void load_panel(const double *inputs, int width, int count, double *cells) {
    for (int top = 0; top < PANEL; top += LINE) {
        const double *rows[LINE];
        UNROLLED (int r = 0; r < LINE; r++)
            rows[r] = inputs + smaller(top + r, count - 1) * width;
        transpose_rows(rows, width, cells + top, PANEL);
    }
}

/* Returns whether all cells were finite. While it waits for the divisions, it fetches as many
 * numbers from `coming`, an address that may be past the last row. */
static bool scale_panel(const Model *model, double *cells, const double *coming) {
    double marks[PANEL] = {0};
    for (int i = 0; i < model->network.inputs; i++, cells += PANEL) {
        double centre = model->input_scaling.centre[i], spread = model->input_scaling.spread[i];
        double fill = model->fill[i];
        UNROLLED (int r = 0; r < PANEL; r += LINE)
            __builtin_prefetch(coming + i * PANEL + r, 0, 2);
#pragma omp simd simdlen(PANEL)
        for (int r = 0; r < PANEL; r++) {
            marks[r] += 0 * cells[r];
            cells[r] = scaled_value(isnan(cells[r]) ? fill : cells[r], centre, spread);
        }
    }
    return all_finite(marks, PANEL);
}

/* A layer's inputs and values, each for `count` panels that lie `step` apart. */
typedef struct {
    double *in, *out;
    int count;
    int64_t step;
} Group;

/* The terms from input `i` on, of the neurons from `j` on. */
INLINE void multiply_group(const Layer *layer, const double *weights, Group group, int i, int j) {
    int terms = layer->inputs + 1;
    Product whole = {.matrix = weights + layer->first_weight,
                     .down = terms,
                     .across = 1,
                     .outputs = layer->outputs,
                     .inputs = terms,
                     .in = group.in,
                     .out = group.out,
                     .finish = FINISH_ACTIVATE,
                     .activation = layer->activation};
    Product product = product_block(&whole, PANEL, j, CACHED_NEURONS, i, CACHED_INPUTS);
    for (int p = 0; p < group.count; p++, product.in += group.step, product.out += group.step)
        multiply(&product, PANEL, PANEL);
}

/* Returns where the outputs are, but for a softmax. */
static double *run_layers(const Model *model, Group group) {
    const Network *network = &model->network;
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++) {
        for (int p = 0; p < group.count; p++)
            for (int r = 0; r < PANEL; r++)
                group.in[p * group.step + layer->inputs * PANEL + r] = 1;
        for (int i = 0; i <= layer->inputs; i += CACHED_INPUTS)
            for (int j = 0; j < layer->outputs; j += CACHED_NEURONS)
                multiply_group(layer, model->weights, group, i, j);
        group = (Group){group.out, group.in, group.count, group.step};
    }
    return group.in;
}

static void emit_panel(const Network *network, double *cells, int count, double *outputs) {
    OutputStage stage = output_stage(network, PANEL, ABREAST);
    for (int r = 0; r < count && stage.activation.kind == MARQ_SOFTMAX; r += ABREAST)
        output_activate(stage, cells + r);
    for (int k = 0; k < stage.count; k++)
        for (int r = 0; r < count; r++)
            outputs[r * stage.count + k] = cells[k * PANEL + r];
}

static bool run_group(const Model *model, Group group, const double *inputs, int count,
                      double *outputs) {
    const Network *network = &model->network;
    bool finite = true;
    for (int p = 0; p < group.count; p++, inputs += PANEL * network->inputs) {
        double *cells = group.in + p * group.step;
        load_panel(inputs, network->inputs, (int)smaller(PANEL, count - p * PANEL), cells);
        finite &= scale_panel(model, cells, inputs + PANEL * network->inputs);
    }
    double *last = run_layers(model, group);
    for (int p = 0; p < group.count; p++, outputs += PANEL * network->outputs)
        emit_panel(network, last + p * group.step, (int)smaller(PANEL, count - p * PANEL), outputs);
    return finite;
}

static bool run_rows(const Forward *forward, const double *inputs, int64_t count, double *outputs) {
    const Network *network = &forward->model->network;
    int64_t widest = forward_widest(network), most = forward_group(network);
    Group group = {forward->scratch, forward->scratch + most * widest, .step = PANEL * widest};
    bool finite = true;
    for (int64_t n = 0; n < count; n += most) {
        int rows = (int)smaller(most, count - n);
        group.count = (int)pieces(rows, PANEL);
        finite &= run_group(forward->model, group, inputs + n * network->inputs, rows,
                            outputs + n * network->outputs);
    }
    return finite;
}

#endif
