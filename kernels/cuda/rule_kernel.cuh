/* The kernel of kernels/rules.h and kernels/update.h, for either team: a block, or a grid. Each
 * block has a copy of the fit's state, and a leader that changes it as the others do theirs. */
#ifndef MARQ_CUDA_RULE_KERNEL_CUH
#define MARQ_CUDA_RULE_KERNEL_CUH

#include "kernels/cuda/set.cuh"
#include "kernels/rules.h"
#include "kernels/update.h"

constexpr int RULE_THREADS = 1024;
constexpr int STATE_WORDS = offsetof(FitState, recent) / sizeof(uint64_t);
constexpr int RECORD_WORDS = sizeof(marq_iteration) / sizeof(uint64_t);

DEVICE void copy_words(void *to, const void *from, int count) {
    for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x)
        ((uint64_t *)to)[i] = ((const uint64_t *)from)[i];
}

/* The leader's work is a long chain of loads and stores, so the state is in shared memory for it.
 */
template <bool UPDATES>
static __global__ void __launch_bounds__(RULE_THREADS)
    rule_kernel(Works works, Operation operation) {
    __shared__ FitState state;
    Fit *fit = (Fit *)&fetch_work(works)->fit;
    FitState *home = fit->state;
    __syncthreads();
    if (team_leads())
        fit->state = &state;
    follow_previous_kernel();
    const double *vectors[] = {fit->gradient, fit->trial, fit->step,
                               UPDATES ? fit->slope : fit->weights};
    /* A grid's block has only its own part fetched. */
    int first = (int)(blockIdx.x * blockDim.x), count = fit->network.weights - first;
    for (const double *vector : vectors)
        prefetch_start(vector ? vector + first : nullptr,
                       gridDim.x > 1 ? min(count, (int)blockDim.x) : count);
    prefetch_start((const double *)fit->scores, SCORE_ENTRIES);
    copy_words(&state, home, STATE_WORDS);
    __syncthreads();
    bool applies = operation_applies(operation, &state);
    int64_t recorded = state.iterations + state.begun;
    /* A leader may change what those read, and the first block then changes `home`. The commonest
     * rules have a sum between the two. */
    if (UPDATES || operation == OP_JUDGE)
        __syncthreads();
    else
        team_sync();
    if (!applies)
        return;
    if (UPDATES)
        rule_update(fit);
    else
        rule_apply(fit, operation);
    __syncthreads();
    if (blockIdx.x > 0)
        return;
    copy_words(home, &state, STATE_WORDS);
    int last = (int)(state.iterations % RECENT_ITERATIONS);
    if (state.iterations + state.begun > recorded)
        copy_words(&home->recent[last], &state.recent[last], RECORD_WORDS);
}

static void load_rule_kernels(Gpu *gpu) {
    load_kernel(gpu, rule_kernel<false>);
    load_kernel(gpu, rule_kernel<true>);
}

static void launch_rule(FitSet *set, Operation operation, int blocks, int threads) {
    Grid grid = {blocks, set->active_count, threads, set->device.size * sizeof(double),
                 blocks > 1 ? TOGETHER : OVERLAPPING};
    launch(set->gpu, operation == OP_UPDATE ? rule_kernel<true> : rule_kernel<false>, grid,
           set->device, operation);
}

#endif
