/* The table of dense_kernels.h for double. The build names it and chooses the instruction set. */
#include "kernels/cpu/vector/dense_blocks.h"

const DenseKernels DENSE_DOUBLE = {do_block};
