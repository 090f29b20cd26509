#include "som/replica.h"

#include <float.h>

#include "kernels/cpu/machine.h"

enum { STAGED_CELLS = 1 << 20 };
static const double LARGEST_CELL = 1e15;

Replica replica_describe(Backend *backend, const Model *model, Purpose purpose) {
    return (Replica){backend,   model,
                     purpose,   .map = {model->map.lattice, .inputs = model->network.inputs},
                     .legs = 1, .mark = -1};
}

/* Scoring learns of gaps only chunk by chunk. */
static int64_t workspace_bytes(const Replica *replica) {
    const Backend *backend = replica->backend;
    DeviceMap other = replica->map;
    other.gaps ^= replica->purpose == FOR_SCORING;
    bool online = replica->purpose == FOR_ONLINE;
    return larger(backend->maps.workspace_bytes(backend, &replica->map, online),
                  backend->maps.workspace_bytes(backend, &other, online));
}

static void take_sums(Replica *replica, Supply *supply) {
    DeviceMap *map = &replica->map;
    Lattice lattice = map->lattice;
    map->sums = supply_vector(supply, map_sum_count(map) + 1);
    map->travel = map->sums ? map->sums + map_sum_count(map) : NULL;
    map->partial = supply_vector(supply, map_sum_count(map) * (lattice.hexagonal ? 2 : 1));
    map->taps = supply_vector(supply, 2 * lattice.width + lattice.height);
}

static int64_t berth_bytes(const Replica *replica, int64_t rows) {
    return rows * (int64_t)(map_stride(&replica->map) * sizeof(float) +
                            (replica->weighted ? sizeof(double) : 0));
}

Berth replica_berth(const Replica *replica, void *memory, int64_t rows) {
    float *cells = memory;
    return (Berth){cells,
                   replica->weighted ? (double *)(cells + rows * map_stride(&replica->map)) : NULL};
}

static void take_memory(Replica *replica, Supply *supply) {
    DeviceMap *map = &replica->map;
    size_t row = map_stride(map) * sizeof(float);
    map->codes = supply_take(supply, lattice_nodes(map->lattice), row);
    replica->belt =
        belt_take(supply, replica->legs, berth_bytes(replica, map->capacity), replica->kept_bytes);
    map->rows = (float *)replica->belt.memory;
    map->workspace = supply_take(supply, workspace_bytes(replica), 1);
    if (replica->purpose == FOR_ONLINE) {
        map->steps = supply_take(supply, map->capacity, sizeof(MapStep));
        map->travel = supply_vector(supply, 1);
        return;
    }
    map->winners = supply_take(supply, map->capacity, sizeof(uint64_t));
    if (replica->purpose == FOR_BATCH)
        take_sums(replica, supply);
    else
        map->seconds = supply_take(supply, map->capacity, sizeof(uint64_t));
}

double replica_bytes(Replica replica) {
    Supply counter = {0};
    take_memory(&replica, &counter);
    return counter.bytes;
}

double row_extent(const Model *model, const double *cells, bool *gaps) {
    double extent = -1;
    for (int i = 0; i < model->network.inputs; i++) {
        double offset = fabs(cells[i] - model->fill[i]) / model->input_scaling.spread[i];
        extent = offset > extent ? offset : extent;
        *gaps |= isnan(offset) != 0;
    }
    return extent;
}

double counted_extent(const Model *model, const Rows *rows, int64_t n, bool *gaps) {
    const double *cells = rows->inputs + stored_row(rows, n) * model->network.inputs;
    return rows_weight(rows, n) > 0 ? row_extent(model, cells, gaps) : -1;
}

double codes_extent(const Model *model) {
    double extent = 0;
    bool gaps = false;
    for (int64_t node = 0; node < lattice_nodes(model->map.lattice); node++)
        extent =
            fmax(extent, row_extent(model, model->map.codes + node * model->network.inputs, &gaps));
    return extent;
}

static int64_t staged_rows(const DeviceMap *map) {
    return larger(1, STAGED_CELLS / map_stride(map));
}

marq_status replica_choose_unit(Replica *replica, double extent, Error *error) {
    const Model *model = replica->model;
    replica->unit = extent >= DBL_MIN ? 2 * ldexp(1, ilogb(extent)) : 1;
    for (int i = 0; i < model->network.inputs; i++)
        replica->factors[i] = fmin(1 / model->input_scaling.spread[i] / replica->unit, DBL_MAX);
    if (replica->unit < 1e300)
        return MARQ_OK;
    return BAD_INPUT(error, "the scaled values differ by %.2g, which is too much for a map",
                     extent);
}

marq_status replica_open(Replica *replica, double extent, Error *error) {
    Device *device = &replica->backend->device;
    DeviceMap *map = &replica->map;
    size_t bytes = (size_t)replica_bytes(*replica);
    replica->factors = TAKE(&replica->arena, double, map->inputs);
    replica->staging = arena_take(&replica->arena, berth_bytes(replica, staged_rows(map)), 1);
    replica->mark = device->is_host ? -1 : device->mark(device);
    Supply supply = {.slab = device->is_host ? take_pages(&replica->arena, 1, bytes)
                                             : device->allocate(device, bytes)};
    replica->backend->maps.prepare(replica->backend);
    TRY(arena_check(&replica->arena, error));
    TRY(device_status(device, error));
    take_memory(replica, &supply);
    return replica_choose_unit(replica, extent, error);
}

void replica_close(Replica *replica) {
    if (replica->backend && replica->mark >= 0)
        device_release(&replica->backend->device, replica->mark);
    arena_free(&replica->arena);
    *replica = (Replica){0};
}

/* The comparisons let NaN through. */
static void convert_row(const Replica *replica, const double *cells, float *to) {
    const double *origin = replica->model->fill, *factors = replica->factors;
    int inputs = replica->map.inputs;
    for (int i = 0; i < inputs; i++) {
        double cell = (cells[i] - origin[i]) * factors[i];
        cell = LARGEST_CELL < cell ? LARGEST_CELL : cell;
        to[i] = (float)(-LARGEST_CELL > cell ? -LARGEST_CELL : cell);
    }
}

void replica_share(const Replica *replica, const Rows *rows, int64_t first, int64_t count,
                   void (*work)(void *, int, int64_t, int64_t), void *job) {
    /* A cell costs several times what it does in a plain sum. */
    int width = 4 * replica->map.inputs;
    rows_share(rows, (RowWork){work, job, first, count, width, replica->backend->threads});
}

typedef struct {
    const Replica *replica;
    Berth to;
    const Rows *rows;
    int64_t first;
} Conversion;

static void convert_rows(void *job, int part, int64_t first, int64_t end) {
    (void)part;
    const Conversion *conversion = job;
    const Rows *rows = conversion->rows;
    const DeviceMap *map = &conversion->replica->map;
    for (int64_t n = first, place = first - conversion->first; n < end; n++, place++) {
        convert_row(conversion->replica, rows->inputs + stored_row(rows, n) * map->inputs,
                    conversion->to.cells + place * map_stride(map));
        if (conversion->to.weights)
            conversion->to.weights[place] = rows->weights[n];
    }
}

void replica_convert(const Replica *replica, Berth to, const Rows *rows, int64_t first,
                     int64_t count) {
    replica_share(replica, rows, first, count, convert_rows,
                  &(Conversion){replica, to, rows, first});
}

void replica_put_rows(Replica *replica, Berth to, const Rows *rows, int64_t first, int64_t count) {
    Device *device = &replica->backend->device;
    if (device->is_host) {
        replica_convert(replica, to, rows, first, count);
        return;
    }
    int64_t stride = map_stride(&replica->map), most = staged_rows(&replica->map);
    Berth staging = replica_berth(replica, replica->staging, most);
    staging.weights = to.weights ? staging.weights : NULL;
    for (int64_t done = 0; done < count; done += most) {
        int64_t piece = smaller(most, count - done);
        replica_convert(replica, staging, rows, first + done, piece);
        device->upload(device, to.cells + done * stride, staging.cells,
                       piece * stride * sizeof(float));
        if (to.weights)
            device->upload(device, to.weights + done, staging.weights, piece * sizeof(double));
    }
}

void replica_put(Replica *replica, float *to, const double *table, int64_t count) {
    replica_put_rows(replica, (Berth){to, NULL}, &(Rows){count, .inputs = table}, 0, count);
}

void replica_put_codes(Replica *replica) {
    const Map *map = &replica->model->map;
    replica_put(replica, replica->map.codes, map->codes, lattice_nodes(map->lattice));
}

void replica_get_codes(Replica *replica, double *codes) {
    Device *device = &replica->backend->device;
    const DeviceMap *map = &replica->map;
    int64_t nodes = lattice_nodes(map->lattice), stride = map_stride(map);
    for (int64_t first = 0, rows = 0; first < nodes; first += rows) {
        rows = smaller(staged_rows(map), nodes - first);
        device->download(device, replica->staging, map->codes + first * stride,
                         rows * stride * sizeof(float));
        for (int64_t n = 0; n < rows; n++)
            for (int i = 0; i < map->inputs; i++)
                *codes++ = replica->model->fill[i] +
                           replica->staging[n * stride + i] / replica->factors[i];
    }
}

void replica_clear(Replica *replica, void *memory, size_t bytes) {
    Device *device = &replica->backend->device;
    if (device->is_host)
        memset(memory, 0, bytes);
    else
        device->clear(device, memory, bytes);
}

double replica_distance(const Replica *replica, const double *cells, const double *code) {
    double square = 0;
#pragma omp simd reduction(+ : square)
    for (int i = 0; i < replica->map.inputs; i++) {
        double offset = (cells[i] - code[i]) * replica->factors[i];
        square += isnan(offset) ? 0 : offset * offset;
    }
    return sqrt(square) * replica->unit;
}
