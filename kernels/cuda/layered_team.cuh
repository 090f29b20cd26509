/* The team of kernels/tile.h for wide networks: the whole GPU, on one tall tile in its main memory,
 * with cuBLAS for the products.
 *
 * Both the host and the device go through a pass. Its products cut it into phases. The host skips
 * all loops, and at each product launches a kernel for the phase that has just ended, and then
 * cuBLAS. In that kernel a block has 32 of the rows, and skips the loops of all other phases. */
#ifndef MARQ_CUDA_LAYERED_TEAM_CUH
#define MARQ_CUDA_LAYERED_TEAM_CUH

#include "kernels/activation.h"
#include "kernels/cuda/libraries.cuh"
#include "kernels/cuda/set.cuh"

constexpr int SLICE_ROWS = 32, SLICE_THREADS = 512;

struct Phased {
    Tile tile; /* first, so that the team's functions can find the rest */
    int phase; /* that the pass has come to */
    int own;   /* on the device: the phase to do */

    /* On the host. */
    bool has_work; /* the phase so far */
    void (*launch)(const Phased *);
    const FitSet *set;
    Operation operation;
};

#define TEAM PORTABLE
#define FOR_ROWS(r, tile) if (int r = member(); takes_part(tile) && r < SLICE_ROWS)
#define FOR_GRID(i, r, tile, count)                                                                \
    for (int r = member() % SLICE_ROWS, i = member() / SLICE_ROWS,                                 \
             end_ = takes_part(tile) ? (count) : 0;                                                \
         i < end_; i += SLICE_THREADS / SLICE_ROWS)
#define FOR_CELLS(at, tile, count)                                                                 \
    FOR_GRID (i_, r_, tile, count)                                                                 \
        if (int at = i_ * (tile)->stride + r_; true)

#ifdef __CUDA_ARCH__

TEAM int member() {
    return (int)threadIdx.x;
}

TEAM bool takes_part(const Tile *tile) {
    return ((const Phased *)tile)->phase == ((const Phased *)tile)->own;
}

TEAM void team_sync() {
    __syncthreads();
}

TEAM void end_phase(const Tile *tile) {
    ((Phased *)tile)->phase++;
}

TEAM void queue_product(const Tile *, const Product *) {}
TEAM void queue_outer(const Tile *, double *, const double *, int, const double *, int) {}

#else

TEAM int member() {
    return 0;
}

TEAM bool takes_part(const Tile *tile) {
    ((Phased *)tile)->has_work = true;
    return false;
}

TEAM void team_sync() {}

TEAM void end_phase(const Tile *tile) {
    auto *phased = (Phased *)tile;
    if (phased->has_work && phased->launch)
        phased->launch(phased);
    phased->has_work = false;
    phased->phase++;
}

TEAM void queue_product(const Tile *tile, const Product *product) {
    Gpu *gpu = ((const Phased *)tile)->set->gpu;
    const double one = 1, keep = product->add;
    bool forward = product->across == 1;
    if (cublasHandle_t blas = gpu_blas(gpu); gpu->status == MARQ_OK)
        check(gpu, cublasDgemm(blas, CUBLAS_OP_N, forward ? CUBLAS_OP_N : CUBLAS_OP_T, tile->rows,
                               product->outputs, product->inputs, &one, product->in, tile->stride,
                               product->matrix, forward ? product->down : product->across, &keep,
                               product->out, tile->stride));
}

/* The result alone is too small to fill the GPU, so each share of the rows has sums of its own. */
TEAM void queue_outer(const Tile *tile, double *sum, const double *left, int m, const double *right,
                      int n) {
    const FitSet *set = ((const Phased *)tile)->set;
    const PassPlan *plan = &set->host->pass;
    const double one = 1;
    int rows = tile->rows / plan->parts;
    if (cublasHandle_t blas = gpu_blas(set->gpu); set->gpu->status == MARQ_OK)
        check(set->gpu,
              cublasDgemmStridedBatched(blas, CUBLAS_OP_T, CUBLAS_OP_N, n, m, rows, &one, right,
                                        tile->stride, rows, left, tile->stride, rows, &one, sum, n,
                                        plan->partial_size, plan->parts));
}

#endif

/* Stores make(load(i)) in the cells of the member's features from `first`. The loads of several go
 * together, which a plain loop's stores would prevent. */
template <typename Load, typename Make>
TEAM void fill_features(const Tile *tile, double *cells, int first, int count, Load load,
                        Make make) {
    constexpr int TOGETHER = 4, APART = SLICE_THREADS / SLICE_ROWS;
    for (count = takes_part(tile) ? count : 0; first < count; first += TOGETHER * APART) {
        double2 loaded[TOGETHER];
        for (int n = 0; n < TOGETHER; n++)
            loaded[n] = first + n * APART < count ? load(first + n * APART) : double2{0, 0};
        for (int n = 0; n < TOGETHER; n++)
            if (first + n * APART < count)
                cells[(first + n * APART) * tile->stride] = make(loaded[n]);
    }
}

/* Four members read 32 consecutive bytes of a row. */
TEAM void team_load(const Tile *tile, double *cells, int width, const double *matrix, Batch batch) {
    if (!takes_part(tile))
        return;
    int r = member() / 4 % SLICE_ROWS;
    const double *row = matrix + batch_row(batch, (int)smaller(r, batch.count - 1)) * width;
    fill_features(
        tile, cells + r, member() % 4 + member() / (4 * SLICE_ROWS) * 4, width,
        [=](int i) {
            return double2{row[i], 0};
        },
        [=](double2 cell) { return r < batch.count ? cell.x : 0; });
}

TEAM void team_multiply(const Tile *tile, const Product *product) {
    end_phase(tile);
    queue_product(tile, product);
    if (product->finish == FINISH_PLAIN)
        return;
    bool derives = product->finish == FINISH_DERIVE;
    Activation f = product->activation;
    Derivative derivative = derivative_of(f);
    double *out = product->out + member() % SLICE_ROWS;
    const double *values = product->values + member() % SLICE_ROWS;
    int stride = tile->stride;
    fill_features(
        tile, out, member() / SLICE_ROWS, product->outputs,
        [=](int j) {
            return double2{out[j * stride], derives ? values[j * stride] : 0};
        },
        [=](double2 cell) {
            return derives ? cell.x * derivative_at(derivative, cell.y) : activate(f, cell.x);
        });
}

TEAM void team_outer(const Tile *tile, double *sum, const double *left, int m, const double *right,
                     int n) {
    end_phase(tile);
    queue_outer(tile, sum, left, m, right, n);
}

/* Only a survey needs it, and its time goes into the sweeps. */
TEAM void team_norms(const Tile *tile, double *norms, const double *left, int m,
                     const double *right, int n) {
    FOR_ROWS (r, tile) {
        double squares[2] = {0, 0};
        for (int i = 0; i < m; i++)
            squares[0] += left[i * tile->stride + r] * left[i * tile->stride + r];
        for (int i = 0; i < n; i++)
            squares[1] += right[i * tile->stride + r] * right[i * tile->stride + r];
        norms[r] += squares[0] * squares[1];
    }
}

/* Factors are left to the fused passes. */
struct Factors;
__host__ __device__ void team_emit(const Tile *, const Factors *, int, const double *, int);

#endif
