/* A matrix times features: each weight is broadcast against vectors of rows, and a patch of the
 * result stays in registers until it is complete. */
#ifndef MARQ_KERNELS_CPU_VECTOR_MULTIPLY_H
#define MARQ_KERNELS_CPU_VECTOR_MULTIPLY_H

#include "kernels/activation.h"
#include "kernels/cpu/vector/lanes.h"

/* Features `j` to j + count and rows `r` to r + PATCH_ROWS. `count` and `sign` are constants. */
INLINE void multiply_patch(const Product *product, int64_t stride, int j, int r, int count,
                           int sign) {
    Patch sums;
    double *out = product->out + j * stride + r;
    patch_load(sums, count, PATCH_VECTORS, out, stride, product->add);
    int64_t down = product->down;
    const double *matrix = product->matrix + j * down;
    const double *in = product->in + r;
    for (int i = 0; i < product->inputs; i++, matrix += product->across, in += stride)
        patch_add(sums, count, PATCH_VECTORS, matrix, down, in, sign);
    patch_store(sums, count, PATCH_VECTORS, out, stride);
}

/* Returns how many features it has made: all but the last three at most, and all of a PANEL. */
INLINE int multiply_rows(const Product *product, int stride, int r, int sign) {
    int j = 0;
    for (; j + PATCH_FEATURES <= product->outputs && j + 8 != product->outputs; j += PATCH_FEATURES)
        multiply_patch(product, stride, j, r, PATCH_FEATURES, sign);
    for (; j + 4 <= product->outputs; j += 4)
        multiply_patch(product, stride, j, r, 4, sign);
    return j;
}

/* A patch of one feature would wait for its own sums, so this takes a whole panel's rows. */
INLINE void multiply_feature(const Product *product, int64_t stride, int j, int first) {
    enum { VECTORS = PANEL / LANES < 8 ? PANEL / LANES : 8 };
    for (int r = first; r < first + PANEL; r += VECTORS * LANES) {
        double *out = product->out + j * stride + r;
        const double *matrix = product->matrix + (int64_t)j * product->down, *in = product->in + r;
        Vector sums[VECTORS];
        UNROLLED (int v = 0; v < VECTORS; v++)
            sums[v] = product->add ? load(out + v * LANES) : (Vector){0};
        for (int i = 0; i < product->inputs; i++, matrix += product->across, in += stride)
            UNROLLED (int v = 0; v < VECTORS; v++)
                sums[v] += *matrix * load(in + v * LANES);
        UNROLLED (int v = 0; v < VECTORS; v++)
            store(out + v * LANES, sums[v]);
    }
}

INLINE void activate_panel(const Product *product, marq_activation kind, int stride, int first) {
    Activation f = product->activation;
    f.kind = kind;
    for (int j = 0; j < product->outputs; j++) {
        double *out = product->out + j * stride + first;
        /* Several vectors at once hide the latency of the polynomial. */
#pragma omp simd simdlen(4 * LANES)
        for (int r = 0; r < PANEL; r++)
            out[r] = activate(f, out[r]);
    }
}

static void derive_panel(const Product *product, int stride, int first) {
    Derivative derivative = derivative_of(product->activation);
    for (int j = 0; j < product->outputs; j++) {
        double *out = product->out + j * stride + first;
        const double *values = product->values + j * stride + first;
#pragma omp simd
        for (int r = 0; r < PANEL; r++)
            out[r] *= derivative_at(derivative, values[r]);
    }
}

/* A constant kind for each call takes the choice out of the loops. */
static void finish_panel(const Product *product, int stride, int first) {
    marq_activation kind = product->activation.kind;
    if (product->finish == FINISH_DERIVE)
        derive_panel(product, stride, first);
    else if (kind == MARQ_TANH)
        activate_panel(product, MARQ_TANH, stride, first);
    else if (kind == MARQ_LOGISTIC)
        activate_panel(product, MARQ_LOGISTIC, stride, first);
    else if (kind == MARQ_BIPOLAR)
        activate_panel(product, MARQ_BIPOLAR, stride, first);
    else if (kind == MARQ_RELU)
        activate_panel(product, MARQ_RELU, stride, first);
}

/* The part of a product with at most `outputs` features from `j`, and `inputs` terms from `i`. */
INLINE Product product_block(const Product *whole, int stride, int j, int outputs, int i,
                             int inputs) {
    Product block = *whole;
    block.matrix += j * whole->down + i * whole->across;
    block.outputs = (int)smaller(outputs, whole->outputs - j);
    block.inputs = (int)smaller(inputs, whole->inputs - i);
    block.in += i * stride;
    block.out += j * stride;
    block.values = whole->values ? whole->values + j * stride : NULL;
    block.add = whole->add || i > 0;
    block.finish = i + inputs < whole->inputs ? FINISH_PLAIN : whole->finish;
    return block;
}

static void multiply(const Product *shared, int rows, int stride) {
    /* A copy cannot be aliased by the stores, so its fields stay in registers. */
    Product product = *shared;
    for (int first = 0; first < rows; first += PANEL) {
        int done = 0;
        for (int r = first; r < first + PANEL; r += PATCH_ROWS)
            done = multiply_rows(&product, stride, r, 1);
        for (; done < product.outputs; done++)
            multiply_feature(&product, stride, done, first);
        if (product.finish != FINISH_PLAIN)
            finish_panel(shared, stride, first);
    }
}

#endif
