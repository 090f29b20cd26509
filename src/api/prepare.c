#include <inttypes.h>

#include "api/columns.h"
#include "api/design.h"
#include "api/map_design.h"
#include "api/matching.h"
#include "api/methods.h"
#include "api/model.h"
#include "api/pretraining.h"
#include "api/scaling.h"
#include "api/settings.h"
#include "api/stack.h"
#include "api/training.h"
#include "api/variables.h"

static const double DEFAULT_VALIDATION = 0.15;
/* Below this, the default share is a row or two, whose verdict on the weights is chance. */
enum { LEAST_ROWS_TO_VALIDATE = 20 };

/* Whether the network is laid out afresh, if perhaps on a stack. */
static bool is_new(const marq_settings *settings) {
    return !settings->init || model_is_stack(&settings->init->core);
}

static marq_status open_for_new_model(Training *training, Placement *placement) {
    marq_context *context = training->context;
    marq_settings *settings = &training->settings;
    TRY(design_check(settings, &context->error));
    if (settings->map)
        map_choose_task(settings, training->data);
    AGREE(context, series_choose_lags(settings, training->model, &context->error));
    if (model_is_series(training->model) && (settings->init || pretraining_alone(settings)))
        return BAD_INPUT(&context->error, "lags need a model that has targets from the start");
    marq_settings choice = *settings;
    const marq_data *data = saved_rows_redirect(&training->saved, training->data, &choice);
    Reading reading = {.classes = choice.task == MARQ_CLASSIFY,
                       .text = choice.group,
                       .keeps_empty_rows = model_is_series(training->model)};
    TRY(sheet_open(context, data, &choice, reading, &training->sheet));
    TRY(variables_choose(context, &choice, &training->sheet, training->model, placement));
    if (settings->init)
        AGREE(context, stack_lend_inputs(&settings->init->core, &training->sheet.table,
                                         training->model, placement, &context->error));
    return design_ends(settings, training->model, &context->error);
}

static marq_status open_for_given_model(Training *training, Placement *placement) {
    marq_context *context = training->context;
    marq_settings *settings = &training->settings;
    AGREE(context, settings_inherit(settings, &training->arena, &context->error));
    if (is_new(settings))
        return open_for_new_model(training, placement);
    if (pretraining_alone(settings))
        return BAD_INPUT(&context->error,
                         "--target none contradicts the --init model, which has a target");
    AGREE(context, model_copy(&settings->init->core, training->model, &context->error));
    if (settings->map)
        map_inherit_task(settings, training->data, training->model);
    marq_settings choice = *settings;
    const marq_data *data = saved_rows_redirect(&training->saved, training->data, &choice);
    return matching_open(context, training->model, data, &choice, NEED_TARGETS, &training->sheet,
                         placement);
}

static marq_status load(Training *training, Placement placement, Split split) {
    marq_context *context = training->context;
    Coder coder;
    AGREE(context,
          coder_open(training->model, &training->sheet, placement, &coder, &context->error));
    return sets_load(context, &coder, &split, &training->housing, training->sets);
}

/* A test file is weighted if it has the training file's column of weights. */
static marq_status load_test_data(Training *training, const char *weights) {
    marq_settings settings = training->settings;
    settings.ignore = settings.weights = settings.categories = NULL;
    settings.target = settings.test_data->labels ? settings.target : NULL;
    Placement placement;
    TRY(matching_open(training->context, training->model, settings.test_data, &settings,
                      NEED_TARGETS, &training->sheet, &placement));
    const Source *table = &training->sheet.table;
    if (weights && (table->named || table->column_count == training->model->file_columns))
        training->sheet.weight_column = columns_find(table, weights, 0);
    return load(training, placement, split_make(table->rows, 0, 1, 0));
}

static void settle_validation(Training *training) {
    marq_settings *settings = &training->settings;
    if (settings->validation != MARQ_AUTO)
        return;
    settings->validation = training->rows < LEAST_ROWS_TO_VALIDATE ? 0 : DEFAULT_VALIDATION;
    if (settings->validation == 0)
        context_note(
            training->context,
            "%s: too few rows to hold any out for early stopping, unless --validation asks for it",
            training->sheet.table.path);
}

marq_status training_open(Training *training, Placement *placement, Split *split) {
    marq_context *context = training->context;
    const marq_settings *settings = &training->settings;
    if (settings->test_data && settings->test > 0)
        return BAD_INPUT(&context->error, "--test takes a share or a file, not both");
    TRY(settings->init ? open_for_given_model(training, placement)
                       : open_for_new_model(training, placement));
    training->rows = training->sheet.table.rows;
    settle_validation(training);
    *split =
        split_make(training->rows, settings->validation, settings->test, (uint64_t)settings->seed);
    split->in_time = model_is_series(training->model);
    if (split->sizes[SET_TRAIN] <= model_depth(training->model))
        return BAD_INPUT(
            &context->error,
            "%s: none of the %" PRId64 " rows is left to train on; lower %s--validation or --test",
            training->sheet.table.path, training->rows, split->in_time ? "the lags, " : "");
    return MARQ_OK;
}

marq_status training_load(Training *training, Placement placement, Split split) {
    const marq_settings *settings = &training->settings;
    const Sheet *sheet = &training->sheet;
    const char *weights = NULL;
    if (settings->weights && sheet->weight_column < sheet->table.column_count)
        weights = arena_text(&training->arena, sheet->table.columns[sheet->weight_column].name);
    housing_open(&training->housing, training->context, settings);
    TRY(load(training, placement, split));
    TRY(saved_rows_write(training, placement));
    sheet_close(&training->sheet);
    if (settings->test_data)
        TRY(load_test_data(training, weights));
    sheet_close(&training->sheet);
    return MARQ_OK;
}

static const char *data_name(const Training *training) {
    return training->data->path ? training->data->path : "the arrays";
}

marq_status training_weigh(const Training *training, double *mass) {
    marq_context *context = training->context;
    /* A map learns from a row without a label too. */
    int needed = model_is_map(training->model) ? 0 : training->model->network.outputs;
    *mass = set_mass(context->comm, &training->sets[SET_TRAIN], needed);
    if (*mass == 0)
        return BAD_INPUT(&context->error, "%s: no training row has %sa weight above 0",
                         data_name(training), needed ? "a target and " : "");
    if (*mass > 1e100)
        return BAD_INPUT(&context->error, "%s: the row weights add up to more than 1e100",
                         data_name(training));
    return MARQ_OK;
}

static marq_status make_model(Training *training, double mass) {
    marq_context *context = training->context;
    Model *model = training->model;
    AGREE(context, design_layers(&training->settings, mass, model, &context->error));
    model->weights = TAKE(&model->arena, double, model->network.weights);
    bool *constant = TAKE(&model->arena, bool, model->network.inputs);
    AGREE(context, arena_check(&model->arena, &context->error));
    Rows rows = set_rows(&training->sets[SET_TRAIN]);
    TRY(scaling_fit(context, &training->settings, &rows, model, constant));
    design_start(&training->settings, constant, model);
    if (model->target_count == 0 && model->network.depth == 1)
        return BAD_INPUT(&context->error,
                         "with --target none there must be a hidden layer to pretrain");
    const marq_model *stack = training->settings.init;
    return stack ? stack_lend_fit(&stack->core, model, &context->error) : MARQ_OK;
}

marq_status training_prepare(Training *training) {
    marq_context *context = training->context;
    double mass = 0;
    sets_raise_weights(context->comm, training->sets);
    TRY(training_weigh(training, &mass));
    training->validates = set_mass(context->comm, &training->sets[SET_VALIDATION],
                                   training->model->network.outputs) > 0;
    if (!training->validates && training->settings.validation > 0)
        context_note(context, "%s: no validation row counts, so there is no early stopping",
                     data_name(training));
    if (is_new(&training->settings))
        TRY(make_model(training, mass));
    checkpoint_lend_scaling(training);
    methods_size(&training->settings, training->sets[SET_TRAIN].total);
    for (int s = 0; s < SET_COUNT; s++)
        scaling_apply(training->model, &training->sets[s], training->housing.threads);
    return design_measure(&training->settings, training->model, &context->error);
}
