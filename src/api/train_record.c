/* What a model says of the run that made it, whether that is finished or not. */
#include <stdlib.h>

#include "api/hardware.h"
#include "api/map_design.h"
#include "api/methods.h"
#include "api/model.h"
#include "api/pretraining.h"
#include "api/recall.h"
#include "api/scores.h"
#include "api/settings.h"
#include "api/stack.h"
#include "api/text.h"
#include "api/training.h"
#include "core/names.h"
#include "som/score.h"

static json_t *settings_record(const Training *training, const marq_settings *settings,
                               unsigned use) {
    json_t *record = settings_json(settings, use);
    put_text(record, "data", training->data->path);
    put_text(record, "labels", training->data->labels);
    put_text(record, "init", settings->init ? settings->init->path : NULL);
    if (settings->test_data) {
        put_text(record, "test", settings->test_data->path);
        put_text(record, "test-labels", settings->test_data->labels);
    }
    return record;
}

static void describe_minibatches(const Training *training, json_t *record) {
    const marq_settings *settings = &training->settings;
    put_text(record, "precision", PRECISION_NAMES[settings->precision]);
    if (settings->batch)
        put_count(record, "batch", smaller(settings->batch, training->sets[SET_TRAIN].total));
    if (is_minibatch(settings->method) && settings->rate > 0)
        put_number(record, "rate", settings->rate);
    if (training->lessons)
        json_object_set(record, "pretraining", training->lessons);
}

static void describe_hardware(const Training *training, json_t *record) {
    const Device *device = &training->backend->device;
    put_text(record, "device", DEVICE_NAMES[device->is_host ? MARQ_DEVICE_CPU : MARQ_DEVICE_GPU]);
    put_text(record, "device_name", device->name);
    put_count(record, "ranks", marq_ranks(training->context));
    put_count(record, "threads", settings_threads(training->context, &training->settings));
    put_text(record, "transport", training->transport);
    put_number(record, "planned_bytes", training->plan.bytes);
}

static void describe_run(const Training *training, json_t *record) {
    int method = training->settings.method;
    put_text(record, "method", method == MARQ_AUTO ? NULL : METHOD_NAMES[method]);
    describe_minibatches(training, record);
    bool solves = methods_used(&training->settings) & DAMPED_METHODS;
    put_text(record, "solver", solves ? SOLVER_NAMES[training->plan.solver] : NULL);
    describe_hardware(training, record);
    put_text(record, "loss", LOSS_NAMES[training->model->network.loss]);
    const Outcome *outcome = &training->outcome;
    put_count(record, "iterations", outcome->iterations);
    put_count(record, "trials", outcome->trials);
    put_count(record, "inner_iterations", outcome->inner_iterations);
    put_count(record, "best_iteration", outcome->best_iteration);
    if (method == MARQ_BR && training->model->history_count)
        put_number(
            record, "gamma",
            training->model->history[smaller(outcome->best_iteration + 1, outcome->iterations)]
                .gamma);
    put_text(record, "stop", STOP_NAMES[outcome->stop]);
    if (outcome->too_high)
        put_text(record, "too_high", outcome->too_high);
    put_number(record, "train_seconds", outcome->seconds);
}

static json_t *network_record(const Training *training) {
    json_t *record = json_object();
    put_count(record, "rows", training->rows);
    model_describe(training->model, record);
    describe_run(training, record);
    for (int s = SET_COUNT - 1; s >= 0; s--)
        json_object_set_new(record, SET_NAMES[s],
                            scores_json(&training->scores[s], model_classes(training->model) > 0));
    return record;
}

static json_t *map_record(const Training *training) {
    const marq_scores *scores = &training->scores[SET_TRAIN];
    json_t *record = json_object();
    put_count(record, "rows", training->rows);
    map_describe(training->model, record);
    put_text(record, "mode", MODE_NAMES[training->settings.mode]);
    describe_hardware(training, record);
    put_count(record, "iterations", training->outcome.iterations);
    put_text(record, "stop", STOP_NAMES[training->outcome.stop]);
    put_number(record, "train_seconds", training->outcome.seconds);
    put_number(record, "quantization_error", scores->quantization_error);
    put_number(record, "topographic_error", scores->topographic_error);
    json_object_set_new(record, "train", scores_json(scores, false));
    json_object_set_new(record, "test", scores_json(&training->scores[SET_TEST], false));
    return record;
}

static marq_status keep_json(Model *model, const json_t *record, const char **kept, Error *error) {
    char *text = json_dumps(record, 0);
    *kept = text ? arena_text(&model->arena, text) : NULL;
    free(text);
    return *kept ? MARQ_OK : FAILURE(error, "out of memory for the result");
}

static marq_status keep_records(const Training *training, const marq_settings *settings,
                                unsigned use, Model *model, const json_t *result, Error *error) {
    json_t *options = settings_record(training, settings, use);
    marq_status status = keep_json(model, options, &model->settings, error);
    json_decref(options);
    TRY(status);
    if (training->checkpoint.origin)
        TRY(keep_json(model, training->checkpoint.origin, &model->origin, error));
    return keep_json(model, result, &model->result, error);
}

marq_status training_record(const Training *training, const marq_settings *settings, unsigned use,
                            Model *model, json_t *result) {
    marq_context *context = training->context;
    marq_status status = keep_records(training, settings, use, model, result, &context->error);
    TRY(context_publish(context, result));
    return status;
}

/* Drops the stand-in for an output layer, and all that the settings say of it. */
static marq_status make_stack(Training *training, Error *error) {
    static const char *const UNUSED[] = {
        "task",    "output-activation", "loss",     "scale-targets",
        "measure", "iterations",        "patience", NULL};
    Model *model = training->model;
    for (const char *const *name = UNUSED; *name; name++)
        settings_reset(&training->settings, option_find(*name));
    training->settings.method = MARQ_AUTO;
    training->outcome.iterations = training->outcome.best_iteration = training->outcome.pretrained;
    return stack_cut(model, model->network.depth - 1, &model->arena, error);
}

/* With no rows, a map gets its U-matrix, but no hits and no labels. */
static marq_status describe_bare_map(const Training *training, Error *error) {
    Backend *cpu = NULL;
    marq_scores none;
    TRY(cpu_open(1, &cpu, error));
    marq_status status =
        som_describe(training->context->solo, cpu, training->model, &(Rows){0}, &none, error);
    hardware_close(&cpu);
    return status;
}

static marq_status complete(Training *training, bool scored, Error *error) {
    if (is_minibatch(training->settings.method) && !training->settings.map &&
        training->model->history_count > 0 && !pretraining_alone(&training->settings))
        training->settings.rate = training->outcome.rate;
    if (scored)
        return MARQ_OK;
    for (int s = 0; s < SET_COUNT; s++)
        training->scores[s] = scores_unknown(training->sets[s].total);
    if (training->settings.map)
        return describe_bare_map(training, error);
    return pretraining_alone(&training->settings) ? make_stack(training, error) : MARQ_OK;
}

static json_t *result_record(const Training *training) {
    return training->settings.map ? map_record(training) : network_record(training);
}

marq_status training_conclude(Training *training, bool scored) {
    TRY(complete(training, scored, &training->context->error));
    return training_record(training, &training->settings, training_use(training), training->model,
                           result_record(training));
}

marq_status training_sketch(const Training *training, const Outcome *so_far, Model *model,
                            Error *error) {
    Training copy = *training;
    copy.model = model;
    copy.outcome = *so_far;
    TRY(complete(&copy, false, error));
    json_t *result = result_record(&copy);
    marq_status status =
        keep_records(&copy, &copy.settings, training_use(&copy), model, result, error);
    json_decref(result);
    return status;
}

marq_stop result_stop(const json_t *result) {
    const char *stop = recall_text(result, "stop");
    return (marq_stop)larger(MARQ_RUNNING, name_index(STOP_NAMES, stop ? stop : ""));
}

static Outcome recall_outcome(const json_t *result) {
    const char *name = recall_text(result, "too_high");
    const Option *too_high = name ? option_find(name) : NULL;
    Outcome outcome = {result_stop(result), recall_count(result, "iterations"),
                       .too_high = too_high ? too_high->name : NULL};
    const json_t *lessons = json_object_get(result, "pretraining");
    for (size_t i = 0; i < json_array_size(lessons); i++)
        outcome.pretrained += recall_count(json_array_get(lessons, i), "epochs");
    return outcome;
}

marq_status training_recall(Training *training) {
    Checkpoint *checkpoint = &training->checkpoint;
    /* The checkpoint frees what the run's own model has taken so far. */
    Model held = checkpoint->held;
    checkpoint->held = *training->model;
    *training->model = held;
    json_t *result = json_loads(held.result, 0, NULL);
    training->outcome = recall_outcome(result);
    for (int s = 0; s < SET_COUNT; s++)
        training->scores[s] = recall_scores(json_object_get(result, SET_NAMES[s]));
    context_note(training->context, "%s holds this run, which is finished", checkpoint->path);
    AGREE(training->context, context_publish(training->context, result));
    return checkpoint_conclude(training);
}
