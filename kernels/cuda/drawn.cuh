/* The end of a survey's work on a tile, for either team. See sample.cu for the rest. */
#ifndef MARQ_CUDA_DRAWN_CUH
#define MARQ_CUDA_DRAWN_CUH

#include "kernels/cuda/set.cuh"

TEAM void keep_drawn(const Tile *tile, const PassPlan *plan, Batch batch) {
    int first = (int)(batch.first % SURVEY_ROWS);
    FOR_ROWS (r, tile) {
        if (r < batch.count)
            plan->drawn[first + r] = tile->norms[r];
#ifdef __CUDA_ARCH__
        if (tile->norms[r] > 0)
            atomicAdd(&plan->drawn_counts[first / SEGMENT_ROWS], 1);
#endif
    }
}

#endif
