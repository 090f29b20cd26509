/* Online steps, in one resident kernel. Each block keeps some of the nodes, in shared memory if
 * they fit, and one pass over them makes a step and measures the distances to the next row. The
 * blocks then exchange one word each, which carries its own tag, so no barrier or fence is needed:
 * through each other's shared memory if they are one cluster, and else through global memory. */
#include <stdlib.h>

#include "kernels/cuda/map.cuh"
#include "kernels/cuda/map_instructions.cuh"
#include "kernels/map_formulas.h"

constexpr int MOST_THREADS = 640, MOST_BLOCKS = 160, CLUSTER = 8;
constexpr int RING = 4; /* rows on chip: the last, the next, and two on their way */
constexpr int TAG_BITS = 8;

struct Online {
    DeviceMap map;
    int count;
    int nodes;  /* of each block */
    int x_bits; /* a place is y << x_bits | x, which orders nodes as their numbers do */
    bool clustered;
    int push; // TUNE
};

/* Ordered by the squared distance's bits, and then by the place. */
struct Nearest {
    unsigned square, place;
};

/* There are two sets of slots, since a block can be one step ahead of another. */
struct Board {
    uint64_t slots[2][32];
    Nearest of_warp[32], winner;
};

DEVICE Nearest warp_nearest(Nearest own) {
    unsigned square = warp_least(own.square);
    return {square, warp_least(own.square == square ? own.place : UINT32_MAX)};
}

/* A square has no sign bit, which leaves 25 bits for the place. */
DEVICE uint64_t tagged(Nearest nearest, unsigned tag) {
    return (uint64_t)nearest.square << 33 | (uint64_t)nearest.place << TAG_BITS | tag;
}

DEVICE Nearest untagged(uint64_t word) {
    return {(unsigned)(word >> 33), (unsigned)(word >> TAG_BITS) & ((1U << (33 - TAG_BITS)) - 1)};
}

DEVICE uint64_t exchange_in_cluster(Board *board, uint64_t word, int side) {
    volatile uint64_t *slots = board->slots[side];
    if (threadIdx.x < gridDim.x)
        store_in_cluster(slots + blockIdx.x, threadIdx.x, word);
    uint64_t other = 0;
    do
        other = slots[min(threadIdx.x, gridDim.x - 1)];
    while (__any_sync(WHOLE_WARP, (uint8_t)other != (uint8_t)word));
    return other;
}

DEVICE uint64_t exchange_globally(uint64_t *slots, uint64_t word, int push) {
    if (push == 1) { // TUNE
        for (int b = threadIdx.x; b < gridDim.x; b += 32)
            store_word(slots + b * 2 * MOST_BLOCKS + blockIdx.x, word);
        slots += blockIdx.x * 2 * MOST_BLOCKS;
    } else if (push > 1) {
        if (threadIdx.x < push)
            store_word(slots + threadIdx.x * 2 * MOST_BLOCKS + blockIdx.x, word);
        slots += blockIdx.x % push * 2 * MOST_BLOCKS;
    } else
    if (threadIdx.x == 0)
        store_word(slots + blockIdx.x, word);
    for (;;) {
        uint64_t others[MOST_BLOCKS / 32], least = word;
        for (unsigned i = 0, block = threadIdx.x; i < MOST_BLOCKS / 32; i++, block += 32)
            others[i] = block < gridDim.x ? load_word(slots + block) : word;
        bool stale = false;
        for (uint64_t other : others) {
            stale |= (uint8_t)other != (uint8_t)word;
            least = other < least ? other : least;
        }
        if (!__any_sync(WHOLE_WARP, stale))
            return least;
    }
}

/* By the first warp. */
DEVICE Nearest elect(const Online &online, Board *board, int row) {
    Nearest nearest = warp_nearest(board->of_warp[min(threadIdx.x, blockDim.x / 32 - 1)]);
    if (gridDim.x == 1)
        return nearest;
    uint64_t word = tagged(nearest, (uint8_t)(row + 1));
    uint64_t *slots = (uint64_t *)online.map.workspace + row % 2 * MOST_BLOCKS;
    return warp_nearest(untagged(online.clustered ? exchange_in_cluster(board, word, row % 2)
                                                  : exchange_globally(slots, word, online.push)));
}

/* A lane's strand of one node: moves it toward `last`, and returns its squared distance to `next`.
 */
template <bool gaps>
DEVICE float advance_strand(Cells *code, const Cells *last, const Cells *next, float pull, int first,
                            int quads, int strands) {
    float sum = 0;
#pragma unroll 1
    for (; first < quads; first += STRAND_QUADS * strands) {
        Cells c[STRAND_QUADS], from[STRAND_QUADS], to[STRAND_QUADS];
        for (int k = 0, q = first; k < STRAND_QUADS; k++, q += strands)
            if (q < quads)
                c[k] = code[q], from[k] = last[q], to[k] = next[q];
        for (int k = 0, q = first; k < STRAND_QUADS; k++, q += strands) {
            if (q >= quads)
                continue;
            for (int i = 0; i < QUAD; i++) {
                float &cell = c[k].cell[i];
                cell = fused(pull, cell_offset(from[k].cell[i], cell, gaps), cell);
                float offset = cell_offset(to[k].cell[i], cell, gaps);
                sum = fused(offset, offset, sum);
            }
            code[q] = c[k];
        }
    }
    return sum;
}

/* What a thread works on: strand `strand` of every `teams`-th node of its block, from `team`. */
struct Share {
    int nodes, quads, strands, teams, team, strand;
    int x, y, x_step, y_step;
    Cells *codes;
};

DEVICE Share find_share(const Online &online) {
    const DeviceMap &map = online.map;
    int first = (int)blockIdx.x * online.nodes, width = map.lattice.width;
    int strands = map_strands(&map), teams = (int)blockDim.x / strands;
    int team = (int)threadIdx.x / strands, quads = map_stride(&map) / QUAD;
    return {min(online.nodes, lattice_nodes(map.lattice) - first),
            quads,
            strands,
            teams,
            team,
            (int)threadIdx.x % strands,
            (first + team) % width,
            (first + team) / width,
            teams % width,
            teams / width,
            (Cells *)map.codes + (int64_t)first * quads};
}

template <bool gaps>
DEVICE Nearest advance(const Online &online, const Share &share, Cells *codes, const Cells *last,
                       const Cells *next, MapStep step, unsigned winner) {
    Lattice lattice = online.map.lattice;
    int winner_x = (int)(winner & ((1U << online.x_bits) - 1));
    int winner_y = (int)(winner >> online.x_bits);
    Nearest nearest = {__float_as_uint(INFINITY), 0};
#pragma unroll 1
    for (int node = share.team, x = share.x, y = share.y; node - share.team < share.nodes;
         node += share.teams) {
        float pull = step_pull(step, lattice_square_between(lattice, x, y, winner_x, winner_y),
                               online.map.bubble);
        bool real = node < share.nodes;
        float square = advance_strand<gaps>(codes + (int64_t)node * share.quads, last, next, pull,
                                            share.strand, real ? share.quads : 0, share.strands);
#pragma unroll 1
        for (int half = share.strands / 2; half > 0; half /= 2)
            square += __shfl_xor_sync(WHOLE_WARP, square, half);
        if (real && __float_as_uint(square) < nearest.square)
            nearest = {__float_as_uint(square), (unsigned)(y << online.x_bits | x)};
        x += share.x_step, y += share.y_step;
        if (x >= lattice.width)
            x -= lattice.width, y++;
    }
    return warp_nearest(nearest);
}

DEVICE void copy_cells(Cells *to, const Cells *from, int count) {
    for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x)
        to[i] = from[i];
}

/* The last threads do it, since the first are busy with the exchange. */
DEVICE void fetch_row(const Online &online, Cells *ring, int row, int quads) {
    const Cells *from = (const Cells *)online.map.rows + (int64_t)row * quads;
#pragma unroll 1
    for (int q = (int)(blockDim.x - 1 - threadIdx.x); q < quads && row < online.count;
         q += (int)blockDim.x)
        start_wide_copy((double2 *)(ring + row % RING * quads + q), (const double2 *)(from + q));
    close_copy_batch();
}

template <bool on_chip, bool gaps>
static __global__ void __launch_bounds__(MOST_THREADS, 1)
    make_steps(const __grid_constant__ Online online) {
    __shared__ Board board;
    const Share share = find_share(online);
    int quads = share.quads;
    Cells *rows = on_chip ? (Cells *)dynamic_shared_memory() : (Cells *)online.map.rows;
    Cells *codes = on_chip ? rows + RING * quads : share.codes;
    if (on_chip) {
        for (int row = 0; row < RING - 1; row++)
            fetch_row(online, rows, row, quads);
        copy_cells(codes, share.codes, share.nodes * quads);
        finish_copies();
    }
    if (threadIdx.x < 32)
        board.slots[0][threadIdx.x] = board.slots[1][threadIdx.x] = 0;
    sync_cluster();
    MapStep step = {};
    double travel = 0;
    for (int row = 0, winner = 0;; row++) {
        int last = max(row - 1, 0), next = min(row, online.count - 1);
        MapStep coming = online.map.steps[next];
        Nearest nearest = advance<gaps>(
            online, share, codes, rows + (on_chip ? last % RING : (int64_t)last) * quads,
            rows + (on_chip ? next % RING : (int64_t)next) * quads, step, winner);
        if (threadIdx.x % 32 == 0)
            board.of_warp[threadIdx.x / 32] = nearest;
        __syncthreads();
        if (row == online.count)
            break;
        if (threadIdx.x < 32 && (nearest = elect(online, &board, row), threadIdx.x == 0))
            board.winner = nearest;
        if (on_chip) {
            fetch_row(online, rows, row + RING - 1, quads);
            finish_older_copies();
        }
        __syncthreads();
        step = coming, winner = (int)board.winner.place;
        if (blockIdx.x == 0 && threadIdx.x == blockDim.x - 1)
            travel += sqrtf(__uint_as_float(board.winner.square));
    }
    if (on_chip)
        copy_cells(share.codes, codes, share.nodes * quads);
    if (blockIdx.x == 0 && threadIdx.x == blockDim.x - 1)
        *online.map.travel += travel;
    sync_cluster();
}

/* Off the chip, looking for gaps costs no time. */
static void (*const KERNELS[])(Online) = {make_steps<false, true>, make_steps<true, false>,
                                          make_steps<true, true>};

static size_t shared_room(const Gpu *gpu) {
    return gpu->block_shared - 2 * sizeof(Board);
}

int64_t map_online_bytes(const Gpu *) {
    return 2 * MOST_BLOCKS * sizeof(uint64_t) * MOST_BLOCKS; // TUNE
}

void map_online_load(Gpu *gpu) {
    for (auto *kernel : KERNELS) {
            check(gpu, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            (int)shared_room(gpu)));
            if (getenv("X_CL")) check(gpu, cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1)); // TUNE
        }
}

/* An exchange takes as long as a pass of a block over a few thousand cells, and one through global
 * memory several times as long. */
static int choose_blocks(Gpu *gpu, const DeviceMap *map, bool *clustered) {
    const int64_t few = 4096, many = 16384;
    int64_t cells = (int64_t)lattice_nodes(map->lattice) * (map_stride(map) + STRAND_QUADS * QUAD);
    *clustered = cells > 2 * few && cells <= CLUSTER * many &&
                 load_kernel(gpu, KERNELS[0]).ptxVersion >= 90;
    if (getenv("X_CL")) return *clustered = true, atoi(getenv("X_CL")); // TUNE
    if (getenv("X_BL")) return *clustered = false, atoi(getenv("X_BL")); // TUNE
    if (*clustered)
        return CLUSTER;
    return cells <= many ? 1 : (int)smaller(cells / few, smaller(gpu->processors, MOST_BLOCKS));
}

void map_online(Backend *backend, const DeviceMap *map, int64_t count) {
    Gpu *gpu = (Gpu *)backend;
    Online online = {*map, (int)count, 0, 0, false, getenv("X_PUSH") ? atoi(getenv("X_PUSH")) : 0};
    int nodes = lattice_nodes(map->lattice);
    online.nodes = (int)pieces(nodes, choose_blocks(gpu, map, &online.clustered));
    while (1 << online.x_bits < map->lattice.width)
        online.x_bits++;
    int64_t strands = (int64_t)online.nodes * map_strands(map);
    size_t shared = (size_t)(RING + online.nodes) * map_stride(map) * sizeof(float);
    bool on_chip = shared <= shared_room(gpu);

    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)pieces(nodes, online.nodes));
    config.blockDim = dim3(32 * (unsigned)pieces(strands, 32 * pieces(strands, MOST_THREADS)));
    config.dynamicSmemBytes = on_chip ? shared : 0;
    config.stream = gpu->stream;
    /* Either way, all blocks run at once. */
    cudaLaunchAttribute together = {};
    together.id =
        online.clustered ? cudaLaunchAttributeClusterDimension : cudaLaunchAttributeCooperative;
    if (online.clustered)
        together.val.clusterDim = {config.gridDim.x, 1, 1};
    else
        together.val.cooperative = 1;
    config.attrs = &together;
    config.numAttrs = 1;
    backend->device.clear(&backend->device, map->workspace, map_online_bytes(gpu));
    if (gpu->status == MARQ_OK)
        check(gpu, cudaLaunchKernelEx(&config, KERNELS[on_chip ? 1 + map->gaps : 0], online));
}
