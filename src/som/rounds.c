/* A map as a method of the training loop. An iteration is an epoch, and a round is a batch epoch or
 * a chunk of online steps. */
#include "som/trainer.h"
#include "train/method.h"
#include "train/state.h"

typedef struct {
    Fits fits; /* first, so that the method can find the rest. It has no set */
    FitState state;
    Trainer *trainer;
} Rounds;

static void record(Rounds *rounds, double loss) {
    FitState *state = &rounds->state;
    state->iterations += state->begun;
    state->begun = true;
    state->best_iteration = state->iterations;
    state->best_loss = state->loss = loss;
    state->recent[state->iterations % RECENT_ITERATIONS] = (marq_iteration){
        state->iterations,       .loss = loss,    .error = loss, .validation_loss = NAN,
        .validation_error = NAN, .gradient = NAN, .damping = NAN};
    const SomJob *job = rounds->trainer->job;
    state->stop = job->epoch >= job->rules.epochs ? MARQ_STOP_ITERATIONS : MARQ_RUNNING;
}

static void begin(Fits *fits) {
    if (!fits->states->begun)
        record((Rounds *)fits, NAN);
}

static marq_status run_round(Fits *fits, Error *error) {
    (void)error; /* it is the trainer's too */
    Trainer *trainer = ((Rounds *)fits)->trainer;
    int64_t epoch = trainer->job->epoch;
    double travel = 0;
    TRY((trainer->job->rules.online ? online_round : batch_epoch)(trainer, &travel));
    if (trainer->job->epoch > epoch)
        record((Rounds *)fits, travel * trainer->replica.unit);
    return MARQ_OK;
}

/* An online epoch that is cut short for good has moved the codes, and so it counts. */
static marq_status settle(Fits *fits, Error *error) {
    (void)error;
    Trainer *trainer = ((Rounds *)fits)->trainer;
    double travel = 0;
    if (trainer->job->step == 0)
        return MARQ_OK;
    TRY(online_travel(trainer, &travel));
    record((Rounds *)fits, travel * trainer->replica.unit);
    return MARQ_OK;
}

/* In scaled units, because the way to raw ones and back could round. */
static void exchange_codes(const Replica *replica, Snapshot *snapshot, float *cells) {
    Device *device = &replica->backend->device;
    const DeviceMap *map = &replica->map;
    int64_t nodes = lattice_nodes(map->lattice), stride = map_stride(map);
    double *codes = snapshot_field(snapshot, "codes", nodes * map->inputs);
    if (!snapshot->restoring)
        device->download(device, cells, map->codes, nodes * stride * sizeof *cells);
    for (float *node = cells; codes && node < cells + nodes * stride; node += stride)
        for (int i = 0; i < map->inputs; i++, codes++) {
            if (snapshot->restoring)
                node[i] = (float)(*codes / replica->unit);
            else
                *codes = node[i] * replica->unit;
        }
    if (snapshot->restoring)
        device->upload(device, map->codes, cells, nodes * stride * sizeof *cells);
}

static void exchange(Fits *fits, Snapshot *snapshot) {
    Rounds *rounds = (Rounds *)fits;
    Trainer *trainer = rounds->trainer;
    Replica *replica = &trainer->replica;
    state_exchange(&rounds->state, snapshot);
    trainer->job->epoch = rounds->state.iterations;
    snapshot_count(snapshot, "epoch_steps", &trainer->job->step, trainer->all_rows - 1);
    if (trainer->job->rules.online)
        snapshot_vector(snapshot, "epoch_travel", &fits->backend->device, replica->map.travel, 1);
    Arena arena = {0};
    float *cells = arena_take(&arena, lattice_nodes(replica->map.lattice),
                              map_stride(&replica->map) * sizeof(float));
    if (cells)
        exchange_codes(replica, snapshot, cells);
    else
        snapshot->arena.refused = arena.refused;
    arena_free(&arena);
    if (snapshot->model)
        replica_get_codes(replica, snapshot->model);
}

static const Method MAP = {begin, run_round, .exchange = exchange, LONG_ROUND_SECONDS,
                           .settle = settle};

marq_status trainer_run(Trainer *trainer, double round_seconds) {
    SomJob *job = trainer->job;
    Fit fit = {.mass.train.loss = 1}; /* the loss is a mean already */
    Rounds rounds = {{trainer->comm, trainer->replica.backend, 1, &fit, .states = &rounds.state},
                     .trainer = trainer};
    job->epoch = job->step = 0;
    job->outcome = (Outcome){0};
    return loop_run(&rounds.fits, &MAP, round_seconds, &job->watch, &job->outcome, trainer->error);
}
