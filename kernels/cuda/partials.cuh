/* Adding up the partial sums that blocks leave, in a fixed order and without atomics. */
#ifndef MARQ_CUDA_PARTIALS_CUH
#define MARQ_CUDA_PARTIALS_CUH

#include "core/portable.h"
#include "kernels/cuda/instructions.cuh"

constexpr int SUM_THREADS = 256;

/* How a block's threads divide columns of `parts` values. Several share a column when that leaves
 * each no more than a few loads. */
struct ColumnShare {
    int parts;
    int shift; /* a block takes 1 << shift columns */
};

PORTABLE ColumnShare column_share(int parts) {
    int shift = 8;
    while (shift > 2 && parts << shift > 8 * SUM_THREADS)
        shift--;
    return ColumnShare{parts, shift};
}

DEVICE int64_t sum_column(ColumnShare share) {
    return ((int64_t)blockIdx.x << share.shift) + (threadIdx.x & ((1 << share.shift) - 1));
}

/* Sums values that lie `stride` apart, zeroing them if `clear`. The whole block calls it, each
 * thread with the first value of its sum_column, or null. True for the one that has the sum. */
DEVICE bool sum_parts(double *first, int64_t stride, ColumnShare share, bool clear, double *total) {
    constexpr int BATCH = 12;
    __shared__ double sums[SUM_THREADS];
    int columns = 1 << share.shift;
    int sharers = SUM_THREADS >> share.shift;
    double sum = 0;
    for (int part = threadIdx.x >> share.shift; first && part < share.parts;
         part += BATCH * sharers) {
        double values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            values[i] = part + i * sharers < share.parts
                            ? __ldcg(first + (part + i * sharers) * stride)
                            : 0;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            sum += values[i];
            if (clear && part + i * sharers < share.parts)
                first[(part + i * sharers) * stride] = 0;
        }
    }
    for (int distance = 16; distance >= columns; distance /= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (!first || threadIdx.x >= columns)
        return false;
    int apart = max(columns, 32);
#pragma unroll
    for (int i = 1; i < SUM_THREADS / 32; i++)
        sum += i * apart < SUM_THREADS ? sums[i * apart + threadIdx.x] : 0;
    *total = sum;
    return true;
}

#endif
