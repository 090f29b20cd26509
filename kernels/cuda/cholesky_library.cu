/* Large factorisations, by cuSOLVER, in the form that cholesky.cuh describes. */
#include <stdlib.h>

#include "kernels/cuda/cholesky.cuh"
#include "kernels/cuda/libraries.cuh"

constexpr int EXPAND_THREADS = 256;
/* A factorisation of this order already uses the kernels of any larger one. */
constexpr int64_t WARM_UP_ORDER = 8192;

/* Writes a tile of the damped matrix's lower triangle where the factor will be. */
static __global__ void __launch_bounds__(EXPAND_THREADS) expand_kernel(const Work *work) {
    __shared__ Line lines[2 * TILE];
    follow_previous_kernel();
    int i = triangle_row(blockIdx.x);
    int j = (int)(blockIdx.x - triangle(i));
    if (int line = threadIdx.x; line < 2 * TILE)
        lines[line] = matrix_line(work, (line < TILE ? j : i) * TILE + line % TILE);
    __syncthreads();
    double shift = system_shift(work->fit.state);
    int row = threadIdx.x % TILE;
    double *out = factor_tile(&work->solve, i, j) + row;
    int64_t side = factor_side(&work->solve);
#pragma unroll
    for (int column = threadIdx.x / TILE; column < TILE; column += EXPAND_THREADS / TILE)
        out[column * side] = damped_entry(matrix_entry(work, lines[TILE + row], lines[column]),
                                          i == j && row == column, shift);
}

/* Replaces a diagonal tile by its transposed inverse. A thread solves for one row of that. */
static __global__ void __launch_bounds__(TILE) invert_kernel(const Work *work) {
    __shared__ double lower[TILE][TILE + 1];
    follow_previous_kernel();
    double *row = factor_tile(&work->solve, blockIdx.x, blockIdx.x) + threadIdx.x;
    int64_t side = factor_side(&work->solve);
    double solved[TILE];
#pragma unroll
    for (int c = 0; c < TILE; c++) {
        lower[threadIdx.x][c] = row[c * side];
        solved[c] = *work->solve.library_info ? NAN : c == threadIdx.x;
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < TILE; c++) {
        solved[c] /= lower[c][c];
        row[c * side] = solved[c];
#pragma unroll
        for (int later = c + 1; later < TILE; later++)
            solved[later] -= lower[later][c] * solved[c];
    }
}

static void factor_in_place(Gpu *gpu, const SolvePlan *plan, int64_t order) {
    if (gpu->status == MARQ_OK)
        check(gpu, cusolverDnXpotrf(gpu->solver, gpu->solver_options, CUBLAS_FILL_MODE_LOWER, order,
                                    CUDA_R_64F, plan->factor, factor_side(plan), CUDA_R_64F,
                                    plan->library_work, plan->library_bytes, plan->host_work,
                                    plan->host_bytes, plan->library_info));
}

void plan_library_factor(Gpu *gpu, Supply *supply, Work *work) {
    SolvePlan *plan = &work->solve;
    int64_t side = factor_side(plan);
    /* Asking cuSOLVER would start it, so plans count on a workspace of a few columns of tiles. */
    size_t planned = side * 8 * TILE * sizeof(double);
    plan->library_work = take<char>(supply, (int64_t)planned);
    plan->library_info = take<int>(supply, 1);
    if (!supply->device)
        return;
    if (cusolverDnHandle_t solver = gpu_solver(gpu); gpu->status == MARQ_OK)
        check(gpu, cusolverDnXpotrf_bufferSize(solver, gpu->solver_options, CUBLAS_FILL_MODE_LOWER,
                                               side, CUDA_R_64F, plan->factor, side, CUDA_R_64F,
                                               &plan->library_bytes, &plan->host_bytes));
    if (plan->library_bytes > planned)
        plan->library_work = supply->device->allocate(supply->device, plan->library_bytes);
    plan->host_work = malloc(plan->host_bytes + 1);
    check_host_memory(gpu, plan->host_work);
    load_kernel(gpu, expand_kernel);
    load_kernel(gpu, invert_kernel);
    if (!work->fit.crowded)
        factor_in_place(gpu, plan, smaller(side, WARM_UP_ORDER));
}

void factor_by_library(FitSet *set, int f) {
    const SolvePlan *plan = &set->host[f].solve;
    const Work *work = set->device.all + f;
    launch(set->gpu, expand_kernel, Grid{triangle(plan->tiles), 1, EXPAND_THREADS, 0}, work);
    factor_in_place(set->gpu, plan, factor_side(plan));
    launch(set->gpu, invert_kernel, Grid{plan->tiles, 1, TILE, 0}, work);
}
