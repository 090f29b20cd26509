#include "kernels/cpu/map.h"

#include "kernels/cpu/crew.h"
#include "kernels/cpu/tasks.h"

#define SMOOTH_RUN SUM_RUN
#include "kernels/map_sums.h"

/* What a cell costs in the operations that wait for memory, in multiply-adds of a product. */
enum { STEP_WORK = 8, SUM_WORK = 20 };
enum { MOST_PARTS = 256, WATCHED_STEPS = 16 };

static int64_t panel_numbers(const DeviceMap *map, bool online) {
    return round_up(lattice_nodes(map->lattice), MAP_CHUNK) *
           ((online ? map_stride(map) : map_features(map)) + PANEL_EXTRAS);
}

static int64_t block_numbers(const DeviceMap *map) {
    return (int64_t)MAP_BLOCK * map_features(map);
}

static Crew map_crew(const Backend *backend) {
    Crew crew = cpu_crew(backend);
    crew.team = crew.threads = (int)smaller(crew.threads, MOST_PARTS);
    return crew;
}

static int64_t workspace_bytes(const Backend *backend, const DeviceMap *map, bool online) {
    int64_t blocks = smaller(map_crew(backend).threads, pieces(map->capacity, MAP_BLOCK));
    return (int64_t)sizeof(float) *
           (panel_numbers(map, online) + (online ? 0 : blocks * block_numbers(map)));
}

static void prepare(Backend *backend) {
    Crew crew = map_crew(backend);
    crew_start(&crew);
}

/* One operation, as its parts see it. */
typedef struct {
    Counter blocks;
    Crew crew;
    const MapLoops *loops;
    const DeviceMap *map;
    int64_t count;
    Split split;
    MapSearch search;
    MapPass pass;
    SmoothStage stage;
    struct {
        _Alignas(sizeof(double) * LINE) uint64_t nearest;
        double travel;
    } of[MOST_PARTS];
} Chore;

static void open_chore(Chore *chore, Backend *backend, const DeviceMap *map, int64_t count,
                       double work, int64_t units) {
    *chore = (Chore){.crew = map_crew(backend), .map = map, .count = count};
    chore->loops = chore->crew.kernels->maps;
    crew_begin(&chore->crew);
    chore->split = split_work(chore->crew.threads, work, units);
}

static int64_t node_chunks(const DeviceMap *map) {
    return pieces(lattice_nodes(map->lattice), MAP_CHUNK);
}

static Nodes part_nodes(const Chore *chore, int part) {
    int64_t chunks = node_chunks(chore->map), parts = chore->split.parts;
    int64_t end = MAP_CHUNK * share_start(chunks, part + 1, parts);
    return (Nodes){(int)(MAP_CHUNK * share_start(chunks, part, parts)),
                   (int)smaller(end, lattice_nodes(chore->map->lattice))};
}

static double code_cells(const DeviceMap *map) {
    return (double)lattice_nodes(map->lattice) * map_stride(map);
}

static void search_part(void *job, int part) {
    Chore *chore = job;
    const DeviceMap *map = chore->map;
    float *block = (float *)map->workspace + panel_numbers(map, false) + part * block_numbers(map);
    for (int64_t first; (first = MAP_BLOCK * counter_take(&chore->blocks)) < chore->count &&
                        !crew_gives_up(&chore->crew);)
        chore->loops->search(&chore->search, first, (int)smaller(MAP_BLOCK, chore->count - first),
                             block);
}

static void search(Backend *backend, const DeviceMap *map, int64_t count, bool seconds) {
    Chore chore;
    open_chore(&chore, backend, map, count, (double)count * code_cells(map),
               pieces(count, MAP_BLOCK));
    chore.search = (MapSearch){map, seconds, chore.loops->pack(map)};
    crew_run(&chore.crew, chore.split, search_part, &chore);
}

static void gather_part(void *job, int part) {
    Chore *chore = job;
    chore->of[part].travel =
        chore->loops->gather(chore->map, chore->count, part_nodes(chore, part));
}

static void gather(Backend *backend, const DeviceMap *map, int64_t count) {
    Chore chore;
    open_chore(&chore, backend, map, count, (double)count * map->inputs * SUM_WORK,
               node_chunks(map));
    crew_run(&chore.crew, chore.split, gather_part, &chore);
    for (int part = 0; part < chore.split.parts; part++)
        *map->travel += chore.of[part].travel;
}

/* A large map is smoothed in slices, so that it can be given up. */
enum { MOST_SLICES = 1000, SLICE_WORK = 1 << 28 };

static void smooth_part(void *job, int part) {
    const Chore *chore = job;
    int slices = (int)fmin(MOST_SLICES, ceil(chore->split.work / SLICE_WORK));
    for (int slice = 0; slice < slices && !crew_gives_up(&chore->crew); slice++)
        chore->loops->smooth(chore->map, chore->stage, part * slices + slice,
                             chore->split.parts * slices);
}

static void smooth(Backend *backend, const DeviceMap *map) {
    Chore chore;
    open_chore(&chore, backend, map, 0, code_cells(map) * (map->reach_down + 1) * SUM_WORK,
               lattice_nodes(map->lattice));
    for (chore.stage = 0; chore.stage < SMOOTH_STAGES; chore.stage++)
        crew_run(&chore.crew, chore.split, smooth_part, &chore);
}

static void pass_part(void *job, int part) {
    Chore *chore = job;
    chore->of[part].nearest = chore->loops->pass(&chore->pass, part_nodes(chore, part));
}

/* Returns the distance to the winner. */
static double make_pass(Chore *chore) {
    crew_run(&chore->crew, chore->split, pass_part, chore);
    uint64_t nearest = UINT64_MAX;
    for (int part = 0; part < chore->split.parts; part++)
        nearest = chore->of[part].nearest < nearest ? chore->of[part].nearest : nearest;
    chore->pass.winner = (int)(uint32_t)nearest;
    float square = 0;
    memcpy(&square, &(uint32_t){nearest >> 32}, sizeof square);
    return sqrtf(square);
}

static void step(Backend *backend, const DeviceMap *map, int64_t count) {
    Chore chore;
    open_chore(&chore, backend, map, count, code_cells(map) * STEP_WORK, node_chunks(map));
    chore.loops->transpose(map, false);
    double travel = 0;
    for (chore.pass = (MapPass){map, 0, count, 0}; chore.pass.row < count; chore.pass.row++) {
        travel += make_pass(&chore);
        if (chore.pass.row % WATCHED_STEPS == 0 && crew_gives_up(&chore.crew))
            return;
    }
    make_pass(&chore);
    *map->travel += travel;
    chore.loops->transpose(map, true);
}

MapOperations cpu_maps(void) {
    return (MapOperations){workspace_bytes, prepare, search, gather, smooth, step};
}
