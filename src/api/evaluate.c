/* Scores a model on data. Each block's sums are formed alone, and then added in order. */
#include "api/scaling.h"
#include "api/stream.h"

typedef struct {
    Stream stream;
    Tally block, total;
    double *outputs; /* of a block */
    Finder sums;     /* a map's total */
} Evaluation;

static marq_status score_block(void *user, Bytes *product) {
    Evaluation *evaluation = user;
    Runner *runner = &evaluation->stream.runner;
    RowSet *block = &evaluation->stream.block;
    Error *error = &evaluation->stream.context->error;
    TRY(runner_run(runner, block, evaluation->outputs, error));
    scaling_of_targets(runner->model, block, block->targets);
    tally_add_outputs(&evaluation->block, block, block->targets, evaluation->outputs);
    return tally_hand_over(&evaluation->block, product, error);
}

static marq_status add_scores(void *user, const Bytes *product) {
    tally_take_over(&((Evaluation *)user)->total, product);
    return MARQ_OK;
}

static marq_status open_tallies(Evaluation *evaluation, Error *error) {
    Stream *stream = &evaluation->stream;
    const Model *model = &stream->model->core;
    evaluation->outputs = TAKE(&stream->arena, double, stream->capacity * model->network.outputs);
    TRY(tally_open(&evaluation->block, model, NULL, &stream->arena, error));
    return tally_open(&evaluation->total, model, NULL, &stream->arena, error);
}

static marq_status score_network(Evaluation *evaluation, marq_scores *scores) {
    marq_context *context = evaluation->stream.context;
    AGREE(context, open_tallies(evaluation, &context->error));
    TRY(stream_all(&evaluation->stream, (Handler){score_block, add_scores, evaluation}));
    *scores = tally_finish(context->comm, &evaluation->total);
    return MARQ_OK;
}

static marq_status match_block(void *user, Bytes *product) {
    Stream *stream = &((Evaluation *)user)->stream;
    Finder *finder = &stream->runner.finder;
    memset(&finder->sums, 0, sizeof finder->sums);
    TRY(stream_add_matches(stream));
    return bytes_add(product, &finder->sums, sizeof finder->sums, &stream->context->error);
}

static marq_status add_matches(void *user, const Bytes *product) {
    double *total = (double *)&((Evaluation *)user)->sums.sums;
    for (size_t i = 0; i < product->size / sizeof *total; i++)
        total[i] += ((const double *)product->data)[i];
    return MARQ_OK;
}

static marq_status score_map(Evaluation *evaluation, marq_scores *scores) {
    TRY(stream_all(&evaluation->stream, (Handler){match_block, add_matches, evaluation}));
    *scores = finder_scores(evaluation->stream.context->comm, &evaluation->sums);
    return MARQ_OK;
}

typedef struct {
    const marq_model *model;
    const marq_data *data;
    const marq_settings *settings;
    marq_scores *scores;
} Request;

static marq_status score(Evaluation *evaluation, const Request *request) {
    Stream *stream = &evaluation->stream;
    marq_context *context = stream->context;
    const Model *model = &stream->model->core;
    marq_scores *scores = request->scores;
    TRY(stream_open(stream, request->data, request->settings, true));
    TRY((model_is_map(model) ? score_map : score_network)(evaluation, scores));
    if (isnan(scores->loss))
        return BAD_INPUT(&context->error, "%s: no row has a %s and a weight above 0",
                         stream->sheet.table.path, model_is_map(model) ? "value" : "target");
    if (isinf(scores->loss) || isinf(scores->rmse))
        return BAD_INPUT(&context->error, "%s: the errors overflow; " OVERFLOW_CAUSE,
                         stream->sheet.table.path);
    return context_agree(context,
                         context_publish(context, scores_json(scores, model_classes(model) > 0)));
}

static marq_status evaluate(marq_context *context, const void *argument) {
    const Request *request = argument;
    Evaluation evaluation = {.stream = {context, .model = request->model}};
    return stream_close(&evaluation.stream, score(&evaluation, request));
}

marq_status marq_evaluate(marq_context *context, const marq_model *model, const marq_data *data,
                          const marq_settings *settings, marq_scores *scores) {
    marq_scores unwanted;
    scores = scores ? scores : &unwanted;
    Request request = {model, data, settings, scores};
    if (!data->path || stream_is_shared(context, data))
        return evaluate(context, &request);
    TRY(context_on_first_rank(context, evaluate, &request));
    comm_broadcast(context->comm, scores, sizeof *scores);
    return MARQ_OK;
}
