/* How a block of either team stores the factors of its 32 rows. */
#ifndef MARQ_CUDA_FACTORS_CUH
#define MARQ_CUDA_FACTORS_CUH

#include "kernels/cuda/set.cuh"

struct Factors {
    double *first_group;
    int64_t group_size;
};

PORTABLE Factors factors_at(const Work *work, int64_t row_in_chunk) {
    int64_t features = factor_features(&work->fit.network);
    return Factors{work->pass.factors + row_in_chunk * features, GROUP_ROWS * features};
}

/* A thread has LOADS loads in flight. */
template <int LOADS>
DEVICE void emit_features(const Factors *factors, int first, const double *cells, int count,
                          int stride) {
    constexpr int PAIRS = 16;
    unsigned thread = thread_index();
    int r = 2 * (thread % PAIRS), apart = blockDim.x / PAIRS;
    double *to = factors->first_group + r / GROUP_ROWS * factors->group_size + r % GROUP_ROWS;
    __builtin_assume(__isGlobal(to));
#pragma unroll 1
    for (int i = thread / PAIRS; i < count; i += LOADS * apart) {
        double2 pairs[LOADS];
#pragma unroll
        for (int n = 0; n < LOADS; n++)
            pairs[n] = *(const double2 *)(cells +
                                          (i + n * apart < count ? i + n * apart : i) * stride + r);
#pragma unroll
        for (int n = 0; n < LOADS; n++)
            if (i + n * apart < count)
                *(double2 *)(to + (first + i + n * apart) * GROUP_ROWS) = pairs[n];
    }
}

#endif
