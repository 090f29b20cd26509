#include "train/rations.h"

#include "core/arena.h"

/* Rows that are gathered together share reads from the disk. */
enum { RATION_BYTES = 6 << 20, LEAST_PART_SLOTS = 8 };

/* One routine's. On a CPU the two rings are one. */
typedef struct {
    Dealer dealer; /* of the rows where they are */
    int64_t steps; /* in a ration */
    int64_t ring_steps;
    Gathered host, placed;
    Pick *picks;
} Ring;

typedef struct {
    Arena arena;
    Backend *backend;
    Program program;
    Ring rings[ROUTINES];
    Engine *inner;
} Rations;

static int64_t row_numbers(const Network *network) {
    return network->inputs + network->outputs + 1L;
}

static Ring plan_ring(const Backend *backend, const Dealer *dealer, const Network *network) {
    int64_t step_bytes = dealer->slots * (row_numbers(network) * sizeof(double) + sizeof(Pick));
    int64_t steps = larger(1, smaller(dealer->epoch_steps, RATION_BYTES / step_bytes));
    return (Ring){*dealer, steps, .ring_steps = steps * (backend->device.is_host ? 1 : BAYS)};
}

static int64_t ring_numbers(const Ring *ring, const Network *network) {
    return ring->ring_steps * ring->dealer.slots * row_numbers(network);
}

static double bytes(const Backend *backend, const Program *program) {
    const Network *network = &program->fit->network;
    double total = backend->engines.bytes(backend, program);
    for (int r = 0; r < ROUTINES; r++) {
        Ring ring = plan_ring(backend, &program->routines[r].dealer, network);
        total += sizeof(double) * (double)ring_numbers(&ring, network);
    }
    return total;
}

static Gathered lay_out(const Ring *ring, const Network *network, double *memory) {
    int64_t rows = ring->ring_steps * ring->dealer.slots;
    return (Gathered){network->inputs, network->outputs, memory, memory + rows * network->inputs,
                      memory + rows * (row_numbers(network) - 1)};
}

static marq_status open_ring(Rations *rations, Ring *ring, Dealer *dealer, Error *error) {
    const Network *network = &rations->program.fit->network;
    Device *device = &rations->backend->device;
    *ring = plan_ring(rations->backend, dealer, network);
    size_t size = ring_numbers(ring, network) * sizeof(double);
    double *host = arena_take(&rations->arena, 1, size);
    double *placed = device->is_host ? host : device->allocate(device, size);
    ring->picks = TAKE(&rations->arena, Pick, ring->steps * dealer->slots);
    TRY(arena_check(&rations->arena, error));
    TRY(device_status(device, error));
    ring->host = lay_out(ring, network, host);
    ring->placed = lay_out(ring, network, placed);
    dealer->ring_steps = ring->ring_steps;
    dealer->rows = (Rows){.count = ring->ring_steps * dealer->slots,
                          .inputs = ring->placed.inputs,
                          .targets = ring->placed.targets,
                          .weights = ring->placed.weights,
                          .raw = dealer->rows.raw};
    return MARQ_OK;
}

static marq_status open_rations(Backend *backend, const Program *program, Engine **opened,
                                Error *error) {
    Arena arena = {0};
    Rations *rations = TAKE(&arena, Rations, 1);
    TRY(arena_check(&arena, error));
    *rations = (Rations){arena, backend, .program = *program};
    *opened = (Engine *)rations;
    for (int r = 0; r < ROUTINES; r++)
        TRY(open_ring(rations, &rations->rings[r], &rations->program.routines[r].dealer, error));
    return backend->engines.open(backend, &rations->program, &rations->inner, error);
}

static void close_rations(Engine *engine) {
    Rations *rations = (Rations *)engine;
    if (rations->inner)
        rations->backend->engines.close(rations->inner);
    Arena arena = rations->arena;
    arena_free(&arena);
}

/* An empty slot keeps an earlier row, and gets no weight. */
static void gather_slots(const Ring *ring, int64_t first, int64_t count, int slot, int end) {
    Pick *picks = ring->picks + slot * count, *next = picks;
    for (int64_t step = first; step < first + count; step++) {
        for (int s = slot; s < end; s++) {
            *next = (Pick){dealt_row(&ring->dealer, step, s),
                           step % ring->ring_steps * ring->dealer.slots + s};
            ring->host.weights[next->place] = 0;
            next += next->row >= 0;
        }
    }
    rows_gather(&ring->dealer.rows, picks, next - picks, ring->host);
}

static void gather(const Ring *ring, int64_t first, int64_t count, int threads) {
    int slots = ring->dealer.slots;
    int parts = (int)larger(1, smaller(threads, slots / LEAST_PART_SLOTS));
#pragma omp parallel for num_threads(threads) if (parts > 1)
    for (int part = 0; part < parts; part++)
        gather_slots(ring, first, count, (int)share_start(slots, part, parts),
                     (int)share_start(slots, part + 1, parts));
}

/* The part of a ring from a step on. */
static Gathered from_step(const Ring *ring, Gathered all, int64_t step) {
    int64_t row = step % ring->ring_steps * ring->dealer.slots;
    all.inputs += row * all.input_count;
    all.targets += row * all.output_count;
    all.weights += row;
    return all;
}

static void send(Device *device, const Ring *ring, int64_t first, int64_t count) {
    Gathered from = from_step(ring, ring->host, first), to = from_step(ring, ring->placed, first);
    size_t column = count * ring->dealer.slots * sizeof(double);
    device->send(device, to.inputs, from.inputs, column * to.input_count);
    device->send(device, to.targets, from.targets, column * to.output_count);
    device->send(device, to.weights, from.weights, column);
}

static void fill(Backend *backend, const Ring *ring, int64_t first, int64_t count) {
    if (!backend->device.is_host && !ring->dealer.rows.distant) {
        backend->engines.fetch(backend, &ring->dealer, first, count,
                               from_step(ring, ring->placed, first));
        return;
    }
    gather(ring, first, count, (int)larger(backend->threads, 1));
    if (!backend->device.is_host)
        send(&backend->device, ring, first, count);
}

/* A ration ends where a part of the ring does, so the rations under way never overlap. */
static void run(Engine *engine, int routine, int64_t first, int64_t count) {
    Rations *rations = (Rations *)engine;
    Backend *backend = rations->backend;
    const Ring *ring = &rations->rings[routine];
    for (int64_t step = first, steps = 0; step < first + count; step += steps) {
        steps = smaller(first + count - step, ring->steps - step % ring->steps);
        if (!backend->device.is_host)
            backend->device.claim(&backend->device, step == first);
        fill(backend, ring, step, steps);
        backend->engines.run(rations->inner, routine, step, steps);
    }
}

static void keep(Engine *engine) {
    const Rations *rations = (Rations *)engine;
    rations->backend->engines.keep(rations->inner);
}

static Score collect(Engine *engine, int routine) {
    const Rations *rations = (Rations *)engine;
    return rations->backend->engines.collect(rations->inner, routine);
}

static void put(Engine *engine, int link, LinkPart part, const double *values) {
    const Rations *rations = (Rations *)engine;
    rations->backend->engines.put(rations->inner, link, part, values);
}

static void get(Engine *engine, int link, LinkPart part, double *values) {
    const Rations *rations = (Rations *)engine;
    rations->backend->engines.get(rations->inner, link, part, values);
}

const Engines *engines_for(const Backend *backend, const Fit *fit) {
    static const Engines RATIONED = {bytes,   open_rations, close_rations, run, keep,
                                     collect, put,          get,           NULL};
    return fit->train.pager || fit->streaming.leg_rows ? &RATIONED : &backend->engines;
}
