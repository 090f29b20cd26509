#include "kernels/cuda/libraries.cuh"

#include <stdio.h>

bool check(Gpu *gpu, cublasStatus_t result) {
    return note_failure(gpu, result != CUBLAS_STATUS_SUCCESS, "cuBLAS",
                        cublasGetStatusString(result));
}

bool check(Gpu *gpu, cusolverStatus_t result) {
    char cause[32];
    (void)snprintf(cause, sizeof cause, "status %d", (int)result);
    return note_failure(gpu, result != CUSOLVER_STATUS_SUCCESS, "cuSOLVER", cause);
}

cublasHandle_t gpu_blas(Gpu *gpu) {
    if (!gpu->blas && check(gpu, cublasCreate(&gpu->blas)))
        check(gpu, cublasSetStream(gpu->blas, gpu->stream));
    return gpu->blas;
}

cusolverDnHandle_t gpu_solver(Gpu *gpu) {
    if (!gpu->solver && check(gpu, cusolverDnCreate(&gpu->solver)) &&
        check(gpu, cusolverDnCreateParams(&gpu->solver_options)))
        check(gpu, cusolverDnSetStream(gpu->solver, gpu->stream));
    return gpu->solver;
}

void close_libraries(Gpu *gpu) {
    if (gpu->blas)
        cublasDestroy(gpu->blas);
    if (gpu->solver_options)
        cusolverDnDestroyParams(gpu->solver_options);
    if (gpu->solver)
        cusolverDnDestroy(gpu->solver);
}
