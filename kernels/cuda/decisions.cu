/* The rules of kernels/rules.h and kernels/update.h: one block for each fit. */
#include "kernels/cuda/set.cuh"
#include "kernels/cuda/team.cuh"

#include "kernels/rules.h"
#include "kernels/update.h"

constexpr int RULE_THREADS = 1024;

constexpr int STATE_WORDS = offsetof(FitState, recent) / sizeof(uint64_t);
constexpr int RECORD_WORDS = sizeof(marq_iteration) / sizeof(uint64_t);

DEVICE void copy_words(void *to, const void *from, int count) {
    TEAM_FOR (i, count)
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
    team_sync();
    if (team_leads())
        fit->state = &state;
    follow_previous_kernel();
    const double *vectors[] = {fit->gradient, fit->trial, fit->step,
                               UPDATES ? fit->slope : fit->weights};
    for (const double *vector : vectors)
        prefetch_start(vector, fit->network.weights);
    prefetch(fit->scores);
    copy_words(&state, home, STATE_WORDS);
    team_sync();
    bool applies = operation_applies(operation, &state);
    int64_t recorded = state.iterations + state.begun;
    /* The leader may change what those read. */
    team_sync();
    if (!applies)
        return;
    if (UPDATES)
        rule_update(fit);
    else
        rule_apply(fit, operation);
    team_sync();
    copy_words(home, &state, STATE_WORDS);
    int last = (int)(state.iterations % RECENT_ITERATIONS);
    if (state.iterations + state.begun > recorded)
        copy_words(&home->recent[last], &state.recent[last], RECORD_WORDS);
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
