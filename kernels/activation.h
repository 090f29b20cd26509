/* Activations and their derivatives. They are free of branches and library calls, so that a CPU
 * vectorises them and a GPU's threads never diverge, and they are right to a few ulps. */
#ifndef MARQ_KERNELS_ACTIVATION_H
#define MARQ_KERNELS_ACTIVATION_H

#include <string.h>

#include "core/network.h"

/* x = n ln 2 + rest, and the power is 2^n. */
typedef struct {
    double n, power, rest;
} Reduced;

/* For x <= 0 or NaN. Arguments below -700 count as -700. */
PORTABLE Reduced reduce_exponent(double x, double ln_2) {
    x = x < -700 ? -700 : x;
    /* Adding 1.5 x 2^52 rounds x / ln 2 to an integer and leaves it in the low bits. */
    const double rounder = 6755399441055744.0;
    double shifted = x * 1.4426950408889634 + rounder;
    Reduced reduced;
    reduced.n = shifted - rounder;
    reduced.rest = x - reduced.n * ln_2;
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 1023) << 52;
    memcpy(&reduced.power, &bits, sizeof bits);
    return reduced;
}

/* The first part of ln 2 has 32 bits, so its product with n is exact. */
PORTABLE Reduced reduce_exactly(double x) {
    Reduced reduced = reduce_exponent(x, 0.6931471803691238);
    reduced.rest -= reduced.n * 1.9082149292705877e-10;
    return reduced;
}

PORTABLE double exp_of_negative(double x) {
    Reduced reduced = reduce_exactly(x);
    double r = reduced.rest;
    double series = 1.0 / 6227020800;
    series = series * r + 1.0 / 479001600;
    series = series * r + 1.0 / 39916800;
    series = series * r + 1.0 / 3628800;
    series = series * r + 1.0 / 362880;
    series = series * r + 1.0 / 40320;
    series = series * r + 1.0 / 5040;
    series = series * r + 1.0 / 720;
    series = series * r + 1.0 / 120;
    series = series * r + 1.0 / 24;
    series = series * r + 1.0 / 6;
    series = series * r + 0.5;
    return reduced.power * (series * r * r + r) + reduced.power;
}

#ifdef __CUDA_ARCH__
/* To 20 bits. A GPU's own division carries a slow path for numbers that are not normal. */
PORTABLE double rough_reciprocal(double x) {
    double guess;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(guess) : "d"(x));
    return guess;
}

PORTABLE double reciprocal(double x) {
    double guess = rough_reciprocal(x), miss = 1 - x * guess;
    return guess + guess * (miss + miss * miss);
}

/* Unlike a product with the reciprocal, it is exactly 1 for equals. */
PORTABLE double quotient(double above, double below) {
    double guess = rough_reciprocal(below);
    guess += guess * (1 - below * guess);
    double rough = above * guess;
    return rough + guess * (above - rough * below);
}
#else
PORTABLE double reciprocal(double x) {
    return 1 / x;
}

PORTABLE double quotient(double above, double below) {
    return above / below;
}
#endif

/* log(1 + x), for a finite x >= 0 or NaN. With 1 + x = 2^n m, log m = 2 atanh((m - 1) / (m + 1)).
 */
PORTABLE double log_of_one_plus(double x) {
    const uint64_t root_half = 0x3fe6a09e667f3bcd;
    const uint64_t two_to_52 = 0x4330000000000000;
    double sum = 1 + x, m, n;
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    uint64_t power = (bits - root_half) >> 52, power_bits = two_to_52 | power;
    bits -= power << 52;
    memcpy(&m, &bits, sizeof m);
    memcpy(&n, &power_bits, sizeof n);
    n -= 4503599627370496.0;
    double s = quotient(m - 1, m + 1), square = s * s;
    double series = 2.0 / 21;
    series = series * square + 2.0 / 19;
    series = series * square + 2.0 / 17;
    series = series * square + 2.0 / 15;
    series = series * square + 2.0 / 13;
    series = series * square + 2.0 / 11;
    series = series * square + 2.0 / 9;
    series = series * square + 2.0 / 7;
    series = series * square + 2.0 / 5;
    series = series * square + 2.0 / 3;
    double rounded_off = quotient(x - (sum - 1), sum);
    return n * 0.6931471805599453 + (2 * s + (s * square * series + rounded_off));
}

/* Pade's exp(r) = (1 + even + odd) / (1 + even - odd). It is shorter than a series, and a formula
 * that divides anyway gets its division for nothing. */
typedef struct {
    double even, odd;
} Ratio;

PORTABLE Ratio exponential_ratio(double r) {
    double square = r * r;
    Ratio ratio = {((1.0 / 665280 * square + 1.0 / 792) * square + 5.0 / 44) * square,
                   ((1.0 / 15840 * square + 1.0 / 66) * square + 0.5) * r};
    return ratio;
}

/* tanh(x / 2) = (1 - e) / (1 + e) for e = exp(-x). The larger n is, the less e matters, so ln 2 may
 * be rounded. */
PORTABLE double bipolar(double x) {
    Reduced e = reduce_exponent(-fabs(x), 0.6931471805599453);
    Ratio ratio = exponential_ratio(e.rest);
    double less = e.power - 1, more = e.power + 1;
    return copysign(quotient(less + (less * ratio.even + more * ratio.odd),
                             more + (more * ratio.even + less * ratio.odd)),
                    x);
}

PORTABLE double logistic(double x) {
    Reduced e = reduce_exactly(-fabs(x));
    Ratio ratio = exponential_ratio(e.rest);
    double above = e.power * (1 + (ratio.even + ratio.odd)), below = 1 + (ratio.even - ratio.odd);
    return quotient(x < 0 ? above : below, above + below);
}

/* Softmax is not elementwise, and is left to the output stage. */
PORTABLE double activate(Activation f, double x) {
    switch (f.kind) {
    case MARQ_TANH:
        return f.amplitude * bipolar(2 * f.slope * x);
    case MARQ_LOGISTIC:
        return logistic(f.slope * x);
    case MARQ_BIPOLAR:
        return bipolar(f.slope * x);
    case MARQ_RELU:
        return x < 0 ? 0 : x;
    default:
        return x;
    }
}

/* The derivative where the activation's value is y: constant + y (linear + y square), and 0 where
 * y is at or below the floor. One form for all kinds keeps the choice out of inner loops. */
typedef struct {
    double constant, linear, square, floor;
} Derivative;

PORTABLE Derivative derivative_of(Activation f) {
    Derivative d = {1, 0, 0, -INFINITY};
    if (f.kind == MARQ_TANH) {
        d.constant = f.slope * f.amplitude;
        d.square = -f.slope * reciprocal(f.amplitude);
    } else if (f.kind == MARQ_LOGISTIC) {
        d.constant = 0;
        d.linear = f.slope;
        d.square = -f.slope;
    } else if (f.kind == MARQ_BIPOLAR) {
        d.constant = 0.5 * f.slope;
        d.square = -0.5 * f.slope;
    } else if (f.kind == MARQ_RELU) {
        d.floor = 0;
    }
    return d;
}

PORTABLE double derivative_at(Derivative d, double y) {
    return y <= d.floor ? 0 : d.constant + y * (d.linear + y * d.square);
}

#endif
