/* Passes over the rows. A block takes tile after tile through the whole network, in shared memory
 * unless the network is too wide, so a pass reads the data once and writes only its sums. */
#include "kernels/cuda/legs.cuh"
#include "kernels/cuda/partials.cuh"
#include "kernels/cuda/pass_plan.cuh"
#include "kernels/cuda/tile_products.cuh"

#include "kernels/cuda/drawn.cuh"
#include "kernels/pass.h"

struct Pass {
    const Work *work;
    Tile tile;
    double *sums; /* the block's own: shaped like the weights, then SCORE_ENTRIES more */
};

/* Fetches the block's Work, and returns false if that fit has no use for the block. */
template <bool ON_CHIP> DEVICE bool begin_pass(Works works, Pass *pass) {
    const Work *work = fetch_work(works);
    const PassPlan *plan = &work->pass;
    if (blockIdx.x >= plan->blocks || plan->on_chip != ON_CHIP) {
        follow_previous_kernel();
        return false;
    }
    double *memory = dynamic_shared_memory() + works.size;
    if (!ON_CHIP) {
        memory = plan->tiles + blockIdx.x * plan->tile_size;
        __builtin_assume(__isGlobal(memory));
        follow_previous_kernel(); /* which may be using the same tiles */
    }
    *pass = Pass{work, tile_over(memory, &work->fit.network, TILE_ROWS, TILE_STRIDE),
                 plan->partials + (int64_t)blockIdx.x * plan->partial_size};
    pass_prepare(&pass->tile, &work->fit.network);
    return true;
}

/* Calls visit(batch) for the block's tiles of the rows from `first` to `end`. */
template <typename Visit>
DEVICE void for_batches(const Pass &pass, const Selection &selection, int64_t first, int64_t end,
                        int turn, Visit visit) {
    int stride = TILE_ROWS * pass.work->pass.blocks;
    end = smaller(end, selection.rows.count);
#pragma unroll 1
    for (first += TILE_ROWS * turn; first < end; first += stride)
        visit(batch_at(&selection, first, TILE_ROWS));
}

/* The first warp has the tile's rows, and so their sums. */
DEVICE void add_row_sums(double *total, double value) {
    if (threadIdx.x < 32)
        add_if(team_leads(), total, warp_sum(value, 32));
}

DEVICE void keep_factors(const Pass &pass, int64_t row_in_chunk) {
    Factors factors = factors_at(pass.work, row_in_chunk);
    pass_factors(&pass.tile, &pass.work->fit, &factors);
}

/* What follows the score of a tile of training rows. */
enum Sequel { NOTHING, FACTORS, GRADIENT };

/* Validation tiles are dealt from the last block down, since the first have more training tiles. */
template <Sequel SEQUEL, bool ON_CHIP>
static __global__ void __launch_bounds__(32 * MOST_WARPS, RESIDENT_WARPS / MOST_WARPS)
    score_kernel(Works works, int64_t) {
    Pass pass;
    if (!begin_pass<ON_CHIP>(works, &pass))
        return;
    const Fit *fit = &pass.work->fit;
    /* In the block's own copy of the fit, so that any factors are the trial's. */
    if (team_leads())
        ((Fit *)fit)->weights = fit->trial;
    /* No kernel changes the rows, so the first tile comes in while the kernel before still runs. */
    Selection train = select_all(fit->train);
    bool loaded = TILE_ROWS * (int64_t)blockIdx.x < train.rows.count;
    if (loaded)
        pass_rows(&pass.tile, &fit->network, &train.rows,
                  batch_at(&train, TILE_ROWS * (int64_t)blockIdx.x, TILE_ROWS));
    follow_previous_kernel();
    prefetch_start(fit->trial, fit->network.weights);
    prefetch_start(fit->spread, fit->network.outputs);
    if (!operation_applies(OP_SCORE, fit->state))
        return;
#pragma unroll 1
    for (int part = 0; part < (fit->validation.count ? 2 : 1); part++) {
        Selection selection = select_all(part ? fit->validation : fit->train);
        int turn = part ? pass.work->pass.blocks - 1 - blockIdx.x : blockIdx.x;
        Score score = {0, 0};
        for_batches(pass, selection, 0, INT64_MAX, turn, [&](Batch batch) {
            if (!loaded)
                pass_rows(&pass.tile, &fit->network, &selection.rows, batch);
            loaded = false;
            sweep_forward(&pass.tile, &fit->network, fit->trial);
            pass_score(&pass.tile, fit, &score);
            if (SEQUEL == GRADIENT && part == 0)
                pass_descend(&pass.tile, fit, pass.sums);
            if (SEQUEL == FACTORS && part == 0 && pass.work->pass.keeps_trials) {
                pass_residuals(&pass.tile, fit, &selection.rows);
                keep_factors(pass, batch.first);
            }
        });
        double *sums = pass.sums + (SEQUEL == GRADIENT ? fit->network.weights : 0) + 2 * part;
        add_row_sums(sums, score.loss);
        add_row_sums(sums + 1, score.error);
    }
}

/* The outputs go to Fit.product. */
template <bool ON_CHIP>
static __global__ void __launch_bounds__(32 * MOST_WARPS, RESIDENT_WARPS / MOST_WARPS)
    predict_kernel(Works works, int64_t) {
    follow_previous_kernel();
    Pass pass;
    if (!begin_pass<ON_CHIP>(works, &pass))
        return;
    const Fit *fit = &pass.work->fit;
    Selection selection = select_all(fit->train);
    for_batches(pass, selection, 0, INT64_MAX, blockIdx.x, [&](Batch batch) {
        pass_load(&pass.tile, &fit->network, fit->weights, &selection.rows, batch);
        pass_predict(&pass.tile, &fit->network, batch, fit->product);
    });
}

/* The passes at the fit's weights. OP_NORMAL_MATRIX stands for the factors of either matrix. */
template <Operation OPERATION, bool ON_CHIP>
static __global__ void __launch_bounds__(32 * MOST_WARPS, RESIDENT_WARPS / MOST_WARPS)
    linearised_kernel(Works works, int64_t chunk) {
    Pass pass;
    if (!begin_pass<ON_CHIP>(works, &pass))
        return;
    const Fit *fit = &pass.work->fit;
    int64_t size = OPERATION == OP_NORMAL_MATRIX ? pass.work->pass.chunk_rows
                   : OPERATION == OP_SURVEY      ? SURVEY_ROWS
                                                 : INT64_MAX;
    if (!await_turn(pass.work, OPERATION) ||
        (OPERATION == OP_NORMAL_MATRIX && pass.work->pass.keeps_trials))
        return;
    Selection selection =
        OPERATION == OP_NORMAL_MATRIX || (OPERATION == OP_BEND && fit->system == SYSTEM_DUAL)
            ? matrix_rows(fit, fit->state)
            : select_all(fit->train);
    double norms = 0;
    for_batches(pass, selection, chunk * size, (chunk + 1) * size, blockIdx.x, [&](Batch batch) {
        if (OPERATION != OP_NORMAL_MATRIX) {
            pass_summed(&pass.tile, fit, OPERATION, &selection.rows, batch, pass.sums, &norms);
            if (OPERATION == OP_SURVEY)
                keep_drawn(&pass.tile, &pass.work->pass, batch);
            return;
        }
        pass_linearise(&pass.tile, fit, &selection.rows, batch);
        if (fit->system == SYSTEM_DUAL)
            pass_dual_sides(&pass.tile, fit, batch);
        keep_factors(pass, batch.first - chunk * size);
    });
    if (OPERATION == OP_SURVEY)
        add_row_sums(pass.sums + fit->network.weights, norms);
}

PORTABLE int weight_sums(const Fit *fit, Operation operation) {
    bool none = operation == OP_SCORE || (operation == OP_BEND && fit->system == SYSTEM_DUAL);
    return none ? 0 : fit->network.weights;
}

PORTABLE int row_sums(Operation operation) {
    return is_scoring(operation) ? (int)SCORE_ENTRIES : (int)(operation == OP_SURVEY);
}

/* Columns of partial sums, and the first entry of the result that they are for. */
struct Partials {
    double *first;
    int columns, parts, stride, entry;

    __host__ __device__ int blocks() const {
        return parts ? (int)pieces(columns, 1 << column_share(parts).shift) : 0;
    }
};

/* A layered pass keeps its rows' sums apart from the others. */
PORTABLE Partials partials_of(const Work *work, Operation operation, bool apart) {
    const LayeredPlan *layered = &work->layered;
    int weights = weight_sums(&work->fit, operation);
    if (apart)
        return Partials{(double *)layered->row_sums, row_sums(operation), layered->slices,
                        SCORE_ENTRIES, weights};
    return Partials{work->pass.partials, weights + (layered->rows ? 0 : row_sums(operation)),
                    work->pass.parts, work->pass.partial_size, 0};
}

static __global__ void __launch_bounds__(SUM_THREADS) sum_kernel(Works works, Operation operation) {
    const Work *work = fetch_work(works);
    bool apart = work->layered.rows && row_sums(operation) && blockIdx.x == gridDim.x - 1;
    Partials partials = partials_of(work, operation, apart);
    ColumnShare share = column_share(partials.parts);
    int64_t p = sum_column(share) - (apart ? (int64_t)blockIdx.x << share.shift : 0);
    double *first = p < partials.columns ? partials.first + p : nullptr;
    double *result = result_of(&work->fit, operation) + partials.entry;
    bool applies = await_turn(work, operation);
    double total;
    if (sum_parts(first, partials.stride, share, true, &total) && applies)
        result[p] = total;
}

/* A pass's two forms: with tiles in global memory, and in shared memory. */
struct PassKernel {
    void (*form[2])(Works, int64_t chunk);
};

template <Operation OPERATION> static PassKernel linearised() {
    return PassKernel{{linearised_kernel<OPERATION, false>, linearised_kernel<OPERATION, true>}};
}

template <Sequel SEQUEL> static PassKernel scoring() {
    return PassKernel{{score_kernel<SEQUEL, false>, score_kernel<SEQUEL, true>}};
}

static const PassKernel PREDICT_KERNEL = {{predict_kernel<false>, predict_kernel<true>}};

static PassKernel kernel_for(Operation operation) {
    switch (operation) {
    case OP_GRADIENT:
        return linearised<OP_GRADIENT>();
    case OP_SURVEY:
        return linearised<OP_SURVEY>();
    case OP_DIAGONAL:
        return linearised<OP_DIAGONAL>();
    case OP_PRODUCT:
        return linearised<OP_PRODUCT>();
    case OP_BEND:
        return linearised<OP_BEND>();
    case OP_NORMAL_MATRIX:
        return linearised<OP_NORMAL_MATRIX>();
    case OP_PROBE:
        return linearised<OP_PROBE>();
    case OP_EVALUATE:
        return scoring<GRADIENT>();
    default:
        return scoring<NOTHING>();
    }
}

static void load_pass(Gpu *gpu, PassKernel kernel) {
    load_kernel(gpu, kernel.form[0]);
    load_kernel(gpu, kernel.form[1]);
    check(gpu, cudaFuncSetAttribute(kernel.form[1], cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    (int)gpu->block_shared - STATIC_SHARED));
}

void load_passes(Gpu *gpu) {
    load_pass(gpu, PREDICT_KERNEL);
    load_pass(gpu, scoring<FACTORS>());
    const Operation operations[] = {OP_GRADIENT,      OP_SURVEY, OP_DIAGONAL, OP_PRODUCT, OP_BEND,
                                    OP_NORMAL_MATRIX, OP_SCORE,  OP_PROBE,    OP_EVALUATE};
    for (Operation operation : operations)
        load_pass(gpu, kernel_for(operation));
}

/* Launches each form that some fit needs. */
static void launch_pass(FitSet *set, PassKernel kernel, int64_t chunk) {
    for (int on_chip = 0; on_chip < 2; on_chip++) {
        auto most = [=](auto measure) {
            return greatest(set, [=](const Work *work) {
                return work->pass.on_chip == on_chip ? measure(&work->pass) : 0;
            });
        };
        int64_t tile = on_chip * most([](const PassPlan *plan) { return plan->tile_size; });
        Grid grid = {most([](const PassPlan *plan) { return plan->blocks; }), set->active_count,
                     32 * (int)most([](const PassPlan *plan) { return plan->warps; }),
                     (set->device.size + tile) * sizeof(double)};
        launch(set->gpu, kernel.form[on_chip], grid, set->device, chunk);
    }
}

void run_factors(FitSet *set, int64_t chunk) {
    const Work *first = set->host;
    /* Each output has its own launches, and each of those goes through the loop over them all. */
    if (first->layered.rows && first->fit.system == SYSTEM_DUAL &&
        first->fit.network.outputs <= MOST_SWEEPS)
        run_layered(set, OP_DUAL_MATRIX, 0);
    else if (greatest(set, [](const Work *work) { return !work->pass.keeps_trials; }))
        launch_pass(set, kernel_for(OP_NORMAL_MATRIX), chunk);
}

static Route route_of(const FitSet *set, Operation operation) {
    if (is_scoring(operation))
        return ALL_ROWS;
    return operation == OP_BEND && set->host->fit.system == SYSTEM_DUAL ? NO_ROWS : TRAINING_ROWS;
}

static void launch_leg(const Leg *leg, Operation operation, int64_t chunk) {
    bool keeps = operation == OP_SCORE &&
                 greatest(leg->set, [](const Work *work) { return work->pass.keeps_trials; });
    if (leg->set->host->layered.rows && route_of(leg->set, operation) != NO_ROWS)
        run_layered(leg->set, operation, chunk);
    else
        launch_pass(leg->set, keeps ? scoring<FACTORS>() : kernel_for(operation), chunk);
}

static void run_survey(const Leg *leg, int64_t *turn) {
    int64_t rows = greatest(leg->set, [](const Work *work) { return work->fit.train.count; });
    for (int64_t chunk = 0; chunk == 0 || chunk * SURVEY_ROWS < rows; chunk++) {
        clear_drawn(leg->set);
        launch_leg(leg, OP_SURVEY, chunk);
        collect_drawn(leg->set, chunk, (*turn)++, leg->first);
    }
}

void run_pass(FitSet *set, Operation operation) {
    int64_t turn = 0;
    for (Leg leg = leg_before(set, operation, route_of(set, operation)); next_leg(&leg);) {
        if (operation == OP_SURVEY)
            run_survey(&leg, &turn);
        else
            launch_leg(&leg, operation, 0);
    }
    int64_t blocks = greatest(set, [=](const Work *work) {
        return partials_of(work, operation, false).blocks() +
               partials_of(work, operation, true).blocks();
    });
    launch_set(set, sum_kernel, blocks, SUM_THREADS, operation);
}

marq_status predict(Backend *backend, const Network *network, const double *weights,
                    const double *inputs, int64_t count, double *outputs, Error *error) {
    Gpu *gpu = (Gpu *)backend;
    Device *device = &backend->device;
    int held = device->mark(device);
    int64_t chunk = larger(1, FACTOR_WORKSPACE / (network->inputs + network->outputs));
    Supply supply = {device, 0, nullptr};
    Work work = {};
    Fit *fit = &work.fit;
    fit->network = *network;
    fit->train.count = smaller(chunk, count);
    double *rows = supply_vector(&supply, fit->train.count * network->inputs);
    fit->train.inputs = rows;
    fit->product = supply_vector(&supply, fit->train.count * network->outputs);
    fit->weights = supply_vector(&supply, network->weights);
    plan_tile_memory(gpu, &supply, &work);
    Work *placed = take<Work>(&supply, 1);
    int slot = 0;
    FitSet set = {};
    set.gpu = gpu;
    set.host = &work;
    set.active = &slot;
    set.active_count = 1;
    set.device = Works{placed, nullptr, (int)work_size(&work)};
    device->upload(device, fit->weights, weights, sizeof(double) * network->weights);
    for (int64_t first = 0; first < count; first += chunk) {
        fit->train.count = smaller(chunk, count - first);
        size_t column = sizeof(double) * fit->train.count;
        device->upload(device, placed, &work, sizeof work);
        device->upload(device, rows, inputs + first * network->inputs, column * network->inputs);
        launch_pass(&set, PREDICT_KERNEL, 0);
        device->download(device, outputs + first * network->outputs, fit->product,
                         column * network->outputs);
    }
    device->release(device, held);
    return gpu_status(gpu, error);
}
