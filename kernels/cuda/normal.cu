/* J'J by pair products. A warp takes a task of pair_tasks.cuh and forms its operands in registers,
 * straight from the factors, so they never exist in memory. A block's warps go over the same rows,
 * and stage their factors in shared memory if those fit. Large blocks go to normal_library.cu. */
#include <stdlib.h>

#include "kernels/cuda/legs.cuh"
#include "kernels/cuda/pair_values.cuh"
#include "kernels/cuda/partials.cuh"

constexpr int TASK_SIZE = TASK_ROWS * TASK_COLUMNS;
constexpr int PAIR_WARPS = 4;
constexpr int RESIDENT_BLOCKS = 3; /* on a multiprocessor, at 168 registers a thread */
constexpr int CROWDED_ROWS = 2048; /* a split's least share, where other fits fill the GPU */

/* The stages and a Work together stay under the 48 KB that a block gets without asking. */
constexpr int STAGES = 3;
constexpr int STAGE_SIZE = 832; /* in double2 */
constexpr int MOST_STAGED_FEATURES = STAGE_SIZE / FEATURE_PAIRS;

/* The groups of rows that a block sums. */
struct Stretch {
    const double2 *first;
    int groups, group_size;
    int outputs, output_size;
};

DEVICE Stretch stretch_of(const Work *work, int64_t chunk, int split) {
    const Network *network = &work->fit.network;
    int groups = (int)pieces(rows_in_chunk(work, work->fit.state, chunk), GROUP_ROWS);
    int share = (groups + work->normal.splits - 1) / work->normal.splits;
    int group_size = (int)factor_features(network) * FEATURE_PAIRS;
    return Stretch{(const double2 *)work->pass.factors + (int64_t)split * share * group_size,
                   min(share, groups - split * share), group_size, network->outputs,
                   factor_stride(network) * FEATURE_PAIRS};
}

/* A task's first 16 TALL rows and 8 WIDE columns. */
template <int TALL, int WIDE> struct TaskSums {
    Pair down[2 * TALL], across[WIDE];
    double sums[TALL][WIDE][4];

    __device__ __forceinline__ explicit TaskSums(const PairTask *task) : sums() {
        int g = threadIdx.x % 32 / 4;
#pragma unroll
        for (int m = 0; m < 2 * TALL; m++)
            down[m] = pair_offsets(task->down[8 * m + g]);
#pragma unroll
        for (int n = 0; n < WIDE; n++)
            across[n] = pair_offsets(task->across[8 * n + g]);
    }

    __device__ __forceinline__ void add_group(const double2 *group, Stretch stretch) {
        double2 u[2 * TALL] = {};
#pragma unroll
        for (int m = 0; m < 2 * TALL; m++)
            add_pair_value(&u[m], group, down[m]);
#pragma unroll 1
        for (int k = 1; k < stretch.outputs; k++) {
#pragma unroll
            for (int m = 0; m < 2 * TALL; m++)
                add_pair_value(&u[m], group + k * stretch.output_size, down[m]);
        }
#pragma unroll
        for (int n = 0; n < WIDE; n++) {
            double2 v = {0, 0};
            add_pair_value(&v, group, across[n]);
#pragma unroll
            for (int m = 0; m < TALL; m++)
                warp_multiply(sums[m][n], u[2 * m], u[2 * m + 1], v);
        }
    }

    /* Calls visit(row, column, the sum there, the sum in the next column). */
    template <typename Visit> __device__ __forceinline__ void for_cells(Visit visit) const {
#pragma unroll
        for (int cell = 0; cell < 2 * TALL * WIDE; cell++) {
            const double *pair = sums[cell / 2 / WIDE][cell / 2 % WIDE] + cell % 2 * 2;
            visit(cell / 2 / WIDE * 16 + cell % 2 * 8 + threadIdx.x % 32 / 4,
                  cell / 2 % WIDE * 8 + 2 * (threadIdx.x % 4), pair[0], pair[1]);
        }
    }
};

/* Calls visit(group) for each of the stretch's groups, which the block's first `threads` threads
 * copy into shared memory two stages ahead. */
template <typename Visit>
DEVICE void for_staged_groups(Stretch stretch, double2 *stages, int threads, Visit visit) {
    int depth = STAGE_SIZE / stretch.group_size;
    auto start = [=](int first, int stage) {
        const double2 *from = stretch.first + (int64_t)first * stretch.group_size;
        int count = min(depth, stretch.groups - first) * stretch.group_size;
#pragma unroll 1
        for (int i = threadIdx.x; i < count; i += threads)
            start_wide_copy(stages + stage * STAGE_SIZE + i, from + i);
        close_copy_batch();
    };
    start(0, 0);
    start(depth, 1);
#pragma unroll 1
    for (int first = 0, stage = 0; first < stretch.groups; first += depth) {
        finish_older_copies();
        sync_threads_among(threads);
        start(first + 2 * depth, (stage + 2) % STAGES);
        const double2 *group = stages + stage * STAGE_SIZE;
#pragma unroll 1
        for (int left = min(depth, stretch.groups - first); left > 0; left--) {
            visit(group);
            group += stretch.group_size;
        }
        stage = (stage + 1) % STAGES;
    }
}

/* What a warp is to do. */
struct Assignment {
    const Work *work;
    double2 *stages;
    int task, split;
    int64_t chunk;
    bool adds; /* to what earlier chunks left */
};

template <bool STAGED, int TALL, int WIDE> DEVICE void multiply_task(Assignment given) {
    const NormalPlan *plan = &given.work->normal;
    const PairTask *task = &plan->tasks[given.task];
    TaskSums<TALL, WIDE> sums(task);
    if (!await_turn(given.work, OP_NORMAL_MATRIX))
        return;
    Stretch stretch = stretch_of(given.work, given.chunk, given.split);
    if (STAGED) {
        int warps = min(PAIR_WARPS, plan->task_count - given.task / PAIR_WARPS * PAIR_WARPS);
        for_staged_groups(stretch, given.stages, 32 * warps,
                          [&](const double2 *group) { sums.add_group(group, stretch); });
    } else {
#pragma unroll 1
        for (int group = 0; group < stretch.groups; group++)
            sums.add_group(opaque(stretch.first + (int64_t)group * stretch.group_size), stretch);
    }
    double *out =
        plan->partials + ((int64_t)given.split * plan->task_count + given.task) * TASK_SIZE;
    sums.for_cells([=](int row, int column, double left, double right) {
        double2 *cells = (double2 *)(out + row * TASK_COLUMNS + column);
        double2 before = given.adds ? *cells : double2{0, 0};
        *cells = double2{before.x + left, before.y + right};
    });
}

template <bool STAGED, int TALL> DEVICE void multiply_of_height(Assignment given) {
    int width = task_width(&given.work->normal.tasks[given.task]);
    if (width <= 2)
        multiply_task<STAGED, TALL, 2>(given);
    else if (width == 3)
        multiply_task<STAGED, TALL, 3>(given);
    else if (width == 4 || !STAGED)
        multiply_task<STAGED, TALL, 4>(given);
    else if constexpr (STAGED)
        multiply_task<STAGED, TALL, 5>(given);
}

template <bool STAGED>
static __global__ void __launch_bounds__(32 * PAIR_WARPS, RESIDENT_BLOCKS)
    pairs_kernel(Works works, int64_t chunk, bool adds) {
    const Work *work = fetch_work(works);
    const NormalPlan *plan = &work->normal;
    Assignment given = {work,
                        (double2 *)(dynamic_shared_memory() + works.size),
                        (int)(blockIdx.x / plan->splits * PAIR_WARPS + threadIdx.x / 32),
                        (int)(blockIdx.x % plan->splits),
                        chunk,
                        adds};
    if (given.task >= plan->task_count || plan->staged != STAGED)
        follow_previous_kernel();
    else if (task_height(&plan->tasks[given.task]) == 1)
        multiply_of_height<STAGED, 1>(given);
    else
        multiply_of_height<STAGED, 2>(given);
}

/* Adds up the splits, into the packed matrix. */
static __global__ void __launch_bounds__(SUM_THREADS) sum_splits_kernel(Works works) {
    const Work *work = fetch_work(works);
    const NormalPlan *plan = &work->normal;
    ColumnShare share = column_share(plan->splits);
    int64_t cell = sum_column(share);
    int64_t cells = (int64_t)plan->task_count * TASK_SIZE;
    int64_t entry = cell < cells ? task_entry(&plan->tasks[cell / TASK_SIZE],
                                              cell % TASK_SIZE / TASK_COLUMNS, cell % TASK_COLUMNS)
                                 : -1;
    bool applies = await_turn(work, OP_NORMAL_MATRIX);
    double total;
    if (sum_parts(entry < 0 ? nullptr : plan->partials + cell, cells, share, false, &total) &&
        applies)
        work->fit.matrix[entry] = total;
}

void load_normal(Gpu *gpu) {
    load_kernel(gpu, pairs_kernel<false>);
    load_kernel(gpu, pairs_kernel<true>);
    load_kernel(gpu, sum_splits_kernel);
}

/* One wave of blocks where rows are few, since every split's sums must be written and read. Where
 * they are many, several waves, so that the last one matters little. */
static void plan_splits(const Gpu *gpu, const Work *work, NormalPlan *plan) {
    int64_t rows = smaller(usual_matrix_rows(&work->fit), work->pass.chunk_rows);
    plan->groups = (int)larger(1, pieces(plan->task_count, PAIR_WARPS));
    int resident = RESIDENT_BLOCKS * gpu->processors;
    int64_t one_wave = resident / plan->groups;
    int64_t many_waves = smaller(6 * resident / plan->groups, rows / 1024);
    int64_t splits = many_waves > 2 * one_wave ? many_waves : one_wave;
    int least_rows = work->fit.crowded ? CROWDED_ROWS : 4 * GROUP_ROWS;
    plan->splits = (int)larger(1, smaller(splits, rows / least_rows));
}

/* Loads from global memory need more registers, which leaves none for the widest tasks. */
static int most_columns(const NormalPlan *plan) {
    return plan->staged ? TASK_COLUMNS : 32;
}

static void upload_tasks(Gpu *gpu, const Work *work, const PairBlock *blocks) {
    Device *device = &gpu->backend.device;
    const NormalPlan *plan = &work->normal;
    PairTask *tasks = (PairTask *)calloc(plan->task_count + 1, sizeof *tasks);
    if (check_host_memory(gpu, tasks)) {
        list_pair_tasks(&work->fit, blocks, most_columns(plan), tasks);
        device->upload(device, plan->tasks, tasks, plan->task_count * sizeof *tasks);
        device->upload(device, plan->blocks, blocks, pair_block_count(&work->fit) * sizeof *blocks);
    }
    free(tasks);
}

void plan_normal(Gpu *gpu, Supply *supply, Work *work) {
    NormalPlan *plan = &work->normal;
    int count = pair_block_count(&work->fit);
    PairBlock *blocks = plan->host_blocks = (PairBlock *)calloc(count, sizeof *blocks);
    if (!check_host_memory(gpu, blocks))
        return;
    pair_blocks(&work->fit, blocks);
    /* Four tasks use few of a wider network's features. A lone fit finds those in the L2 cache, and
     * gains nothing by staging them all. */
    plan->staged =
        factor_features(&work->fit.network) <= MOST_STAGED_FEATURES / (work->fit.crowded ? 1 : 2);
    int64_t tasks = list_pair_tasks(&work->fit, blocks, most_columns(plan), nullptr);
    plan->task_count = (int)smaller(tasks, INT32_MAX); /* only in a plan too large to be run */
    plan_splits(gpu, work, plan);
    plan->blocks = take<PairBlock>(supply, count);
    plan->tasks = take<PairTask>(supply, tasks);
    plan->partials = supply_vector(supply, plan->splits * tasks * TASK_SIZE);
    if (supply->device)
        upload_tasks(gpu, work, blocks);
    plan_library_blocks(gpu, supply, work);
}

static void launch_pairs(FitSet *set, bool staged, int64_t chunk, bool adds) {
    int64_t blocks = greatest(set, [=](const Work *work) {
        return work->normal.staged == staged ? work->normal.groups * work->normal.splits : 0;
    });
    size_t shared =
        set->device.size * sizeof(double) + staged * sizeof(double2[STAGES][STAGE_SIZE]);
    launch(set->gpu, staged ? pairs_kernel<true> : pairs_kernel<false>,
           Grid{blocks, set->active_count, 32 * PAIR_WARPS, shared}, set->device, chunk, adds);
}

static void add_chunks(FitSet *set, bool adds) {
    int64_t chunks = greatest(set, [=](const Work *work) {
        const FitState *state = &set->states[work - set->host];
        return pieces(matrix_rows(&work->fit, state).rows.count, work->pass.chunk_rows);
    });
    for (int64_t chunk = 0; chunk < larger(chunks, 1); chunk++, adds = true) {
        run_factors(set, chunk);
        launch_pairs(set, true, chunk, adds);
        launch_pairs(set, false, chunk, adds);
        for (int f = 0; f < set->count; f++)
            if (set->host[f].normal.operands &&
                operation_applies(OP_NORMAL_MATRIX, &set->states[f]))
                multiply_library_blocks(set->gpu, &set->host[f],
                                        rows_in_chunk(&set->host[f], &set->states[f], chunk), adds);
    }
}

void run_normal_matrix(FitSet *set) {
    Route route = set->host->fit.system == SYSTEM_NORMAL ? TRAINING_ROWS : NO_ROWS;
    for (Leg leg = leg_before(set, OP_NORMAL_MATRIX, route); next_leg(&leg);)
        add_chunks(leg.set, leg.number > 1);
    int64_t blocks = greatest(set, [](const Work *work) {
        const NormalPlan *plan = &work->normal;
        return pieces((int64_t)plan->task_count * TASK_SIZE, 1 << column_share(plan->splits).shift);
    });
    launch_set(set, sum_splits_kernel, blocks, SUM_THREADS);
}
