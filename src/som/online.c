/* An online epoch. Each step needs the one before, so rank 0 makes them all; the other ranks only
 * hand it their rows. A chunk of steps is laid out while the device makes the chunk before. */
#include "core/shuffle.h"
#include "som/trainer.h"

enum { MOST_STEPS = 2048, CHUNK_CELLS = 1 << 20 };

int64_t online_chunk(int inputs) {
    return smaller(MOST_STEPS, larger(1, CHUNK_CELLS / inputs));
}

marq_status online_open(Trainer *trainer) {
    const DeviceMap *map = &trainer->replica.map;
    trainer->picks = TAKE(&trainer->arena, int64_t, map->capacity);
    trainer->steps = TAKE(&trainer->arena, MapStep, map->capacity);
    trainer->cells = TAKE(&trainer->arena, double, map->capacity * map->inputs);
    return arena_check(&trainer->arena, trainer->error);
}

static MapStep step_at(const SomRules *rules, double progress) {
    double radius = som_decay(rules, rules->radius, rules->final_radius, progress);
    double reach = rules->bubble ? radius * radius : M_LOG2E / (2 * radius * radius);
    return (MapStep){(float)som_decay(rules, rules->rate, rules->final_rate, progress),
                     (float)fmin(reach, 1e20)};
}

static void lay_out(Trainer *trainer, int64_t count) {
    const SomJob *job = trainer->job;
    double rows = (double)trainer->all_rows;
    uint64_t key = random_bits((Random){job->rules.seed, RANDOM_MAP, 0}, (uint64_t)job->epoch);
    for (int64_t i = 0, step = job->step; i < count; i++, step++) {
        trainer->picks[i] =
            job->rules.shuffled ? windowed_at(trainer->all_rows, WINDOW_ROWS, key, step) : step;
        trainer->steps[i] =
            step_at(&job->rules, som_progress((double)job->epoch * rows + (double)step,
                                              (double)job->rules.epochs * rows));
    }
}

static void make_steps(Trainer *trainer, int64_t count) {
    Replica *replica = &trainer->replica;
    Backend *backend = replica->backend;
    replica_put(replica, replica->map.rows, trainer->cells, count);
    backend->device.upload(&backend->device, replica->map.steps, trainer->steps,
                           count * sizeof(MapStep));
    backend->maps.step(backend, &replica->map, count);
}

marq_status online_travel(Trainer *trainer, double *travel) {
    Device *device = &trainer->replica.backend->device;
    TRY(comm_wait(trainer->comm, trainer->error));
    device->download(device, travel, trainer->replica.map.travel, sizeof *travel);
    comm_broadcast(trainer->comm, travel, sizeof *travel);
    *travel /= (double)trainer->job->step;
    return MARQ_OK;
}

marq_status online_round(Trainer *trainer, double *travel) {
    SomJob *job = trainer->job;
    if (job->step == 0)
        replica_clear(&trainer->replica, trainer->replica.map.travel, sizeof *travel);
    int64_t count = smaller(trainer->chunk, trainer->all_rows - job->step);
    lay_out(trainer, count);
    trainer_fetch(trainer, trainer->picks, count, trainer->cells, NULL);
    if (comm_rank(trainer->comm) == 0)
        make_steps(trainer, count);
    comm_rest(trainer->comm);
    job->step += count;
    if (job->step < trainer->all_rows)
        return MARQ_OK;
    TRY(online_travel(trainer, travel));
    job->epoch++, job->step = 0;
    return MARQ_OK;
}
