/* Passes over wide networks, a layer at a time. A fused pass reads all the weights and adds to all
 * their sums for every 32 rows, which leaves a wide network an eighth of the GPU's arithmetic. */
#include "kernels/cuda/layered_team.cuh"
#include "kernels/cuda/pass_plan.cuh"

#include "kernels/cuda/drawn.cuh"
#include "kernels/pass.h"

constexpr int64_t MOST_TILE_ROWS = 1 << 15;
/* Keeps a tile's features from meeting in the same banks of memory. */
constexpr int TILE_PADDING = 32;
/* See queue_outer. The parts divide a block's rows. */
constexpr int MOST_PARTS = 16, ALL_SUMS = 1 << 22;

/* A block's sums over its rows: of the score, or the first of a survey's norms. */
using RowSums = Score;

TEAM void walk(const Tile *tile, const Work *work, Operation operation, const Rows *rows,
               Batch batch, RowSums *sums) {
    const Fit *fit = &work->fit;
    pass_prepare(tile, &fit->network);
    if (operation == OP_SCORE || operation == OP_EVALUATE) {
        pass_load(tile, &fit->network, fit->trial, rows, batch);
        pass_score(tile, fit, sums);
        if (operation == OP_EVALUATE && rows == &fit->train)
            pass_descend(tile, fit, work->pass.partials);
    } else {
        pass_summed(tile, fit, operation, rows, batch, work->pass.partials, &sums->loss);
    }
    if (operation == OP_SURVEY)
        keep_drawn(tile, &work->pass, batch);
}

PORTABLE const Rows *leg_rows(const Fit *fit) {
    return fit->validation.count ? &fit->validation : &fit->train;
}

PORTABLE Tile tile_from(const Work *work, int64_t row, int rows) {
    return tile_over(work->layered.tile + row, &work->fit.network, rows, work->layered.stride);
}

static __global__ void __launch_bounds__(SLICE_THREADS, 2)
    phase_kernel(Works works, Operation operation, int phase) {
    const Work *work = fetch_work(works);
    follow_previous_kernel();
    const Rows *rows = leg_rows(&work->fit);
    Selection selection = select_all(*rows);
    int64_t first = SLICE_ROWS * (int64_t)blockIdx.x;
    Phased phased = {};
    phased.tile = tile_from(work, first, SLICE_ROWS);
    phased.own = phase;
    RowSums sums = {0, 0};
    walk(&phased.tile, work, operation, rows, batch_at(&selection, first, SLICE_ROWS), &sums);
    if (threadIdx.x < SLICE_ROWS) {
        RowSums *total = &work->layered.row_sums[blockIdx.x];
        add_if(threadIdx.x == 0, &total->loss, warp_sum(sums.loss, 32));
        add_if(threadIdx.x == 0, &total->error, warp_sum(sums.error, 32));
    }
}

/* Moves the blocks' sums to `to`. A warp takes each of their numbers. */
static __global__ void fold_kernel(double *row_sums, int blocks, double *to) {
    follow_previous_kernel();
    double sum = 0;
    for (int block = (int)(threadIdx.x % 32); block < blocks; block += 32) {
        sum += row_sums[2 * block + threadIdx.x / 32];
        row_sums[2 * block + threadIdx.x / 32] = 0;
    }
    sum = warp_sum(sum, 32);
    add_if(threadIdx.x % 32 == 0, to + threadIdx.x / 32, sum);
}

static void launch_phase(const Phased *phased) {
    launch_set((FitSet *)phased->set, phase_kernel, phased->tile.rows / SLICE_ROWS, SLICE_THREADS,
               phased->operation, phased->phase);
}

/* Without `launch`, it only has cuBLAS load what it will need. */
static void queue_pass(FitSet *set, Operation operation, const Rows *rows,
                       void (*launch)(const Phased *)) {
    const Work *work = set->host;
    int count = (int)pieces(smaller(rows->count, work->legs.rows), SLICE_ROWS) * SLICE_ROWS;
    Phased phased = {tile_from(work, 0, count), 0, 0, false, launch, set, operation};
    RowSums unused = {0, 0};
    walk(&phased.tile, work, operation, rows, Batch{}, &unused);
    end_phase(&phased.tile);
}

void run_layered(FitSet *leg, Operation operation) {
    const Work *work = leg->host;
    const Rows *rows = leg_rows(&work->fit);
    if (rows->count == 0)
        return;
    queue_pass(leg, operation, rows, launch_phase);
    double *to = work->pass.partials + (operation == OP_SCORE ? 0 : work->fit.network.weights);
    if (operation == OP_SCORE || operation == OP_EVALUATE || operation == OP_SURVEY)
        launch(leg->gpu, fold_kernel, Grid{1, 1, 64, 0}, (double *)work->layered.row_sums,
               (int)pieces(rows->count, SLICE_ROWS), to + (rows == &work->fit.train ? 0 : 2));
}

/* A layered pass moves each layer's values through the main memory several times, and has many
 * launches. What it gains must also pay for cuBLAS's start within some hundred passes. */
int64_t layered_rows(const Gpu *gpu, const Fit *fit) {
    const double fused_share = 0.4, library_share = 1.5, bytes_a_second = 2.2e12, launches = 60;
    const Rates *rates = &gpu->backend.rates;
    const Network *network = &fit->network;
    double work = 3.0 * network->weights;
    double bytes = 24.0 * network->inputs + 90.0 * network->all_outputs;
    int64_t features = tile_features(network, fit->system);
    int64_t rows = smaller(MOST_TILE_ROWS, workspace_room(fit, 2 * FACTOR_WORKSPACE) / features);
    rows = smaller(rows, fit->train.count);
    /* A fused pass takes no less for too few rows to give each multiprocessor a tile. */
    double fused = (double)larger(rows, (int64_t)SLICE_ROWS * gpu->processors) * work /
                   (fused_share * rates->pass_rate);
    double layered =
        launches * rates->launch_seconds +
        (double)rows * (work / (library_share * rates->matrix_rate) + bytes / bytes_a_second);
    if (fit->crowded || rows == 0 || fused <= layered)
        return 0;
    return pieces(fit->train.count, SLICE_ROWS * pieces(fit->train.count, rows)) * SLICE_ROWS;
}

void plan_layered(Supply *supply, Work *work) {
    LayeredPlan *plan = &work->layered;
    int64_t slices = pieces(work->legs.rows, SLICE_ROWS);
    work->pass.parts = MOST_PARTS;
    while (work->pass.parts > 1 && (int64_t)work->pass.parts * work->pass.partial_size > ALL_SUMS)
        work->pass.parts /= 2;
    plan->stride = (int)slices * SLICE_ROWS + TILE_PADDING;
    plan->tile =
        supply_vector(supply, tile_features(&work->fit.network, work->fit.system) * plan->stride);
    plan->row_sums = take<RowSums>(supply, slices);
}

void load_layered(FitSet *set) {
    Gpu *gpu = set->gpu;
    Work *work = set->host;
    load_kernel(gpu, phase_kernel);
    load_kernel(gpu, fold_kernel);
    queue_pass(set, OP_EVALUATE, &work->fit.train, nullptr);
    gpu->backend.device.clear(&gpu->backend.device, work->pass.partials,
                              sizeof(double) * work->pass.parts * work->pass.partial_size);
}
