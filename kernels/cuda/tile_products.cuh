/* The rest of the team of kernels/tile.h: loads, and matrix products on the tensor cores.
 *
 * Passes over narrow networks are bound by the count of instructions. So the tile's stride is a
 * constant and everything is inlined, which turns most addresses into immediate offsets. No result
 * depends on the number of warps. */
#ifndef MARQ_CUDA_TILE_PRODUCTS_CUH
#define MARQ_CUDA_TILE_PRODUCTS_CUH

#include "kernels/activation.h"
#include "kernels/cuda/factors.cuh"
#include "kernels/cuda/team.cuh"

DEVICE int warp_count() {
    return blockDim.x / 32;
}

/* Four lanes read 32 consecutive bytes of a row. In shared memory the copies of all calls are in
 * flight together until the next team_sync. */
DEVICE void team_load(const Tile *, double *cells, int width, const double *matrix, Batch batch) {
    unsigned thread = thread_index();
    int64_t own_row = batch_row(batch, min((int)(thread % 32), batch.count - 1));
#pragma unroll 1
    for (int r = thread / 4; r < TILE_ROWS; r += blockDim.x / 4) {
        const double *row = matrix + __shfl_sync(WHOLE_WARP, own_row, r) * width;
#pragma unroll 1
        for (int i = thread % 4; i < width; i += 4)
            start_copy(cells + i * TILE_STRIDE + r, row + i, r < batch.count);
    }
}

DEVICE void team_emit(const Tile *, const Factors *factors, int first, const double *cells,
                      int count) {
    emit_features<1>(factors, first, cells, count, TILE_STRIDE);
}

/* Four lanes share a row. */
DEVICE double row_squares(unsigned thread, const double *row, int count) {
    double sum = 0;
#pragma unroll 4
    for (int i = thread % 4; i < count; i += 4)
        sum += row[i * TILE_STRIDE] * row[i * TILE_STRIDE];
    return warp_sum(sum, 4);
}

DEVICE void team_norms(const Tile *, double *norms, const double *left, int m, const double *right,
                       int n) {
    unsigned thread = thread_index();
#pragma unroll 1
    for (int r = thread / 4; r < TILE_ROWS; r += blockDim.x / 4) {
        double norm = row_squares(thread, left + r, m) * row_squares(thread, right + r, n);
        if (thread % 4 == 0)
            norms[r] += norm;
    }
}

/* One warp's part of a Product: all rows of 8 WIDTH features. The tensor cores' rows g and g + 8
 * are the tile's 2g and 2g + 1, and their columns 2t and 2t + 1 are features t and t + 4, so that a
 * lane moves 16 bytes at a time. */
template <int WIDTH> struct ProductPart {
    static constexpr int HALVES = TILE_ROWS / 16;
    double sums[WIDTH][HALVES][4];
    unsigned thread;
    int feature;

    /* Calls visit(offset in the tile, upper sum, lower sum) for each pair of cells. */
    template <typename Visit>
    __device__ __forceinline__ void for_cells(const Product &product, Visit visit) {
        int j = feature + thread % 4;
        int at = j * TILE_STRIDE + thread % 32 / 4 * 2;
#pragma unroll
        for (int n = 0; n < 2 * WIDTH; n++) {
#pragma unroll
            for (int m = 0; m < HALVES; m++)
                if (j + 4 * n < product.outputs)
                    visit(at + 4 * n * TILE_STRIDE + 16 * m, sums[n / 2][m][n % 2],
                          sums[n / 2][m][n % 2 + 2]);
        }
    }

    /* Adds 4 STEPS inputs from `first`, of which the lane has those before `end`. The weights come
     * from further away, so all their loads are started first. */
    template <int STEPS, bool WHOLE>
    __device__ __forceinline__ void add_inputs(const Product &product, const double *in,
                                               const int (&rows)[WIDTH], int first, int end) {
        double b[STEPS][WIDTH];
#pragma unroll
        for (int n = 0; n < WIDTH; n++) {
            const double *weights = product.matrix + (rows[n] + first * product.across);
            __builtin_assume(__isGlobal(weights));
#pragma unroll
            for (int s = 0; s < STEPS; s++)
                b[s][n] = WHOLE || first + 4 * s < end ? weights[4 * s * product.across] : 0;
        }
        in += first * TILE_STRIDE;
#pragma unroll
        for (int s = 0; s < STEPS; s++) {
            if (!WHOLE && first + 4 * s >= product.inputs)
                break;
#pragma unroll
            for (int m = 0; m < HALVES; m++) {
                double2 a = WHOLE || first + 4 * s < end
                                ? *(const double2 *)(in + 4 * s * TILE_STRIDE + 16 * m)
                                : double2{0, 0};
#pragma unroll
                for (int n = 0; n < WIDTH; n++)
                    warp_multiply(sums[n][m], a.x, a.y, b[s][n]);
            }
        }
    }

    __device__ __forceinline__ void multiply(const Product &product) {
        int g = thread % 32 / 4;
        int t = thread % 4;
        int rows[WIDTH];
#pragma unroll
        for (int n = 0; n < WIDTH; n++)
            rows[n] = min(feature + 8 * n + g / 2 + g % 2 * 4, product.outputs - 1) * product.down +
                      t * product.across;
        const double *in = product.in + t * TILE_STRIDE + 2 * g;
        constexpr int STEPS = 4 / WIDTH;
        int whole = product.inputs & -(4 * STEPS);
#pragma unroll 1
        for (int first = 0; first < whole; first += 4 * STEPS)
            add_inputs<STEPS, true>(product, in, rows, first, 0);
        /* Last, so that the order of a sum does not depend on WIDTH, and so on the warps. */
        if (whole < product.inputs)
            add_inputs<STEPS, false>(product, in, rows, whole, product.inputs - t);
    }
};

template <int WIDTH> DEVICE void multiply_part(const Product &product, int feature) {
    ProductPart<WIDTH> part = {{}, thread_index(), feature};
    if (product.add)
        part.for_cells(product, [&](int at, double &upper, double &lower) {
            double2 before = *(const double2 *)(product.out + at);
            upper = before.x;
            lower = before.y;
        });
    part.multiply(product);
    if (product.finish == FINISH_DERIVE) {
        Derivative derivative = derivative_of(product.activation);
        part.for_cells(product, [&](int at, double &upper, double &lower) {
            double2 values = *(const double2 *)(product.values + at);
            upper *= derivative_at(derivative, values.x);
            lower *= derivative_at(derivative, values.y);
        });
    }
    part.for_cells(product, [&](int at, double upper, double lower) {
        *(double2 *)(product.out + at) = double2{upper, lower};
    });
}

/* Each lane activates the cells that it stored, four at a time so that their latencies overlap. */
template <marq_activation KIND>
DEVICE void activate_as(const Product &product, int first, int end) {
    unsigned thread = thread_index();
    Activation f = product.activation;
    f.kind = KIND;
#pragma unroll 1
    for (int j = first + thread % 4; j < end; j += 4) {
        double2 *cells = (double2 *)(product.out + j * TILE_STRIDE) + thread % 32 / 4;
        double2 upper = cells[0];
        double2 lower = cells[8];
        cells[0] = double2{activate(f, upper.x), activate(f, upper.y)};
        cells[8] = double2{activate(f, lower.x), activate(f, lower.y)};
    }
}

DEVICE void activate_features(const Product &product, int first, int end) {
    if (product.activation.kind == MARQ_TANH)
        activate_as<MARQ_TANH>(product, first, end);
    else if (product.activation.kind == MARQ_LOGISTIC)
        activate_as<MARQ_LOGISTIC>(product, first, end);
    else if (product.activation.kind == MARQ_BIPOLAR)
        activate_as<MARQ_BIPOLAR>(product, first, end);
    else if (product.activation.kind == MARQ_RELU)
        activate_as<MARQ_RELU>(product, first, end);
}

/* Wide parts load less for their arithmetic, but every warp should have one. */
DEVICE void team_multiply(const Tile *, const Product *product) {
    unsigned thread = thread_index();
    int width = product->outputs > 8 * warp_count() ? 16 : 8;
#pragma unroll 1
    for (int j = width * (int)(thread / 32); j < product->outputs; j += width * warp_count()) {
        if (width == 16 && product->outputs - j > 8)
            multiply_part<2>(*product, j);
        else
            multiply_part<1>(*product, j);
        if (product->finish == FINISH_ACTIVATE)
            activate_features(*product, j, min(j + width, product->outputs));
    }
}

/* One warp's part of an outer product: 16 of the right features from i, and 8 WIDTH of the left
 * from j. Eight lanes then add to neighbouring sums. */
template <int WIDTH>
DEVICE void outer_part(double *sum, const double *left, int m, const double *right, int n, int j,
                       int i) {
    unsigned thread = thread_index();
    int g = thread % 32 / 4;
    int t = thread % 4;
    const double *upper = right + min(i + g, n - 1) * TILE_STRIDE + t;
    const double *lower = right + min(i + g + 8, n - 1) * TILE_STRIDE + t;
    const double *across[WIDTH];
    double sums[WIDTH][4] = {};
#pragma unroll
    for (int w = 0; w < WIDTH; w++)
        across[w] = left + min(j + 8 * w + g, m - 1) * TILE_STRIDE + t;
#pragma unroll
    for (int r = 0; r < TILE_ROWS; r += 4) {
#pragma unroll
        for (int w = 0; w < WIDTH; w++)
            warp_multiply(sums[w], upper[r], lower[r], across[w][r]);
    }
#pragma unroll
    for (int line = 0; line < 2 * WIDTH; line++) {
        int row = j + line / 2 * 8 + 2 * t + line % 2;
        double *to = sum + (row * n + i + g);
        add_if(row < m && i + g < n, to, sums[line / 2][line % 2]);
        add_if(row < m && i + g + 8 < n, to + 8, sums[line / 2][line % 2 + 2]);
    }
}

/* The same thread always adds to the same sums, so their order is fixed. */
DEVICE void team_outer(const Tile *, double *sum, const double *left, int m, const double *right,
                       int n) {
    unsigned thread = thread_index();
    int down = (n + 15) / 16;
    int width = m > 16 && down * ((m + 31) / 32) >= warp_count() ? 32 : 16;
    /* Layers follow one another without a sync, so each starts at another warp. */
    int i = ((int)(thread / 32) + m) & (warp_count() - 1);
#pragma unroll 1
    for (int j = 0; j < m; j += width, i -= down) {
#pragma unroll 1
        for (; i < down; i += warp_count()) {
            if (min(width, m - j) > 16)
                outer_part<4>(sum, left, m, right, n, j, 16 * i);
            else if (m - j > 8)
                outer_part<2>(sum, left, m, right, n, j, 16 * i);
            else
                outer_part<1>(sum, left, m, right, n, j, 16 * i);
        }
    }
}

#endif
