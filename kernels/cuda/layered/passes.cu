/* Passes over wide networks, a layer at a time. A fused pass reads all the weights and adds to all
 * their sums for every 32 rows, which leaves a wide network an eighth of the GPU's arithmetic. */
#include "kernels/cuda/layered/team.cuh"
#include "kernels/cuda/pass_plan.cuh"

#include "kernels/cuda/drawn.cuh"
#include "kernels/pass.h"

constexpr int64_t MOST_TILE_ROWS = 1 << 15;
/* Keeps a tile's features from meeting in the same banks of memory. */
constexpr int TILE_PADDING = 32;
/* Limits on Outer.parts. */
constexpr int MOST_PARTS = 64, PART_ROWS = 256, ALL_SUMS = 1 << 23;

/* A block's sums over its rows: of the score, or the first of a survey's norms. */
using RowSums = Score;

PORTABLE const Rows *rows_of(const Fit *fit, Stint stint) {
    return stint.validates ? &fit->validation : &fit->train;
}

TEAM void walk(const Tile *tile, const Work *work, Stint stint, Batch batch, RowSums *sums) {
    const Fit *fit = &work->fit;
    const Rows *rows = rows_of(fit, stint);
    pass_prepare(tile, &fit->network);
    if (stint.operation == OP_SCORE || stint.operation == OP_EVALUATE) {
        pass_load(tile, &fit->network, fit->trial, rows, batch);
        pass_score(tile, fit, sums);
        if (stint.operation == OP_EVALUATE && !stint.validates)
            pass_descend(tile, fit, work->pass.partials);
    } else {
        pass_summed(tile, fit, stint.operation, rows, batch, work->pass.partials, &sums->loss);
    }
    if (stint.operation == OP_SURVEY)
        keep_drawn(tile, &work->pass, batch);
}

PORTABLE Phased phased_from(const Work *work, int64_t row, int rows) {
    Phased phased = {};
    phased.tile =
        tile_over(work->layered.tile + row, &work->fit.network, rows, work->layered.stride);
    return phased;
}

static __global__ void __launch_bounds__(SLICE_THREADS, 2)
    phase_kernel(Works works, Stint stint, int phase) {
#ifdef __CUDA_ARCH__ /* the host's team is another */
    const Work *work = fetch_work(works, 0);
    follow_previous_kernel();
    Selection selection = select_all(*rows_of(&work->fit, stint));
    int64_t row = SLICE_ROWS * (int64_t)blockIdx.x;
    Phased phased = phased_from(work, row, SLICE_ROWS);
    phased.own = phase;
    RowSums sums = {0, 0};
    walk(&phased.tile, work, stint, batch_at(&selection, stint.first + row, SLICE_ROWS), &sums);
    if (threadIdx.x < SLICE_ROWS && blockIdx.y == 0) {
        RowSums *total = &work->layered.row_sums[blockIdx.x];
        add_if(threadIdx.x == 0, &total->loss, warp_sum(sums.loss, 32));
        add_if(threadIdx.x == 0, &total->error, warp_sum(sums.error, 32));
    }
#endif
}

/* Moves the blocks' sums to `to`. A warp takes each of their numbers. */
static __global__ void fold_kernel(double *row_sums, int blocks, double *to) {
    follow_previous_kernel();
    double sum = 0;
    row_sums += threadIdx.x / 32;
    for (int block = (int)(threadIdx.x % 32); block < blocks; block += 32)
        sum += row_sums[2 * block];
    for (int block = (int)(threadIdx.x % 32); block < blocks; block += 32)
        row_sums[2 * block] = 0;
    sum = warp_sum(sum, 32);
    add_if(threadIdx.x % 32 == 0, to + threadIdx.x / 32, sum);
}

/* Raw rows are scaled in the phase that loads them, and so by the same block. */
void launch_phase(const Phased *phased) {
    const FitSet *set = phased->set;
    int64_t slices = phased->tile.rows / SLICE_ROWS;
    int64_t helpers = smaller(pieces(phased->loaded, (int64_t)LOADS * SLICE_FEATURES),
                              2 * (int64_t)set->gpu->processors / slices);
    if (helpers < 1 || rows_of(&set->host->fit, phased->stint)->raw)
        helpers = 1;
    launch(set->gpu, phase_kernel,
           Grid{slices, (int)helpers, SLICE_THREADS, set->device.size * sizeof(double)},
           set->device, phased->stint, phased->phase);
}

/* From the stint's first row to `end`, a tile at a time. */
static void queue_rows(FitSet *set, Stint stint, int64_t end) {
    const Work *work = set->host;
    int64_t most = work->layered.rows, count = end - stint.first;
    if (count <= 0)
        return;
    for (; stint.first < end; stint.first += most) {
        int64_t slices = pieces(smaller(most, end - stint.first), SLICE_ROWS);
        Phased phased = phased_from(work, 0, (int)slices * SLICE_ROWS);
        phased.set = set;
        phased.stint = stint;
        RowSums unused = {0, 0};
        walk(&phased.tile, work, stint, Batch{}, &unused);
        end_phase(&phased.tile);
    }
    Operation operation = stint.operation;
    double *to = work->pass.partials + (operation == OP_SCORE ? 0 : work->fit.network.weights);
    if (operation == OP_SCORE || operation == OP_EVALUATE || operation == OP_SURVEY)
        launch(set->gpu, fold_kernel, Grid{1, 1, 64, 0}, (double *)work->layered.row_sums,
               (int)pieces(smaller(most, count), SLICE_ROWS), to + (stint.validates ? 2 : 0));
}

void run_layered(FitSet *set, Operation operation, int64_t chunk) {
    const Fit *fit = &set->host->fit;
    int64_t size = operation == OP_SURVEY ? SURVEY_ROWS : fit->train.count;
    queue_rows(set, Stint{operation, false, chunk * size},
               smaller((chunk + 1) * size, fit->train.count));
    if (operation == OP_SCORE || operation == OP_EVALUATE)
        queue_rows(set, Stint{operation, true, 0}, fit->validation.count);
}

/* A layered pass moves each layer's values through the main memory several times, and has many
 * launches. A fused one takes no less for too few rows to give each multiprocessor a tile. */
static bool is_quicker(const Gpu *gpu, const Fit *fit, double rows) {
    const double fused_share = 0.7, layered_share = 2, bytes_a_second = 2.2e12;
    const Rates *rates = &gpu->backend.rates;
    const Network *network = &fit->network;
    double work = 3.0 * network->weights - (network->inputs + 1.0) * network->layer[0].outputs;
    double more_bytes = 2500 + 12.0 * network->inputs + 48.0 * network->all_outputs;
    double fused =
        fmax(rows, SLICE_ROWS * gpu->processors) * work / (fused_share * rates->pass_rate);
    return fused >
           (2 + 2 * network->depth) * rates->launch_seconds +
               rows * (work / (layered_share * rates->matrix_rate) + more_bytes / bytes_a_second);
}

void plan_layered(const Gpu *gpu, Supply *supply, Work *work) {
    const Fit *fit = &work->fit;
    LayeredPlan *plan = &work->layered;
    int64_t features = tile_features(&fit->network, fit->system);
    int64_t all = launch_rows(work, fit->train.count);
    int64_t rows = smaller(MOST_TILE_ROWS, workspace_room(fit, 2 * FACTOR_WORKSPACE) / features);
    rows = smaller(rows, all);
    if (fit->crowded || rows == 0 || !is_quicker(gpu, fit, (double)rows))
        return;
    int64_t slices = pieces(all, SLICE_ROWS * pieces(all, rows));
    plan->rows = (int)slices * SLICE_ROWS;
    plan->stride = plan->rows + TILE_PADDING;
    plan->tile = supply_vector(supply, features * plan->stride);
    plan->row_sums = take<RowSums>(supply, slices);
    int64_t parts = workspace_room(fit, ALL_SUMS) / work->pass.partial_size;
    work->pass.parts = (int)larger(1, smaller(parts, smaller(MOST_PARTS, plan->rows / PART_ROWS)));
}

void load_layered(Gpu *gpu) {
    load_kernel(gpu, phase_kernel);
    load_kernel(gpu, fold_kernel);
    load_products(gpu);
}
