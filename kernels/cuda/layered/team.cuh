/* The team of kernels/tile.h for wide networks: the whole GPU, on one tall tile in its main memory.
 *
 * Both the host and the device go through a pass. Its products cut it into phases. The host skips
 * all loops, and at each product launches a kernel for the phase that has just ended, and then the
 * product. In that kernel a block has 32 of the rows, and skips the loops of all other phases.
 * Blocks beyond the first blockIdx.y only help to load them. The outer products come last. */
#ifndef MARQ_CUDA_LAYERED_TEAM_CUH
#define MARQ_CUDA_LAYERED_TEAM_CUH

#include "kernels/cuda/factors.cuh"
#include "kernels/cuda/layered/products.cuh"

constexpr int SLICE_ROWS = 32, SLICE_THREADS = 512;
/* Features that a block takes at a time, and a thread's loads in flight. */
constexpr int SLICE_FEATURES = SLICE_THREADS / SLICE_ROWS, LOADS = 4;

/* The rows of a tile, and what is done with them. A score's validation rows follow its training
 * rows, from the next slice on. */
struct Stint {
    Operation operation;
    int64_t first;
    bool only_loads;
};

struct Phased {
    Tile tile; /* first, so that the team's functions can find the rest */
    int phase; /* that the pass has come to */
    int own;   /* on the device: the phase to do */

    /* On the host. */
    bool has_work; /* the phase so far */
    int loaded;    /* likewise: the most features at once */
    int slices;
    FitSet *set;
    Stint stint;
    Outer *outers; /* one for each layer */
    int outer_count;
};

void launch_phase(const Phased *phased);

#define TEAM PORTABLE
#define FOR_ROWS(r, tile) if (int r = member(); takes_part(tile) && r < SLICE_ROWS)
#define FOR_RUNS FOR_ROWS
#define FOR_GRID(i, r, tile, count)                                                                \
    for (int r = member() % SLICE_ROWS, i = member() / SLICE_ROWS,                                 \
             end_ = takes_part(tile) ? (count) : 0;                                                \
         i < end_; i += SLICE_FEATURES)
#define FOR_CELLS(at, tile, count)                                                                 \
    FOR_GRID (i_, r_, tile, count)                                                                 \
        if (int at = i_ * (tile)->stride + r_; true)

#ifdef __CUDA_ARCH__

TEAM int member() {
    return (int)thread_index();
}

TEAM bool is_due(const Tile *tile) {
    return ((const Phased *)tile)->phase == ((const Phased *)tile)->own;
}

TEAM bool takes_part(const Tile *tile) {
    return is_due(tile) && blockIdx.y == 0;
}

TEAM void team_sync() {
    __syncthreads();
}

/* Four members read 32 consecutive bytes of a row. */
TEAM void team_load(const Tile *tile, double *cells, int width, const double *matrix, Batch batch) {
    constexpr int SHARE = LOADS * SLICE_FEATURES;
    if (!is_due(tile))
        return;
    int r = member() / 4 % SLICE_ROWS;
    const double *row = matrix + batch_row(batch, min(r, batch.count - 1)) * width;
    int first = (int)blockIdx.y * SHARE + member() % 4 + member() / (4 * SLICE_ROWS) * 4;
    for (; first < width; first += (int)gridDim.y * SHARE) {
        double loaded[LOADS];
        for (int n = 0, i = first; n < LOADS; n++, i += SLICE_FEATURES)
            loaded[n] = i < width && r < batch.count ? row[i] : 0;
        for (int n = 0, i = first; n < LOADS && i < width; n++, i += SLICE_FEATURES)
            cells[i * tile->stride + r] = loaded[n];
    }
}

TEAM void end_phase(const Tile *tile) {
    ((Phased *)tile)->phase++;
}

TEAM void team_multiply(const Tile *tile, const Product *) {
    end_phase(tile);
}

TEAM void team_outer(const Tile *, double *, const double *, int, const double *, int) {}

/* For features that a row's member will read one after another. */
TEAM void fetch_ahead(const Tile *tile, const double *cells, int count) {
    FOR_CELLS (at, tile, count)
        prefetch(cells + at);
}

TEAM void team_emit(const Tile *tile, const Factors *factors, int first, const double *cells,
                    int count) {
    if (takes_part(tile))
        emit_features<LOADS>(factors, first, cells, count, tile->stride);
}

#else

TEAM int member() {
    return 0;
}

TEAM bool takes_part(const Tile *tile) {
    ((Phased *)tile)->has_work = true;
    return false;
}

TEAM void team_sync() {}

TEAM void team_load(const Tile *tile, double *, int width, const double *, Batch) {
    auto *phased = (Phased *)tile;
    phased->loaded = (int)larger(phased->loaded, width);
}

TEAM void end_phase(const Tile *tile) {
    auto *phased = (Phased *)tile;
    if (phased->has_work || phased->loaded)
        launch_phase(phased);
    phased->has_work = false;
    phased->loaded = 0;
    phased->phase++;
}

TEAM void team_multiply(const Tile *tile, const Product *product) {
    const auto *phased = (const Phased *)tile;
    /* Each rejected trial queues that pass in vain. */
    bool doubtful = phased->stint.operation == OP_DUAL_MATRIX;
    end_phase(tile);
    launch_product(phased->set->gpu, tile, product,
                   Gate{OP_DUAL_MATRIX, doubtful ? phased->set->host->fit.state : nullptr});
}

TEAM void team_outer(const Tile *tile, double *sum, const double *left, int m, const double *right,
                     int n) {
    auto *phased = (Phased *)tile;
    phased->outers[phased->outer_count++] = Outer{sum, left, right, m, n, 0};
}

TEAM void fetch_ahead(const Tile *, const double *, int) {}

TEAM void team_emit(const Tile *tile, const Factors *, int, const double *, int) {
    takes_part(tile);
}

#endif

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

#endif
