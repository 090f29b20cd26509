/* A batch epoch: find the winners, sum the rows by winner and over the ranks, and smooth. */
#include "mpi/ledger.h"
#include "som/trainer.h"

/* A Gaussian is cut off below this, so that the product of two taps is far from underflow. */
static const double LEAST_TAP = 1e-100;

/* Terms whose sizes add up to `total`, rounded by this, have sums that float64 holds exactly. */
static double rounder_for(double total) {
    return total > 0 ? ldexp(6, ilogb(total)) : 0;
}

static void put_chunk(Trainer *trainer, int64_t first, int64_t count) {
    Replica *replica = &trainer->replica;
    Device *device = &replica->backend->device;
    const Rows *rows = &trainer->rows;
    replica_put(replica, replica->map.rows, rows->inputs, rows->index + first, count);
    if (rows->weights)
        device->upload(device, replica->map.weights, rows->weights + first, count * sizeof(double));
}

static bool is_resident(const Trainer *trainer) {
    return trainer->rows.count <= trainer->replica.map.capacity;
}

marq_status batch_open(Trainer *trainer) {
    DeviceMap *map = &trainer->replica.map;
    map->value_rounder = rounder_for(trainer->magnitude / trainer->replica.unit);
    map->weight_rounder = rounder_for(trainer->mass);
    map->travel_rounder = rounder_for(trainer->mass * 5 * sqrt(map->inputs));
    if (is_resident(trainer))
        put_chunk(trainer, 0, trainer->rows.count);
    trainer->taps = TAKE(&trainer->arena, double, 2 * map->lattice.width + map->lattice.height);
    return arena_check(&trainer->arena, trainer->error);
}

/* Fills `count` taps, whose squared lengths are `square` i^2, and returns the last that counts. */
static int gaussian_taps(double *taps, int count, double square, double radius) {
    for (int i = 0; i < count; i++) {
        taps[i] = i ? exp(-square * i * i / (2 * radius * radius)) : 1;
        if (taps[i] < LEAST_TAP)
            return i - 1;
    }
    return count - 1;
}

/* Returns the last length down that it reaches. */
static int bubble_taps(double *taps, Lattice lattice, double radius) {
    float square = (float)(radius * radius);
    for (int down = 0, across = 2 * lattice.width; down < lattice.height; down++) {
        while (across >= 0 && lattice_square(lattice, across, down) > square)
            across--;
        if (across < 0)
            return down - 1;
        taps[down] = across;
    }
    return lattice.height - 1;
}

static void put_taps(Trainer *trainer) {
    const SomJob *job = trainer->job;
    Device *device = &trainer->replica.backend->device;
    DeviceMap *map = &trainer->replica.map;
    Lattice lattice = map->lattice;
    double radius = som_decay(&job->rules, job->rules.radius, job->rules.final_radius,
                              som_progress((double)job->epoch, (double)job->rules.epochs));
    double *down = trainer->taps + 2 * (int64_t)lattice.width;
    map->reach_across = gaussian_taps(trainer->taps, 2 * lattice.width, 0.25, radius);
    map->reach_down =
        map->bubble ? bubble_taps(down, lattice, radius)
                    : gaussian_taps(down, lattice.height, lattice_square(lattice, 0, 1), radius);
    device->upload(device, map->taps, trainer->taps,
                   (2 * lattice.width + lattice.height) * sizeof(double));
}

static void add_rows(Trainer *trainer) {
    Backend *backend = trainer->replica.backend;
    const DeviceMap *map = &trainer->replica.map;
    for (int64_t first = 0; first < trainer->rows.count; first += map->capacity) {
        int64_t count = smaller(map->capacity, trainer->rows.count - first);
        if (!is_resident(trainer))
            put_chunk(trainer, first, count);
        backend->maps.search(backend, map, count, false);
        backend->maps.gather(backend, map, count);
    }
}

marq_status batch_epoch(Trainer *trainer, double *travel) {
    Backend *backend = trainer->replica.backend;
    const DeviceMap *map = &trainer->replica.map;
    put_taps(trainer);
    replica_clear(&trainer->replica, map->sums, (map_sum_count(map) + 1) * sizeof(double));
    add_rows(trainer);
    comm_device_sum(trainer->comm, map->sums, map_sum_count(map) + 1);
    Activity before = ledger_turn(trainer->comm, ACTIVITY_SOLVING);
    backend->maps.smooth(backend, map);
    ledger_turn(trainer->comm, before);
    /* Unlike processors could round the smoothing differently, and drift apart. */
    comm_device_broadcast(trainer->comm, map->codes,
                          sizeof(float) * lattice_nodes(map->lattice) * map_stride(map));
    TRY(comm_wait(trainer->comm, trainer->error));
    backend->device.download(&backend->device, travel, map->travel, sizeof *travel);
    *travel /= trainer->mass;
    trainer->job->epoch++;
    return MARQ_OK;
}
