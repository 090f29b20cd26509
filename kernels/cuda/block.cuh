/* A thread block's own sum. */
#ifndef MARQ_CUDA_BLOCK_CUH
#define MARQ_CUDA_BLOCK_CUH

#include "kernels/cuda/instructions.cuh"

/* Every thread has the result. */
DEVICE double block_sum(double value) {
    __shared__ double sums[32];
    unsigned lane = threadIdx.x % 32;
    value = warp_sum(value, 32);
    __syncthreads();
    if (lane == 0)
        sums[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(lane < blockDim.x / 32 ? sums[lane] : 0, 32);
}

#endif
