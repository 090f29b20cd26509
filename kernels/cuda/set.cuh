/* A set of fits on the GPU. A kernel takes the whole set, a fit to each blockIdx.y, and a block
 * leaves at once if its fit has no use for it. A fit's plan depends on its own shape alone. */
#ifndef MARQ_CUDA_SET_CUH
#define MARQ_CUDA_SET_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/pair_tasks.cuh"

/* Factors are stored [group][feature][row of the group], so that a warp's loads are contiguous. */
constexpr int GROUP_ROWS = 8;

struct PassPlan {
    int blocks, warps;
    int64_t tile_size; /* doubles */
    bool on_chip;      /* tiles are in shared memory, and not in `tiles` */
    double *tiles;
    int partial_size; /* each block has its own sums, which are 0 between operations */
    int parts; /* of those. Layered passes have fewer, or none if they store the result at once */
    double *partials;
    int64_t chunk_rows; /* whose factors are held at once */
    double *factors;
    bool keeps_trials; /* scoring a trial leaves its factors, ready for J'J */
    double *drawn;     /* a survey's sample weights, for a chunk of rows */
    int *drawn_counts; /* for each segment of the chunk */
    int64_t *sampled;  /* before an even chunk, and before an odd one */
};

struct NormalPlan {
    PairBlock *blocks;
    PairTask *tasks;
    int task_count;
    int groups, splits; /* a thread block takes a group of the tasks and a split of the rows */
    double *partials;   /* [split][task][row][column] */
    bool staged;        /* the factors go through shared memory */

    PairBlock *host_blocks;

    /* For the blocks that cuBLAS multiplies, if there are any. */
    int64_t operand_size;
    double *operands;
};

struct SolvePlan {
    int tiles;                   /* along a side */
    double *factor;              /* column-major and padded to whole tiles; see cholesky.cuh */
    unsigned *done;              /* for each tile, the launch that last finished it */
    unsigned long long *tickets; /* of launches that only solve, and of those that factor too */
    ulonglong2 *mail;            /* the forward substitution's result, then the backward one's */

    bool by_library;
    size_t library_bytes, host_bytes;
    void *library_work, *host_work;
    int *library_info;
};

/* See legs.cuh. */
struct LegPlan {
    int64_t rows;       /* 0 if a pass takes all rows at once */
    struct Work *works; /* one for each bay */
    Belt belt;
    int64_t sent[2]; /* how many legs have been, of the validation and the training rows */
};

struct LayeredPlan {
    double *tile;
    int rows, stride; /* no rows if the fused passes are quicker */
    bool holds_rows;  /* they are loaded once, and no pass spoils them */
    int slices;       /* of its rows, each for a block */
    Scores *row_sums; /* for each slice, and 0 between passes */
};

/* For a fit whose rules take several blocks; see decisions_grid.cu. */
struct RulePlan {
    int blocks, turn;
    double *sums;
};

/* All that a kernel knows of a fit. */
struct Work {
    PassPlan pass;
    NormalPlan normal;
    SolvePlan solve;
    LegPlan legs;
    LayeredPlan layered;
    RulePlan rule;
    Fit fit;
    double padding; /* which work_size may reach, as it rounds up */
};

/* The set as a kernel's first argument. A Work ends with the network's layers, and only the first
 * `size` doubles hold any that are in use. */
struct Works {
    const Work *all;
    const int *active; /* a pool's slot for each blockIdx.y; null for all in order */
    int size;
};

struct FitSet {
    Gpu *gpu;
    int count;
    Work *host;
    int active_count;
    int *active; /* the fits that are launched: in a pool, those running at the last look */
    Works device;
    FitState *states; /* as of the last look; page-locked */
    Work *leg_works;  /* one for each bay, if the one fit has legs; likewise */
    cudaGraphExec_t graph;
};

/* Fills in the back end's functions. */
void offer_sets(Gpu *gpu);

/* The greatest of `measure` over the set's active fits. */
template <typename Measure> int64_t greatest(const FitSet *set, Measure measure) {
    int64_t most = 0;
    for (int f = 0; f < set->active_count; f++)
        most = larger(most, measure(&set->host[set->active[f]]));
    return most;
}

template <typename Type> Type *take(Supply *supply, int64_t count) {
    return (Type *)supply_take(supply, count, sizeof(Type));
}

/* pass_plan.cu. Each plan_ function fills in its part of `work`. */
void plan_passes(const Gpu *gpu, Supply *supply, Work *work);

/* passes.cu */
void load_passes(Gpu *gpu);
/* For the operations that are a pass and a sum. */
void run_pass(FitSet *set, Operation operation);
void run_factors(FitSet *set, int64_t chunk);
marq_status predict(Backend *backend, const Network *network, const double *weights,
                    const double *inputs, int64_t count, double *outputs, Error *error);

/* layered/passes.cu, for a set of one */
void plan_layered(const Gpu *gpu, Supply *supply, Work *work);
void open_layered(FitSet *set);
void run_layered(FitSet *set, Operation operation, int64_t chunk);

/* sample.cu */
constexpr int SURVEY_ROWS = 1 << 21;
constexpr int SEGMENT_ROWS = 1 << 11;
void load_sample(Gpu *gpu);
void plan_sample(Supply *supply, Work *work);
void clear_drawn(FitSet *set);
/* It is the survey's `turn`th chunk, and the set's rows begin at `first` among the fit's. */
void collect_drawn(FitSet *set, int64_t chunk, int64_t turn, int64_t first);

/* normal.cu */
void load_normal(Gpu *gpu);
void plan_normal(Gpu *gpu, Supply *supply, Work *work);
void run_normal_matrix(FitSet *set);

/* normal_library.cu */
bool suits_library(const Fit *fit, const PairBlock *block);
void plan_library_blocks(Gpu *gpu, Supply *supply, Work *work);
void multiply_library_blocks(Gpu *gpu, const Work *work, int64_t rows, bool add);

/* dual.cu */
void load_dual(Gpu *gpu);
void run_dual_matrix(FitSet *set);
void run_dual_step(FitSet *set);

/* cholesky.cu */
void load_solve(Gpu *gpu);
void plan_solve(Gpu *gpu, Supply *supply, Work *work);
void run_solve(FitSet *set, Operation operation);

/* cholesky_library.cu */
void plan_library_factor(Gpu *gpu, Supply *supply, Work *work);
void factor_by_library(FitSet *set, int f);

/* trace.cu */
void load_trace(Gpu *gpu);
void run_trace(FitSet *set);

/* decisions.cu */
void load_decisions(Gpu *gpu);
void run_rule(FitSet *set, Operation operation);

/* decisions_grid.cu */
void plan_grid_rules(const Gpu *gpu, Supply *supply, Work *work);
void load_grid_rules(Gpu *gpu);
void run_grid_rule(FitSet *set, Operation operation);

/* The most rows that the fit's matrix is ever built from, and the usual number. */
static inline int64_t most_matrix_rows(const Fit *fit) {
    FitState full = {};
    full.sampled = fit->sample_capacity;
    return matrix_rows(fit, &full).rows.count;
}

static inline int64_t usual_matrix_rows(const Fit *fit) {
    int64_t most = most_matrix_rows(fit);
    return fit->system == SYSTEM_SAMPLED ? smaller(most, (int64_t)fit->sample_size) : most;
}

/* The most rows that a pass takes at once. */
static inline int64_t launch_rows(const Work *work, int64_t rows) {
    return work->legs.rows ? smaller(rows, work->legs.rows) : rows;
}

/* How many of the matrix's rows are in a chunk. */
PORTABLE int64_t rows_in_chunk(const Work *work, const FitState *state, int64_t chunk) {
    int64_t left = matrix_rows(&work->fit, state).rows.count - chunk * work->pass.chunk_rows;
    return larger(0, smaller(left, work->pass.chunk_rows));
}

static inline int64_t work_size(const Work *work) {
    const Network *network = &work->fit.network;
    return pieces((const char *)&network->layer[network->depth] - (const char *)work, 16) * 2;
}

template <typename Kernel, typename... Arguments>
void launch_set(FitSet *set, Kernel kernel, int64_t blocks, int threads, Arguments... arguments) {
    launch(set->gpu, kernel,
           Grid{blocks, set->active_count, threads, set->device.size * sizeof(double)}, set->device,
           arguments...);
}

/* Copies the block's Work to the start of its dynamic shared memory, since small fits are bound by
 * chains of loads. It never changes, so this and all else that needs only the plan can be done
 * while the kernel before still runs. */
DEVICE const Work *fetch_work(Works works, unsigned fit) {
    double *copy = dynamic_shared_memory();
    const Work *work = &works.all[works.active ? works.active[fit] : fit];
    for (int i = threadIdx.x; i < works.size; i += blockDim.x)
        copy[i] = __ldg((const double *)work + i);
    __syncthreads();
    return (const Work *)copy;
}

DEVICE const Work *fetch_work(Works works) {
    return fetch_work(works, blockIdx.y);
}

/* Asks for a cache line for each thread, so that a small array's loads do not wait in turn. */
DEVICE void prefetch_start(const double *values, int count) {
    if (16 * (int)threadIdx.x < count && values)
        prefetch(values + 16 * threadIdx.x);
}

/* Waits for the kernel before, and says whether the operation applies to the fit. */
DEVICE bool await_turn(const Work *work, Operation operation) {
    follow_previous_kernel();
    return operation_applies(operation, work->fit.state);
}

#endif
