/* Predictions for all rows of some data, into an array or a table. */
#include <inttypes.h>

#include "api/map_rows.h"
#include "api/model.h"
#include "api/stream.h"
#include "api/text.h"
#include "io/output.h"
#include "io/table_writer.h"

/* In multiply-adds, for each number. */
static const double SPELLING_WORK = 1000;

typedef struct {
    Stream stream;
    int64_t width; /* of a row: any derivatives, and then the prediction */
    double *array; /* the caller's, or NULL */
    double *rows;  /* the block's */
    TableFormat format;
    TableWriter *writer; /* on rank 0 */
} Prediction;

static marq_status refuse_row(const Stream *stream, int64_t n, const char *what, Error *error) {
    return BAD_INPUT(error, "%s: %s for row %" PRId64 " overflows; " OVERFLOW_CAUSE,
                     stream->sheet.table.path, what, stream->block.first + n + 1);
}

static marq_status run_network(Prediction *prediction, Worker *worker, int64_t first,
                               int64_t count) {
    const Stream *stream = &prediction->stream;
    const Model *model = &stream->shown.core;
    Decoder decoder = decoder_for(model);
    int64_t slopes = stream->slope_count, width = prediction->width;
    double *row = prediction->rows + first * width;
    runner_outputs(&stream->runner, worker, &stream->block, first, count);
    const double *mean = worker->mean, *deviation = worker->deviation;
    for (int64_t n = first, at = 0; n < first + count; n++, at += decoder.outputs, row += width) {
        if (!decode(&decoder, mean + at, deviation + at, row + slopes))
            return refuse_row(stream, n, "the prediction", &worker->error);
        if (slopes &&
            !slopes_at(&worker->slopes, stream->block.inputs + n * model->network.inputs, row))
            return refuse_row(stream, n, "a derivative", &worker->error);
    }
    int64_t without_past = smaller(first + count, model_depth(model) - stream->block.first);
    for (int64_t i = first * width; i < without_past * width; i++)
        prediction->rows[i] = NAN;
    return MARQ_OK;
}

static marq_status finish_rows(void *user, Worker *worker, int64_t first, int64_t count) {
    Prediction *prediction = user;
    const Carried *carried = &prediction->stream.carried;
    if (!model_is_map(&prediction->stream.shown.core))
        TRY(run_network(prediction, worker, first, count));
    if (prediction->array)
        return MARQ_OK;
    return table_encode(&prediction->format, carried->texts + first * carried->count,
                        prediction->rows + first * prediction->width, count, &worker->text,
                        &worker->error);
}

static double work_of_row(const Prediction *prediction) {
    const Stream *stream = &prediction->stream;
    const Model *model = &stream->shown.core;
    double passes = model_is_map(model) ? 0 : stream->slope_count ? 4 * model->network.outputs : 1;
    return passes * stream->runner.row_work +
           (prediction->array ? 0 : SPELLING_WORK * (double)prediction->width);
}

static marq_status predict_block(void *user, Bytes *product) {
    Prediction *prediction = user;
    Runner *runner = &prediction->stream.runner;
    const RowSet *block = &prediction->stream.block;
    Error *error = &prediction->stream.context->error;
    if (prediction->array)
        prediction->rows = prediction->array + block->first * prediction->width;
    TRY(model_is_map(runner->model) ? map_predict(&runner->finder, block, prediction->rows, error)
                                    : runner_begin(runner, block, error));
    TRY(runner_share(runner, block->count, work_of_row(prediction), finish_rows, user, error));
    for (Worker *worker = runner->workers; worker < runner->workers + runner->threads; worker++) {
        TRY(bytes_add(product, worker->text.data, worker->text.size, error));
        worker->text.size = 0;
    }
    return MARQ_OK;
}

static marq_status prediction_open(Prediction *prediction, const marq_data *data,
                                   const marq_settings *settings) {
    Stream *stream = &prediction->stream;
    stream->lines_up = true;
    TRY(stream_open(stream, data, settings, false));
    prediction->width = stream->slope_count + marq_prediction_width(&stream->shown);
    return MARQ_OK;
}

marq_status marq_predict(marq_context *context, const marq_model *model, const marq_data *data,
                         const marq_settings *settings, double *predictions) {
    if (data->path)
        return BAD_INPUT(&context->error, "marq_predict takes arrays; use marq_predict_file");
    if (!predictions && data->rows > 0)
        return BAD_INPUT(&context->error, "marq_predict needs an array for the predictions");
    Comm *job = context_withdraw(context);
    Prediction prediction = {{context, .model = model}, .array = predictions};
    marq_status status = prediction_open(&prediction, data, settings);
    if (status == MARQ_OK)
        status = stream_all(&prediction.stream, (Handler){predict_block, .user = &prediction});
    return context_rejoin(context, job, stream_close(&prediction.stream, status));
}

/* NULL, with the arena refusing, if memory runs out. */
static Column *name_columns(Stream *stream, int width) {
    const Model *model = &stream->shown.core;
    Column *columns = TAKE(&stream->arena, Column, width);
    if (!columns)
        return NULL;
    layout_name_predictions(model, columns + stream->slope_count, &stream->arena);
    if (stream->slope_count)
        layout_name_slopes(model, columns + stream->slope_count, columns, &stream->arena);
    return carried_lead(&stream->carried, columns, width, &stream->arena);
}

static marq_status open_table(Prediction *prediction, const char *path, Error *error) {
    Stream *stream = &prediction->stream;
    TRY(carried_open(&stream->carried, &stream->sheet, stream->settings.keep, stream->capacity,
                     error));
    int count = stream->carried.count + (int)prediction->width;
    Column *columns = name_columns(stream, (int)prediction->width);
    prediction->rows = TAKE(&stream->arena, double, stream->capacity * prediction->width);
    TRY(arena_check(&stream->arena, error));
    TRY(table_format(path, columns, count, &stream->arena, &prediction->format, error));
    return marq_rank(stream->context) == 0
               ? table_open(path, columns, count, &prediction->writer, error)
               : MARQ_OK;
}

static marq_status write_block(void *user, const Bytes *product) {
    Prediction *prediction = user;
    return table_put(prediction->writer, product, &prediction->stream.context->error);
}

typedef struct {
    const marq_model *model;
    const marq_data *data;
    const marq_settings *settings;
    const char *path;
} Request;

static marq_status write_table(Prediction *prediction, const Request *request) {
    Stream *stream = &prediction->stream;
    marq_context *context = stream->context;
    if (request->settings && request->settings->keep && table_is_hdf5(request->path))
        return BAD_INPUT(&context->error, "--keep is for CSV output, not HDF5");
    stream->may_block = comm_any(context->comm, path_is_stream(request->path));
    TRY(prediction_open(prediction, request->data, request->settings));
    marq_status status =
        context_agree(context, open_table(prediction, request->path, &context->error));
    if (status == MARQ_OK)
        status = stream_all(stream, (Handler){predict_block, write_block, prediction});
    AGREE(context, table_close(prediction->writer, status, &context->error));
    json_t *result = json_object();
    put_count(result, "rows", stream->sheet.count);
    put_text(result, "output", request->path);
    return context_agree(context, context_publish(context, result));
}

static marq_status predict_file(marq_context *context, const void *argument) {
    const Request *request = argument;
    Prediction prediction = {.stream = {context, .model = request->model}};
    return stream_close(&prediction.stream, write_table(&prediction, request));
}

marq_status marq_predict_file(marq_context *context, const marq_model *model, const marq_data *data,
                              const marq_settings *settings, const char *path) {
    TRY(check_output_spares(context, path, model, data));
    Request request = {model, data, settings, path};
    return stream_is_shared(context, data) ? predict_file(context, &request)
                                           : context_on_first_rank(context, predict_file, &request);
}
