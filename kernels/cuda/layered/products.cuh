/* The products of kernels/tile.h for a tall tile in the GPU's main memory, each as one launch. The
 * tile's rows and stride are multiples of 32. */
#ifndef MARQ_CUDA_LAYERED_PRODUCTS_CUH
#define MARQ_CUDA_LAYERED_PRODUCTS_CUH

#include "kernels/cuda/gpu.cuh"
#include "kernels/tile.h"

/* As for team_outer. Its result alone is often too small to fill the GPU, so each of `parts` shares
 * of the rows has sums of its own, `apart` numbers after the last. */
struct Outer {
    double *sum;
    const double *left, *right;
    int m, n;
    int parts, apart;
};

void load_products(Gpu *gpu);
void launch_product(Gpu *gpu, const Tile *tile, const Product *product);
void launch_outer(Gpu *gpu, const Tile *tile, const Outer *outer);

#endif
