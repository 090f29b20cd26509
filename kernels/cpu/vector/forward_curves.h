/* Activations for one row. It waits for each result, so these trade activation.h's long polynomial
 * for a ratio of two short ones, with about half the latency. */
#ifndef MARQ_KERNELS_CPU_VECTOR_FORWARD_CURVES_H
#define MARQ_KERNELS_CPU_VECTOR_FORWARD_CURVES_H

#include "kernels/activation.h"
#include "kernels/cpu/vector/lanes.h"

/* exp(x) = power (even + odd) / (even - odd). */
typedef struct {
    double power, even, odd;
} Ratio;

/* Pade's approximant of degree 6, for |x| <= 700 or NaN. The one rounding of n ln 2 is like that of
 * x itself. */
INLINE Ratio exponential_ratio(double x) {
    const double rounder = 6755399441055744.0 + 1023;
    double shifted = x * 1.4426950408889634 + rounder;
    double r = x - (shifted - rounder) * 0.6931471805599453, s = r * r;
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits <<= 52;
    Ratio ratio = {.even = (s * (5.0 / 44) + 1) + (s * s) * (s * (1.0 / 665280) + 1.0 / 792),
                   .odd = r * (0.5 + s * (1.0 / 66 + s * (1.0 / 15840)))};
    memcpy(&ratio.power, &bits, sizeof bits);
    return ratio;
}

/* Keeps a NaN. */
INLINE double at_most(double x, double limit) {
    return limit < x ? limit : x;
}

/* (exp(x) - 1) / (exp(x) + 1), which is tanh(x / 2). */
INLINE double quick_bipolar(double x) {
    Ratio e = exponential_ratio(at_most(fabs(x), 700));
    double above = (e.power - 1) * (e.even + e.odd) + 2 * e.odd;
    return copysign(above / (above + 2 * (e.even - e.odd)), x);
}

INLINE double quick_logistic(double x) {
    Ratio e = exponential_ratio(at_most(fabs(x), 700));
    double large = e.power * (e.even + e.odd), small = e.even - e.odd;
    return (x < 0 ? small : large) / (large + small);
}

INLINE double quick_activate(Activation f, double x) {
    if (f.kind == MARQ_TANH)
        return f.amplitude * quick_bipolar(2 * f.slope * x);
    if (f.kind == MARQ_BIPOLAR)
        return quick_bipolar(f.slope * x);
    return f.kind == MARQ_LOGISTIC ? quick_logistic(f.slope * x) : activate(f, x);
}

#endif
