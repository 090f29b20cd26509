/* The widest vector of the instruction set that this is being compiled for. */
#ifndef MARQ_KERNELS_CPU_VECTOR_LANES_H
#define MARQ_KERNELS_CPU_VECTOR_LANES_H

#include "kernels/cpu/kernels.h"

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define LANES (VECTOR_BYTES / REAL_BYTES)

#if defined(__AVX512F__) || defined(__aarch64__)
enum { REGISTERS = 32 };
#else
enum { REGISTERS = 16 };
#endif

typedef Real Vector __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES), may_alias));

/* A loop with a constant count, marked so, leaves its arrays of vectors in registers. */
#define UNROLLED _Pragma("GCC unroll 32") for
#define INLINE static inline __attribute__((always_inline))

INLINE Vector load(const Real *from) {
    return *(const Vector *)from;
}

INLINE void store(Real *to, Vector value) {
    *(Vector *)to = value;
}

enum { PATCH_FEATURES = 6, PATCH_VECTORS = REGISTERS / 8, PATCH_ROWS = PATCH_VECTORS * LANES };

/* The part of a product that stays in registers. */
typedef Vector Patch[PATCH_FEATURES][PATCH_VECTORS];

/* For the rest, `count`, `vectors` and `sign` are constants. Without `add`, the patch starts as 0.
 */
INLINE void patch_load(Patch sums, int count, int vectors, const Real *from, int64_t stride,
                       bool add) {
    UNROLLED (int f = 0; f < count; f++)
        UNROLLED (int v = 0; v < vectors; v++)
            sums[f][v] = add ? load(from + f * stride + v * LANES) : (Vector){0};
}

/* Adds the outer product of numbers that lie `down` apart and the vectors at `in`. */
INLINE void patch_add(Patch sums, int count, int vectors, const Real *numbers, int64_t down,
                      const Real *in, int sign) {
    UNROLLED (int f = 0; f < count; f++)
        UNROLLED (int v = 0; v < vectors; v++)
            sums[f][v] += (Real)sign * (numbers[f * down] * load(in + v * LANES));
}

INLINE void patch_store(Patch sums, int count, int vectors, Real *to, int64_t stride) {
    UNROLLED (int f = 0; f < count; f++)
        UNROLLED (int v = 0; v < vectors; v++)
            store(to + f * stride + v * LANES, sums[f][v]);
}

#endif
