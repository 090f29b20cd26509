/* The rules for a lone fit of many weights, whose team is a grid of blocks that all run at once. */
#include <cooperative_groups.h>

#include "kernels/cuda/block.cuh"
#include "kernels/cuda/set.cuh"

#define TEAM DEVICE
#define TEAM_FOR(i, count)                                                                         \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x, end_ = (count); i < end_;                  \
         i += gridDim.x * blockDim.x)
#define TEAM_SUMS(i, count, ...) TEAM_FOR (i, count)

DEVICE bool team_leads() {
    return threadIdx.x == 0;
}

static __device__ __noinline__ void team_sync() {
    cooperative_groups::this_grid().sync();
}

/* Two sets of slots take turns, so a block may start the next sum while others read this one. */
static __device__ __noinline__ double team_sum(double value) {
    value = block_sum(value);
    RulePlan *plan = &((Work *)dynamic_shared_memory())->rule;
    double *slots = plan->sums + plan->turn * gridDim.x;
    if (team_leads())
        slots[blockIdx.x] = value;
    team_sync();
    /* Loads of one place by every warp of the grid would queue up. */
    __shared__ double total;
    if (threadIdx.x < 32) {
        double sum = 0;
#pragma unroll 5
        for (unsigned block = threadIdx.x; block < gridDim.x; block += 32)
            sum += __ldcg(slots + block);
        sum = warp_sum(sum, 32);
        if (team_leads()) {
            total = sum;
            plan->turn = !plan->turn;
        }
    }
    __syncthreads();
    return total;
}

#include "kernels/cuda/rule_kernel.cuh"

constexpr int LEAST_THREADS = 256;

/* A multiprocessor moves a thousand weights' vectors in a microsecond, and each of a grid's waits
 * takes about two. Most rules have several of those. */
static int most_for_one_block(marq_method method) {
    return method == MARQ_RPROP || method == MARQ_QUICKPROP ? 4000 : 12000;
}

void plan_grid_rules(const Gpu *gpu, Supply *supply, Work *work) {
    int weights = work->fit.network.weights;
    if (work->fit.crowded || weights <= most_for_one_block(work->fit.rules.method))
        return;
    work->rule.blocks = (int)smaller(pieces(weights, LEAST_THREADS), gpu->processors);
    work->rule.sums = supply_vector(supply, 2 * (int64_t)work->rule.blocks);
}

void load_grid_rules(Gpu *gpu) {
    load_rule_kernels(gpu);
}

void run_grid_rule(FitSet *set, Operation operation) {
    int blocks = set->host->rule.blocks;
    int64_t warps = pieces(set->host->fit.network.weights, 32L * blocks);
    launch_rule(set, operation, blocks, (int)smaller(32 * warps, RULE_THREADS));
}
