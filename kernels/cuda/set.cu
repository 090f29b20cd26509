/* The back end's entry points for sets of fits. */
#include <stdlib.h>

#include "kernels/cuda/legs.cuh"

static void plan_work(Gpu *gpu, Supply *supply, Work *work) {
    System system = work->fit.system;
    plan_legs(gpu, supply, work);
    plan_passes(gpu, supply, work);
    plan_grid_rules(gpu, supply, work);
    if (system == SYSTEM_SAMPLED)
        plan_sample(supply, work);
    if (system == SYSTEM_NORMAL || system == SYSTEM_SAMPLED)
        plan_normal(gpu, supply, work);
    if (is_factored(&work->fit))
        plan_solve(gpu, supply, work);
}

static void forget_work(Work *work) {
    free(work->normal.host_blocks);
    free(work->solve.host_work);
    *work = Work{};
}

static double workspace_bytes(const Backend *backend, const Fit *fit) {
    Supply counter = {nullptr, sizeof(Work), nullptr};
    Work work = {};
    work.fit = *fit;
    plan_work((Gpu *)backend, &counter, &work);
    forget_work(&work);
    return counter.bytes;
}

static void close_set(FitSet *set) {
    if (set->graph)
        cudaGraphExecDestroy(set->graph);
    cudaFreeHost(set->states);
    cudaFreeHost(set->leg_works);
    for (int f = 0; f < set->count; f++)
        forget_work(&set->host[f]);
    free(set);
}

/* An empty set. */
static marq_status open_slots(Gpu *gpu, int capacity, FitSet **opened, Error *error) {
    FitSet *set = (FitSet *)calloc(1, sizeof(FitSet) + capacity * (sizeof(Work) + sizeof(int)));
    if (!check_host_memory(gpu, set)) {
        free(set);
        return gpu_status(gpu, error);
    }
    Supply supply = {&gpu->backend.device, 0, nullptr};
    set->gpu = gpu;
    set->host = (Work *)(set + 1);
    set->active = (int *)(set->host + capacity);
    set->device.all = take<Work>(&supply, capacity);
    check(gpu, cudaMallocHost(&set->states, capacity * sizeof(FitState)));
    *opened = set;
    return gpu_status(gpu, error);
}

static void place(FitSet *set, int slot, const Fit *fit, Supply *supply) {
    Device *device = &set->gpu->backend.device;
    Work *work = &set->host[slot];
    forget_work(work);
    work->fit = *fit;
    plan_work(set->gpu, supply, work);
    device->upload(device, (Work *)set->device.all + slot, work, work_size(work) * sizeof(double));
    set->states[slot] = FitState{};
    set->count = (int)larger(set->count, slot + 1);
    set->device.size = (int)larger(set->device.size, work_size(work));
}

static marq_status open_set(Backend *backend, const Fit *fits, int count, FitSet **opened,
                            Error *error) {
    TRY(open_slots((Gpu *)backend, count, opened, error));
    FitSet *set = *opened;
    Supply supply = {&backend->device, 0, nullptr};
    for (int f = 0; f < count; f++) {
        place(set, f, &fits[f], &supply);
        set->active[set->active_count++] = f;
    }
    if (count == 1 && set->host->legs.rows)
        check(set->gpu, cudaMallocHost(&set->leg_works, BAYS * sizeof(Work)));
    if (set->host->rule.blocks)
        load_grid_rules(set->gpu);
    if (greatest(set, [](const Work *work) { return work->layered.rows; }) &&
        note_failure(set->gpu, count > 1, "the GPU", "a wide fit needs a set of its own"))
        open_layered(set);
    return gpu_status(set->gpu, error);
}

static marq_status open_pool(Backend *backend, int capacity, FitSet **opened, Error *error) {
    TRY(open_slots((Gpu *)backend, capacity, opened, error));
    Supply supply = {&backend->device, 0, nullptr};
    (*opened)->device.active = take<int>(&supply, capacity);
    return gpu_status((Gpu *)backend, error);
}

static void run(FitSet *set, Operation operation) {
    switch (operation) {
    case OP_NORMAL_MATRIX:
        return run_normal_matrix(set);
    case OP_DUAL_MATRIX:
        return run_dual_matrix(set);
    case OP_DUAL_STEP:
        return run_dual_step(set);
    case OP_TRACE:
        return run_trace(set);
    case OP_FACTOR_UNDAMPED:
    case OP_FACTOR_SOLVE:
    case OP_SOLVE:
        return run_solve(set, operation);
    case OP_GRADIENT:
    case OP_SURVEY:
    case OP_DIAGONAL:
    case OP_PROBE:
    case OP_SCORE:
    case OP_EVALUATE:
    case OP_PRODUCT:
    case OP_BEND:
        return run_pass(set, operation);
    default:
        return run_rule(set, operation);
    }
}

/* Copies the start of each fit's state straight into the host's memory. */
static __global__ void report_kernel(const Work *works, FitState *states, int words) {
    const uint64_t *state = (const uint64_t *)works[blockIdx.x].fit.state;
    follow_previous_kernel();
    for (int i = threadIdx.x; i < words; i += blockDim.x)
        ((uint64_t *)&states[blockIdx.x])[i] = state[i];
}

/* Fits that have stopped then cost a pool's launches nothing. */
static void list_running(FitSet *set) {
    int count = 0;
    bool changed = false;
    for (int f = 0; f < set->count; f++) {
        if (set->states[f].stop != MARQ_RUNNING)
            continue;
        changed = changed || count >= set->active_count || set->active[count] != f;
        set->active[count++] = f;
    }
    set->active_count = count;
    Device *device = &set->gpu->backend.device;
    if (changed)
        device->upload(device, (int *)set->device.active, set->active, count * sizeof(int));
}

static const FitState *look(FitSet *set) {
    Gpu *gpu = set->gpu;
    size_t bytes = set->device.active ? offsetof(FitState, recent) : sizeof(FitState);
    launch(gpu, report_kernel, Grid{set->count, 1, set->device.active ? 32 : 384, 0},
           set->device.all, set->states, (int)(bytes / sizeof(uint64_t)));
    if (check(gpu, cudaStreamSynchronize(gpu->stream)) && set->device.active)
        list_running(set);
    return set->states;
}

/* A library call cannot be skipped by a flag on the device, and a sample's size sets the number of
 * launches, so the host must see those fits' states. It also waits between legs. */
static bool needs_host(const Work *work) {
    return work->normal.operands || work->solve.by_library || work->fit.system == SYSTEM_SAMPLED ||
           work->legs.rows;
}

static bool record(FitSet *set, void (*queue)(void *), void *argument) {
    if (!greatest(set, needs_host))
        set->graph = record_graph(set->gpu, [=] { queue(argument); });
    return set->graph != nullptr;
}

static void replay(FitSet *set) {
    check(set->gpu, cudaGraphLaunch(set->graph, set->gpu->stream));
}

void offer_sets(Gpu *gpu) {
    load_kernel(gpu, report_kernel);
    load_passes(gpu);
    load_sample(gpu);
    load_normal(gpu);
    load_dual(gpu);
    load_solve(gpu);
    load_trace(gpu);
    load_decisions(gpu);
    Backend *backend = &gpu->backend;
    backend->workspace_bytes = workspace_bytes;
    backend->open_set = open_set;
    backend->open_pool = open_pool;
    backend->place = place;
    backend->close_set = close_set;
    backend->run = run;
    backend->look = look;
    backend->record = record;
    backend->replay = replay;
    backend->predict = predict;
}
