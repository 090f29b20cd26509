/* The products of kernels/tile.h for a tall tile in the GPU's main memory. The
 * tile's rows and stride are multiples of 32. */
#ifndef MARQ_CUDA_LAYERED_PRODUCTS_CUH
#define MARQ_CUDA_LAYERED_PRODUCTS_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/tile.h"

/* Whether an operation applies. Looking takes time, so with no state it is taken to. */
struct Gate {
    Operation operation;
    const FitState *state;

    __device__ bool is_open() const {
        return !state || operation_applies(operation, state);
    }
};

/* As for team_outer. */
struct Outer {
    double *sum;
    const double *left, *right;
    int m, n;
    int end; /* of its blocks in a launch */
};

/* How outer products reach their sums. The results are often too small to fill the GPU, so each of
 * `parts` shares of the rows adds to sums of its own, `apart` numbers after the last. With no parts
 * they are simply stored, if the operation applies. */
struct Delivery {
    int parts, apart;
    Gate gate;
};

/* The parts that suit a network, for tiles of so many rows. */
int outer_parts(const Gpu *gpu, const Network *network, int rows);

void load_products(Gpu *gpu);
void launch_product(Gpu *gpu, const Tile *tile, const Product *product, Gate gate);
void launch_outers(Gpu *gpu, const Tile *tile, const Outer *outers, int count, Delivery delivery);

#endif
