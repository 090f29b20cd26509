/* Packs the rows that a survey drew into the fit's sample, in order. */
#include "kernels/cuda/set.cuh"
#include "kernels/cuda/team.cuh"

constexpr int SEGMENTS = SURVEY_ROWS / SEGMENT_ROWS;
constexpr int COLLECT_THREADS = 256;
constexpr int WARP_ROWS = SEGMENT_ROWS / (COLLECT_THREADS / 32);

/* How many rows were drawn in the chunk before this warp's. */
DEVICE int drawn_before(const PassPlan *plan, const double (&weights)[WARP_ROWS / 32]) {
    __shared__ int warp_counts[COLLECT_THREADS / 32];
    int count = 0;
    for (double weight : weights)
        count += __popc(__ballot_sync(WHOLE_WARP, weight > 0));
    if (threadIdx.x % 32 == 0)
        warp_counts[threadIdx.x / 32] = count;
    double earlier = 0;
    TEAM_FOR (segment, blockIdx.x) {
        earlier += plan->drawn_counts[segment];
    }
    int before = (int)team_sum(earlier);
    for (unsigned warp = 0; warp < threadIdx.x / 32; warp++)
        before += warp_counts[warp];
    return before;
}

static __device__ __noinline__ void keep_row(const Fit *fit, int64_t row, int64_t place) {
    int inputs = fit->network.inputs, outputs = fit->network.outputs;
    for (int i = 0; i < inputs; i++)
        fit->sample_inputs[place * inputs + i] = fit->train.inputs[row * inputs + i];
    for (int k = 0; k < outputs; k++)
        fit->sample_targets[place * outputs + k] = fit->train.targets[row * outputs + k];
}

/* A block takes a segment. The last thread of all knows the new total. */
static __global__ void __launch_bounds__(COLLECT_THREADS)
    collect_kernel(Works works, int64_t chunk, int64_t turn, int64_t before) {
    const Work *work = fetch_work(works);
    if (!await_turn(work, OP_SURVEY))
        return;
    const Fit *fit = &work->fit;
    const PassPlan *plan = &work->pass;
    int lane = threadIdx.x % 32;
    int64_t first = chunk * SURVEY_ROWS + blockIdx.x * SEGMENT_ROWS + threadIdx.x / 32 * WARP_ROWS;
    double weights[WARP_ROWS / 32];
#pragma unroll
    for (int i = 0; i < WARP_ROWS / 32; i++) {
        int64_t row = first + 32 * i + lane;
        weights[i] = row < fit->train.count ? plan->drawn[row % SURVEY_ROWS] : 0;
    }
    int64_t next = (turn ? plan->sampled[turn % 2] : 0) + drawn_before(plan, weights);
#pragma unroll
    for (int i = 0; i < WARP_ROWS / 32; i++) {
        unsigned drawn = __ballot_sync(WHOLE_WARP, weights[i] > 0);
        int64_t place = next + __popc(drawn & ((1U << lane) - 1));
        if (weights[i] > 0 && place < fit->sample_capacity) {
            fit->sample_rows[place] = before + first + 32 * i + lane;
            if (fit->sample_inputs)
                keep_row(fit, stored_row(&fit->train, first + 32 * i + lane), place);
            fit->sample_weights[place] = weights[i];
        }
        next += __popc(drawn);
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == COLLECT_THREADS - 1) {
        plan->sampled[(turn + 1) % 2] = next;
        fit->state->sampled = smaller(next, fit->sample_capacity);
    }
}

void load_sample(Gpu *gpu) {
    load_kernel(gpu, collect_kernel);
}

void plan_sample(Supply *supply, Work *work) {
    Fit *fit = &work->fit;
    if (fit->streaming.leg_rows) {
        fit->sample_inputs = supply_vector(supply, fit->sample_capacity * fit->network.inputs);
        fit->sample_targets = supply_vector(supply, fit->sample_capacity * fit->network.outputs);
    }
    work->pass.drawn =
        supply_vector(supply, launch_rows(work, smaller(fit->train.count, SURVEY_ROWS)));
    work->pass.drawn_counts = take<int>(supply, SEGMENTS);
    work->pass.sampled = take<int64_t>(supply, 2);
}

void clear_drawn(FitSet *set) {
    Device *device = &set->gpu->backend.device;
    for (int f = 0; f < set->active_count; f++)
        device->clear(device, set->host[set->active[f]].pass.drawn_counts, SEGMENTS * sizeof(int));
}

void collect_drawn(FitSet *set, int64_t chunk, int64_t turn, int64_t first) {
    int64_t rows = greatest(set, [](const Work *work) { return work->fit.train.count; });
    int64_t segments = pieces(rows - chunk * SURVEY_ROWS, SEGMENT_ROWS);
    launch_set(set, collect_kernel, larger(1, smaller(segments, SEGMENTS)), COLLECT_THREADS, chunk,
               turn, first);
}
