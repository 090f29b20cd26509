/* Runs a trained model over data, a block of rows at a time: predict and evaluate. */
#include <inttypes.h>
#include <string.h>

#include "api/carried.h"
#include "api/hardware.h"
#include "api/map_rows.h"
#include "api/matching.h"
#include "api/scores.h"
#include "api/settings.h"
#include "api/stack.h"
#include "api/text.h"
#include "io/table_writer.h"

#define OVERFLOW_CAUSE "the inputs are far beyond the training data, or the model has diverged"

typedef struct Stream Stream;
struct Stream {
    marq_context *context;
    const marq_model *model;
    marq_model shown; /* whose outputs are written: the model, or its first layers */
    Arena arena;
    Sheet sheet;
    Coder coder;
    Backend *backend;
    RowSet block;
    int64_t capacity;
    marq_status (*consume)(Stream *); /* a block of coded rows */

    Tally tally;
    Finder finder; /* a map has this in the place of the tally and the predictors */
    Predictor predictor, row_predictor;
    Predictor *feeder;   /* whose predictions later rows take as past targets, or NULL */
    bool closed_loop;    /* in the place of all targets, not just the missing ones */
    double *predictions; /* where the next block's go */
    TableWriter *writer;
    Carried carried;
};

/* A map is scored without its target, unless that is asked for. */
static bool reads_targets(const Model *model, const marq_data *data,
                          const marq_settings *settings) {
    return !model_is_map(model) || settings->target || data->labels ||
           settings->task == MARQ_CLASSIFY;
}

/* A map packs its codes anew for each block, and so takes longer ones. */
static int64_t block_capacity(const Stream *stream) {
    const Model *model = &stream->model->core;
    int64_t rows =
        block_rows(model->network.inputs +
                   (int)larger(model->network.outputs, stream->shown.core.network.outputs));
    return smaller(model_is_map(model) ? 8 * rows : rows, stream->sheet.count);
}

static marq_status stream_open(Stream *stream, const marq_data *data, const marq_settings *given,
                               bool with_targets) {
    marq_context *context = stream->context;
    const Model *model = &stream->model->core;
    Sheet *sheet = &stream->sheet;
    marq_settings settings;
    AGREE(context, settings_take(given, &settings, &context->error));
    if (data->path)
        AGREE(context, settings_recall_missing(&settings, model, &stream->arena, &context->error));
    settings.weights = with_targets ? settings.weights : NULL;
    stream->closed_loop = settings.closed_loop;
    stream->shown = *stream->model;
    if (with_targets && model_is_stack(model))
        return BAD_INPUT(&context->error, "the model has only hidden layers, and no target to "
                                          "score; train it on one with --init");
    if (settings.layer && !with_targets)
        AGREE(context,
              stack_cut(&stream->shown.core, settings.layer, &stream->arena, &context->error));
    bool labelled = with_targets && reads_targets(model, data, &settings);
    if (labelled && model->target_count == 0)
        return BAD_INPUT(&context->error, "the map has no labels to score; train it with --target");
    Placement placement;
    TRY(matching_open(context, model, data, &settings, labelled, sheet, &placement));
    sheet->weight_column = with_targets ? sheet->weight_column : -1;
    AGREE(context, coder_open(model, sheet, placement, &stream->coder, &context->error));
    stream->block.count = stream->capacity = block_capacity(stream);
    set_take(&stream->block, &model->network, stream->coder.weight != NULL, &sheet->arena);
    stream->block.count = 0;
    stream->block.first = sheet->first;
    AGREE(context, arena_check(&sheet->arena, &context->error));
    TRY(hardware_open(context, &settings, &stream->backend));
    return context_agree(context, model_is_map(model)
                                      ? finder_open(&stream->finder, stream->backend, model,
                                                    stream->capacity, &context->error)
                                      : MARQ_OK);
}

static marq_status stream_close(Stream *stream, marq_status status) {
    finder_close(&stream->finder);
    hardware_close(&stream->backend);
    carried_close(&stream->carried);
    sheet_close(&stream->sheet);
    arena_free(&stream->arena);
    return status;
}

/* Later rows learned from classes, not from their probabilities. */
static double as_target(const Model *model, const double *outputs, int k) {
    int count = model->network.outputs;
    if (model_classes(model))
        return winning_class(outputs, count) == (count == 1 ? 1 : k);
    return outputs[k] * model->output_scaling.spread[k] + model->output_scaling.centre[k];
}

/* For the block's last row. */
static marq_status feed_back(Stream *stream, int64_t row) {
    const Model *model = &stream->model->core;
    const RowSet *block = &stream->block;
    double *targets = series_targets(&stream->coder.series, row);
    RowSet last = {1, .inputs = block->inputs + (block->count - 1) * model->network.inputs};
    for (int k = 0, runs = 0; k < model->network.outputs; k++) {
        if (!stream->closed_loop && !isnan(targets[k]))
            continue;
        if (runs++ == 0)
            TRY(predictor_run(stream->feeder, &last, &stream->context->error));
        targets[k] = as_target(model, stream->feeder->mean, k);
    }
    return MARQ_OK;
}

static marq_status stream_row(void *user, int64_t row, const double *cells) {
    Stream *stream = user;
    RowSet *block = &stream->block;
    TRY(carried_add(&stream->carried, block->count, row, cells, &stream->context->error));
    TRY(set_code_row(block, block->count++, &stream->coder, row, cells));
    if (stream->feeder && row >= stream->coder.series.depth)
        TRY(feed_back(stream, row));
    if (block->count < stream->capacity && row + 1 < stream->sheet.first + stream->sheet.count)
        return MARQ_OK;
    TRY(stream->consume(stream));
    block->first += block->count;
    block->count = 0;
    return MARQ_OK;
}

static marq_status stream_all(Stream *stream, marq_status (*consume)(Stream *)) {
    marq_context *context = stream->context;
    stream->consume = consume;
    stream->coder.feeds_back = stream->feeder != NULL;
    AGREE(context, sheet_scan(&stream->sheet, stream_row, stream, &context->error));
    coder_note_missing(context, &stream->coder);
    return MARQ_OK;
}

static marq_status score_block(Stream *stream) {
    return tally_add_raw(&stream->tally, &stream->block, &stream->context->error);
}

static marq_status match_block(Stream *stream) {
    Rows rows = set_rows(&stream->block);
    rows.targets = stream->coder.target_count ? rows.targets : NULL;
    return finder_add(&stream->finder, &rows, &stream->context->error);
}

static marq_status score_all(Stream *stream, marq_scores *scores) {
    marq_context *context = stream->context;
    const Model *model = &stream->model->core;
    if (model_is_map(model)) {
        TRY(stream_all(stream, match_block));
        *scores = finder_scores(context->comm, &stream->finder);
        return MARQ_OK;
    }
    AGREE(context, tally_open(&stream->tally, model, stream->backend, &stream->sheet.arena,
                              &context->error));
    stream->feeder = stream->closed_loop ? &stream->tally.predictor : NULL;
    TRY(stream_all(stream, score_block));
    *scores = tally_finish(context->comm, &stream->tally);
    return MARQ_OK;
}

static marq_status evaluate(Stream *stream, const marq_data *data, const marq_settings *settings,
                            marq_scores *scores) {
    marq_context *context = stream->context;
    const Model *model = &stream->model->core;
    TRY(stream_open(stream, data, settings, true));
    TRY(score_all(stream, scores));
    if (isnan(scores->loss))
        return BAD_INPUT(&context->error, "%s: no row has a %s and a weight above 0",
                         stream->sheet.table.path, model_is_map(model) ? "value" : "target");
    if (isinf(scores->loss) || isinf(scores->rmse))
        return BAD_INPUT(&context->error, "%s: the errors overflow; " OVERFLOW_CAUSE,
                         stream->sheet.table.path);
    return context_agree(context,
                         context_publish(context, scores_json(scores, model_classes(model) > 0)));
}

marq_status marq_evaluate(marq_context *context, const marq_model *model, const marq_data *data,
                          const marq_settings *settings, marq_scores *scores) {
    Stream stream = {context, .model = model};
    if (!settings || !settings->closed_loop || !data->path)
        return stream_close(&stream, evaluate(&stream, data, settings, scores));
    /* Each row waits for the one before, so ranks cannot share them. */
    bool first = marq_rank(context) == 0;
    Comm *job = context_withdraw(context);
    marq_status status = first ? evaluate(&stream, data, settings, scores) : MARQ_OK;
    AGREE(context, context_rejoin(context, job, stream_close(&stream, status)));
    comm_broadcast(context->comm, scores, sizeof *scores);
    return MARQ_OK;
}

/* The one output of a two-class model is the second class's, and stands for the first's too. */
static void decode(const Model *model, const double *mean, const double *deviation,
                   double *prediction) {
    int count = model->network.outputs, classes = model_classes(model);
    Scaling scaling = model->output_scaling;
    for (int k = classes > count ? -1 : 0; model->member_count && k < count; k++)
        *prediction++ = k < 0 ? deviation[0] : deviation[k] * scaling.spread[k];
    if (classes > count)
        *prediction++ = 1 - mean[0];
    for (int k = 0; k < count; k++)
        *prediction++ = mean[k] * scaling.spread[k] + scaling.centre[k];
    if (classes)
        *prediction = winning_class(mean, count);
}

static marq_status check_finite(const Stream *stream, int64_t count, int64_t width) {
    for (int64_t i = 0; i < count * width; i++)
        if (!isfinite(stream->predictions[i]))
            return BAD_INPUT(&stream->context->error,
                             "%s: the prediction for row %" PRId64 " overflows; " OVERFLOW_CAUSE,
                             stream->sheet.table.path, stream->block.first + i / width + 1);
    return MARQ_OK;
}

static marq_status run_network(Stream *stream) {
    const Model *model = &stream->shown.core;
    Predictor *predictor = &stream->predictor;
    int64_t count = stream->block.count, width = marq_prediction_width(&stream->shown);
    TRY(predictor_run(predictor, &stream->block, &stream->context->error));
    for (int64_t n = 0, at = 0; n < count; n++, at += model->network.outputs)
        decode(model, predictor->mean + at, predictor->deviation + at,
               stream->predictions + n * width);
    TRY(check_finite(stream, count, width));
    for (int64_t i = 0; i < smaller(count, model_depth(model) - stream->block.first) * width; i++)
        stream->predictions[i] = NAN;
    return MARQ_OK;
}

static marq_status predict_block(Stream *stream) {
    int64_t count = stream->block.count, width = marq_prediction_width(&stream->shown);
    TRY(model_is_map(&stream->model->core)
            ? map_predict(&stream->finder, &stream->block, stream->predictions,
                          &stream->context->error)
            : run_network(stream));
    if (stream->writer)
        return table_write_led(stream->writer, stream->carried.texts, stream->predictions, count,
                               &stream->context->error);
    stream->predictions += count * width;
    return MARQ_OK;
}

static marq_status predict_all(Stream *stream) {
    if (model_is_map(&stream->model->core))
        return stream_all(stream, predict_block);
    TRY(predictor_open(&stream->predictor, &stream->shown.core, stream->backend, stream->capacity,
                       &stream->arena, &stream->context->error));
    TRY(predictor_open(&stream->row_predictor, &stream->model->core, stream->backend, 1,
                       &stream->arena, &stream->context->error));
    if (stream->model->core.target_lags.count)
        stream->feeder = &stream->row_predictor;
    if (stream->feeder && !stream->coder.target_count)
        context_note(stream->context,
                     "%s has no targets, so the loop starts from their training mean",
                     stream->sheet.table.path);
    return stream_all(stream, predict_block);
}

marq_status marq_predict(marq_context *context, const marq_model *model, const marq_data *data,
                         const marq_settings *settings, double *predictions) {
    if (data->path)
        return BAD_INPUT(&context->error, "marq_predict takes arrays; use marq_predict_file");
    Comm *job = context_withdraw(context);
    Stream stream = {context, model, .predictions = predictions};
    marq_status status = stream_open(&stream, data, settings, false);
    if (status == MARQ_OK)
        status = predict_all(&stream);
    return context_rejoin(context, job, stream_close(&stream, status));
}

static const char *feature_heading(int index, Arena *arena) {
    char name[NUMBER_SIZE];
    (void)snprintf(name, sizeof name, "feature_%d", index + 1);
    return arena_text(arena, name);
}

/* Of a target or a class. Outputs that need not add up to 1 are called scores. */
static const char *heading(const Model *model, const char *prefix, int index, Arena *arena) {
    if (model_is_stack(model))
        return feature_heading(index, arena);
    const Network *network = &model->network;
    marq_activation kind = network->layer[network->depth - 1].activation.kind;
    bool probability = kind == MARQ_SOFTMAX || (kind == MARQ_LOGISTIC && network->outputs == 1);
    bool classes = model_classes(model) > 0;
    const char *name = classes ? model->targets->categories[index] : model->targets[index].name;
    const char *mark = probability ? "p_" : "score_";
    size_t size = strlen(prefix) + strlen(mark) + strlen(name) + 1;
    char *text = TAKE(arena, char, (int64_t)size);
    if (text)
        (void)snprintf(text, size, "%s%s%s", prefix, classes ? mark : "", name);
    return text;
}

static void name_columns(const Model *model, Column *columns, int width, Arena *arena) {
    int classes = model_classes(model);
    int values = classes ? classes : model->network.outputs,
        spreads = model->member_count ? values : 0;
    for (int c = 0; c < spreads + values; c++)
        columns[c].name = heading(model, c < spreads ? "sd_" : "", c % values, arena);
    if (classes)
        columns[width - 1] = (Column){model->targets->name, COLUMN_CATEGORY, true, classes,
                                      .categories = model->targets->categories};
}

static marq_status open_table(Stream *stream, const char *path) {
    const Model *model = &stream->shown.core;
    Arena *arena = &stream->sheet.arena;
    int width = marq_prediction_width(&stream->shown);
    Column *columns = TAKE(arena, Column, width);
    stream->predictions = TAKE(arena, double, stream->capacity *width);
    TRY(arena_check(arena, &stream->context->error));
    if (model_is_map(model))
        map_headings(model, columns);
    else
        name_columns(model, columns, width, arena);
    columns = carried_lead(&stream->carried, columns, width, arena);
    TRY(arena_check(arena, &stream->context->error));
    return table_open(path, columns, stream->carried.count + width, &stream->writer,
                      &stream->context->error);
}

typedef struct {
    const marq_model *model;
    const marq_data *data;
    const marq_settings *settings;
    const char *path;
} Request;

static marq_status write_predictions(Stream *stream, const Request *request) {
    marq_context *context = stream->context;
    const char *keep = request->settings ? request->settings->keep : NULL;
    if (keep && table_is_hdf5(request->path))
        return BAD_INPUT(&context->error, "--keep is for CSV output, not HDF5");
    TRY(stream_open(stream, request->data, request->settings, false));
    TRY(carried_open(&stream->carried, &stream->sheet, keep, stream->capacity, &context->error));
    TRY(open_table(stream, request->path));
    TRY(table_close(stream->writer, predict_all(stream), &context->error));
    json_t *result = json_object();
    put_count(result, "rows", stream->sheet.count);
    put_text(result, "output", request->path);
    return context_publish(context, result);
}

static marq_status predict_file(marq_context *context, const void *argument) {
    const Request *request = argument;
    Stream stream = {context, .model = request->model};
    return stream_close(&stream, write_predictions(&stream, request));
}

marq_status marq_predict_file(marq_context *context, const marq_model *model, const marq_data *data,
                              const marq_settings *settings, const char *path) {
    return context_on_first_rank(context, predict_file, &(Request){model, data, settings, path});
}
