/* What the passes' kernels and their plans must agree on. */
#ifndef MARQ_CUDA_PASS_PLAN_CUH
#define MARQ_CUDA_PASS_PLAN_CUH

#include "kernels/cuda/set.cuh"

constexpr int MOST_WARPS = 8;
constexpr int RESIDENT_WARPS = 16;  /* on a multiprocessor, at 128 registers a thread */
constexpr int STATIC_SHARED = 1536; /* bytes a block: the kernel's own and the driver's */
/* Limits on the workspace, in doubles. */
constexpr int64_t BLOCK_WORKSPACE = 1 << 27;
constexpr int64_t FACTOR_WORKSPACE = 1 << 25;

/* Streamed rows are short of memory. */
static inline int64_t workspace_room(const Fit *fit, int64_t most) {
    int64_t leg = fit->streaming.leg_rows * (fit->network.inputs + fit->network.outputs);
    return leg ? smaller(most, 4 * leg) : most;
}

/* Where a pass's sums go. The weights' come first, and then those that each row adds one term to.
 */
PORTABLE double *result_of(const Fit *fit, Operation operation) {
    return operation == OP_SCORE      ? (double *)fit->scores
           : operation == OP_PRODUCT  ? fit->product
           : operation == OP_PROBE    ? fit->probe
           : operation == OP_BEND     ? fit->bend
           : operation == OP_DIAGONAL ? fit->matrix
                                      : fit->gradient;
}

PORTABLE bool is_scoring(Operation operation) {
    return operation == OP_SCORE || operation == OP_EVALUATE;
}

/* The part of plan_passes that a prediction needs. */
void plan_tile_memory(const Gpu *gpu, Supply *supply, Work *work);

#endif
