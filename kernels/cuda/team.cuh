/* A thread block as the team of kernels/tile.h: its loops and its sum. */
#ifndef MARQ_CUDA_TEAM_CUH
#define MARQ_CUDA_TEAM_CUH

#include "kernels/cuda/block.cuh"
#include "kernels/tile.h"

#define TEAM DEVICE
#define TEAM_FOR(i, count) for (int i = threadIdx.x, end_ = (count); i < end_; i += blockDim.x)
#define TEAM_SUMS(i, count, ...) TEAM_FOR (i, count)
/* A tile has a row for each lane of a warp. The padding keeps accesses free of bank conflicts. */
constexpr int TILE_ROWS = 32;
constexpr int TILE_STRIDE = TILE_ROWS + 4;
#define FOR_ROWS(r, tile) if (int r = thread_index(); r < TILE_ROWS)
#define FOR_RUNS FOR_ROWS
#define FOR_GRID(i, r, tile, count)                                                                \
    for (int r = thread_index() % TILE_ROWS, i = thread_index() / TILE_ROWS; i < (count);          \
         i += blockDim.x / TILE_ROWS)
#define FOR_CELLS(at, tile, count)                                                                 \
    for (int at = threadIdx.x / TILE_ROWS * TILE_STRIDE + threadIdx.x % TILE_ROWS;                 \
         at < (count)*TILE_STRIDE; at += blockDim.x / TILE_ROWS * TILE_STRIDE)

DEVICE bool team_leads() {
    return threadIdx.x == 0;
}

DEVICE void team_sync() {
    finish_copies();
    __syncthreads();
}

DEVICE double team_sum(double value) {
    return block_sum(value);
}

#endif
