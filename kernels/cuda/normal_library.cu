/* Large pair blocks: their operands are written out, some rows at a time, for cuBLAS. */
#include "kernels/cuda/libraries.cuh"
#include "kernels/cuda/pair_values.cuh"

constexpr int OPERAND_THREADS = 256;
constexpr int64_t OPERAND_WORKSPACE = 1 << 26; /* doubles */
constexpr int64_t MOST_GROUPS = 65535;         /* a grid's limit in y */

struct Operand {
    PairSide side;
    int terms;      /* that are summed in each value: the outputs for U, 1 for V */
    int64_t stride; /* between rows */
    double *values;
};

/* blockIdx.y is a group of rows. */
static __global__ void __launch_bounds__(OPERAND_THREADS)
    operand_kernel(Operand operand, const double2 *factors, int64_t group_size, int output_size) {
    follow_previous_kernel();
    int64_t index = ((int64_t)blockIdx.x * OPERAND_THREADS + threadIdx.x) / FEATURE_PAIRS;
    if (index >= operand.side.count)
        return;
    Pair offsets = pair_offsets(pair_at(&operand.side, index));
    const double2 *group = factors + blockIdx.y * group_size;
    double2 value = {0, 0};
#pragma unroll 4
    for (int k = 0; k < operand.terms; k++)
        add_pair_value(&value, group + (int64_t)k * output_size, offsets);
    int64_t row = blockIdx.y * GROUP_ROWS + 2 * (threadIdx.x % FEATURE_PAIRS);
    operand.values[row * operand.stride + index] = value.x;
    operand.values[(row + 1) * operand.stride + index] = value.y;
}

/* Writing and reading an operand costs about 160 multiply-adds for each value, and cuBLAS pads a
 * narrow block to 128. The fused kernel instead forms U anew for every square, which costs it about
 * one more product for each output. Small jobs stay fused, since they then need neither cuBLAS's
 * start-up nor the host. */
bool suits_library(const Fit *fit, const PairBlock *block) {
    double u = (double)block->deltas.count;
    double v = (double)block->inputs.count;
    return 160 * (1 / u + 1 / v) + fmax(0, 128 / fmin(u, v) - 1) < fit->network.outputs &&
           u * v * (double)usual_matrix_rows(fit) * fit->network.outputs > 4e9;
}

static int64_t padded(int64_t count) {
    return pieces(count, 16) * 16;
}

static int64_t operand_group_size(const PairBlock *block) {
    return (padded(block->deltas.count) + padded(block->inputs.count)) * GROUP_ROWS;
}

static void write_operand(Gpu *gpu, const Work *work, Operand operand, int64_t first,
                          int64_t groups) {
    const Network *network = &work->fit.network;
    int64_t group_size = factor_features(network) * FEATURE_PAIRS;
    Grid grid = {pieces(operand.side.count * FEATURE_PAIRS, OPERAND_THREADS), (int)groups,
                 OPERAND_THREADS, 0};
    launch(gpu, operand_kernel, grid, operand,
           (const double2 *)work->pass.factors + first * group_size, group_size,
           factor_stride(network) * FEATURE_PAIRS);
}

static void multiply_groups(Gpu *gpu, const Work *work, const PairBlock *block, int64_t first,
                            int64_t groups, bool add) {
    int64_t rows = groups * GROUP_ROWS;
    Operand u = {block->deltas, work->fit.network.outputs, padded(block->deltas.count),
                 work->normal.operands};
    Operand v = {block->inputs, 1, padded(block->inputs.count), u.values + rows * u.stride};
    if (groups > 0) {
        write_operand(gpu, work, u, first, groups);
        write_operand(gpu, work, v, first, groups);
    }
    const double one = 1;
    const double keep = add;
    if (cublasHandle_t blas = gpu_blas(gpu); gpu->status == MARQ_OK)
        check(gpu, cublasDgemm_64(blas, CUBLAS_OP_N, CUBLAS_OP_T, v.side.count, u.side.count, rows,
                                  &one, v.values, v.stride, u.values, u.stride, &keep,
                                  work->fit.matrix + block->offset, v.side.count));
}

/* In equal pieces, as few as the workspace allows. A warm-up runs only the first. */
static void multiply_blocks(Gpu *gpu, const Work *work, int64_t rows, bool add, bool warm_up) {
    int64_t groups = pieces(rows, GROUP_ROWS);
    for (int b = 0; b < pair_block_count(&work->fit); b++) {
        const PairBlock *block = &work->normal.host_blocks[b];
        if (!suits_library(&work->fit, block))
            continue;
        int64_t most = smaller(work->normal.operand_size / operand_group_size(block), MOST_GROUPS);
        int64_t count = larger(1, pieces(groups, most));
        for (int64_t piece = 0; piece < (warm_up ? 1 : count); piece++) {
            int64_t first = share_start(groups, piece, count);
            multiply_groups(gpu, work, block, first, share_start(groups, piece + 1, count) - first,
                            add || piece > 0);
        }
    }
}

void multiply_library_blocks(Gpu *gpu, const Work *work, int64_t rows, bool add) {
    multiply_blocks(gpu, work, rows, add, false);
}

void plan_library_blocks(Gpu *gpu, Supply *supply, Work *work) {
    NormalPlan *plan = &work->normal;
    int64_t widest = 0;
    for (int b = 0; b < pair_block_count(&work->fit); b++)
        if (suits_library(&work->fit, &plan->host_blocks[b]))
            widest = larger(widest, operand_group_size(&plan->host_blocks[b]));
    if (widest == 0)
        return;
    int64_t groups = smaller(work->pass.chunk_rows / GROUP_ROWS, OPERAND_WORKSPACE / widest);
    plan->operand_size = widest * larger(groups, 1);
    plan->operands = supply_vector(supply, plan->operand_size);
    /* cuBLAS loads a kernel when a shape first needs it. This adds zeros to the matrix. */
    if (plan->operands && !work->fit.crowded)
        multiply_blocks(gpu, work, smaller(usual_matrix_rows(&work->fit), work->pass.chunk_rows),
                        true, true);
}
