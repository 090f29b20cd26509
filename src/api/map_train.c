/* The part of marq_som, or of a search's final fit, that follows the reading of the rows. */
#include "api/advice.h"
#include "api/hardware.h"
#include "api/map_design.h"
#include "api/scaling.h"
#include "api/scores.h"
#include "api/training.h"
#include "api/usage.h"
#include "som/score.h"

typedef struct {
    Training *training;
    SomJob job;
} Mapping;

static double estimate(void *user, const Rates *rates, bool on_host) {
    const Mapping *mapping = user;
    return som_estimate(mapping->training->context->comm, rates, on_host, &mapping->job);
}

static marq_status ready(void *user, Backend *backend) {
    Mapping *mapping = user;
    marq_context *context = mapping->training->context;
    /* Online, nothing is summed on the devices. */
    marq_reduce reduce =
        mapping->job.rules.online ? MARQ_REDUCE_MPI : mapping->training->settings.reduce;
    AGREE(context, comm_attach(context->comm, &backend->device, reduce, &context->error));
    return som_check_size(context->comm, backend, &mapping->job, &context->error);
}

static marq_status make_model(Training *training, const Rows *rows) {
    marq_context *context = training->context;
    Model *model = training->model;
    model->map.codes = arena_take(&model->arena, lattice_nodes(model->map.lattice),
                                  model->network.inputs * sizeof(double));
    bool *constant = TAKE(&model->arena, bool, model->network.inputs);
    AGREE(context, arena_check(&model->arena, &context->error));
    return scaling_fit(context, &training->settings, rows, model, constant);
}

static marq_status fit(Mapping *mapping) {
    Training *training = mapping->training;
    marq_context *context = training->context;
    SomJob *job = &mapping->job;
    TRY(hardware_choose(context, &training->settings, &(Workload){estimate, ready, mapping},
                        &training->backend));
    if (!training->settings.init)
        TRY(make_model(training, &job->rows));
    training->transport = comm_transport(context->comm);
    if (job->rules.online && marq_ranks(context) > 1)
        context_note(context, "each online step needs the one before, so rank 0 makes them all, "
                              "and the other ranks share only the reading and the scoring; "
                              "--mode batch trains on all ranks");
    else
        training_note_transport(training);
    training->plan.streaming.leg_rows = job->leg_rows;
    TRY(usage_announce(training, &training->backend->device, job->bytes, job->leg_rows > 0));
    checkpoint_lend_scaling(training);
    TRY(training_watch(training, &job->watch));
    TRY(som_train(context->comm, training->backend, job, &context->error));
    training->outcome = job->outcome;
    training->plan.bytes = job->bytes;
    return MARQ_OK;
}

marq_status training_score_map(Training *training) {
    marq_context *context = training->context;
    Rows train = set_rows(&training->sets[SET_TRAIN]), test = set_rows(&training->sets[SET_TEST]);
    training->scores[SET_VALIDATION] = training->scores[SET_TEST] = scores_unknown(0);
    TRY(som_describe(context->comm, training->backend, training->model, &train,
                     &training->scores[SET_TRAIN], &context->error));
    int64_t blank = training->sets[SET_TRAIN].total - training->scores[SET_TRAIN].rows;
    if (blank > 0 && !device_gives_up(&training->backend->device))
        context_note(context,
                     "%lld of the training rows had no value or no weight, and no part in "
                     "the map",
                     (long long)blank);
    if (training->sets[SET_TEST].total == 0)
        return MARQ_OK;
    return som_score(context->comm, training->backend, training->model, &test,
                     &training->scores[SET_TEST], &context->error);
}

marq_status training_fit_map(Training *training) {
    marq_context *context = training->context;
    marq_settings *settings = &training->settings;
    double mass = 0;
    sets_raise_weights(context->comm, training->sets);
    TRY(training_weigh(training, &mass));
    AGREE(context, map_lay_out(settings, (double)training->rows, training->model, &context->error));
    advise_on_options(context, training->data, settings, &training->model->network);
    Mapping mapping = {training,
                       map_job(training->model, settings, set_rows(&training->sets[SET_TRAIN]))};
    marq_status status = fit(&mapping);
    comm_detach(context->comm);
    return status;
}
