/* The rules, with one block for each fit. */
#include "kernels/cuda/team.cuh"

#include "kernels/cuda/rule_kernel.cuh"

void load_decisions(Gpu *gpu) {
    load_rule_kernels(gpu);
}

void run_rule(FitSet *set, Operation operation) {
    if (set->count == 1 && set->host->rule.blocks)
        return run_grid_rule(set, operation);
    /* A thread has at most one weight unless there are RULE_THREADS threads, so the order of a
     * fit's sums does not depend on the others. */
    int64_t weights = greatest(set, [](const Work *work) { return work->fit.network.weights; });
    launch_rule(set, operation, 1, (int)smaller(pieces(weights, 32) * 32, RULE_THREADS));
}
