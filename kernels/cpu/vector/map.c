/* One table of map.h. The build names it, as MAP_LOOPS, and chooses the instruction set. */
#define KERNELS_SINGLE
#define SMOOTH_RUN SUM_RUN

#include "kernels/cpu/map.h"

#include <float.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "kernels/cpu/vector/lanes.h"
#include "kernels/map_sums.h"

/* A search's panel has each feature of WIDE nodes, and then half their squared norms. */
enum { WIDE = PATCH_ROWS, TALL = PATCH_FEATURES };

static float *search_panel(const DeviceMap *map, int64_t panel) {
    return (float *)map->workspace + panel * (map_features(map) + 1) * WIDE;
}

static ScoreBounds pack(const DeviceMap *map) {
    int nodes = lattice_nodes(map->lattice), stride = map_stride(map);
    int64_t features = map_features(map);
    ScoreBounds bounds = {.least = INFINITY,
                          .gap_slip = FLT_EPSILON,
                          .drift = (float)(features + 4) * FLT_EPSILON / 2};
    for (int node = 0; node < round_up(nodes, WIDE); node++) {
        float *panel = search_panel(map, node / WIDE) + node % WIDE;
        const float *code = map->codes + smaller(node, nodes - 1) * stride;
        double square = 0;
        for (int i = 0; i < stride; i++) {
            square += (double)code[i] * code[i];
            panel[(int64_t)i * WIDE] = code_feature(code[i], false);
            if (map->gaps)
                panel[(int64_t)(stride + i) * WIDE] = code_feature(code[i], true);
        }
        panel[features * WIDE] = node < nodes ? (float)(square / 2) : INFINITY;
        bounds.least = fminf(bounds.least, (float)sqrt(square));
        bounds.rest = bounds.most = fmaxf(bounds.most, (float)sqrt(square));
    }
    return bounds;
}

/* A row's search so far. The last node to come within the limit waits, since most are soon beaten
 * and need no exact distance. */
typedef struct {
    float limit, window;
    float score; /* of the waiting node */
    int waiting, excluded;
    uint64_t best;
} Contest;

static Contest open_contest(const MapSearch *search, int64_t row, float *features) {
    const DeviceMap *map = search->map;
    int stride = map_stride(map), gaps = 0;
    const float *cells = map->rows + row * stride;
    float square = 0;
#pragma omp simd reduction(+ : square, gaps)
    for (int i = 0; i < stride; i++) {
        features[i] = row_feature(cells[i], false);
        square += features[i] * features[i];
        gaps += isnan(cells[i]) != 0;
    }
    for (int i = 0; i < stride && map->gaps; i++)
        features[stride + i] = row_feature(cells[i], true);
    return (Contest){.limit = FLT_MAX,
                     .window = score_window(
                         search->bounds, (RowBounds){sqrtf(square), .gaps = gaps}, search->seconds),
                     .score = INFINITY,
                     .excluded = search->seconds ? key_node(map->winners[row]) : -1,
                     .best = UINT64_MAX};
}

static void settle(const DeviceMap *map, int64_t row, Contest *contest) {
    uint64_t key =
        contest->score <= contest->limit ? exact_key(map, row, contest->waiting) : UINT64_MAX;
    contest->best = key < contest->best ? key : contest->best;
}

/* A bit for each lane that is at most the limit. */
INLINE uint64_t lanes_within(Vector scores, float limit) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask((__m512)scores, _mm512_set1_ps(limit), _CMP_LE_OQ);
#elif defined(__AVX2__)
    return (uint64_t)_mm256_movemask_ps(
        _mm256_cmp_ps((__m256)scores, _mm256_set1_ps(limit), _CMP_LE_OQ));
#else
    uint64_t bits = 0;
    UNROLLED (int i = 0; i < LANES; i++)
        bits |= (uint64_t)(scores[i] <= limit) << i;
    return bits;
#endif
}

INLINE uint64_t nodes_within(const float *scores, float limit) {
    uint64_t bits = 0;
    UNROLLED (int v = 0; v < PATCH_VECTORS; v++)
        bits |= lanes_within(load(scores + v * LANES), limit) << v * LANES;
    return bits;
}

/* By halves, which the compiler does in registers. */
INLINE float least_of(const float *scores) {
    float least[WIDE];
    memcpy(least, scores, sizeof least);
    UNROLLED (int half = WIDE / 2; half > 0; half /= 2)
#pragma omp simd
        for (int i = 0; i < half; i++)
            least[i] = least[half + i] < least[i] ? least[half + i] : least[i];
    return least[0];
}

static void challenge(const DeviceMap *map, int64_t row, Contest *contest, int first,
                      float *scores) {
    if (contest->excluded >= first && contest->excluded < first + WIDE)
        scores[contest->excluded - first] = INFINITY;
    float least = least_of(scores);
    if (least + contest->window < contest->limit)
        contest->limit = least + contest->window;
    for (uint64_t bits = nodes_within(scores, contest->limit); bits; bits &= bits - 1) {
        settle(map, row, contest);
        contest->waiting = first + __builtin_ctzll(bits);
        contest->score = scores[__builtin_ctzll(bits)];
    }
}

INLINE void score_patch(const float *panel, const float *rows, int64_t features, float *scores) {
    Patch sums;
    patch_load(sums, TALL, PATCH_VECTORS, panel + features * WIDE, 0, true);
    for (int64_t i = 0; i < features; i++)
        patch_add(sums, TALL, PATCH_VECTORS, rows + i, features, panel + i * WIDE, 1);
    patch_store(sums, TALL, PATCH_VECTORS, scores, WIDE);
}

static void search_block(const MapSearch *search, int64_t first, int count, float *block) {
    const DeviceMap *map = search->map;
    int64_t features = map_features(map);
    int panels = (int)pieces(lattice_nodes(map->lattice), WIDE), step = chunk_step(panels);
    Contest contests[MAP_BLOCK];
    _Alignas(VECTOR_BYTES) float scores[TALL * WIDE];
    for (int r = 0; r < count; r++)
        contests[r] = open_contest(search, first + r, block + r * features);
    for (int visits = 0, panel = 0; visits < panels; visits++, panel = (panel + step) % panels) {
        for (int top = 0; top < count; top += TALL) {
            score_patch(search_panel(map, panel), block + top * features, features, scores);
            for (int r = top; r < top + TALL && r < count; r++)
                if (nodes_within(scores + (r - top) * WIDE, contests[r].limit))
                    challenge(map, first + r, &contests[r], panel * WIDE,
                              scores + (r - top) * WIDE);
        }
    }
    for (int r = 0; r < count; r++) {
        settle(map, first + r, &contests[r]);
        (search->seconds ? map->seconds : map->winners)[first + r] = contests[r].best;
    }
}

static double gather(const DeviceMap *shared, int64_t count, Nodes nodes) {
    /* A copy cannot be aliased by the stores, so its fields stay in registers. */
    const DeviceMap map = *shared;
    double travel = 0;
    for (int64_t row = 0; row < count; row++) {
        int node = key_node(map.winners[row]);
        if (node < nodes.first || node >= nodes.end)
            continue;
        const float *cells = map.rows + row * map_stride(&map);
        double *sums = map.sums + (int64_t)node * map_columns(&map), weight = row_weight(&map, row);
        for (int i = 0; i < map.inputs; i++)
            sums[i] += value_term(&map, weight, cells[i]);
        for (int i = 0; i < (map.gaps ? map.inputs : 1); i++)
            sums[map.inputs + i] += isnan(cells[i]) ? 0 : weight;
        travel += travel_term(&map, row);
    }
    return travel;
}

/* A run of columns at a time, so that what an item reads is still in the cache for the next. */
static void smooth(const DeviceMap *map, int stage, int part, int parts) {
    int items = smooth_items(map, stage), end = (int)share_start(items, part + 1, parts);
    for (int column = 0; column < map_columns(map); column += SMOOTH_RUN)
        for (int item = (int)share_start(items, part, parts); item < end; item++)
            smooth_item(map, stage, item, column);
}

/* A panel for online steps has each cell of WIDE nodes, and then their x and their y. */
static float *step_panel(const DeviceMap *map, int64_t panel) {
    return (float *)map->workspace + panel * (map_stride(map) + PANEL_EXTRAS) * WIDE;
}

static void transpose(const DeviceMap *map, bool back) {
    int64_t stride = map_stride(map);
    for (int node = 0; node < lattice_nodes(map->lattice); node++) {
        float *panel = step_panel(map, node / WIDE) + node % WIDE;
        float *code = map->codes + node * stride;
        for (int64_t i = 0; i < stride; i++)
            *(back ? &code[i] : &panel[i * WIDE]) = back ? panel[i * WIDE] : code[i];
        int y = node / map->lattice.width;
        panel[stride * WIDE] = (float)(node % map->lattice.width);
        panel[(stride + 1) * WIDE] = (float)y;
    }
}

/* What a pass reads for every panel, where stores cannot alias it. */
typedef struct {
    Lattice lattice;
    MapStep step;
    int x, y; /* of the winner */
    int stride, strands;
    const float *last, *next;
} Move;

/* `bubble` is a constant, like `moves` and `gaps` below. */
INLINE void find_pulls(const Move *move, const float *places, bool bubble, float *pulls) {
    Lattice lattice = move->lattice;
    MapStep step = move->step;
    for (int n = 0; n < WIDE; n++)
        pulls[n] = lattice_square_between(lattice, (int)places[n], (int)places[WIDE + n], move->x,
                                          move->y);
    for (int n = 0; n < WIDE; n++)
        pulls[n] = step_pull(step, pulls[n], bubble);
}

/* The compiler fuses each product here with its sum. */
INLINE void advance_cell(float *cell, float last, float next, const Vector *pulls, Vector *sums,
                         bool moves, bool gaps) {
    UNROLLED (int v = 0; v < PATCH_VECTORS; v++) {
        Vector code = load(cell + v * LANES);
        if (moves && !(gaps && isnan(last))) {
            code += pulls[v] * (last - code);
            store(cell + v * LANES, code);
        }
        if (!(gaps && isnan(next)))
            sums[v] += (next - code) * (next - code);
    }
}

/* `squares` has room for each strand's, and ends with their total first. */
INLINE void advance_panel(const Move *move, float *panel, const float *shares, float *squares,
                          bool moves, bool gaps) {
    Vector pulls[PATCH_VECTORS];
    UNROLLED (int v = 0; v < PATCH_VECTORS; v++)
        pulls[v] = load(shares + v * LANES);
    for (int64_t s = 0; s < move->strands; s++) {
        Vector sums[PATCH_VECTORS] = {{0}};
        for (int64_t at = s * QUAD; at < move->stride; at += (int64_t)move->strands * QUAD)
            UNROLLED (int i = 0; i < QUAD; i++)
                advance_cell(panel + (at + i) * WIDE, move->last[at + i], move->next[at + i], pulls,
                             sums, moves, gaps);
        UNROLLED (int v = 0; v < PATCH_VECTORS; v++)
            store(squares + s * WIDE + v * LANES, sums[v]);
    }
    for (int half = move->strands / 2 * WIDE; half >= WIDE; half /= 2)
        for (int i = 0; i < half; i += LANES)
            store(squares + i, load(squares + i) + load(squares + half + i));
}

INLINE void measure_panel(const DeviceMap *map, const Move *move, float *panel, float *squares) {
    _Alignas(VECTOR_BYTES) float pulls[WIDE];
    if (map->bubble)
        find_pulls(move, panel + (int64_t)move->stride * WIDE, true, pulls);
    else
        find_pulls(move, panel + (int64_t)move->stride * WIDE, false, pulls);
    if (map->gaps)
        advance_panel(move, panel, pulls, squares, true, true);
    else if (__builtin_popcountll(nodes_within(pulls, 0)) < WIDE)
        advance_panel(move, panel, pulls, squares, true, false);
    else
        advance_panel(move, panel, pulls, squares, false, false);
}

/* Every other pass goes backward, and so begins with what is still in the cache. */
static uint64_t pass_over(const MapPass *pass, Nodes nodes) {
    const DeviceMap *map = pass->map;
    const Move move = {map->lattice,
                       pass->row > 0 ? map->steps[pass->row - 1] : (MapStep){0, 0},
                       pass->winner % map->lattice.width,
                       pass->winner / map->lattice.width,
                       map_stride(map),
                       map_strands(map),
                       map->rows + larger(pass->row - 1, 0) * map_stride(map),
                       map->rows + smaller(pass->row, pass->count - 1) * map_stride(map)};
    int first = nodes.first / WIDE, panels = (int)pieces(nodes.end, WIDE) - first;
    uint64_t best = UINT64_MAX;
    for (int p = 0; p < panels; p++) {
        int panel = first + (pass->row % 2 ? panels - 1 - p : p);
        _Alignas(VECTOR_BYTES) float squares[MOST_STRANDS * WIDE];
        measure_panel(map, &move, step_panel(map, panel), squares);
        for (int n = nodes.end - panel * WIDE; n < WIDE; n++)
            squares[n] = INFINITY;
        float least = least_of(squares);
        uint32_t bits = 0, node = panel * WIDE + __builtin_ctzll(nodes_within(squares, least));
        memcpy(&bits, &least, sizeof bits);
        best = ((uint64_t)bits << 32 | node) < best ? (uint64_t)bits << 32 | node : best;
    }
    return best;
}

const MapLoops MAP_LOOPS = {pack, search_block, gather, smooth, transpose, pass_over};
