/* cuBLAS and cuSOLVER. Their headers take seconds to compile, so only their callers include this.
 */
#ifndef MARQ_CUDA_LIBRARIES_CUH
#define MARQ_CUDA_LIBRARIES_CUH

#include <cublas_v2.h>
#include <cusolverDn.h>

#include "kernels/cuda/gpu.cuh"

bool check(Gpu *gpu, cublasStatus_t result);
bool check(Gpu *gpu, cusolverStatus_t result);

/* Created when first needed, since each takes a tenth of a second or more. */
cublasHandle_t gpu_blas(Gpu *gpu);
cusolverDnHandle_t gpu_solver(Gpu *gpu);

#endif
