#include "som/session.h"

#include <float.h>

#include "kernels/cpu/machine.h"

enum { STAGED_CELLS = 1 << 20 };
static const double LARGEST_CELL = 1e15;

Session session_describe(Backend *backend, const Model *model, Purpose purpose) {
    return (Session){backend, model, purpose,
                     .map = {model->map.lattice, .inputs = model->network.inputs}, .mark = -1};
}

/* Scoring learns of gaps only chunk by chunk. */
static int64_t workspace_bytes(const Session *session) {
    const Backend *backend = session->backend;
    DeviceMap other = session->map;
    other.gaps ^= session->purpose == FOR_SCORING;
    bool online = session->purpose == FOR_ONLINE;
    return larger(backend->maps.workspace_bytes(backend, &session->map, online),
                  backend->maps.workspace_bytes(backend, &other, online));
}

static void take_sums(Session *session, Supply *supply) {
    DeviceMap *map = &session->map;
    Lattice lattice = map->lattice;
    map->sums = supply_vector(supply, map_sum_count(map) + 1);
    map->travel = map->sums ? map->sums + map_sum_count(map) : NULL;
    map->partial = supply_vector(supply, map_sum_count(map) * (lattice.hexagonal ? 2 : 1));
    map->taps = supply_vector(supply, 2 * lattice.width + lattice.height);
    map->weights = session->weighted ? supply_vector(supply, map->capacity) : NULL;
}

static void take_memory(Session *session, Supply *supply) {
    DeviceMap *map = &session->map;
    size_t row = map_stride(map) * sizeof(float);
    map->codes = supply_take(supply, lattice_nodes(map->lattice), row);
    map->rows = supply_take(supply, map->capacity, row);
    map->workspace = supply_take(supply, workspace_bytes(session), 1);
    if (session->purpose == FOR_ONLINE) {
        map->steps = supply_take(supply, map->capacity, sizeof(MapStep));
        map->travel = supply_vector(supply, 1);
        return;
    }
    map->winners = supply_take(supply, map->capacity, sizeof(uint64_t));
    if (session->purpose == FOR_BATCH)
        take_sums(session, supply);
    else
        map->seconds = supply_take(supply, map->capacity, sizeof(uint64_t));
}

double session_bytes(Session session) {
    Supply counter = {0};
    take_memory(&session, &counter);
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

static marq_status choose_unit(Session *session, double extent, Error *error) {
    const Model *model = session->model;
    session->unit = extent >= DBL_MIN ? 2 * ldexp(1, ilogb(extent)) : 1;
    for (int i = 0; i < model->network.inputs; i++)
        session->factors[i] = fmin(1 / model->input_scaling.spread[i] / session->unit, DBL_MAX);
    if (session->unit < 1e300)
        return MARQ_OK;
    return BAD_INPUT(error, "the scaled values differ by %.2g, which is too much for a map",
                     extent);
}

marq_status session_open(Session *session, double extent, Error *error) {
    Device *device = &session->backend->device;
    DeviceMap *map = &session->map;
    size_t bytes = (size_t)session_bytes(*session);
    session->factors = TAKE(&session->arena, double, map->inputs);
    session->staging = TAKE(&session->arena, float, staged_rows(map) * map_stride(map));
    session->mark = device->is_host ? -1 : device->mark(device);
    Supply supply = {.slab = device->is_host ? take_pages(&session->arena, 1, bytes)
                                             : device->allocate(device, bytes)};
    bool idle = false;
    session->backend->maps.prepare(session->backend);
    TRY(arena_check(&session->arena, error));
    TRY(device->poll(device, &idle, error));
    take_memory(session, &supply);
    return choose_unit(session, extent, error);
}

void session_close(Session *session) {
    if (session->backend && session->mark >= 0)
        session->backend->device.release(&session->backend->device, session->mark);
    arena_free(&session->arena);
    *session = (Session){0};
}

/* The comparisons let NaN through. */
static void convert_row(const Session *session, const double *cells, float *to) {
    const double *origin = session->model->fill, *factors = session->factors;
    int inputs = session->map.inputs;
    for (int i = 0; i < inputs; i++) {
        double cell = (cells[i] - origin[i]) * factors[i];
        cell = LARGEST_CELL < cell ? LARGEST_CELL : cell;
        to[i] = (float)(-LARGEST_CELL > cell ? -LARGEST_CELL : cell);
    }
}

void session_put(Session *session, float *to, const double *table, const int64_t *list,
                 int64_t count) {
    Device *device = &session->backend->device;
    int64_t inputs = session->map.inputs, stride = map_stride(&session->map);
    for (int64_t first = 0, rows = 0; first < count; first += rows) {
        rows = smaller(staged_rows(&session->map), count - first);
        for (int64_t n = 0; n < rows; n++)
            convert_row(session, table + (list ? list[first + n] : first + n) * inputs,
                        session->staging + n * stride);
        device->upload(device, to + first * stride, session->staging,
                       rows * stride * sizeof(float));
    }
}

void session_get_codes(Session *session, double *codes) {
    Device *device = &session->backend->device;
    const DeviceMap *map = &session->map;
    int64_t nodes = lattice_nodes(map->lattice), stride = map_stride(map);
    for (int64_t first = 0, rows = 0; first < nodes; first += rows) {
        rows = smaller(staged_rows(map), nodes - first);
        device->download(device, session->staging, map->codes + first * stride,
                         rows * stride * sizeof(float));
        for (int64_t n = 0; n < rows; n++)
            for (int i = 0; i < map->inputs; i++)
                *codes++ = session->model->fill[i] +
                           session->staging[n * stride + i] / session->factors[i];
    }
}

void session_clear(Session *session, void *memory, size_t bytes) {
    Device *device = &session->backend->device;
    if (device->is_host)
        memset(memory, 0, bytes);
    else
        device->clear(device, memory, bytes);
}

double session_distance(const Session *session, const double *cells, const double *code) {
    double square = 0;
#pragma omp simd reduction(+ : square)
    for (int i = 0; i < session->map.inputs; i++) {
        double offset = (cells[i] - code[i]) * session->factors[i];
        square += isnan(offset) ? 0 : offset * offset;
    }
    return sqrt(square) * session->unit;
}
