/* Engines.fetch. A step's own gather would wait for the link again and again, since its threads
 * each read a few cells of a few rows. Here a warp reads whole rows, well ahead of their steps. */
#include "kernels/cuda/dense/engine.cuh"
#include "kernels/cuda/instructions.cuh"

constexpr int FETCH_BLOCKS = 64, FETCH_THREADS = 256, IN_FLIGHT = 8;

/* Each lane has a row, or -1, and the warp copies them all to consecutive rows. */
DEVICE void copy_rows(const double *table, int width, int64_t own_row, double *to) {
    for (int first = (int)(threadIdx.x % 32), left = width; left > 0;
         first += 32 * IN_FLIGHT, left -= IN_FLIGHT) {
        double cells[IN_FLIGHT];
        bool wanted[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            int cell = first + 32 * i;
            int64_t row = __shfl_sync(WHOLE_WARP, own_row, cell / width);
            wanted[i] = i < left && row >= 0;
            cells[i] = wanted[i] ? table[row * width + cell % width] : 0;
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (wanted[i])
                to[first + 32 * i] = cells[i];
    }
}

static __global__ void __launch_bounds__(FETCH_THREADS)
    fetch_kernel(const __grid_constant__ Dealer dealer, int64_t step, int64_t count, Gathered to) {
    const Rows *rows = &dealer.rows;
    int lane = (int)(threadIdx.x % 32);
    for (int64_t first = blockIdx.x * FETCH_THREADS + threadIdx.x - lane; first < count;
         first += FETCH_BLOCKS * FETCH_THREADS) {
        int64_t place = first + lane, row = -1;
        if (place < count) {
            row = dealt_row(&dealer, step + place / dealer.slots, (int)(place % dealer.slots));
            to.weights[place] = row < 0 ? 0 : rows_weight(rows, row);
        }
        row = row < 0 ? row : stored_row(rows, row);
        copy_rows(rows->inputs, to.input_count, row, to.inputs + first * to.input_count);
        copy_rows(rows->targets, to.output_count, row, to.targets + first * to.output_count);
    }
}

void load_fetch(Gpu *gpu) {
    load_kernel(gpu, fetch_kernel);
}

void fetch_rows(Backend *backend, const Dealer *dealer, int64_t first, int64_t count, Gathered to) {
    Gpu *gpu = (Gpu *)backend;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(FETCH_BLOCKS);
    config.blockDim = dim3(FETCH_THREADS);
    config.stream = gpu->sender;
    if (gpu->status == MARQ_OK && check(gpu, cudaLaunchKernelEx(&config, fetch_kernel, *dealer,
                                                                first, count * dealer->slots, to)))
        follow_sender(gpu);
}
