/* A batch epoch: find the winners, sum the rows by winner and over the ranks, and smooth. */
#include "kernels/cpu/machine.h"
#include "mpi/ledger.h"
#include "som/trainer.h"
#include "train/room.h"

/* A Gaussian is cut off below this, so that the product of two taps is far from underflow. */
static const double LEAST_TAP = 1e-100;

/* Terms whose sizes add up to `total`, rounded by this, have sums that float64 holds exactly. */
static double rounder_for(double total) {
    return total > 0 ? ldexp(6, ilogb(total)) : 0;
}

static int64_t leg_rows(const Trainer *trainer, int64_t leg) {
    int64_t capacity = trainer->replica.map.capacity;
    return smaller(capacity, trainer->rows.count - leg * capacity);
}

static Berth leg_berth(const Replica *replica, char *memory) {
    return replica_berth(replica, memory, replica->map.capacity);
}

static char *leg_cargo(const Trainer *trainer, int64_t leg, int bay) {
    const Belt *belt = &trainer->replica.belt;
    return trainer->cargo +
           (trainer->packed ? leg - belt_kept_before(belt, leg) : bay) * belt->leg_bytes;
}

static void pack_leg(const Trainer *trainer, int64_t leg, char *memory) {
    const Replica *replica = &trainer->replica;
    replica_convert(replica, leg_berth(replica, memory), &trainer->rows,
                    leg * replica->map.capacity, leg_rows(trainer, leg));
}

/* Converting rows is slower than sending them, so it is done once if the host has the room. */
static marq_status take_cargo(Trainer *trainer) {
    const Belt *belt = &trainer->replica.belt;
    Device *device = &trainer->replica.backend->device;
    int64_t legs = belt->legs - belt->kept;
    if (device->is_host || legs == 0)
        return MARQ_OK;
    double room = room_on_host(trainer->comm);
    trainer->packed = !trainer->rows.pager && (double)(legs * belt->leg_bytes) < room;
    int64_t bytes = (trainer->packed ? legs : BAYS) * belt->leg_bytes;
    trainer->cargo = take_pages(&trainer->arena, bytes, 1);
    TRY(arena_check(&trainer->arena, trainer->error));
    for (int64_t leg = 0; trainer->packed && leg < belt->legs; leg++)
        if (!belt_keeps(belt, leg))
            pack_leg(trainer, leg, leg_cargo(trainer, leg, 0));
    device->lock(device, trainer->cargo, bytes);
    return MARQ_OK;
}

static void put_kept_legs(Trainer *trainer) {
    Replica *replica = &trainer->replica;
    for (int64_t leg = 0; leg < replica->legs; leg++)
        if (belt_keeps(&replica->belt, leg))
            replica_put_rows(replica, leg_berth(replica, belt_place(&replica->belt, leg, 0)),
                             &trainer->rows, leg * replica->map.capacity, leg_rows(trainer, leg));
}

/* Makes the leg the map's rows. */
static void bring_leg(Trainer *trainer, int64_t leg) {
    Replica *replica = &trainer->replica;
    Device *device = &replica->backend->device;
    int bay = device->is_host || replica->legs == 1 ? 0 : device->claim(device, leg == 0);
    char *place = belt_place(&replica->belt, leg, bay);
    Berth berth = leg_berth(replica, place);
    replica->map.rows = berth.cells;
    replica->map.weights = berth.weights;
    if (belt_keeps(&replica->belt, leg))
        return;
    char *cargo = device->is_host ? place : leg_cargo(trainer, leg, bay);
    if (!trainer->packed) {
        int64_t first = leg * replica->map.capacity;
        pack_leg(trainer, leg, cargo);
        rows_move_on(&trainer->rows, first, first + replica->map.capacity);
    }
    if (!device->is_host)
        device->send(device, place, cargo, replica->belt.leg_bytes);
}

marq_status batch_open(Trainer *trainer) {
    DeviceMap *map = &trainer->replica.map;
    map->value_rounder = rounder_for(trainer->magnitude / trainer->replica.unit);
    map->weight_rounder = rounder_for(trainer->mass);
    map->travel_rounder = rounder_for(trainer->mass * 5 * sqrt(map->inputs));
    put_kept_legs(trainer);
    TRY(take_cargo(trainer));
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
    for (int64_t leg = 0; leg * map->capacity < trainer->rows.count; leg++) {
        if (device_gives_up(&backend->device))
            return;
        bring_leg(trainer, leg);
        backend->maps.search(backend, map, leg_rows(trainer, leg), false);
        backend->maps.gather(backend, map, leg_rows(trainer, leg));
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
