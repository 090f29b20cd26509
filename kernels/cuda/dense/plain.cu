/* Products by cuBLAS, each followed by a kernel that finishes it. It serves every card, precision
 * and size. */
#include "kernels/cuda/dense/finish.cuh"
#include "kernels/cuda/libraries.cuh"

template <typename Cell>
static __global__ void __launch_bounds__(32 * TILE_WARPS)
    finish_kernel(const __grid_constant__ Launch launch) {
    using Real = RealOf<Cell>;
    const Job &job = job_of_block(launch);
    int tile = (int)blockIdx.x - job.first_block;
    int across = tiles_along(job.columns);
    Corner corner = corner_in_tile(tile / across, tile % across);
    follow_previous_kernel();
    Patch<Real> sums = {};
    if (job.kind != JOB_PUBLISH && is_inside(job, corner))
        sums = load_unrounded<Real>(job, job.sums, corner);
    /* Jobs share their scratch, so a product leaves what is beyond its edges as it found it. */
    FOR_PATCH (r)
        FOR_PATCH (c)
            if (!is_inside(job, Corner{corner.row + r, corner.column + c}))
                sums.row[r].at[c] = 0;
    auto run = [&](auto finish) {
        finish.fetch(launch.step, job, corner);
        finish.finish(launch.step, job, corner, sums);
    };
    if (job.kind == JOB_CELLS)
        run(CellsFinish<Cell>{});
    else
        run(LinkFinish<Cell>{});
}

constexpr int GATHER_WARPS = 4;

template <typename Cell>
static __global__ void __launch_bounds__(32 * GATHER_WARPS)
    gather_kernel(const __grid_constant__ Gather gather) {
    follow_previous_kernel();
    gather_pieces<Cell>(gather, 0);
}

static auto finish_kernel_for(Format format) {
    return with_cell(format.bytes, [](auto cell) { return &finish_kernel<decltype(cell)>; });
}

static auto gather_kernel_for(Format format) {
    return with_cell(format.bytes, [](auto cell) { return &gather_kernel<decltype(cell)>; });
}

void load_plain(Gpu *gpu, Format format) {
    if (!format.lined)
        gpu_blas(gpu);
    load_kernel(gpu, finish_kernel_for(format));
    load_kernel(gpu, gather_kernel_for(format));
}

void run_finish(Gpu *gpu, Launch *jobs) {
    number_blocks(jobs, 1, 1);
    launch(gpu, finish_kernel_for(jobs->step.format), Grid{jobs->blocks, 1, 32 * TILE_WARPS, 0},
           *jobs);
}

void run_gather(Gpu *gpu, const Gather *gather) {
    launch(gpu, gather_kernel_for(gather->step.format),
           Grid{pieces(gather->end_piece, GATHER_WARPS), 1, 32 * GATHER_WARPS, 0}, *gather);
}

/* The tensor cores want sizes in whole vectors, and the padding is there to be read. */
static int in_vectors(int count) {
    return (int)pieces(count, 8) * 8;
}

void multiply_plain(Gpu *gpu, Format format, const Job *job, void *workspace) {
    const double doubles[] = {0, 1};
    const float floats[] = {0, 1};
    bool wide = format.bytes == 8;
    auto number = [&](int n) { return wide ? (const void *)&doubles[n] : &floats[n]; };
    auto stride = [=](Matrix matrix) { return (int)matrix.row_step * 16 / format.bytes; };
    cudaDataType sums = wide ? CUDA_R_64F : CUDA_R_32F;
    cudaDataType cells = format.bytes == 2 ? CUDA_R_16BF : sums;
    /* Older cards lack TF32. The operands are rounded already, so their floats give the same. */
    bool tf32 = format.bytes == 4 && format.dropped && gpu->architecture >= 80;
    cublasComputeType_t compute = wide   ? CUBLAS_COMPUTE_64F
                                  : tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                         : CUBLAS_COMPUTE_32F;
    /* Without a workspace of ours, it would add allocations to a graph. */
    check(gpu, cublasSetWorkspace(gpu->blas, workspace, BLAS_WORKSPACE));
    /* cuBLAS is column-major, so it makes the transpose. */
    for (int t = 0; t < job->term_count && gpu->status == MARQ_OK; t++) {
        const Factors *term = &job->terms[t];
        check(gpu, cublasGemmEx(
                       gpu->blas, term->right_transposed ? CUBLAS_OP_N : CUBLAS_OP_T,
                       term->left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, in_vectors(job->columns),
                       in_vectors(job->rows), in_vectors(term->depth), number(1), term->right.data,
                       cells, stride(term->right), term->left.data, cells, stride(term->left),
                       number(t > 0), job->sums, sums, job->stride, compute, CUBLAS_GEMM_DEFAULT));
    }
    /* The handle is shared, and this takes the workspace back. */
    check(gpu, cublasSetStream(gpu->blas, gpu->stream));
}
