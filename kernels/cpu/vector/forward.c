/* The table of forward.h. One row cannot fill a vector, as a panel does, so here vectors run along
 * a layer's neurons or along their inputs. */
#include "kernels/cpu/vector/forward_panels.h"

enum { TOGETHER = 4 }; /* sums that are formed at once, to hide their latency */
/* Products and quotients of a few numbers below this neither overflow nor vanish. */
static const double MODERATE = 1e50;

INLINE int padded(int count) {
    return (count + LINE - 1) & -LINE;
}

/* A sum of `count` rows of a matrix, each times its factor. If `biased`, the row before them is
 * added too, and if `centred`, each factor is less its centre. Both are constants. */
typedef struct {
    const double *matrix, *factors;
    int64_t stride;
    int count;
    bool biased, centred;
    const double *centres;
} Blend;

INLINE void blend_term(Blend blend, int64_t i, const double *row, int vectors, Vector *sums) {
    double factor = blend.centred ? blend.factors[i] - blend.centres[i] : blend.factors[i];
    UNROLLED (int v = 0; v < vectors; v++)
        sums[v] += factor * load(row + v * LANES);
}

/* `vectors` is a constant. Odd and even terms are added apart, which halves the wait. */
INLINE void blend_vectors(Blend blend, int at, int vectors, double *out) {
    Vector sums[TOGETHER], others[TOGETHER] = {0};
    const double *row = blend.matrix + at;
    UNROLLED (int v = 0; v < vectors; v++)
        sums[v] = blend.biased ? load(row - blend.stride + v * LANES) : (Vector){0};
    int64_t i = blend.count & 1;
    if (i)
        blend_term(blend, 0, row, vectors, sums), row += blend.stride;
    for (; i < blend.count; i += 2, row += 2 * blend.stride) {
        blend_term(blend, i, row, vectors, sums);
        blend_term(blend, i + 1, row + blend.stride, vectors, others);
    }
    UNROLLED (int v = 0; v < vectors; v++)
        store(out + at + v * LANES, sums[v] + others[v]);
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
        output_activate(output_stage(network, 1, 1), values);
}

/* Returns whether all inputs were finite. */
INLINE bool scale_row(const Model *model, const double *inputs, double *cells) {
    const double *centre = model->input_scaling.centre, *spread = model->input_scaling.spread;
    const double *fills = model->fill;
    int64_t wild = 0;
#pragma omp simd reduction(| : wild)
    for (int i = 0; i < model->network.inputs; i++) {
        double fill = fills[i];
        wild |= !(fabs(inputs[i]) <= DBL_MAX);
        cells[i] = scaled_value(isnan(inputs[i]) ? fill : inputs[i], centre[i], spread[i]);
    }
    return !wild;
}

INLINE Blend packed_blend(const Layer *layer, const double *packed, const double *in) {
    int width = padded(layer->outputs);
    return (Blend){packed + width, in, width, layer->inputs, .biased = true};
}

INLINE const double *blend_end(Blend blend) {
    return blend.matrix + blend.count * blend.stride;
}

/* Only a `small` network's layers are sure to be packed, and no wider than three vectors. */
INLINE void blend_layer(const Layer *layer, Blend blend, bool small, double *out) {
    if (layer->outputs <= LANES)
        blend_vectors(blend, 0, 1, out);
    else if (layer->outputs <= 2 * LANES)
        blend_vectors(blend, 0, 2, out);
    else if (small)
        blend_vectors(blend, 0, 3, out);
    else
        blend_rows(blend, (int)blend.stride, out);
}

/* Goes on from the first layer's sums. `packed` is at the second layer, or NULL. */
INLINE const double *finish_row(const Model *model, const double *packed, bool small,
                                double *values) {
    const Network *network = &model->network;
    const Layer *layer = network->layer, *last = layer + network->depth - 1;
    for (;;) {
        if (small && layer->outputs <= LANES)
            activate_row(network, layer, LANES, values);
        else
            activate_row(network, layer, layer->outputs, values);
        if (layer++ == last)
            return values;
        double *out = values + padded(layer->inputs);
        if (small || (packed && layer_is_packed(layer))) {
            Blend blend = packed_blend(layer, packed, values);
            blend_layer(layer, blend, small, out);
            packed = blend_end(blend);
        } else {
            dot_layer(layer, model->weights + layer->first_weight, values, out);
        }
        values = out;
    }
}

/* The scratch gets the scaled inputs and then each layer's values, each starting on a line. */
static const double *run_row(Forward *forward, const double *inputs) {
    const Model *model = forward->model;
    const Layer *first = model->network.layer;
    double *sums = forward->scratch + padded(first->inputs);
    forward->saw_gaps |= !scale_row(model, inputs, forward->scratch);
    dot_layer(first, model->weights, forward->scratch, sums);
    return finish_row(model, forward->packed ? forward->packed + layer_packed_size(first) : NULL,
                      false, sums);
}

/* The first layer takes raw inputs. One that is missing, infinite or huge spoils every sum. */
INLINE const double *run_raw_row(Forward *forward, const double *inputs, bool small) {
    const Model *model = forward->model;
    const Layer *first = model->network.layer;
    double *sums = forward->scratch + padded(first->inputs);
    Blend blend = packed_blend(first, forward->packed, inputs);
    blend.centred = true;
    blend.centres = model->input_scaling.centre;
    blend_layer(first, blend, small, sums);
    if (!(fabs(*sums) < MODERATE))
        return run_row(forward, inputs);
    return finish_row(model, blend_end(blend), small, sums);
}

static const double *run_packed_row(Forward *forward, const double *inputs) {
    return run_raw_row(forward, inputs, false);
}

/* With so few instructions, the processor can start on the next row meanwhile. */
static const double *run_small_row(Forward *forward, const double *inputs) {
    return run_raw_row(forward, inputs, true);
}

/* The biases, and then the weights from each input, divided by its spread if there are any. */
static void pack_layer(const Layer *layer, const double *weight, const double *spreads,
                       double *packed) {
    int width = padded(layer->outputs);
    for (int j = 0; j < layer->outputs; j++) {
        for (int i = 0; i < layer->inputs; i++)
            packed[(i + 1) * width + j] = *weight++ / (spreads ? spreads[i] : 1);
        packed[j] = *weight++;
    }
}

static void pack(Forward *forward) {
    const Model *model = forward->model;
    const Layer *first = model->network.layer;
    const double *spreads = model->input_scaling.spread;
    double *packed = forward->packed;
    bool raw = layer_is_packed(first), small = true;
    for (int i = 0; i < first->inputs; i++)
        raw &= spreads[i] > 1 / MODERATE && spreads[i] < MODERATE;
    for (const Layer *layer = first; layer < first + model->network.depth; layer++) {
        if (layer_is_packed(layer))
            pack_layer(layer, model->weights + layer->first_weight, layer == first ? spreads : NULL,
                       packed);
        packed += layer_packed_size(layer);
        small &= layer_is_packed(layer) && layer->outputs <= 3 * LANES;
    }
    forward->row = !raw ? run_row : small ? run_small_row : run_packed_row;
}

/* From the derivatives by the sums of `count` neurons, from `first`, to those by their inputs. */
static void pull_layer(const Layer *layer, const double *weights, const double *deltas, int first,
                       int count, double *out) {
    int64_t stride = layer->inputs + 1;
    Blend blend = {weights + layer->first_weight + first * stride, deltas + first, stride,
                   .count = count};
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
