/* As dense.c, for float. */
#define KERNELS_SINGLE
#include "kernels/cpu/vector/dense_blocks.h"

const DenseKernels DENSE_SINGLE = {do_block};
