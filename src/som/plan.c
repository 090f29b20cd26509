/* A map's time and memory. */
#include "som/score.h"
#include "som/trainer.h"
#include "train/room.h"

enum { LEAST_CHUNK = 256 };

/* The rates are for float64. */
double som_row_seconds(const Rates *rates, bool on_host, const SomJob *job, bool step) {
    double cells = lattice_nodes(job->model->map.lattice) * (job->model->network.inputs + 4.0);
    if (step)
        return on_host ? 3 * cells / rates->matrix_rate : 1e-6 + cells / 1e12;
    return cells / (rates->matrix_rate * (on_host ? 2 : 10));
}

double som_estimate(Comm *comm, const Rates *rates, bool on_host, const SomJob *job) {
    double rows = (double)job->rows.count, epochs = (double)job->rules.epochs;
    comm_reduce(comm, &rows, 1, COMM_SUM);
    double search = som_row_seconds(rates, on_host, job, false) / comm_size(comm);
    double step = som_row_seconds(rates, on_host, job, true);
    double seconds = start_up_seconds(rates, comm_size(comm)) +
                     rows * (2 * search + epochs * (job->rules.online ? step : search));
    comm_reduce(comm, &seconds, 1, COMM_MAX);
    return seconds;
}

/* The codes, their file as it is put together, and each node's figures and votes. */
static double host_bytes(const Model *model) {
    return sizeof(double) * (double)lattice_nodes(model->map.lattice) *
           (2.0 * model->network.inputs + model_classes(model) + 6);
}

static marq_status refuse(const Model *model, const char *where, double needed, double memory,
                          Error *error) {
    return BAD_INPUT(error,
                     "a %dx%d map of %d inputs needs %.0f MB of %s for each rank, and %.0f MB is "
                     "available; use a smaller --map",
                     model->map.lattice.width, model->map.lattice.height, model->network.inputs,
                     ceil(needed / 1e6), where, floor(memory / 1e6));
}

static void cut_rows(Replica *replica, int64_t rows, int64_t leg_rows, double kept_bytes) {
    replica->map.capacity = larger(1, smaller(rows, leg_rows));
    replica->legs = larger(1, pieces(rows, replica->map.capacity));
    replica->kept_bytes = kept_bytes;
}

/* All rows stay on the device if they fit `resident`, and otherwise they pass through bays that fit
 * `streamed`. */
static void plan_batch(const SomJob *job, int64_t rows, double resident, double streamed,
                       Replica *replica) {
    const Backend *backend = replica->backend;
    double seconds = som_row_seconds(&backend->rates, backend->device.is_host, job, false);
    bool is_long = !backend->device.is_host && (double)rows * seconds > LONG_SECONDS;
    int64_t leg_rows = is_long ? (int64_t)ceil(LEG_SECONDS / seconds) : rows;
    cut_rows(replica, rows, leg_rows, INFINITY);
    if (replica_bytes(*replica) <= resident)
        return;
    leg_rows = smaller(leg_rows, leg_rows_for(streamed, sizeof(float) * map_stride(&replica->map)));
    do {
        cut_rows(replica, rows, leg_rows, 0);
        leg_rows = pieces(leg_rows, 2);
    } while (replica->map.capacity > LEAST_CHUNK && replica_bytes(*replica) > streamed);
    replica->kept_bytes = resident - replica_bytes(*replica);
}

static void plan_online(double memory, Replica *replica) {
    int64_t *capacity = &replica->map.capacity;
    *capacity = online_chunk(replica->map.inputs);
    while (*capacity > LEAST_CHUNK && replica_bytes(*replica) > memory)
        *capacity = pieces(*capacity, 2);
}

marq_status som_plan(Comm *comm, const SomJob *job, int64_t rows, Replica *replica, Error *error) {
    const Model *model = job->model;
    Backend *backend = replica->backend;
    bool on_host = backend->device.is_host;
    double host = room_on_host(comm), available = on_host ? host : room_on_device(comm, backend);
    double row_bytes = sizeof(double) * (double)job->rows.count * (model->network.inputs + 1);
    bool many = row_bytes > FEW_ROW_BYTES;
    double limit = room_beside_rows(job->memory, on_host && !job->rows.pager ? row_bytes : 0,
                                    &backend->device);
    double beside = on_host ? host_bytes(model) : 0;
    double resident = fmin(available, limit) - beside;
    double streamed = fmin(available, limit + (many ? STREAMING_BYTES : 0)) - beside;
    if (job->rules.online)
        plan_online(streamed, replica);
    else
        plan_batch(job, rows, resident, streamed, replica);
    double needed = fmax(replica_bytes(*replica), finder_bytes(backend, model, rows));
    if (needed > streamed)
        return refuse(model, on_host ? "memory" : "GPU memory", beside + needed, beside + streamed,
                      error);
    return host_bytes(model) > host ? refuse(model, "memory", host_bytes(model), host, error)
                                    : MARQ_OK;
}

Replica som_replica(Backend *backend, const SomJob *job) {
    Replica replica =
        replica_describe(backend, job->model, job->rules.online ? FOR_ONLINE : FOR_BATCH);
    replica.weighted = job->rows.weights != NULL;
    replica.map.bubble = job->rules.bubble;
    return replica;
}

marq_status som_check_size(Comm *comm, Backend *backend, SomJob *job, Error *error) {
    Replica replica = som_replica(backend, job);
    TRY(comm_agree(comm, som_plan(comm, job, job->rows.count, &replica, error), error));
    job->bytes = replica_bytes(replica);
    bool streams = !backend->device.is_host && replica.kept_bytes < INFINITY && replica.legs > 1;
    job->leg_rows = streams ? replica.map.capacity : 0;
    return MARQ_OK;
}
