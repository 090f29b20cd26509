#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/advice.h"
#include "api/hardware.h"
#include "api/map_design.h"
#include "api/methods.h"
#include "api/model.h"
#include "api/origin.h"
#include "api/pretraining.h"
#include "api/scores.h"
#include "api/settings.h"
#include "api/stack.h"
#include "api/training.h"
#include "api/usage.h"
#include "mpi/halt.h"

bool training_remember(Training *training, const marq_iteration *iteration) {
    Model *model = training->model;
    if (model->history_count == training->history_capacity) {
        training->history_capacity = 2 * training->history_capacity + 256;
        marq_iteration *longer = TAKE(&model->arena, marq_iteration, training->history_capacity);
        if (!longer)
            return false;
        if (model->history)
            memcpy(longer, model->history, model->history_count * sizeof *longer);
        model->history = longer;
    }
    model->history[model->history_count++] = *iteration;
    return true;
}

static bool observe(void *user, const marq_iteration *iteration) {
    Training *training = user;
    const marq_settings *settings = &training->settings;
    if (training->model->arena.refused != 0 || !training_remember(training, iteration))
        return true;
    return settings->progress && settings->progress(settings->user, iteration);
}

/* With no target, the epochs are the run's iterations. */
static bool observe_pretraining(void *user, const marq_pretraining *epoch) {
    Training *training = user;
    const marq_settings *settings = &training->settings;
    training->lessons = training->lessons ? training->lessons : json_array();
    pretraining_log(training->lessons, epoch);
    bool stops =
        settings->pretraining_progress && settings->pretraining_progress(settings->user, epoch);
    int64_t count = training->model->history_count;
    if (!pretraining_alone(settings) || (epoch->epoch == 0 && count > 0))
        return stops;
    marq_iteration iteration = {count, count, 0,   epoch->seconds, epoch->error, epoch->error, NAN,
                                NAN,   NAN,   NAN, .decay = 0};
    return observe(user, &iteration) || stops;
}

static bool attend(void *user) {
    const Training *training = user;
    const marq_settings *settings = &training->settings;
    return (settings->interrupted && settings->interrupted(settings->user)) ||
           training->checkpoint.scribe.failed || is_past(training->deadline);
}

marq_status training_watch(Training *training, Watch *watch) {
    *watch = (Watch){training->settings.time_limit, observe, training, attend,
                     observe_pretraining,           NULL};
    return checkpoint_keep(training, &watch->keeper);
}

void training_note_transport(Training *training) {
    marq_context *context = training->context;
    Comm *comm = context->comm;
    training->transport = comm_transport(comm);
    if (comm_shares_gpu(comm) && strcmp(training->transport, "mpi") == 0)
        context_note(context, "some ranks share a GPU, so they add up their sums through MPI, not "
                              "NCCL");
}

static marq_status run(Training *training, const Job *job) {
    marq_context *context = training->context;
    training_note_transport(training);
    TRY(usage_announce(training, &training->backend->device, training->plan.bytes,
                       training->plan.streaming.leg_rows > 0));
    Watch watch;
    TRY(training_watch(training, &watch));
    training->settings.precision =
        train_precision(training->settings.precision, &training->backend->device);
    return train_run(context->comm, training->backend, job, &training->plan, &watch,
                     &training->outcome, &context->error);
}

static marq_status fit(Training *training) {
    marq_context *context = training->context;
    Job job =
        training_job(training->model, &training->settings, set_rows(&training->sets[SET_TRAIN]),
                     training->validates ? set_rows(&training->sets[SET_VALIDATION]) : (Rows){0});
    marq_status status =
        hardware_plan(context, &training->settings, &job, &training->backend, &training->plan);
    if (status == MARQ_OK)
        status = run(training, &job);
    comm_detach(context->comm);
    return status;
}

static marq_status score(Training *training) {
    marq_context *context = training->context;
    for (int s = 0; s < SET_COUNT; s++) {
        Tally tally;
        AGREE(context, tally_open(&tally, training->model, training->backend, &training->arena,
                                  &context->error));
        AGREE(context, tally_add(&tally, &training->sets[s], &context->error));
        training->scores[s] = tally_finish(context->comm, &tally);
    }
    return MARQ_OK;
}

typedef struct {
    Training *training;
    Halt alarm;
} Scoring;

static bool gives_up_scoring(void *user) {
    Scoring *scoring = user;
    return halt_poll(&scoring->alarm, attend(scoring->training));
}

/* If the checkpoint has all of the training, a stop loses only the scores. */
static marq_status score_unless_stopped(Training *training) {
    Device *device = &training->backend->device;
    Scoring scoring = {training, {.comm = training->context->comm}};
    device->gives_up = training->checkpoint.complete ? gives_up_scoring : NULL;
    device->patron = &scoring;
    marq_status status = training->settings.map ? training_score_map(training) : score(training);
    device->gives_up = NULL;
    if (training->checkpoint.complete && halt_settle(&scoring.alarm))
        training->outcome.stop = MARQ_STOP_CANCELLED;
    return status;
}

static bool pauses(const Training *training) {
    return training->outcome.stop == MARQ_STOP_CANCELLED && training->checkpoint.keeper.save;
}

static marq_status check_outcome(const Training *training) {
    /* No fit is this bad. Past it, scaling has also clipped the values that the loss came from. */
    const double diverged = 1e100;
    const Outcome *outcome = &training->outcome;
    bool in_pretraining = training->lessons &&
                          (training->model->history_count == 0 || model_is_stack(training->model));
    if (!model_is_stack(training->model) && !(training->scores[SET_TRAIN].loss < diverged))
        return BAD_INPUT(&training->context->error,
                         "training diverged, with a loss of %.2g; leave the data to the default "
                         "scaling, or give smaller starting weights",
                         training->scores[SET_TRAIN].loss);
    if (outcome->stop == MARQ_STOP_DIVERGED)
        context_note(training->context, "%s %" PRId64 "; lower --%s, which was %g",
                     in_pretraining ? "pretraining diverged at epoch"
                                    : "training diverged at iteration",
                     in_pretraining ? outcome->pretrained : outcome->iterations, outcome->too_high,
                     outcome->rate);
    else if (in_pretraining && !model_is_stack(training->model))
        context_note(training->context,
                     "the run ended in pretraining, so the output layer is untrained");
    else if (outcome->best_iteration == 0 && outcome->trials > 0)
        context_note(training->context,
                     "no step lowered the %sloss, so the model has its starting weights",
                     outcome->iterations ? "validation " : "");
    else if (outcome->best_iteration == 1 && outcome->stop == MARQ_STOP_VALIDATION)
        context_note(training->context, "the validation loss was lowest after the first iteration: "
                                        "there may be too few validation rows, or little to learn");
    return MARQ_OK;
}

static marq_status fit_network(Training *training) {
    TRY(training_prepare(training));
    advise_on_options(training->context, training->data, &training->settings,
                      &training->model->network);
    return fit(training);
}

marq_status training_finish(Training *training) {
    marq_context *context = training->context;
    bool map = training->settings.map;
    TRY(map ? training_fit_map(training) : fit_network(training));
    AGREE(context, arena_check(&training->model->arena, &context->error));
    TRY(checkpoint_await(training));
    bool scores = !pauses(training) && !pretraining_alone(&training->settings);
    if (scores)
        TRY(score_unless_stopped(training));
    AGREE(context, training_conclude(training, scores && !pauses(training)));
    if (pauses(training))
        return MARQ_OK;
    if (!map)
        TRY(check_outcome(training));
    return checkpoint_conclude(training);
}

void training_close(Training *training) {
    checkpoint_close(&training->checkpoint);
    hardware_close(&training->backend);
    json_decref(training->lessons);
    sheet_close(&training->sheet);
    housing_close(&training->housing);
    arena_free(&training->arena);
}

static marq_status check_kind(const marq_settings *settings, bool map, Error *error) {
    if (settings->map && !map)
        return BAD_INPUT(error, "--map is for marq_som, not marq_train");
    if (settings->init && model_is_map(&settings->init->core) != map)
        return BAD_INPUT(error, "the --init model is a %s",
                         map ? "network, not a map" : "map, not a network");
    return MARQ_OK;
}

static json_t *describe_origin(const Training *training) {
    const marq_settings *settings = &training->settings;
    const marq_model *init = settings->init;
    json_t *origin = json_pack("{ssso}", "command", settings->map ? "som" : "train", "settings",
                               origin_settings(settings, training_use(training)));
    bool in_place =
        init && init->path && settings->checkpoint && same_file(init->path, settings->checkpoint);
    json_object_set_new(origin, "init",
                        in_place ? json_string(ORIGIN_IN_PLACE)
                        : init   ? origin_start(&init->core)
                                 : json_null());
    return origin;
}

static marq_status find_earlier_run(Training *training) {
    const marq_settings *settings = &training->settings;
    Checkpoint *checkpoint = &training->checkpoint;
    if (!settings->checkpoint && settings->resume)
        return BAD_INPUT(&training->context->error, "--resume needs -o FILE");
    TRY(checkpoint_open(training, settings->checkpoint, describe_origin(training)));
    if (!checkpoint->path || checkpoint->direct)
        return MARQ_OK;
    return saved_rows_open(training, arena_format(&training->arena, "%s.rows.h5", checkpoint->path),
                           checkpoint->held_origin, checkpoint_is_finished(checkpoint));
}

static marq_status read_rows(Training *training) {
    Placement placement;
    Split split;
    TRY(training_open(training, &placement, &split));
    TRY(training_load(training, placement, split));
    return checkpoint_match_data(training);
}

static marq_status train(Training *training, const marq_settings *settings, bool map) {
    marq_context *context = training->context;
    AGREE(context, training->model ? settings_take(settings, &training->settings, &context->error)
                                   : FAILURE(&context->error, "out of memory"));
    if (training->settings.variations)
        return BAD_INPUT(&context->error, "marq_vary is for marq_search, not marq_train");
    training->deadline = deadline_after(training->settings.wall_time);
    AGREE(context, check_kind(&training->settings, map, &context->error));
    if (map)
        AGREE(context,
              map_begin(&training->settings, training->data, &training->arena, &context->error));
    TRY(methods_check(&training->settings, methods_used(&training->settings), &context->error));
    methods_settle(&training->settings);
    TRY(find_earlier_run(training));
    if (!checkpoint_is_finished(&training->checkpoint) || !training->saved.stand_in)
        TRY(read_rows(training));
    return checkpoint_is_finished(&training->checkpoint) ? training_recall(training)
                                                         : training_finish(training);
}

static marq_status make_model(marq_context *context, const marq_data *data,
                              const marq_settings *settings, bool map, marq_model **model,
                              marq_result *result) {
    *model = calloc(1, sizeof **model);
    Training training = {context, data, .model = *model ? &(*model)->core : NULL};
    usage_begin(context);
    marq_status status = train(&training, settings, map);
    if (status == MARQ_OK)
        status = usage_publish(context);
    usage_end(context);
    bool resumable = training.checkpoint.stands || training.checkpoint.held.unfinished;
    if (status != MARQ_OK && training.saved.wanted && !resumable && marq_rank(context) == 0)
        saved_rows_remove(&training.saved);
    training_close(&training);
    if (status != MARQ_OK) {
        marq_free(*model);
        *model = NULL;
    } else if (result) {
        *result = (marq_result){
            training.outcome.stop,      training.outcome.iterations,
            training.scores[SET_TRAIN], training.scores[SET_VALIDATION],
            training.scores[SET_TEST],  training.outcome.pretrained,
            training.outcome.too_high,  training.outcome.stop == MARQ_STOP_CANCELLED && resumable};
    }
    return status;
}

marq_status marq_train(marq_context *context, const marq_data *data, const marq_settings *settings,
                       marq_model **model, marq_result *result) {
    return make_model(context, data, settings, false, model, result);
}

marq_status marq_som(marq_context *context, const marq_data *data, const marq_settings *settings,
                     marq_model **model, marq_result *result) {
    return make_model(context, data, settings, true, model, result);
}
