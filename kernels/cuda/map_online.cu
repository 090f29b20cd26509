/* Online steps, in one resident kernel. Each block keeps some of the nodes: in registers if they
 * fit, else in shared memory, else where they are. One pass over them makes a step and measures the
 * distances to the next row. Then the nearest is found by exchanging words that carry their own
 * tag, and so need no fence: among all warps through shared memory if the blocks are one cluster,
 * and else among the blocks through global memory. */
#include "kernels/cuda/map.cuh"
#include "kernels/cuda/map_instructions.cuh"
#include "kernels/map_formulas.h"

constexpr int MOST_THREADS = 640, SLOTS = 160, MOST_CLUSTER = 16;
/* A multiprocessor runs four warps at once, so fewer to a block would only slow the exchange. */
constexpr int LEAST_THREADS = 128;
constexpr int TAG_BITS = 8;

struct Online {
    DeviceMap map;
    int count;
    int nodes;  /* of each block */
    int x_bits; /* a place is y << x_bits | x, which orders nodes as their numbers do */
    bool clustered, on_chip;
};

/* Ordered by the squared distance's bits, and then by the place. */
struct Nearest {
    unsigned square, place;
};

/* There are two sets of slots, since a warp can be one step ahead of another. */
struct Board {
    uint64_t slots[2][SLOTS];
    Nearest of_warp[32], winner;
};

DEVICE Nearest warp_nearest(Nearest own) {
    unsigned square = warp_least(own.square);
    return {square, warp_least(own.square == square ? own.place : UINT32_MAX)};
}

/* A square has no sign bit, which leaves 25 bits for the place. */
DEVICE uint64_t tagged(Nearest nearest, int row) {
    return (uint64_t)nearest.square << 33 | (uint64_t)nearest.place << TAG_BITS |
           (uint8_t)(row + 1);
}

/* Waits until `count` slots have the tag of `word`, and gives the nearest of them. */
template <typename Load> DEVICE Nearest collect(uint64_t word, unsigned count, Load load) {
    for (;;) {
        uint64_t others[SLOTS / 32], least = word;
        for (unsigned i = 0, slot = threadIdx.x % 32; i < SLOTS / 32; i++, slot += 32)
            others[i] = slot < count ? load(slot) : word;
        unsigned changes = 0;
        for (uint64_t other : others)
            changes |= (unsigned)(other ^ word);
        if (__any_sync(WHOLE_WARP, (uint8_t)changes))
            continue;
        for (uint64_t other : others)
            least = other < least ? other : least;
        return warp_nearest({(unsigned)(least >> 33),
                             (unsigned)(least >> TAG_BITS) & ((1U << (33 - TAG_BITS)) - 1)});
    }
}

DEVICE Nearest elect_in_cluster(Board *board, Nearest own, int row) {
    volatile uint64_t *slots = board->slots[row & 1];
    unsigned warps = blockDim.x / 32, lane = threadIdx.x % 32;
    uint64_t word = tagged(own, row);
    if (lane < gridDim.x)
        store_in_cluster(slots + blockIdx.x * warps + threadIdx.x / 32, lane, word);
    return collect(word, gridDim.x * warps, [=](unsigned slot) { return slots[slot]; });
}

DEVICE Nearest elect_in_grid(const Online &online, Board *board, Nearest own, int row) {
    if (threadIdx.x % 32 == 0)
        board->of_warp[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x < 32) {
        uint64_t *slots = (uint64_t *)online.map.workspace + (row & 1) * SLOTS;
        uint64_t word =
            tagged(warp_nearest(board->of_warp[min(threadIdx.x, blockDim.x / 32 - 1)]), row);
        if (threadIdx.x == 0)
            store_word(slots + blockIdx.x, word);
        own = collect(word, gridDim.x, [=](unsigned slot) { return load_word(slots + slot); });
        if (threadIdx.x == 0)
            board->winner = own;
    }
    __syncthreads();
    return board->winner;
}

/* What a thread works on: one strand of every `teams`-th node of its block, from node `team`. */
struct Share {
    const Online &online;
    int nodes, quads, strands, teams, team, strand;
    int x, y;
    Cells *codes;

    __device__ explicit Share(const Online &of) : online(of) {
        int first = (int)blockIdx.x * online.nodes, width = online.map.lattice.width;
        nodes = min(online.nodes, lattice_nodes(online.map.lattice) - first);
        quads = map_stride(&online.map) / QUAD;
        strands = map_strands(&online.map);
        teams = (int)blockDim.x / strands;
        team = (int)threadIdx.x / strands, strand = (int)threadIdx.x % strands;
        x = (first + team) % width, y = (first + team) / width;
        codes = (Cells *)online.map.codes + (int64_t)first * quads;
    }

    /* Past the last row, the last again. */
    __device__ const Cells *row_at(int row) const {
        return (const Cells *)online.map.rows + (int64_t)min(row, online.count - 1) * quads;
    }

    __device__ float pull(MapStep step, int own_x, int own_y, unsigned winner) const {
        float square = lattice_square_between(online.map.lattice, own_x, own_y,
                                              (int)(winner & ((1U << online.x_bits) - 1)),
                                              (int)(winner >> online.x_bits));
        return step_pull(step, square, online.map.bubble);
    }

    __device__ Nearest total(float square, int own_x, int own_y, bool real) const {
        for (int half = MOST_STRANDS / 2; half > 0; half /= 2)
            if (half < strands)
                square += __shfl_xor_sync(WHOLE_WARP, square, half);
        return {__float_as_uint(real ? square : INFINITY),
                (unsigned)(own_y << online.x_bits | own_x)};
    }
};

/* One strand of one node for each thread, with its offsets from the last row, and the next row. */
template <bool gaps> struct InRegisters : Share {
    Cells code[STRAND_QUADS] = {}, offsets[STRAND_QUADS] = {}, next[STRAND_QUADS] = {};

    __device__ explicit InRegisters(const Online &of) : Share(of) {
        if (team < nodes)
            fetch(code, codes + (int64_t)team * quads);
        fetch(next, row_at(0));
    }

    __device__ void fetch(Cells *to, const Cells *from) {
        for (int k = 0; k < STRAND_QUADS; k++)
            if (strand + k * strands < quads)
                to[k] = from[strand + k * strands];
    }

    __device__ Nearest advance(int, MapStep step, unsigned winner) {
        float share = pull(step, x, y, winner), square = 0;
        for (int k = 0; k < STRAND_QUADS; k++)
            for (int i = 0; i < QUAD; i++) {
                float &cell = code[k].cell[i], &offset = offsets[k].cell[i];
                cell = fused(share, offset, cell);
                offset = cell_offset(next[k].cell[i], cell, gaps);
                square = fused(offset, offset, square);
            }
        return total(square, x, y, team < nodes);
    }

    __device__ void look_ahead(int row) {
        fetch(next, row_at(row));
    }

    __device__ void finish() {
        for (int k = 0; k < STRAND_QUADS; k++)
            if (team < nodes && strand + k * strands < quads)
                codes[(int64_t)team * quads + strand + k * strands] = code[k];
    }
};

struct InMemory : Share {
    Cells *kept;

    __device__ explicit InMemory(const Online &of) : Share(of) {
        kept = online.on_chip ? (Cells *)dynamic_shared_memory() : codes;
        copy(kept, codes);
    }

    __device__ void copy(Cells *to, const Cells *from) const {
        for (int i = (int)threadIdx.x; online.on_chip && i < nodes * quads; i += (int)blockDim.x)
            to[i] = from[i];
    }

    /* All of a round's loads are under way before the first is needed. */
    __device__ float advance_strand(Cells *code, int row, float share) const {
        const Cells *last = row_at(max(row - 1, 0)), *next = row_at(row);
        float square = 0;
#pragma unroll 1
        for (int first = strand; first < quads; first += STRAND_QUADS * strands) {
            Cells own[STRAND_QUADS];
            for (int k = 0; k < STRAND_QUADS; k++)
                own[k] = code[first + k * strands < quads ? first + k * strands : first];
            for (int k = 0, q = first; k < STRAND_QUADS && q < quads; k++, q += strands) {
                Cells from = last[q], to = next[q];
                for (int i = 0; i < QUAD; i++) {
                    float &cell = own[k].cell[i];
                    cell = fused(share, cell_offset(from.cell[i], cell, true), cell);
                    float offset = cell_offset(to.cell[i], cell, true);
                    square = fused(offset, offset, square);
                }
                code[q] = own[k];
            }
        }
        return square;
    }

    __device__ Nearest advance(int row, MapStep step, unsigned winner) const {
        int width = online.map.lattice.width, x_step = teams % width, y_step = teams / width;
        Nearest nearest = {__float_as_uint(INFINITY), 0};
#pragma unroll 1
        for (int node = team, own_x = x, own_y = y; node - team < nodes; node += teams) {
            float square = node < nodes ? advance_strand(kept + (int64_t)node * quads, row,
                                                         pull(step, own_x, own_y, winner))
                                        : 0;
            Nearest own = total(square, own_x, own_y, node < nodes);
            nearest = own.square < nearest.square ? own : nearest;
            own_x += x_step, own_y += y_step;
            if (own_x >= width)
                own_x -= width, own_y++;
        }
        return nearest;
    }

    /* Brings the row into the cache during the exchange. */
    __device__ void look_ahead(int row) const {
        if ((int)threadIdx.x < quads)
            prefetch(row_at(row) + threadIdx.x);
    }

    __device__ void finish() const {
        copy(codes, kept);
    }
};

template <typename Nodes>
static __global__ void __launch_bounds__(MOST_THREADS, 1)
    make_steps(const __grid_constant__ Online online) {
    __shared__ Board board;
    Nodes nodes(online);
    for (unsigned slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
        board.slots[0][slot] = board.slots[1][slot] = 0;
    sync_cluster();
    MapStep step = {};
    Nearest winner = {};
    double travel = 0;
    for (int row = 0;; row++) {
        Nearest own = warp_nearest(nodes.advance(row, step, winner.place));
        if (blockIdx.x == 0 && threadIdx.x >= blockDim.x - 32)
            travel += sqrtf(__uint_as_float(winner.square));
        if (row == online.count)
            break;
        step = online.map.steps[row];
        nodes.look_ahead(row + 1);
        winner = online.clustered ? elect_in_cluster(&board, own, row)
                                  : elect_in_grid(online, &board, own, row);
    }
    sync_cluster();
    nodes.finish();
    if (blockIdx.x == 0 && threadIdx.x == blockDim.x - 1)
        *online.map.travel += travel;
}

typedef void Kernel(Online);
static Kernel *const IN_REGISTERS[] = {make_steps<InRegisters<false>>,
                                       make_steps<InRegisters<true>>};

static size_t shared_room(const Gpu *gpu) {
    return gpu->block_shared - 2 * sizeof(Board);
}

int64_t map_online_bytes() {
    return sizeof(Board::slots);
}

static bool has_clusters(const Gpu *gpu) {
    return gpu->architecture >= 90;
}

void map_online_load(Gpu *gpu) {
    check(gpu,
          cudaFuncSetAttribute(make_steps<InMemory>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               (int)shared_room(gpu)));
    for (Kernel *kernel : IN_REGISTERS) {
        load_kernel(gpu, kernel);
        if (has_clusters(gpu))
            check(gpu,
                  cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    }
}

static int largest_cluster(Gpu *gpu, Kernel *kernel) {
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(MOST_CLUSTER);
    config.blockDim = dim3(MOST_THREADS);
    int size = 1;
    if (has_clusters(gpu))
        check(gpu, cudaOccupancyMaxPotentialClusterSize(&size, kernel, &config));
    return (int)larger(1, smaller(size, MOST_CLUSTER));
}

static void divide(Online *online, int64_t blocks, cudaLaunchConfig_t *config) {
    int nodes = lattice_nodes(online->map.lattice);
    online->nodes = (int)pieces(nodes, blocks);
    int64_t strands = (int64_t)online->nodes * map_strands(&online->map);
    config->gridDim = dim3((unsigned)pieces(nodes, online->nodes));
    config->blockDim = dim3(32 * (unsigned)pieces(strands, 32 * pieces(strands, MOST_THREADS)));
}

static Kernel *arrange(Gpu *gpu, Online *online, cudaLaunchConfig_t *config) {
    const DeviceMap *map = &online->map;
    int strands = map_strands(map);
    int64_t blocks = pieces((int64_t)lattice_nodes(map->lattice) * strands, LEAST_THREADS);
    Kernel *kernel = IN_REGISTERS[map->gaps];
    auto fits = [&] {
        return map->inputs <= strands * STRAND_QUADS * QUAD &&
               (int64_t)online->nodes * strands <= MOST_THREADS;
    };
    divide(online, smaller(blocks, largest_cluster(gpu, kernel)), config);
    online->clustered = fits() && config->gridDim.x * config->blockDim.x <= 32 * SLOTS;
    if (!online->clustered)
        divide(online, smaller(blocks, smaller(gpu->processors, SLOTS)), config);
    if (fits())
        return kernel;
    size_t shared = (size_t)online->nodes * map_stride(map) * sizeof(float);
    online->on_chip = shared <= shared_room(gpu);
    config->dynamicSmemBytes = online->on_chip ? shared : 0;
    return make_steps<InMemory>;
}

void map_online(Backend *backend, const DeviceMap *map, int64_t count) {
    Gpu *gpu = (Gpu *)backend;
    Online online = {*map, (int)count, 0, 0, false, false};
    while (1 << online.x_bits < map->lattice.width)
        online.x_bits++;
    cudaLaunchConfig_t config = {};
    Kernel *kernel = arrange(gpu, &online, &config);
    /* Either way, all blocks run at once. */
    cudaLaunchAttribute together = {};
    together.id =
        online.clustered ? cudaLaunchAttributeClusterDimension : cudaLaunchAttributeCooperative;
    if (online.clustered)
        together.val.clusterDim = {config.gridDim.x, 1, 1};
    else
        together.val.cooperative = 1;
    config.stream = gpu->stream;
    config.attrs = &together;
    config.numAttrs = config.gridDim.x > 1;
    backend->device.clear(&backend->device, map->workspace, map_online_bytes());
    if (gpu->status == MARQ_OK)
        check(gpu, cudaLaunchKernelEx(&config, kernel, online));
}
