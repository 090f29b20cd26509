/* The formulas of dense.h's stages, for one cell of a result, written once for both types of sum.
 * In C, define the type Real before including this. In CUDA it is a template's parameter. */
#ifndef MARQ_KERNELS_DENSE_CELLS_H
#define MARQ_KERNELS_DENSE_CELLS_H

#include "kernels/dense.h"
#include "kernels/loss.h"

#ifdef __CUDACC__
#define GENERIC template <typename Real> PORTABLE
#else
#define GENERIC PORTABLE
#endif

/* The low bits of a float that an operand of this precision lacks. */
PORTABLE int dropped_bits(marq_precision precision) {
    return precision == MARQ_TF32 ? 13 : precision == MARQ_BFLOAT16 ? 16 : 0;
}

/* To the nearest, ties away from 0. Infinity stays, and NaN stays NaN. */
PORTABLE float round_operand(float value, int dropped) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t unit = 1U << dropped;
    bits = (value == value ? bits + unit / 2 : 0x7fc00000) & -unit;
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* For x <= 0 or NaN, to about a float's precision. */
PORTABLE float single_exponential(float x) {
#ifdef __CUDA_ARCH__
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
    return power;
#else
    x = x < -80 ? -80 : x;
    /* As in `exponential`. */
    const float rounder = 12582912.0F;
    float shifted = x * 1.44269504F + rounder;
    float n = shifted - rounder;
    float r = x - n * 0.693359375F + n * 2.12194440e-4F;
    float series = 1.0F / 720;
    series = series * r + 1.0F / 120;
    series = series * r + 1.0F / 24;
    series = series * r + 1.0F / 6;
    series = series * r + 0.5F;
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof bits);
    return power * (series * r * r + r + 1);
#endif
}

/* For a normal y. */
PORTABLE float single_quotient(float x, float y) {
#ifdef __CUDA_ARCH__
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(y));
    return x * inverse;
#else
    return x / y;
#endif
}

PORTABLE float single_root(float x) {
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#else
    return sqrtf(x);
#endif
}

/* `activate`, with an absolute error of a few float ulps of 1. */
PORTABLE float single_activate(Activation f, float x) {
    if (f.kind == MARQ_RELU || f.kind == MARQ_LINEAR)
        return f.kind == MARQ_RELU && x < 0 ? 0 : x;
    float e = single_exponential((float)(f.kind == MARQ_TANH ? -2 * f.slope : -f.slope) * fabsf(x));
    float top = f.kind != MARQ_LOGISTIC ? copysignf(1 - e, x) : x < 0 ? e : 1;
    return single_quotient(f.kind == MARQ_TANH ? (float)f.amplitude * top : top, 1 + e);
}

GENERIC Real cell_activate(Activation f, Real z) {
    return sizeof z == sizeof(double) ? (Real)activate(f, z) : single_activate(f, (float)z);
}

GENERIC Real cell_derivative(Derivative d, Real y) {
    Real slope = (Real)d.constant + y * ((Real)d.linear + y * (Real)d.square);
    return y <= (Real)d.floor ? 0 : slope;
}

/* What a slot's draws in one stage of one step come from. */
PORTABLE uint32_t draw_key(const Dealer *dealer, const Stage *stage, int64_t step, int slot) {
    uint64_t key = scramble(scramble(~dealer->seed, (uint64_t)step), stage->draws);
    return (uint32_t)scramble(key, (uint64_t)(dealer->first_slot + slot));
}

/* From 0 up to 1. A step draws for every cell, so this is a 32-bit hash that vectorises, and not
 * Philox. The constants are Wellons's. */
PORTABLE float cell_draw(uint32_t key, int column) {
    uint32_t bits = key + (uint32_t)column * 0x9e3779b9U;
    bits = (bits ^ bits >> 16) * 0x7feb352dU;
    bits = (bits ^ bits >> 15) * 0x846ca68bU;
    return (float)(int32_t)((bits ^ bits >> 16) >> 8) * (1.0F / 16777216);
}

/* What dropout multiplies a cell by: 0, or as much as keeps its mean. */
GENERIC Real cell_dropout(Real dropout, uint32_t key, int column) {
    Real kept = 1 / (1 - dropout);
    return cell_draw(key, column) < (float)dropout ? 0 : kept;
}

/* A stage's part in its formula that is the same for all cells. The flags are apart from their
 * numbers so that a caller can make them constants. */
typedef struct {
    StageKind kind;
    bool drops, draws, weighs, compares;
    Activation activation;
    Derivative derivative;
    double dropout;
    int sign;
} Formula;

PORTABLE Formula formula_of(const Stage *stage) {
    bool activates = stage->kind == STAGE_ACTIVATE;
    Formula formula = {stage->kind,
                       stage->dropout > 0,
                       activates && stage->drawn != NO_BATCH,
                       activates && stage->sign != 0,
                       (activates && stage->other != NO_BATCH) || stage->kind == STAGE_REBUILD,
                       stage->activation,
                       derivative_of(stage->activation),
                       stage->dropout,
                       stage->sign};
    return formula;
}

/* The cell of `out`, for STAGE_ACTIVATE, STAGE_DERIVE and STAGE_REBUILD, and for STAGE_GATHER with
 * z the input. Sets `drawn` if the formula draws, and adds to `squares` if it compares. */
GENERIC Real cell_finish(const Formula *f, Real z, Real other, Real weight, uint32_t key,
                         int column, Real *drawn, Real *squares) {
    Real kept = f->drops ? cell_dropout((Real)f->dropout, key, column) : 1;
    if (f->kind == STAGE_GATHER)
        return kept * z;
    if (f->kind == STAGE_DERIVE)
        return kept * z *
               cell_derivative(f->derivative, f->drops ? other * (1 - (Real)f->dropout) : other);
    Real y = cell_activate(f->activation, z);
    if (f->draws)
        *drawn = cell_draw(key, column) < y;
    if (f->compares)
        *squares += weight * (other - y) * (other - y);
    if (f->kind == STAGE_REBUILD)
        return weight * (other - y);
    return f->weighs ? (Real)f->sign * weight * y : kept * y;
}

/* The extra column of `out`. That of `drawn` is 1. */
GENERIC Real cell_extra(const Formula *f, Real weight) {
    return f->weighs ? (Real)f->sign * weight
                     : f->kind == STAGE_GATHER || f->kind == STAGE_ACTIVATE;
}

PORTABLE double scheduled_rate(const Optimiser *optimiser, int64_t step) {
    double done = (double)step / (double)optimiser->steps;
    double rate = optimiser->rate;
    if (step < optimiser->warm_up)
        rate *= (double)(step + 1) / (double)optimiser->warm_up;
    switch (optimiser->schedule) {
    case MARQ_COSINE_RATE:
        return rate * 0.5 * (1 + cos(M_PI * done));
    case MARQ_LINEAR_RATE:
        return rate * (1 - done);
    case MARQ_EXPONENTIAL_RATE:
        return rate * pow(0.01, done);
    default:
        return rate;
    }
}

/* An optimiser at one step, with Adam's corrections of its starting bias folded in. */
typedef struct {
    bool adam;
    double scale, momentum, square_momentum;
    double rate, epsilon;
    double decay; /* Adam's is apart from the gradient, and has the rate in it */
} Stride;

PORTABLE Stride stride_at(const Optimiser *optimiser, int64_t step) {
    Stride stride = {optimiser->adam,
                     optimiser->scale,
                     optimiser->momentum,
                     optimiser->square_momentum,
                     scheduled_rate(optimiser, step),
                     optimiser->epsilon,
                     optimiser->decay};
    if (stride.adam) {
        double root = sqrt(1 - pow(stride.square_momentum, (double)(step + 1)));
        stride.decay *= stride.rate;
        stride.rate *= root / (1 - pow(stride.momentum, (double)(step + 1)));
        stride.epsilon *= root;
    }
    return stride;
}

/* The new weight. `sum` is the cell of STAGE_UPDATE's product. Only Adam touches `squares`. */
GENERIC Real cell_update(const Stride *s, Real sum, Real weight, Real *velocity, Real *squares) {
    Real downhill = (Real)s->scale * sum;
    if (!s->adam) {
        *velocity = (Real)s->momentum * *velocity + (downhill - (Real)s->decay * weight);
        return weight + (Real)s->rate * *velocity;
    }
    *velocity += (Real)(1 - s->momentum) * (downhill - *velocity);
    *squares += (Real)(1 - s->square_momentum) * (downhill * downhill - *squares);
    Real step =
        sizeof sum == sizeof(double)
            ? (Real)(*velocity / (sqrt((double)*squares) + s->epsilon))
            : single_quotient((float)*velocity, single_root((float)*squares) + (float)s->epsilon);
    return weight + ((Real)s->rate * step - (Real)s->decay * weight);
}

#endif
