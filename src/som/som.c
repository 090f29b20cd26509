/* The memory plan and what goes before and after the epochs. */
#include <inttypes.h>

#include "kernels/cpu/machine.h"
#include "som/score.h"
#include "som/trainer.h"

enum { LEAST_CHUNK = 256 };

double som_decay(const SomRules *rules, double first, double last, double progress) {
    if (progress == 1)
        return last;
    return rules->linear ? first + (last - first) * progress : first * pow(last / first, progress);
}

double som_progress(double at, double count) {
    return count > 1 ? at / (count - 1) : 0;
}

/* Of an online step, or else of finding a row's winner. The rates are for float64. */
static double row_seconds(const Rates *rates, bool on_host, const SomJob *job, bool step) {
    double cells = lattice_nodes(job->model->map.lattice) * (job->model->network.inputs + 4.0);
    if (step)
        return on_host ? 3 * cells / rates->matrix_rate : 1e-6 + cells / 1e12;
    return cells / (rates->matrix_rate * (on_host ? 2 : 10));
}

double som_estimate(Comm *comm, const Rates *rates, bool on_host, const SomJob *job) {
    double rows = (double)job->rows.count, epochs = (double)job->rules.epochs;
    comm_reduce(comm, &rows, 1, COMM_SUM);
    double search = row_seconds(rates, on_host, job, false) / comm_size(comm);
    double step = row_seconds(rates, on_host, job, true);
    double seconds = start_up_seconds(rates, comm_size(comm)) +
                     rows * (2 * search + epochs * (job->rules.online ? step : search));
    comm_reduce(comm, &seconds, 1, COMM_MAX);
    return seconds;
}

/* The codes, their file as it is put together, and each node's figures and votes. */
static double host_bytes(const Model *model) {
    int classes = model->target_count ? model->targets->category_count : 0;
    return sizeof(double) * (double)lattice_nodes(model->map.lattice) *
           (2.0 * model->network.inputs + classes + 6);
}

static marq_status refuse(const Model *model, const char *where, double needed, double memory,
                          Error *error) {
    return BAD_INPUT(error,
                     "a %dx%d map of %d inputs needs %.0f MB of %s for each rank, and %.0f MB is "
                     "available; use a smaller --map",
                     model->map.lattice.width, model->map.lattice.height, model->network.inputs,
                     ceil(needed / 1e6), where, floor(memory / 1e6));
}

/* Gives the replica as many rows at a time as fit: all of them, if possible. */
static marq_status plan(Comm *comm, const SomJob *job, int64_t rows, Replica *replica,
                        Error *error) {
    const Model *model = job->model;
    Backend *backend = replica->backend;
    bool on_host = backend->device.is_host;
    double host = USABLE_MEMORY * available_memory() / comm_local_size(comm);
    double memory = on_host ? host : USABLE_MEMORY * backend->memory;
    memory /= comm_shares_gpu(comm) ? comm_local_size(comm) : 1;
    memory = job->memory > 0 ? fmin(memory, job->memory) : memory;
    double beside = on_host ? host_bytes(model) : 0;
    int64_t *capacity = &replica->map.capacity;
    *capacity = job->rules.online ? online_chunk(model->network.inputs) : larger(rows, 1);
    while (*capacity > LEAST_CHUNK && beside + replica_bytes(*replica) > memory)
        *capacity = pieces(*capacity, 2);
    double needed = beside + fmax(replica_bytes(*replica), finder_bytes(backend, model, rows));
    if (needed > memory)
        return refuse(model, on_host ? "memory" : "GPU memory", needed, memory, error);
    return host_bytes(model) > host ? refuse(model, "memory", host_bytes(model), host, error)
                                    : MARQ_OK;
}

static Replica describe(Backend *backend, const SomJob *job) {
    Replica replica =
        replica_describe(backend, job->model, job->rules.online ? FOR_ONLINE : FOR_BATCH);
    replica.weighted = job->rows.weights != NULL;
    replica.map.bubble = job->rules.bubble;
    return replica;
}

marq_status som_check_size(Comm *comm, Backend *backend, SomJob *job, Error *error) {
    Replica replica = describe(backend, job);
    TRY(comm_agree(comm, plan(comm, job, job->rows.count, &replica, error), error));
    job->bytes = replica_bytes(replica);
    return MARQ_OK;
}

static marq_status list_rows(Trainer *trainer) {
    const Rows *given = &trainer->job->rows;
    const Model *model = trainer->job->model;
    int64_t *index = TAKE(&trainer->arena, int64_t, given->count), count = 0;
    double *weights = given->weights ? TAKE(&trainer->arena, double, given->count) : NULL;
    TRY(arena_check(&trainer->arena, trainer->error));
    for (int64_t n = 0; n < given->count; n++) {
        bool gaps = false;
        double weight = given->weights ? given->weights[n] : 1;
        double extent =
            row_extent(model, given->inputs + stored_row(given, n) * model->network.inputs, &gaps);
        if (weight == 0 || extent < 0)
            continue;
        if (weights)
            weights[count] = weight;
        index[count++] = stored_row(given, n);
        trainer->replica.map.gaps |= gaps;
        trainer->extent = fmax(trainer->extent, extent);
        trainer->mass += weight;
        trainer->magnitude += weight * extent;
    }
    trainer->rows = (Rows){count, .inputs = given->inputs, .weights = weights, .index = index};
    return MARQ_OK;
}

static marq_status survey(Trainer *trainer) {
    Comm *comm = trainer->comm;
    if (trainer->job->rules.online && trainer->job->rows.weights)
        return BAD_INPUT(trainer->error, "row weights are for --mode batch, and not for online");
    TRY(comm_agree(comm, list_rows(trainer), trainer->error));
    double sums[] = {trainer->mass, trainer->magnitude};
    double most[] = {trainer->extent, trainer->replica.map.gaps};
    comm_reduce(comm, sums, 2, COMM_SUM);
    comm_reduce(comm, most, 2, COMM_MAX);
    comm_offsets(comm, trainer->rows.count, &trainer->rows.first, &trainer->all_rows);
    trainer->mass = sums[0], trainer->magnitude = sums[1];
    trainer->extent = most[0], trainer->replica.map.gaps = most[1] != 0;
    if (trainer->all_rows == 0)
        return BAD_INPUT(trainer->error, "no training row has a value and a weight above 0");
    return MARQ_OK;
}

void trainer_fetch(const Trainer *trainer, const int64_t *picks, int64_t count, double *cells) {
    const Rows *rows = &trainer->rows;
    int64_t inputs = trainer->replica.map.inputs;
    for (int64_t i = 0; i < count; i++) {
        int64_t n = picks[i] - rows->first;
        if (n >= 0 && n < rows->count)
            memcpy(cells + i * inputs, rows->inputs + rows->index[n] * inputs,
                   inputs * sizeof *cells);
        else
            memset(cells + i * inputs, 0, inputs * sizeof *cells);
    }
    comm_reduce(trainer->comm, cells, count * inputs, COMM_SUM);
}

static marq_status open_device(Trainer *trainer) {
    SomJob *job = trainer->job;
    Replica *replica = &trainer->replica;
    TRY(plan(trainer->comm, job, trainer->rows.count, replica, trainer->error));
    job->bytes = replica_bytes(*replica);
    double given = job->start == SOM_GIVEN ? codes_extent(job->model) / 4 : 0;
    TRY(replica_open(replica, fmax(trainer->extent, given), trainer->error));
    return job->rules.online ? online_open(trainer) : batch_open(trainer);
}

static marq_status iterate(Trainer *trainer) {
    const Backend *backend = trainer->replica.backend;
    const SomJob *job = trainer->job;
    double chunk = (double)trainer->replica.map.capacity;
    comm_reduce(trainer->comm, &chunk, 1, COMM_MIN);
    trainer->chunk = (int64_t)chunk;
    double rows = job->rules.online ? chunk : (double)trainer->rows.count;
    TRY(comm_agree(trainer->comm, comm_wait(trainer->comm, trainer->error), trainer->error));
    return trainer_run(trainer, rows * row_seconds(&backend->rates, backend->device.is_host, job,
                                                   job->rules.online));
}

static marq_status train(Trainer *trainer) {
    Comm *comm = trainer->comm;
    Replica *replica = &trainer->replica;
    const Model *model = trainer->job->model;
    int64_t nodes = lattice_nodes(model->map.lattice);
    TRY(survey(trainer));
    TRY(comm_agree(comm, open_device(trainer), trainer->error));
    const Keeper *keeper = trainer->job->watch.keeper;
    if (!keeper || !keeper->resumed) {
        TRY(start_codes(trainer));
        replica_put(replica, replica->map.codes, model->map.codes, NULL, nodes);
    }
    TRY(iterate(trainer));
    replica_get_codes(replica, model->map.codes);
    comm_broadcast(comm, model->map.codes, nodes * model->network.inputs * sizeof(double));
    return comm_agree(comm, comm_wait(comm, trainer->error), trainer->error);
}

marq_status som_train(Comm *comm, Backend *backend, SomJob *job, Error *error) {
    Trainer trainer = {comm, job, describe(backend, job), .error = error};
    marq_status status = train(&trainer);
    replica_close(&trainer.replica);
    arena_free(&trainer.arena);
    return status;
}
