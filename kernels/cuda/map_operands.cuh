/* The half-precision operands of map_search.cu, stored in the order of the lanes that need them.
 *
 * A young map is nearly flat, and its neighbours are so close that a hundred would tie within the
 * rounding of a whole code. So a code is split as p0 + u p1 + v p2 + rest, where u and v are its
 * place on the grid. Only the rest is rounded. A row's products with the three p are two more quads
 * of features: their high halves, and then their low halves. Any p would give the same winners. */
#ifndef MARQ_CUDA_MAP_OPERANDS_CUH
#define MARQ_CUDA_MAP_OPERANDS_CUH

#include "kernels/cuda/map_instructions.cuh"
#include "kernels/map_formulas.h"

constexpr int PACK_THREADS = 256;
constexpr int DEPTH = 16;     /* features in a slice, which is one multiplication's worth */
constexpr int SLICE = 4 * 32; /* uint4s that hold a slice of a tile or a chunk */
constexpr int OWN_NODES = 16; /* in a chunk, a lane has scores for the nodes lane % 4 + 4 i */
/* Features are multiplied by SCALE, to keep small ones clear of half precision's underflow. */
constexpr float SCALE = 1024, LARGEST_HALF = 65504, HALF_FLOOR = 0x1p-25F / SCALE;
/* A row's products are divided by LIFT to stay in range, which longer rows could still leave. */
constexpr int PLANE_TERMS = 3, PLANE_SAMPLES = 8, MOST_PLANE_INPUTS = 1024;
constexpr float LIFT = 16;

/* Bits of floats that are not negative, and so can be compared as integers. */
struct Extremes {
    unsigned most, inverted_least, plane, rest, slip;
};

struct Search {
    DeviceMap map;
    int chunks, chunk_step, slices;
    Extremes *extremes;
    float *plane;  /* the three p */
    float *halves; /* of the squared norms: for each chunk and lane % 4, its OWN_NODES */
    uint4 *codes;
    uint4 *tiles; /* one for each warp, or NULL if they are in shared memory */
};

/* From -1 to 1, and exact in half precision. */
DEVICE float place_along(int at, int count) {
    return count > 1 ? rintf(1024 * (2.0F * (float)at / (float)(count - 1) - 1)) / 1024 : 0;
}

/* Least squares, on evenly spread nodes. A thread for each cell. */
static __global__ void fit_plane(Search search) {
    follow_previous_kernel();
    const DeviceMap &map = search.map;
    int cell = (int)(blockIdx.x * PACK_THREADS + threadIdx.x), stride = map_stride(&map);
    if (cell >= stride)
        return;
    float sums[PLANE_TERMS] = {}, squares[PLANE_TERMS] = {};
#pragma unroll 8
    for (int i = 0; i < PLANE_SAMPLES * PLANE_SAMPLES; i++) {
        int x = (2 * (i % PLANE_SAMPLES) + 1) * map.lattice.width / (2 * PLANE_SAMPLES);
        int y = (2 * (i / PLANE_SAMPLES) + 1) * map.lattice.height / (2 * PLANE_SAMPLES);
        float code = map.codes[(int64_t)(y * map.lattice.width + x) * stride + cell];
        float place[] = {1, place_along(x, map.lattice.width), place_along(y, map.lattice.height)};
        for (int k = 0; k < PLANE_TERMS; k++)
            sums[k] += place[k] * code, squares[k] += place[k] * place[k];
    }
    for (int k = 0; k < PLANE_TERMS; k++)
        search.plane[k * stride + cell] =
            squares[k] > 0 && map.inputs <= MOST_PLANE_INPUTS ? sums[k] / squares[k] : 0;
}

DEVICE Cells plane_quad(const Search &search, int term, int quad) {
    return ((const Cells *)(search.plane + term * map_stride(&search.map)))[quad];
}

/* Gives the features in half precision, and leaves in their place what rounding took away. */
DEVICE uint2 round_quad(Cells *features) {
    unsigned bits[QUAD];
    for (int i = 0; i < QUAD; i++) {
        float near = fminf(fmaxf(features->cell[i] * SCALE, -LARGEST_HALF), LARGEST_HALF);
        bits[i] = round_to_half(&near);
        features->cell[i] -= near / SCALE;
    }
    return {bits[0] | bits[1] << 16, bits[2] | bits[3] << 16};
}

DEVICE float quad_dot(Cells a, Cells b) {
    return a.cell[0] * b.cell[0] + a.cell[1] * b.cell[1] + a.cell[2] * b.cell[2] +
           a.cell[3] * b.cell[3];
}

/* Over `lanes` neighbouring lanes. */
DEVICE float lanes_total(float own, int lanes) {
    for (int offset = 1; offset < lanes; offset *= 2)
        own += __shfl_xor_sync(WHOLE_WARP, own, offset);
    return own;
}

/* Features 4 quad to 4 quad + 3 of a row or a code, which may be NULL; 0 past the last. */
template <bool is_row>
DEVICE Cells feature_quad(const DeviceMap &map, const float *from, int quad) {
    int quads = map_stride(&map) / QUAD;
    Cells cells = {};
    if (from && quad < map_features(&map) / QUAD)
        cells = ((const Cells *)from)[quad < quads ? quad : quad - quads];
    for (float &cell : cells.cell)
        cell = (is_row ? row_feature : code_feature)(cell, quad >= quads);
    return cells;
}

/* Sums of squares. */
struct CodeSizes {
    float whole, plane, rest, slip;
};

DEVICE uint2 pack_code_quad(const Search &search, const float *code, Cells place, int quad,
                            CodeSizes *sizes) {
    Cells features = feature_quad<false>(search.map, code, quad), plane = {};
    int beyond = quad - map_features(&search.map) / QUAD;
    for (int k = 0; k < PLANE_TERMS && (beyond == 0 || beyond == 1); k++)
        features.cell[k] = -LIFT * place.cell[k];
    if (quad >= map_stride(&search.map) / QUAD)
        return round_quad(&features);
    sizes->whole += quad_dot(features, features);
    for (int k = 0; k < PLANE_TERMS; k++)
        for (int i = 0; i < QUAD; i++)
            plane.cell[i] += place.cell[k] * plane_quad(search, k, quad).cell[i];
    for (int i = 0; i < QUAD; i++)
        features.cell[i] += plane.cell[i];
    sizes->plane += quad_dot(plane, plane);
    sizes->rest += quad_dot(features, features);
    uint2 bits = round_quad(&features);
    sizes->slip += quad_dot(features, features);
    return bits;
}

DEVICE float code_floor(const DeviceMap &map) {
    return sqrtf((float)map.inputs) * HALF_FLOOR;
}

DEVICE void note_extremes(const Search &search, CodeSizes sizes) {
    Extremes *extremes = search.extremes;
    float rest = sqrtf(sizes.rest), slip = sqrtf(sizes.slip) - code_floor(search.map);
    atomicMax(&extremes->most, __float_as_uint(sqrtf(sizes.whole)));
    atomicMax(&extremes->inverted_least, ~__float_as_uint(sqrtf(sizes.whole)));
    atomicMax(&extremes->plane, __float_as_uint(sqrtf(sizes.plane)));
    atomicMax(&extremes->rest, __float_as_uint(rest));
    atomicMax(&extremes->slip, __float_as_uint(slip > 0 ? slip / rest : 0));
}

/* A warp for each node, those that pad the last chunk included. */
static __global__ void pack_codes(Search search) {
    follow_previous_kernel();
    const DeviceMap &map = search.map;
    int node = (int)((blockIdx.x * PACK_THREADS + threadIdx.x) / 32), lane = threadIdx.x % 32;
    int64_t chunk = node / MAP_CHUNK;
    int owner = node % 4, i = node % MAP_CHUNK / 4, column = 2 * owner + i % 2;
    const float *code = nullptr;
    Cells place = {};
    if (node < lattice_nodes(map.lattice)) {
        code = map.codes + (int64_t)node * map_stride(&map);
        place = {{1, place_along(node % map.lattice.width, map.lattice.width),
                  place_along(node / map.lattice.width, map.lattice.height), 0}};
    }
    CodeSizes sizes = {};
    for (int quad = lane; quad < search.slices * 4; quad += 32) {
        uint4 *slice = search.codes + (chunk * search.slices + quad / 4) * SLICE;
        ((uint2 *)(slice + i / 4 * 32 + 4 * column + quad % 4))[i / 2 % 2] =
            pack_code_quad(search, code, place, quad, &sizes);
    }
    sizes = {lanes_total(sizes.whole, 32), lanes_total(sizes.plane, 32),
             lanes_total(sizes.rest, 32), lanes_total(sizes.slip, 32)};
    if (lane == 0)
        search.halves[chunk * MAP_CHUNK + owner * OWN_NODES + i] =
            code ? sizes.whole * (SCALE * SCALE / 2) : INFINITY;
    if (lane == 0 && code)
        note_extremes(search, sizes);
}

/* The tensor cores cut off, rather than round, the terms of a sum. */
constexpr float TERM_DRIFT = 0x1p-22F;

DEVICE ScoreBounds score_bounds(const Search &search) {
    Extremes extremes = *search.extremes;
    return {__uint_as_float(~extremes.inverted_least),
            __uint_as_float(extremes.most),
            __uint_as_float(extremes.plane),
            __uint_as_float(extremes.rest),
            __uint_as_float(extremes.slip),
            0x1p-11F,
            code_floor(search.map),
            (float)(search.slices * DEPTH) * TERM_DRIFT};
}

/* `to` is the lane's place for this row in the tile's first slice. */
DEVICE void put_row_quad(unsigned *to, int quad, uint2 bits) {
    if (quad % 4 == (int)threadIdx.x % 4)
        to[quad / 4 * SLICE * 4] = bits.x, to[quad / 4 * SLICE * 4 + 2] = bits.y;
}

/* Returns the error of the plane's score. Its terms are in the last two slices. */
DEVICE float put_products(const Search &search, Cells products, unsigned *to) {
    float size = 0, error = 0;
    for (int k = 0; k < PLANE_TERMS; k++) {
        products.cell[k] = lanes_total(products.cell[k], 4) / LIFT;
        size += fabsf(products.cell[k]);
    }
    for (int half = 0; half < 2; half++)
        put_row_quad(to, map_features(&search.map) / QUAD + half, round_quad(&products));
    for (int k = 0; k < PLANE_TERMS; k++)
        error += fabsf(products.cell[k]);
    return LIFT * (error + 2 * DEPTH * TERM_DRIFT * size);
}

/* By four neighbouring lanes. `cells` may be NULL. */
DEVICE RowBounds pack_row(const Search &search, ScoreBounds bounds, const float *cells,
                          unsigned *to) {
    float square = 0, moved = 0, gaps = 0;
    Cells products = {};
#pragma unroll 2
    for (int quad = (int)threadIdx.x % 4; quad < 4 * search.slices; quad += 4) {
        Cells features = feature_quad<true>(search.map, cells, quad);
        bool of_cells = quad < map_stride(&search.map) / QUAD;
        (of_cells ? square : gaps) += quad_dot(features, features);
        for (int k = 0; k < PLANE_TERMS && of_cells; k++)
            products.cell[k] += quad_dot(features, plane_quad(search, k, quad));
        put_row_quad(to, quad, round_quad(&features));
        moved += quad_dot(features, features);
    }
    /* For float32's rounding in the products and the rests. The norms of the three p add up to less
     * than twice that of the plane's farthest corner. */
    float norm = sqrtf(lanes_total(square, 4));
    float rounding = (float)(search.slices + 12) * 0x1p-24F * norm * 2 * bounds.plane;
    return {norm, sqrtf(lanes_total(moved, 4)), put_products(search, products, to) + rounding,
            (int)lanes_total(gaps, 4)};
}

#endif
