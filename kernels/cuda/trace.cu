/* trace (L L')^-1 is the sum of the squares of Y = L'^-1, whose rows do not depend on each other. A
 * block takes a row of tiles from left to right,
 *     Y[j][i] = -(the sum over k from j to i - 1 of Y[j][k] L[i][k]') L[i][i]'^-1,
 * and keeps it above the factor's diagonal, which already holds Y[j][j]. */
#include "kernels/cuda/cholesky.cuh"
#include "kernels/cuda/team.cuh"

static_assert(TRACE_ROWS == TILE, "a row of tiles gives one part of the trace");

/* A warp has half of a tile's rows, and one share of the columns that are summed over. */
constexpr int SHARES = 4;
constexpr int TRACE_THREADS = 2 * SHARES * 32;
constexpr int SUM_STRIDE = TILE + 2;

using TileSums = double[SHARES][TILE][SUM_STRIDE]; /* column-major */

/* The tensor cores' rows g and g + 8 are the tile's 2g and 2g + 1, and likewise two of their
 * products share 16 columns, so that a lane loads 16 bytes at a time. */
DEVICE void multiply_row(const SolvePlan *plan, int j, int i, TileSums &sums) {
    int g = threadIdx.x % 32 / 4;
    int t = threadIdx.x % 4;
    int share = threadIdx.x / 64;
    int row = threadIdx.x / 32 % 2 * 16 + 2 * g;
    int64_t side = factor_side(plan);
    const double *left = factor_tile(plan, j, j) + row;
    const double *right = factor_tile(plan, i, j) + 2 * g;
    double parts[TILE / 8][4] = {};
#pragma unroll 8
    for (int step = 0; step < (i - j) * TILE / (4 * SHARES); step++) {
        int64_t column = (4 * (step * SHARES + share) + t) * side;
        double2 a = __ldcg((const double2 *)(left + column));
#pragma unroll
        for (int n = 0; n < TILE / 16; n++) {
            double2 b = __ldcg((const double2 *)(right + column + 16 * n));
            warp_multiply(parts[2 * n], a.x, a.y, b.x);
            warp_multiply(parts[2 * n + 1], a.x, a.y, b.y);
        }
    }
#pragma unroll
    for (int cell = 0; cell < 4 * TILE / 8; cell++) {
        int n = cell / 4;
        int column = n / 2 * 16 + 2 * (2 * t + cell % 2) + n % 2;
        sums[share][column][row + cell % 4 / 2] = parts[n][cell % 4];
    }
}

/* Calls visit(row, column) for the thread's cells of a tile. */
template <typename Visit> DEVICE void for_tile_cells(Visit visit) {
#pragma unroll
    for (int column = 0; column < TILE; column += TRACE_THREADS / TILE)
        visit((int)threadIdx.x % TILE, column + (int)threadIdx.x / TILE);
}

/* Returns the squares of the thread's cells of Y[j][i]. */
DEVICE double invert_tile(const SolvePlan *plan, int j, int i) {
    __shared__ TileSums sums;
    __shared__ double inverse[TILE][TILE];
    int64_t side = factor_side(plan);
    for_tile_cells([&](int row, int column) {
        inverse[column][row] = __ldcg(factor_tile(plan, i, i) + row + column * side);
    });
    multiply_row(plan, j, i, sums);
    __syncthreads();
    for_tile_cells([&](int row, int column) {
        for (int share = 1; share < SHARES; share++)
            sums[0][column][row] += sums[share][column][row];
    });
    __syncthreads();
    double squares = 0;
    for_tile_cells([&](int row, int column) {
        double value = 0;
#pragma unroll 8
        for (int k = 0; k < TILE; k++)
            value -= sums[0][k][row] * inverse[column][k];
        factor_tile(plan, j, i)[row + column * side] = value;
        squares += value * value;
    });
    __syncthreads();
    return squares;
}

static __global__ void __launch_bounds__(TRACE_THREADS) trace_kernel(Works works) {
    const Work *work = fetch_work(works);
    SolvePlan plan = work->solve;
    int j = blockIdx.x;
    if (!await_turn(work, OP_TRACE) || j >= plan.tiles)
        return;
    double squares = 0;
    double logarithm = 0;
    for_tile_cells([&](int row, int column) {
        double value = __ldcg(factor_tile(&plan, j, j) + row + column * factor_side(&plan));
        squares += j * TILE + row < system_order(&work->fit) ? value * value : 0;
        logarithm -= row == column ? 2 * log(value) : 0;
    });
    for (int i = j + 1; i < plan.tiles; i++)
        squares += invert_tile(&plan, j, i);
    Traces traces = {team_sum(squares), team_sum(logarithm)};
    if (team_leads())
        work->fit.traces[j] = traces;
}

void load_trace(Gpu *gpu) {
    load_kernel(gpu, trace_kernel);
    /* With the Work of over 100 layers, a block passes the 48 KB that it gets without asking. */
    check(gpu, cudaFuncSetAttribute(trace_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    16 * (int)pieces(sizeof(Work), 16)));
}

void run_trace(FitSet *set) {
    int64_t tiles = greatest(set, [](const Work *work) { return work->solve.tiles; });
    launch_set(set, trace_kernel, tiles, TRACE_THREADS);
}
