/* The rules of kernels/rules.h and kernels/update.h: one block for each fit. */
#include "kernels/cuda/set.cuh"
#include "kernels/cuda/team.cuh"

#include "kernels/rules.h"
#include "kernels/update.h"

constexpr int RULE_THREADS = 1024;

template <bool UPDATES>
static __global__ void __launch_bounds__(RULE_THREADS)
    rule_kernel(Works works, Operation operation) {
    const Work *work = fetch_work(works);
    bool applies = await_turn(work, operation);
    /* The leader may change what that reads. */
    team_sync();
    if (applies && UPDATES)
        rule_update(&work->fit);
    else if (applies)
        rule_apply(&work->fit, operation);
}

void load_decisions(Gpu *gpu) {
    load_kernel(gpu, rule_kernel<false>);
    load_kernel(gpu, rule_kernel<true>);
}

void run_rule(FitSet *set, Operation operation) {
    /* A thread has at most one weight unless there are RULE_THREADS threads, so the order of a
     * fit's sums does not depend on the others. */
    int64_t weights = greatest(set, [](const Work *work) { return work->fit.network.weights; });
    launch_set(set, operation == OP_UPDATE ? rule_kernel<true> : rule_kernel<false>, 1,
               (int)smaller(pieces(weights, 32) * 32, RULE_THREADS), operation);
}
