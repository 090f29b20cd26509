#include "api/report_feed.h"

#include "api/scaling.h"
#include "api/stack.h"

marq_status feed_open(RowFeed *feed, const marq_settings *settings) {
    const Model *model = feed->figures->model;
    return stream_open(&feed->stream, &feed->data, settings, !model_is_stack(model));
}

void feed_close(RowFeed *feed) {
    Stream *stream = &feed->stream;
    stream_close(stream, MARQ_OK);
    *feed = (RowFeed){feed->figures, .stream = {stream->context, .model = stream->model}};
}

marq_status feed_weigh(RowFeed *feed, int column) {
    Stream *stream = &feed->stream;
    stream->sheet.weight_column = column;
    stream->room.count = 0;
    return coder_open(feed->figures->model, &stream->sheet, stream->placement, &stream->coder,
                      &stream->context->error);
}

/* Only the first pass notes the missing cells. */
static marq_status feed_through(RowFeed *feed, marq_status (*produce)(void *, Bytes *)) {
    marq_context *context = feed->stream.context;
    void (*note)(void *, const char *) = context->note;
    context->note = feed->passes++ == 0 ? note : NULL;
    marq_status status = stream_all(&feed->stream, (Handler){produce, .user = feed});
    context->note = note;
    return status;
}

RowKind feed_kind_of(const RowFeed *feed, int64_t row) {
    static const RowKind KINDS[] = {
        [SET_TRAIN] = TRAINING_ROWS, [SET_VALIDATION] = VALIDATION_ROWS, [SET_TEST] = TEST_ROWS};
    if (feed->kind != TRAINING_ROWS)
        return feed->kind;
    return KINDS[feed->listed ? feed->listed[row] : split_set(&feed->split, row)];
}

bool feed_covers(const RowFeed *feed, RowKind kind) {
    if (feed->kind != TRAINING_ROWS)
        return kind == feed->kind;
    return kind == TEST_ROWS ? !feed->test_apart : kind != GIVEN_ROWS;
}

static void take_row(RowFeed *feed, int64_t n) {
    Figures *figures = feed->figures;
    const Network *network = &figures->model->network;
    const Gatherer *gatherer = figures_gatherer(figures);
    const RowSet *block = &feed->stream.block;
    const double *outputs = feed->outputs + n * network->outputs;
    RowSet row = set_part(block, network, n, 1);
    Sighting seen = {feed_kind_of(feed, block->first + n),
                     feed->offset + block->first + n,
                     row.weights ? *row.weights : 1,
                     row.inputs,
                     row.targets,
                     feed->raw_outputs};
    if (feed->surveying && gatherer) {
        scaling_of_targets(figures->model, &row, feed->scaled_targets);
        tally_add_outputs(&figures->surveys[seen.kind].tally, &row, feed->scaled_targets, outputs);
    }
    if (!set_row_counts(&row, 0, gatherer ? network->outputs : 0))
        return;
    Scaling scaling = figures->model->output_scaling;
    for (int k = 0; gatherer && k < network->outputs; k++)
        feed->raw_outputs[k] = outputs[k] * scaling.spread[k] + scaling.centre[k];
    if (gatherer)
        (feed->surveying ? gatherer->survey : gatherer->add)(figures, &seen);
    if (feed->surveying)
        figures->surveys[seen.kind].count++;
    else
        sample_add(figures, &seen);
}

/* A stack was trained with a stand-in for one target, which was 0 as its block's still are. */
static void hash_block(RowFeed *feed) {
    const RowSet *block = &feed->stream.block;
    Network network = feed->figures->model->network;
    network.outputs = model_is_stack(feed->figures->model) ? 1 : network.outputs;
    for (int64_t n = 0; n < block->count; n++)
        feed->hash += set_hash_row(block, n, &network, block->first + n);
}

static marq_status take_block(void *user, Bytes *unused) {
    (void)unused;
    RowFeed *feed = user;
    Stream *stream = &feed->stream;
    if (feed->surveying)
        hash_block(feed);
    if (figures_gatherer(feed->figures))
        TRY(runner_run(&stream->runner, &stream->block, feed->outputs, &stream->context->error));
    for (int64_t n = 0; n < stream->block.count; n++)
        take_row(feed, n);
    return MARQ_OK;
}

static marq_status open_surveys(RowFeed *feed, Error *error) {
    Figures *figures = feed->figures;
    const Gatherer *gatherer = figures_gatherer(figures);
    for (int kind = 0; kind < ROW_KINDS; kind++) {
        Survey *survey = &figures->surveys[kind];
        if (!feed_covers(feed, kind))
            continue;
        *survey = (Survey){0};
        TRY(tally_open(&survey->tally, figures->model, NULL, figures->arena, error));
        if (gatherer)
            gatherer->open(figures, survey);
    }
    return arena_check(figures->arena, error);
}

marq_status feed_survey(RowFeed *feed) {
    Stream *stream = &feed->stream;
    int outputs = feed->figures->model->network.outputs;
    if (!feed->outputs) {
        feed->outputs = TAKE(feed->figures->arena, double, stream->capacity *outputs);
        feed->scaled_targets = TAKE(feed->figures->arena, double, outputs);
        feed->raw_outputs = TAKE(feed->figures->arena, double, outputs);
    }
    TRY(open_surveys(feed, &stream->context->error));
    feed->surveying = true;
    feed->hash = 0;
    TRY(feed_through(feed, take_block));
    for (Survey *survey = feed->figures->surveys; survey < feed->figures->surveys + ROW_KINDS;
         survey++)
        if (feed_covers(feed, survey - feed->figures->surveys))
            survey->scores = figures_gatherer(feed->figures)
                                 ? tally_finish(stream->context->comm, &survey->tally)
                                 : scores_unknown(survey->count);
    return MARQ_OK;
}

marq_status feed_gather(RowFeed *feed) {
    feed->surveying = false;
    return feed_through(feed, take_block);
}

static marq_status match_block(void *user, Bytes *unused) {
    (void)unused;
    Stream *stream = &((RowFeed *)user)->stream;
    Rows rows = set_rows(&stream->block);
    rows.targets = stream->coder.target_count ? rows.targets : NULL;
    return finder_add(&stream->runner.finder, &rows, &stream->context->error);
}

marq_status feed_find_winners(RowFeed *feed, double *hits, marq_scores *scores) {
    Stream *stream = &feed->stream;
    stream->runner.finder.hits = hits;
    TRY(feed_through(feed, match_block));
    *scores = finder_scores(stream->context->comm, &stream->runner.finder);
    return MARQ_OK;
}
