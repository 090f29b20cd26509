/* The table of forward.h. One row cannot fill a vector, as a panel does, so here vectors run along
 * a layer's neurons or along their inputs. */
#include "kernels/cpu/vector/forward_panels.h"

enum { TOGETHER = 4 }; /* sums that are formed at once, to hide their latency */

INLINE int padded(int count) {
    return (count + LINE - 1) & -LINE;
}

/* A sum of `count` rows of a matrix, each times its factor, and of `start` unless that is NULL. */
typedef struct {
    const double *start, *matrix, *factors;
    int64_t stride;
    int count;
} Blend;

/* `vectors` is a constant. */
INLINE void blend_vectors(Blend blend, int at, int vectors, double *out) {
    Vector sums[TOGETHER];
    UNROLLED (int v = 0; v < vectors; v++)
        sums[v] = blend.start ? load(blend.start + at + v * LANES) : (Vector){0};
    const double *row = blend.matrix + at;
    for (int i = 0; i < blend.count; i++, row += blend.stride)
        UNROLLED (int v = 0; v < vectors; v++)
            sums[v] += blend.factors[i] * load(row + v * LANES);
    UNROLLED (int v = 0; v < vectors; v++)
        store(out + at + v * LANES, sums[v]);
}

/* `width` is at least LANES. The last vector may overlap the one before. */
INLINE void blend_rows(Blend blend, int width, double *out) {
    int at = 0;
    for (; at + TOGETHER * LANES <= width; at += TOGETHER * LANES)
        blend_vectors(blend, at, TOGETHER, out);
    for (; at + 2 * LANES <= width; at += 2 * LANES)
        blend_vectors(blend, at, 2, out);
    for (; at < width; at += LANES)
        blend_vectors(blend, (int)smaller(at, width - LANES), 1, out);
}

INLINE double across(Vector vector) {
    UNROLLED (int half = LANES / 2; half > 0; half /= 2)
        UNROLLED (int lane = 0; lane < half; lane++)
            vector[lane] += vector[lane + half];
    return vector[0];
}

/* The sums of `neurons`, a constant, whose weights start at `rows`. */
INLINE void dot_neurons(const double *rows, int inputs, const double *in, int neurons,
                        double *out) {
    int64_t stride = inputs + 1;
    int whole = inputs & -LANES;
    Vector sums[TOGETHER] = {0};
    double rests[TOGETHER];
    for (int i = 0; i < whole; i += LANES)
        UNROLLED (int j = 0; j < neurons; j++)
            sums[j] += load(rows + j * stride + i) * load(in + i);
    UNROLLED (int j = 0; j < neurons; j++)
        rests[j] = rows[j * stride + inputs];
    UNROLLED (int i = 0; i < LANES - 1; i++)
        UNROLLED (int j = 0; j < neurons; j++)
            if (whole + i < inputs)
                rests[j] += rows[j * stride + whole + i] * in[whole + i];
    UNROLLED (int j = 0; j < neurons; j++)
        out[j] = whole ? rests[j] + across(sums[j]) : rests[j];
}

INLINE void dot_layer(const Layer *layer, const double *weights, const double *in, double *out) {
    int64_t stride = layer->inputs + 1;
    int j = 0;
    /* The padding is activated too, and what is left there could fade into slow subnormals. */
    store(out + (layer->outputs - 1) / LANES * LANES, (Vector){0});
    for (; j + TOGETHER <= layer->outputs; j += TOGETHER)
        dot_neurons(weights + j * stride, layer->inputs, in, TOGETHER, out + j);
    for (; j < layer->outputs; j++)
        dot_neurons(weights + j * stride, layer->inputs, in, 1, out + j);
}

INLINE void activate_as(marq_activation kind, const Layer *layer, int count, double *values) {
    Activation f = {kind, layer->activation.slope, layer->activation.amplitude};
    for (const double *end = values + count; values < end; values += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            values[lane] = activate(f, values[lane]);
}

INLINE void activate_row(const Network *network, const Layer *layer, int count, double *values) {
    marq_activation kind = layer->activation.kind;
    if (kind == MARQ_TANH)
        activate_as(MARQ_TANH, layer, count, values);
    else if (kind == MARQ_LINEAR)
        return;
    else if (kind == MARQ_LOGISTIC)
        activate_as(MARQ_LOGISTIC, layer, count, values);
    else if (kind == MARQ_RELU)
        activate_as(MARQ_RELU, layer, count, values);
    else if (kind == MARQ_BIPOLAR)
        activate_as(MARQ_BIPOLAR, layer, count, values);
    else
        output_activate(output_stage(network, 1), values);
}

INLINE double scaled_input(const Model *model, int i, double raw) {
    return scaled_value(__builtin_expect(isnan(raw), 0) ? model->fill[i] : raw,
                        model->input_scaling.centre[i], model->input_scaling.spread[i]);
}

INLINE void scale_row(const Model *model, const double *inputs, double *cells) {
    const double *centre = model->input_scaling.centre, *spread = model->input_scaling.spread;
    const double *fills = model->fill;
#pragma omp simd
    for (int i = 0; i < model->network.inputs; i++) {
        double fill = fills[i];
        cells[i] = scaled_value(isnan(inputs[i]) ? fill : inputs[i], centre[i], spread[i]);
    }
}

/* The scratch gets the scaled inputs and then each layer's values, each starting on a line. */
static const double *run_row(const Forward *forward, const double *inputs) {
    const Network *network = &forward->model->network;
    const double *packed = forward->packed;
    double *in = forward->scratch;
    scale_row(forward->model, inputs, in);
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++) {
        double *out = in + padded(layer->inputs);
        int width = padded(layer->outputs);
        if (packed && layer_is_packed(layer)) {
            blend_rows((Blend){packed, packed + width, in, width, layer->inputs}, width, out);
            packed += (layer->inputs + 1) * width;
        } else {
            dot_layer(layer, forward->model->weights + layer->first_weight, in, out);
        }
        activate_row(network, layer, layer->outputs, out);
        in = out;
    }
    return in;
}

/* The same where every layer is packed, and fits one vector. Such a network is all latency, and
 * with so few instructions the processor can start on the next row meanwhile. */
static const double *run_narrow_row(const Forward *forward, const double *inputs) {
    const Model *model = forward->model;
    const Layer *layer = model->network.layer, *last = layer + model->network.depth - 1;
    const double *packed = forward->packed;
    double *values = forward->scratch + padded(layer->inputs);
    Vector sums = load(packed);
    for (int i = 0; i < layer->inputs; i++)
        sums += scaled_input(model, i, inputs[i]) * load(packed += LINE);
    for (;; layer++, values += LINE) {
        store(values, sums);
        activate_row(&model->network, layer, LANES, values);
        if (layer == last)
            return values;
        sums = load(packed += LINE);
        for (int i = 0; i < layer->outputs; i++)
            sums += values[i] * load(packed += LINE);
    }
}

/* A packed layer has its biases, and then the weights from each input. */
static void pack(Forward *forward) {
    const Network *network = &forward->model->network;
    double *packed = forward->packed;
    bool narrow = true;
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++) {
        const double *weight = forward->model->weights + layer->first_weight;
        for (int j = 0; j < layer->outputs && layer_is_packed(layer); j++)
            for (int i = 1; i <= layer->inputs + 1; i++)
                packed[i % (layer->inputs + 1) * padded(layer->outputs) + j] = *weight++;
        packed += layer_packed_size(layer);
        narrow &= layer_is_packed(layer) && layer->inputs <= LINE && layer->outputs <= LANES;
    }
    forward->row = narrow ? run_narrow_row : run_row;
}

/* From the derivatives by the sums of `count` neurons, from `first`, to those by their inputs. */
static void pull_layer(const Layer *layer, const double *weights, const double *deltas, int first,
                       int count, double *out) {
    int64_t stride = layer->inputs + 1;
    Blend blend = {NULL, weights + layer->first_weight + first * stride, deltas + first, stride,
                   count};
    if (layer->inputs >= LANES) {
        blend_rows(blend, layer->inputs, out);
        return;
    }
    for (int i = 0; i < layer->inputs; i++) {
        double sum = 0;
        for (int j = 0; j < count; j++)
            sum += blend.factors[j] * blend.matrix[j * stride + i];
        out[i] = sum;
    }
}

/* 1 - p would round to 0 where the other probabilities do not. */
static void softmax_deltas(const double *p, int count, int output, double *deltas) {
    double others = 0;
    for (int k = 0; k < count; k++) {
        deltas[k] = -p[output] * p[k];
        others += k == output ? 0 : p[k];
    }
    deltas[output] = p[output] * others;
}

static void derive_row(Activation activation, const double *values, int count, double *deltas) {
    Derivative derivative = derivative_of(activation);
#pragma omp simd
    for (int j = 0; j < count; j++)
        deltas[j] *= derivative_at(derivative, values[j]);
}

static const double *run_slopes(const Forward *forward, int output) {
    const Network *network = &forward->model->network;
    const Layer *last = &network->layer[network->depth - 1];
    double *values = forward->scratch;
    for (const Layer *layer = network->layer; layer <= last; layer++)
        values += padded(layer->inputs);
    double *deltas = values + padded(last->outputs), *below = deltas + forward_widest(network);
    int first = output, count = 1;
    deltas[output] = derivative_at(derivative_of(last->activation), values[output]);
    if (last->activation.kind == MARQ_SOFTMAX) {
        softmax_deltas(values, last->outputs, output, deltas);
        first = 0, count = last->outputs;
    }
    for (const Layer *layer = last;; layer--) {
        pull_layer(layer, forward->model->weights, deltas, first, count, below);
        if (layer == network->layer)
            return below;
        values -= padded(layer->inputs);
        derive_row(layer[-1].activation, values, layer->inputs, below);
        double *spent = deltas;
        deltas = below, below = spent;
        first = 0, count = layer->inputs;
    }
}

const ForwardLoops FORWARD_LOOPS = {pack, run_row, run_rows, run_slopes, all_finite};
