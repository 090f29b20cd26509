/* The team of kernels/tile.h for the rules: all blocks of a fit, which for most fits is one. Each
 * block has a copy of the fit's state, and a leader that changes it as the others do theirs. */
#ifndef MARQ_CUDA_RULE_TEAM_CUH
#define MARQ_CUDA_RULE_TEAM_CUH

#include <cooperative_groups.h>

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/set.cuh"

#define TEAM DEVICE
#define TEAM_FOR(i, count)                                                                         \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x, end_ = (count); i < end_;                  \
         i += gridDim.x * blockDim.x)

DEVICE bool team_leads() {
    return threadIdx.x == 0;
}

static __device__ __noinline__ void grid_sync() {
    cooperative_groups::this_grid().sync();
}

DEVICE void team_sync() {
    if (gridDim.x > 1)
        grid_sync();
    else
        __syncthreads();
}

/* Two sets of slots take turns, so a block may start the next sum while others read this one. */
static __device__ __noinline__ double grid_sum(double own) {
    RulePlan *plan = &((Work *)dynamic_shared_memory())->rule;
    double *slots = plan->sums + plan->turn * gridDim.x;
    if (team_leads())
        slots[blockIdx.x] = own;
    grid_sync();
    if (team_leads())
        plan->turn = !plan->turn;
    double sum = 0;
    for (unsigned block = threadIdx.x % 32; block < gridDim.x; block += 32)
        sum += __ldcg(slots + block);
    return warp_sum(sum, 32);
}

DEVICE double team_sum(double value) {
    value = block_sum(value);
    return gridDim.x > 1 ? grid_sum(value) : value;
}

#endif
