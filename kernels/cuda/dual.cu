/* The dual system, from the factors of all its rows. JJ' is the sum over layers of (D D') o (A A'):
 * a warp keeps its part of both products and of the sum in registers. J'v is a product for each
 * layer, over the rows. */
#include "kernels/cuda/set.cuh"

/* A block's square has a side of 32 SIZE, and its eight warps take 16 SIZE x 8 SIZE each. A lane
 * loads 2 SIZE rows and SIZE columns. */
constexpr int DUAL_THREADS = 256;

/* sums = the dot products over `count` features from `first`. */
template <int SIZE>
DEVICE void multiply_features(double (&sums)[SIZE][SIZE][4], const double *const (&lines)[3 * SIZE],
                              int first, int count) {
    /* A small square's warp has little else to do while it waits, so it loads further ahead. */
    constexpr int STEPS = SIZE == 1 ? 12 : 1;
    int t = threadIdx.x % 4;
#pragma unroll(SIZE == 1 ? 1 : 4)
    for (int i = 0; i < count; i += 4 * STEPS) {
        double values[STEPS][3 * SIZE];
#pragma unroll
        for (int cell = 0; cell < STEPS * 3 * SIZE; cell++) {
            int step = cell / (3 * SIZE), line = cell % (3 * SIZE), at = i + 4 * step + t;
            values[step][line] = at < count ? lines[line][(first + at) * GROUP_ROWS] : 0;
        }
#pragma unroll
        for (int cell = 0; cell < STEPS * SIZE * SIZE; cell++) {
            int step = cell / (SIZE * SIZE), down = cell / SIZE % SIZE, across = cell % SIZE;
            if (step == 0 || i + 4 * step < count)
                warp_multiply(sums[down][across], values[step][2 * down],
                              values[step][2 * down + 1], values[step][2 * SIZE + across]);
        }
    }
}

/* Finds the factors of the lane's rows and columns; those past the end repeat the last. */
template <int SIZE>
DEVICE void find_lines(const Work *work, int row, int column, const double *(&inputs)[3 * SIZE],
                       const double *(&deltas)[3 * SIZE]) {
    const Network *network = &work->fit.network;
#pragma unroll
    for (int line = 0; line < 3 * SIZE; line++) {
        int first = line < 2 * SIZE ? row + 8 * line : column + 8 * (line - 2 * SIZE);
        int entry = min(first + (int)(threadIdx.x % 32 / 4), (int)system_order(&work->fit) - 1);
        int n = entry / network->outputs;
        int k = entry % network->outputs;
        inputs[line] = work->pass.factors +
                       (int64_t)(n - n % GROUP_ROWS) * factor_features(network) + n % GROUP_ROWS;
        deltas[line] =
            inputs[line] + (network->all_inputs + (int64_t)k * factor_stride(network)) * GROUP_ROWS;
        __builtin_assume(__isGlobal(inputs[line]));
        __builtin_assume(__isGlobal(deltas[line]));
    }
}

template <int SIZE>
static __global__ void __launch_bounds__(DUAL_THREADS) dual_kernel(Works works) {
    const Work *work = fetch_work(works);
    const Network *network = &work->fit.network;
    int64_t order = system_order(&work->fit);
    int down = triangle_row(blockIdx.x);
    int row = SIZE * (down * 32 + threadIdx.x / 32 % 2 * 16);
    int column = SIZE * ((int)(blockIdx.x - triangle(down)) * 32 + threadIdx.x / 64 * 8);
    const double *inputs[3 * SIZE];
    const double *deltas[3 * SIZE];
    find_lines<SIZE>(work, row, column, inputs, deltas);
    if (!await_turn(work, OP_DUAL_MATRIX) || row >= order || column >= row + 16 * SIZE)
        return;

    double total[4 * SIZE * SIZE] = {};
    for (int l = 0; l < network->depth; l++) {
        const Layer *layer = &network->layer[l];
        double of_inputs[SIZE][SIZE][4] = {};
        double of_deltas[SIZE][SIZE][4] = {};
        multiply_features<SIZE>(of_inputs, inputs, layer->first_input, layer->inputs + 1);
        multiply_features<SIZE>(of_deltas, deltas, layer->first_output, layer->outputs);
#pragma unroll
        for (int cell = 0; cell < 4 * SIZE * SIZE; cell++)
            total[cell] += of_inputs[cell / 4 / SIZE][cell / 4 % SIZE][cell % 4] *
                           of_deltas[cell / 4 / SIZE][cell / 4 % SIZE][cell % 4];
    }
#pragma unroll
    for (int cell = 0; cell < 4 * SIZE * SIZE; cell++) {
        int i = row + cell / 4 / SIZE * 16 + cell % 4 / 2 * 8 + threadIdx.x % 32 / 4;
        int j = column + cell / 4 % SIZE * 8 + 2 * (threadIdx.x % 4) + cell % 2;
        if (i < order && j <= i)
            work->fit.matrix[i + j * order] = total[cell];
    }
}

/* A block makes a square of one layer's weights in J'v, and its warps share out the rows. */
constexpr int PULL_SIDE = 16;
constexpr int PULL_WARPS = 16;

PORTABLE int pull_squares(const Layer *layer) {
    return (int)(pieces(layer->inputs + 1, PULL_SIDE) * pieces(layer->outputs, PULL_SIDE));
}

struct PullSquare {
    const Layer *layer; /* null if the fit has no square for this block */
    int input, neuron;
};

DEVICE PullSquare pull_square(const Network *network) {
    int square = blockIdx.x;
    for (int l = 0; l < network->depth; l++) {
        const Layer *layer = &network->layer[l];
        int across = (int)pieces(layer->inputs + 1, PULL_SIDE);
        if (square < pull_squares(layer))
            return PullSquare{layer, square % across * PULL_SIDE, square / across * PULL_SIDE};
        square -= pull_squares(layer);
    }
    return PullSquare{};
}

/* The warp's share of the square, with the inputs down and the neurons across. */
DEVICE void pull_rows(const Work *work, PullSquare square, const double *vector,
                      double (&sums)[2][4]) {
    const Network *network = &work->fit.network;
    const Layer *layer = square.layer;
    int rows = (int)work->fit.gathered.count;
    int outputs = network->outputs;
    int inputs[2];
    int deltas[2];
    for (int half = 0; half < 2; half++) {
        int g = 8 * half + threadIdx.x % 32 / 4;
        inputs[half] = layer->first_input + min(square.input + g, layer->inputs);
        deltas[half] =
            network->all_inputs + layer->first_output + min(square.neuron + g, layer->outputs - 1);
    }
    for (int first = threadIdx.x / 32 * GROUP_ROWS; first < rows;
         first += PULL_WARPS * GROUP_ROWS) {
        int n = first + 2 * (threadIdx.x % 4);
        const double *group = work->pass.factors + first * factor_features(network) + n - first;
        auto feature = [=](int64_t f) { return __ldcg((const double2 *)(group + f * GROUP_ROWS)); };
        double2 upper = feature(inputs[0]);
        double2 lower = feature(inputs[1]);
        double2 pulled[2] = {};
        for (int k = 0; k < outputs; k++) {
            double2 entries = {n < rows ? vector[n * outputs + k] : 0,
                               n + 1 < rows ? vector[(n + 1) * outputs + k] : 0};
            for (int half = 0; half < 2; half++) {
                double2 delta = feature(deltas[half] + (int64_t)k * factor_stride(network));
                pulled[half].x += entries.x * delta.x;
                pulled[half].y += entries.y * delta.y;
            }
        }
        for (int half = 0; half < 2; half++)
            warp_multiply(sums[half], upper, lower, pulled[half]);
    }
}

/* The gradient for OP_DUAL_MATRIX, and the step for OP_DUAL_STEP. */
static __global__ void __launch_bounds__(32 * PULL_WARPS)
    pull_kernel(Works works, Operation operation) {
    __shared__ double shares[PULL_WARPS][PULL_SIDE][PULL_SIDE + 1];
    const Work *work = fetch_work(works);
    const Fit *fit = &work->fit;
    PullSquare square = pull_square(&fit->network);
    if (!await_turn(work, operation) || !square.layer)
        return;
    double sums[2][4] = {};
    pull_rows(work, square, operation == OP_DUAL_STEP ? fit->multipliers : fit->residual, sums);
#pragma unroll
    for (int cell = 0; cell < 8; cell++)
        shares[threadIdx.x / 32][cell / 4 * 8 + 2 * (threadIdx.x % 4) + cell % 2]
              [cell % 4 / 2 * 8 + threadIdx.x % 32 / 4] = sums[cell / 4][cell % 4];
    __syncthreads();
    int j = threadIdx.x / PULL_SIDE;
    int i = threadIdx.x % PULL_SIDE;
    const Layer *layer = square.layer;
    if (j >= PULL_SIDE || square.neuron + j >= layer->outputs || square.input + i > layer->inputs)
        return;
    double sum = 0;
    for (int warp = 0; warp < PULL_WARPS; warp++)
        sum += shares[warp][j][i];
    int p = layer->first_weight + (square.neuron + j) * (layer->inputs + 1) + square.input + i;
    if (operation == OP_DUAL_STEP)
        set_dual_step(fit, p, sum);
    else
        fit->gradient[p] = sum;
}

void load_dual(Gpu *gpu) {
    load_kernel(gpu, dual_kernel<1>);
    load_kernel(gpu, dual_kernel<2>);
    load_kernel(gpu, pull_kernel);
}

static void run_pull(FitSet *set, Operation operation) {
    int64_t blocks = greatest(set, [](const Work *work) {
        int64_t squares = 0;
        for (int l = 0; l < work->fit.network.depth; l++)
            squares += pull_squares(&work->fit.network.layer[l]);
        return squares;
    });
    launch_set(set, pull_kernel, blocks, 32 * PULL_WARPS, operation);
}

void run_dual_matrix(FitSet *set) {
    int64_t order = greatest(set, [](const Work *work) { return system_order(&work->fit); });
    run_factors(set, 0);
    run_pull(set, OP_DUAL_MATRIX);
    /* Large squares load less, but may be too few. Both give the same bits. */
    int size = triangle(pieces(order, 64)) * set->active_count < set->gpu->processors ? 1 : 2;
    launch_set(set, size == 1 ? dual_kernel<1> : dual_kernel<2>, triangle(pieces(order, 32 * size)),
               DUAL_THREADS);
}

void run_dual_step(FitSet *set) {
    run_pull(set, OP_DUAL_STEP);
}
