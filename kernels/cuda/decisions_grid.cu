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
    if (team_leads())
        plan->turn = !plan->turn;
    double sum = 0;
    for (unsigned block = threadIdx.x % 32; block < gridDim.x; block += 32)
        sum += __ldcg(slots + block);
    return warp_sum(sum, 32);
}

#include "kernels/cuda/rule_kernel.cuh"

/* One block takes a microsecond for a thousand weights, and a grid's waits about ten. */
constexpr int MOST_FOR_ONE_BLOCK = 12000;

void plan_grid_rules(const Gpu *gpu, Supply *supply, Work *work) {
    int weights = work->fit.network.weights;
    if (work->fit.crowded || weights <= MOST_FOR_ONE_BLOCK)
        return;
    work->rule.blocks = (int)smaller(pieces(weights, RULE_THREADS), gpu->processors);
    work->rule.sums = supply_vector(supply, 2 * (int64_t)work->rule.blocks);
}

void load_grid_rules(Gpu *gpu) {
    load_rule_kernels(gpu);
}

void run_grid_rule(FitSet *set, Operation operation) {
    launch_rule(set, operation, set->host->rule.blocks, RULE_THREADS);
}
