/* What goes before and after the epochs. */
#include "som/trainer.h"

double som_decay(const SomRules *rules, double first, double last, double progress) {
    if (progress == 1)
        return last;
    return rules->linear ? first + (last - first) * progress : first * pow(last / first, progress);
}

double som_progress(double at, double count) {
    return count > 1 ? at / (count - 1) : 0;
}

static marq_status open_device(Trainer *trainer) {
    SomJob *job = trainer->job;
    Replica *replica = &trainer->replica;
    TRY(som_plan(trainer->comm, job, trainer->rows.count, replica, trainer->error));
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
    return trainer_run(trainer, rows * som_row_seconds(&backend->rates, backend->device.is_host,
                                                       job, job->rules.online));
}

static marq_status train(Trainer *trainer) {
    Comm *comm = trainer->comm;
    Replica *replica = &trainer->replica;
    const Model *model = trainer->job->model;
    int64_t nodes = lattice_nodes(model->map.lattice);
    TRY(trainer_survey(trainer));
    TRY(comm_agree(comm, open_device(trainer), trainer->error));
    if (!keeper_resumed(trainer->job->watch.keeper)) {
        TRY(start_codes(trainer));
        replica_put_codes(replica);
    }
    TRY(iterate(trainer));
    replica_get_codes(replica, model->map.codes);
    comm_broadcast(comm, model->map.codes, nodes * model->network.inputs * sizeof(double));
    return comm_agree(comm, comm_wait(comm, trainer->error), trainer->error);
}

marq_status som_train(Comm *comm, Backend *backend, SomJob *job, Error *error) {
    Trainer trainer = {comm, job, som_replica(backend, job), .error = error};
    marq_status status = train(&trainer);
    replica_close(&trainer.replica);
    arena_free(&trainer.arena);
    return status;
}
