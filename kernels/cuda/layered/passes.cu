/* Passes over wide networks, a layer at a time. A fused pass reads all the weights and adds to all
 * their sums for every 32 rows, which leaves a wide network an eighth of the GPU's arithmetic. */
#include "kernels/cuda/layered/team.cuh"
#include "kernels/cuda/pass_plan.cuh"

#include "kernels/cuda/drawn.cuh"
#include "kernels/pass.h"

constexpr int64_t MOST_TILE_ROWS = 1 << 15;
/* Keeps a tile's features from meeting in the same banks of memory. */
constexpr int TILE_PADDING = 32;
constexpr int ALL_SUMS = 1 << 23; /* the most numbers in all parts' sums */

PORTABLE const Rows *training_rows(const Fit *fit, Operation operation) {
    return operation == OP_DUAL_MATRIX ? &fit->gathered : &fit->train;
}

PORTABLE int64_t validation_start(const Fit *fit, Operation operation) {
    return pieces(training_rows(fit, operation)->count, SLICE_ROWS) * SLICE_ROWS;
}

static int64_t rows_end(const Fit *fit, Operation operation) {
    return validation_start(fit, operation) + (is_scoring(operation) ? fit->validation.count : 0);
}

/* Each kind of pass has a kernel of its own, which keeps its code short. */
enum Kind { SCORING, DUAL_FACTORS, SUMMING };

/* The tile begins with `training` training rows. A survey adds its norms to the loss of `sums`. */
template <Kind KIND>
TEAM void walk(Tile *tile, const Work *work, Stint stint, const Rows *rows, Batch batch,
               int training, Score *sums) {
    const Fit *fit = &work->fit;
    double *sum = work->pass.parts ? work->pass.partials : result_of(fit, stint.operation);
    bool loads = stint.only_loads || !work->layered.holds_rows;
    if (loads)
        pass_prepare(tile, &fit->network);
    if (KIND == SCORING) {
        if (loads)
            pass_rows(tile, &fit->network, rows, batch);
        if (stint.only_loads)
            return;
        sweep_forward(tile, &fit->network, fit->trial);
        fetch_ahead(tile, tile->outputs, fit->network.outputs);
        fetch_ahead(tile, tile->residual, fit->network.outputs);
        pass_score(tile, fit, sums);
        tile->rows = training;
        if (stint.operation == OP_EVALUATE && training > 0)
            pass_descend(tile, fit, sum);
    } else if (KIND == DUAL_FACTORS) {
        Factors factors = factors_at(work, batch.first);
        pass_linearise(tile, fit, rows, batch);
        pass_dual_sides(tile, fit, batch);
        pass_factors(tile, fit, &factors);
    } else {
        pass_summed(tile, fit, stint.operation, rows, batch, sum, &sums->loss);
        if (stint.operation == OP_SURVEY)
            keep_drawn(tile, &work->pass, batch);
    }
}

PORTABLE Phased phased_from(const Work *work, int64_t row, int rows) {
    Phased phased = {};
    phased.tile =
        tile_over(work->layered.tile + row, &work->fit.network, rows, work->layered.stride);
    return phased;
}

template <Kind KIND>
static __global__ void __launch_bounds__(SLICE_THREADS, 2)
    phase_kernel(Works works, Stint stint, int phase) {
#ifdef __CUDA_ARCH__ /* the host's team is another */
    const Work *work = fetch_work(works, 0);
    const Fit *fit = &work->fit;
    int64_t row = SLICE_ROWS * (int64_t)blockIdx.x;
    int64_t beyond = stint.first + row - validation_start(fit, stint.operation);
    const Rows *rows = beyond < 0 ? training_rows(fit, stint.operation) : &fit->validation;
    Selection selection = select_all(*rows);
    Batch batch = batch_at(&selection, beyond < 0 ? stint.first + row : beyond, SLICE_ROWS);
    Phased phased = phased_from(work, row, SLICE_ROWS);
    phased.own = phase;
    follow_previous_kernel();
    prefetch_start(fit->spread, fit->network.outputs);
    if (KIND == DUAL_FACTORS && !Gate{OP_DUAL_MATRIX, fit->state}.is_open())
        return;
    Score sums = {0, 0};
    walk<KIND>(&phased.tile, work, stint, rows, batch, beyond < 0 ? SLICE_ROWS : 0, &sums);
    if (threadIdx.x < SLICE_ROWS && blockIdx.y == 0) {
        Scores *totals = &work->layered.row_sums[blockIdx.x];
        Score *total = beyond < 0 ? &totals->train : &totals->validation;
        add_if(threadIdx.x == 0, &total->loss, warp_sum(sums.loss, 32));
        add_if(threadIdx.x == 0, &total->error, warp_sum(sums.error, 32));
    }
#endif
}

struct Walker {
    decltype(&walk<SCORING>) on_host;
    decltype(&phase_kernel<SCORING>) kernel;
};

static Walker walker_for(Operation operation) {
    if (is_scoring(operation))
        return Walker{walk<SCORING>, phase_kernel<SCORING>};
    if (operation == OP_DUAL_MATRIX)
        return Walker{walk<DUAL_FACTORS>, phase_kernel<DUAL_FACTORS>};
    return Walker{walk<SUMMING>, phase_kernel<SUMMING>};
}

/* Raw rows are scaled in the phase that loads them, and so by the same block. */
void launch_phase(const Phased *phased) {
    const FitSet *set = phased->set;
    const Fit *fit = &set->host->fit;
    Operation operation = phased->stint.operation;
    int64_t helpers = smaller(pieces(phased->loaded, (int64_t)LOADS * SLICE_FEATURES),
                              2 * (int64_t)set->gpu->processors / phased->slices);
    if (helpers < 1 || training_rows(fit, operation)->raw || fit->validation.raw)
        helpers = 1;
    launch(set->gpu, walker_for(operation).kernel,
           Grid{phased->slices, (int)helpers, SLICE_THREADS, set->device.size * sizeof(double)},
           set->device, phased->stint, phased->phase);
}

/* From the stint's first row to `end`, a tile at a time. */
static void queue_rows(FitSet *set, Stint stint, int64_t end) {
    const Work *work = set->host;
    Delivery delivery = {
        work->pass.parts, work->pass.partial_size, {stint.operation, work->fit.state}};
    for (; stint.first < end; stint.first += work->layered.rows) {
        int slices = (int)pieces(smaller(work->layered.rows, end - stint.first), SLICE_ROWS);
        int64_t training = validation_start(&work->fit, stint.operation) - stint.first;
        Outer outers[MAX_LAYERS];
        Phased phased = phased_from(work, 0, slices * SLICE_ROWS);
        phased.slices = slices;
        phased.set = set;
        phased.stint = stint;
        phased.outers = outers;
        Score unused = {0, 0};
        walker_for(stint.operation)
            .on_host(&phased.tile, work, stint, training_rows(&work->fit, stint.operation), Batch{},
                     (int)larger(0, smaller(training, phased.tile.rows)), &unused);
        end_phase(&phased.tile);
        launch_outers(set->gpu, &phased.tile, outers, phased.outer_count, delivery);
    }
}

void run_layered(FitSet *set, Operation operation, int64_t chunk) {
    int64_t end = rows_end(&set->host->fit, operation);
    if (operation == OP_SURVEY)
        end = smaller(end, (chunk + 1) * SURVEY_ROWS);
    queue_rows(set, Stint{operation, chunk * SURVEY_ROWS, false}, end);
}

constexpr double BYTES_A_SECOND = 2.2e12;

/* Multiply-adds for a row's gradient. */
static double row_work(const Network *network) {
    return 3.0 * network->weights - (network->inputs + 1.0) * network->layer[0].outputs;
}

/* The direct solvers' passes have no sums for the weights. */
static bool sums_weights(const Fit *fit) {
    return fit->system >= SYSTEM_SAMPLED;
}

/* The multiprocessors take a slice each at a time, and wait for its inputs. */
static double fused_seconds(const Gpu *gpu, const Fit *fit, int64_t rows) {
    const Rates *rates = &gpu->backend.rates;
    const Network *network = &fit->network;
    int64_t slices = pieces(rows, SLICE_ROWS), turn = (int64_t)SLICE_ROWS * gpu->processors;
    double sums =
        sums_weights(fit) ? (double)smaller(slices, gpu->processors) * network->weights : 0;
    return 1.5 * rates->launch_seconds + 2 * sizeof(double) * sums / BYTES_A_SECOND +
           (double)(pieces(rows, turn) * turn) * (row_work(network) + 25.0 * network->inputs) /
               (0.7 * rates->pass_rate);
}

/* Each layer's values go through the main memory several times, and each has several launches. */
static double layered_seconds(const Gpu *gpu, const Fit *fit, int64_t rows, bool holds_rows) {
    const Rates *rates = &gpu->backend.rates;
    const Network *network = &fit->network;
    double launches = 1 + (sums_weights(fit) ? 1.2 : 2) * network->depth + 0.02 * network->outputs;
    double bytes = 2500 + (holds_rows ? 4.0 : 12.0) * network->inputs + 48.0 * network->all_outputs;
    return launches * rates->launch_seconds +
           (double)rows * (row_work(network) / (2 * rates->matrix_rate) + bytes / BYTES_A_SECOND);
}

void plan_layered(const Gpu *gpu, Supply *supply, Work *work) {
    const Fit *fit = &work->fit;
    LayeredPlan *plan = &work->layered;
    int64_t features = tile_features(&fit->network, fit->system);
    int64_t all = launch_rows(work, larger(rows_end(fit, OP_SCORE), fit->gathered.count));
    int64_t rows = smaller(MOST_TILE_ROWS, workspace_room(fit, 2 * FACTOR_WORKSPACE) / features);
    /* Validation rows share the training rows' tile only if they add little to it. */
    rows = smaller(rows, larger(3 * validation_start(fit, OP_SCORE) / 2, fit->gathered.count));
    /* Where a tile is mostly inputs, loading them only once is worth a taller one. */
    bool taller = fit->system == SYSTEM_NONE && features <= 2L * fit->network.inputs &&
                  all * features <= workspace_room(fit, 4 * FACTOR_WORKSPACE);
    rows = taller ? all : smaller(rows, all);
    bool whole = rows == all && !work->legs.rows, holds_rows = whole && fit->system == SYSTEM_NONE;
    if (fit->crowded || rows == 0 ||
        fused_seconds(gpu, fit, rows) <= layered_seconds(gpu, fit, rows, holds_rows))
        return;
    int64_t slices = pieces(all, SLICE_ROWS * pieces(all, rows));
    plan->slices = (int)slices;
    plan->rows = plan->slices * SLICE_ROWS;
    plan->stride = plan->rows + TILE_PADDING;
    plan->holds_rows = holds_rows;
    plan->tile = supply_vector(supply, features * plan->stride);
    plan->row_sums = take<Scores>(supply, slices);
    int64_t parts =
        smaller(outer_parts(gpu, &fit->network, (int)smaller(plan->rows, fit->train.count)),
                workspace_room(fit, ALL_SUMS) / work->pass.partial_size);
    work->pass.parts = parts > 1 ? (int)parts : !(whole && fit->train.count > 0);
}

void open_layered(FitSet *set) {
    for (Operation operation : {OP_SCORE, OP_DUAL_MATRIX, OP_GRADIENT})
        load_kernel(set->gpu, walker_for(operation).kernel);
    load_products(set->gpu);
    if (set->host->layered.holds_rows)
        queue_rows(set, Stint{OP_SCORE, 0, true}, rows_end(&set->host->fit, OP_SCORE));
}
