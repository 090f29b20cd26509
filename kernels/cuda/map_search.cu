/* The search for winners, as map_formulas.h describes it, with scores from the half-precision
 * tensor cores. Each warp works alone: it takes a tile of rows past every chunk of nodes, queues
 * the nodes that come within a row's limit, and measures those that stay there exactly. */
#include <float.h>

#include "kernels/cuda/map.cuh"
#include "kernels/cuda/map_operands.cuh"

constexpr int TILE = 64, MOST_WARPS = 8;
constexpr int OWN_ROWS = 8; /* a lane has scores for the rows lane / 4 + 8 r */
constexpr int QUEUE = 768, CHUNK_ENTRIES = 32 * OWN_ROWS;

/* Nodes that one lane scored for a row. */
struct Entry {
    float score; /* the best */
    int first;
    uint16_t row, nodes; /* a bit for each */
};

struct Desk {
    unsigned long long best[TILE];
    float window[TILE], limit[TILE];
    int excluded[TILE];
    Entry queue[QUEUE];
};

/* Rows past the last get a limit that no score can meet. */
DEVICE void open_tile(const Search &search, int64_t first, int64_t count, bool seconds, uint4 *tile,
                      Desk *desk) {
    const DeviceMap &map = search.map;
    int lane = threadIdx.x % 32;
    ScoreBounds bounds = score_bounds(search);
#pragma unroll 1
    for (int r = 0; r < OWN_ROWS; r++) {
        int row = lane / 4 + 8 * r;
        bool real = first + row < count;
        const float *cells = real ? map.rows + (first + row) * map_stride(&map) : nullptr;
        RowBounds own =
            pack_row(search, bounds, cells, (unsigned *)(tile + r / 2 * 32 + lane) + r % 2);
        if (lane % 4 > 0)
            continue;
        desk->best[row] = UINT64_MAX;
        desk->limit[row] = real ? FLT_MAX : -INFINITY;
        desk->window[row] = SCALE * SCALE * score_window(bounds, own, seconds);
        desk->excluded[row] = real && seconds ? key_node(map.winners[first + row]) : -1;
    }
    __syncwarp();
}

struct Operands {
    uint4 rows[4], codes[4];
};

DEVICE Operands load_operands(const uint4 *rows, const uint4 *codes) {
    Operands operands;
    for (int i = 0; i < 4; i++) {
        operands.rows[i] = rows[32 * i];
        operands.codes[i] = codes[32 * i];
    }
    return operands;
}

typedef float ChunkScores[OWN_ROWS / 2][OWN_NODES / 2][4];

DEVICE float &score_at(ChunkScores &scores, int r, int i) {
    return scores[r / 2][i / 2][r % 2 * 2 + i % 2];
}

DEVICE void multiply_slice(ChunkScores &scores, const Operands &operands) {
    for (int j = 0; j < OWN_NODES / 2; j++) {
        uint4 codes = operands.codes[j / 2];
        for (int m = 0; m < OWN_ROWS / 2; m++)
            warp_multiply_halves(scores[m][j], operands.rows[m], j % 2 ? codes.z : codes.x,
                                 j % 2 ? codes.w : codes.y);
    }
}

DEVICE const uint4 *chunk_codes(const Search &search, int chunk) {
    return search.codes + (int64_t)chunk * search.slices * SLICE + threadIdx.x % 32;
}

/* What a chunk begins with, loaded while the one before is finished. */
struct Opening {
    Operands operands;
    Cells halves[OWN_NODES / QUAD];
};

DEVICE void load_halves(const Search &search, int chunk, Opening &opening) {
    const Cells *halves = (const Cells *)(search.halves + chunk * MAP_CHUNK) + threadIdx.x % 4 * 4;
    for (int q = 0; q < OWN_NODES / QUAD; q++)
        opening.halves[q] = halves[q];
}

/* Two sets of operands take turns, so that each slice is loaded during the one before. */
DEVICE void score_chunk(const Search &search, const uint4 *tile, int chunk, int next,
                        Opening &opening, ChunkScores &scores) {
    const uint4 *codes = chunk_codes(search, chunk), *following = chunk_codes(search, next);
    auto load = [&](int slice) {
        bool more = slice < search.slices;
        return load_operands(tile + (more ? slice * SLICE : 0),
                             more ? codes + slice * SLICE : following);
    };
    Operands &even = opening.operands, odd = load(1);
    for (int r = 0; r < OWN_ROWS; r++)
        for (int i = 0; i < OWN_NODES; i++)
            score_at(scores, r, i) = opening.halves[i / QUAD].cell[i % QUAD];
    multiply_slice(scores, even);
#pragma unroll 1
    for (int slice = 1; slice < search.slices; slice += 2) {
        even = load(slice + 1);
        multiply_slice(scores, odd);
        if (slice + 1 == search.slices)
            break;
        odd = load(slice + 2);
        multiply_slice(scores, even);
    }
    load_halves(search, next, opening);
    if (search.slices % 2)
        even = odd;
}

DEVICE float least_score(ChunkScores &scores, int r) {
    float least[QUAD];
    for (int i = 0; i < OWN_NODES; i++)
        least[i % QUAD] =
            i < QUAD ? score_at(scores, r, i) : fminf(least[i % QUAD], score_at(scores, r, i));
    return fminf(fminf(least[0], least[1]), fminf(least[2], least[3]));
}

/* Adds the entries of the lanes that want it, and returns the queue's new length. */
DEVICE int enqueue(Desk *desk, int length, bool wanted, Entry entry) {
    unsigned lanes = __ballot_sync(WHOLE_WARP, wanted);
    if (wanted)
        desk->queue[length + __popc(lanes & ((1U << threadIdx.x % 32) - 1))] = entry;
    return length + __popc(lanes);
}

DEVICE int shortlist(ChunkScores &scores, int r, int chunk, bool seconds, float *limit, Desk *desk,
                     int length) {
    float least = least_score(scores, r);
    if (!__any_sync(WHOLE_WARP, least <= *limit))
        return length;
    int row = threadIdx.x % 32 / 4 + 8 * r, first = chunk * MAP_CHUNK + threadIdx.x % 4;
    if (seconds) {
        int excluded = desk->excluded[row] - first;
        for (int i = 0; i < OWN_NODES; i++)
            score_at(scores, r, i) = excluded == 4 * i ? INFINITY : score_at(scores, r, i);
        least = least_score(scores, r);
    }
    float best = fminf(least, __shfl_xor_sync(WHOLE_WARP, least, 1));
    best = fminf(best, __shfl_xor_sync(WHOLE_WARP, best, 2));
    *limit = fminf(*limit, best + desk->window[row]);
    unsigned nodes = 0;
    for (int i = 0; i < OWN_NODES; i++)
        nodes |= score_at(scores, r, i) <= *limit ? 1U << i : 0;
    return enqueue(desk, length, least <= *limit, {least, first, (uint16_t)row, (uint16_t)nodes});
}

/* Drops the entries that the limits have left behind. */
DEVICE int thin_queue(Desk *desk, int length, const float *limits) {
    int lane = threadIdx.x % 32, kept = 0;
    for (int r = 0; r < OWN_ROWS; r++)
        if (lane % 4 == 0)
            desk->limit[lane / 4 + 8 * r] = limits[r];
    __syncwarp();
    for (int at = 0; at < length; at += 32) {
        Entry entry = desk->queue[min(at + lane, length - 1)];
        bool wanted = at + lane < length && entry.score <= desk->limit[entry.row];
        __syncwarp();
        kept = enqueue(desk, kept, wanted, entry);
    }
    __syncwarp();
    return kept;
}

/* A lane goes on to its next entry as soon as it has finished one, whatever the others do. */
DEVICE void measure_queue(const DeviceMap &map, int64_t first, Desk *desk, int length) {
    Entry entry = {};
    for (int at = threadIdx.x % 32; entry.nodes || at < length; entry.nodes &= entry.nodes - 1) {
        if (!entry.nodes)
            entry = desk->queue[at], at += 32;
        int node = entry.first + 4 * (__ffs(entry.nodes) - 1);
        atomicMin(&desk->best[entry.row], exact_key(&map, first + entry.row, node));
    }
    __syncwarp();
}

DEVICE void search_tile(const Search &search, int64_t first, bool seconds, const uint4 *tile,
                        Desk *desk) {
    float limits[OWN_ROWS];
    for (int r = 0; r < OWN_ROWS; r++)
        limits[r] = desk->limit[threadIdx.x % 32 / 4 + 8 * r];
    Opening opening = {load_operands(tile, chunk_codes(search, 0)), {}};
    load_halves(search, 0, opening);
    for (int left = search.chunks, chunk = 0, length = 0; left > 0; left--) {
        int next = chunk + search.chunk_step;
        next -= next < search.chunks ? 0 : search.chunks;
        ChunkScores scores;
        score_chunk(search, tile, chunk, next, opening, scores);
#pragma unroll
        for (int r = 0; r < OWN_ROWS; r++)
            length = shortlist(scores, r, chunk, seconds, &limits[r], desk, length);
        chunk = next;
        if (left > 1 && length <= QUEUE - CHUNK_ENTRIES)
            continue;
        length = thin_queue(desk, length, limits);
        if (left > 1 && length <= QUEUE / 2)
            continue;
        measure_queue(search.map, first, desk, length);
        length = 0;
    }
}

static __global__ void __launch_bounds__(32 * MOST_WARPS, 1)
    search_rows(const __grid_constant__ Search search, int64_t count, bool seconds) {
    follow_previous_kernel();
    int warps = (int)blockDim.x / 32, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    Desk *desks = (Desk *)dynamic_shared_memory();
    int64_t worker = warp * gridDim.x + blockIdx.x, size = (int64_t)search.slices * SLICE;
    uint4 *tile =
        search.tiles ? search.tiles + worker * size : (uint4 *)(desks + warps) + warp * size;
    uint64_t *keys = seconds ? search.map.seconds : search.map.winners;
    for (int64_t first = worker * TILE; first < count; first += warps * gridDim.x * TILE) {
        open_tile(search, first, count, seconds, tile, desks + warp);
        search_tile(search, first, seconds, tile + lane, desks + warp);
        for (int row = lane; row < TILE && first + row < count; row += 32)
            keys[first + row] = desks[warp].best[row];
        __syncwarp();
    }
}

static Search plan_search(const Gpu *gpu, const DeviceMap *map, Supply *supply, Grid *grid) {
    int chunks = (int)pieces(lattice_nodes(map->lattice), MAP_CHUNK);
    int slices = (int)pieces(map_features(map) + 2 * QUAD, DEPTH);
    int64_t tiles = pieces(map->capacity, TILE), blocks = smaller(gpu->processors, tiles);
    int64_t warps = smaller(smaller(MOST_WARPS, (int64_t)(gpu->block_shared / sizeof(Desk))),
                            pieces(tiles, blocks));
    size_t tile = slices * SLICE * sizeof(uint4);
    bool on_chip = warps * (sizeof(Desk) + tile) <= gpu->block_shared;
    *grid = {blocks, 1, 32 * (int)warps, warps * (sizeof(Desk) + (on_chip ? tile : 0))};
    return {*map,
            chunks,
            chunk_step(chunks),
            slices,
            (Extremes *)supply_take(supply, 1, sizeof(Extremes)),
            (float *)supply_take(supply, PLANE_TERMS, map_stride(map) * sizeof(float)),
            (float *)supply_take(supply, chunks, MAP_CHUNK * sizeof(float)),
            (uint4 *)supply_take(supply, chunks, tile),
            on_chip ? nullptr : (uint4 *)supply_take(supply, blocks * warps, tile)};
}

int64_t map_search_bytes(const Gpu *gpu, const DeviceMap *map) {
    Supply counter = {};
    Grid grid;
    plan_search(gpu, map, &counter, &grid);
    return (int64_t)counter.bytes;
}

void map_search_load(Gpu *gpu) {
    load_kernel(gpu, fit_plane);
    load_kernel(gpu, pack_codes);
    check(gpu, cudaFuncSetAttribute(search_rows, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    (int)gpu->block_shared));
}

void map_search(Backend *backend, const DeviceMap *map, int64_t count, bool seconds) {
    Gpu *gpu = (Gpu *)backend;
    Supply supply = {nullptr, 0, (char *)map->workspace};
    Grid grid;
    Search search = plan_search(gpu, map, &supply, &grid);
    backend->device.clear(&backend->device, search.extremes, sizeof(Extremes));
    launch(gpu, fit_plane, {pieces(map_stride(map), PACK_THREADS), 1, PACK_THREADS, 0}, search);
    int64_t threads = (int64_t)search.chunks * MAP_CHUNK * 32;
    launch(gpu, pack_codes, {threads / PACK_THREADS, 1, PACK_THREADS, 0}, search);
    launch(gpu, search_rows, grid, search, count, seconds);
}
