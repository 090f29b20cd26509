#include "api/report_intake.h"

#include <string.h>

#include "api/scaling.h"
#include "api/stack.h"

marq_status intake_open(Intake *intake, const marq_settings *settings) {
    const Model *model = intake->figures->model;
    return stream_open(&intake->stream, &intake->data, settings, !model_is_stack(model));
}

void intake_close(Intake *intake) {
    Stream *stream = &intake->stream;
    stream_close(stream, MARQ_OK);
    *intake = (Intake){intake->figures, .stream = {stream->context, .model = stream->model}};
}

marq_status intake_weigh(Intake *intake, int column) {
    Stream *stream = &intake->stream;
    stream->sheet.weight_column = column;
    stream->room.count = 0;
    return coder_open(intake->figures->model, &stream->sheet, stream->placement, &stream->coder,
                      &stream->context->error);
}

/* Only the first pass notes the missing cells. */
static marq_status intake_through(Intake *intake, marq_status (*produce)(void *, Bytes *)) {
    marq_context *context = intake->stream.context;
    void (*note)(void *, const char *) = context->note;
    context->note = intake->passes++ == 0 ? note : NULL;
    marq_status status = stream_all(&intake->stream, (Handler){produce, .user = intake});
    context->note = note;
    return status;
}

void intake_name_kinds(const Intake *intake, int64_t first, int64_t count, uint8_t *kinds) {
    static const RowKind KINDS[] = {
        [SET_TRAIN] = TRAINING_ROWS, [SET_VALIDATION] = VALIDATION_ROWS, [SET_TEST] = TEST_ROWS};
    if (intake->kind != TRAINING_ROWS) {
        memset(kinds, (int)intake->kind, (size_t)count);
        return;
    }
    if (!intake->listed)
        split_name(&intake->split, first, count, kinds);
    for (int64_t n = 0; n < count; n++)
        kinds[n] = KINDS[intake->listed ? intake->listed[first + n] : kinds[n]];
}

bool intake_covers(const Intake *intake, RowKind kind) {
    if (intake->kind != TRAINING_ROWS)
        return kind == intake->kind;
    return kind == TEST_ROWS ? !intake->test_apart : kind != GIVEN_ROWS;
}

static void take_row(Intake *intake, int64_t n) {
    Figures *figures = intake->figures;
    const Network *network = &figures->model->network;
    const Gatherer *gatherer = figures_gatherer(figures);
    const RowSet *block = &intake->stream.block;
    const double *outputs = intake->outputs + n * network->outputs;
    RowSet row = set_part(block, network, n, 1);
    Sighting seen = {intake->kinds[n],    intake->offset + block->first + n,
                     set_weight(&row, 0), row.inputs,
                     row.targets,         intake->raw_outputs};
    if (intake->surveying && gatherer) {
        scaling_of_targets(figures->model, &row, intake->scaled_targets);
        tally_add_outputs(&figures->surveys[seen.kind].tally, &row, intake->scaled_targets,
                          outputs);
    }
    if (!set_row_counts(&row, 0, gatherer ? network->outputs : 0))
        return;
    Scaling scaling = figures->model->output_scaling;
    for (int k = 0; gatherer && k < network->outputs; k++)
        intake->raw_outputs[k] = outputs[k] * scaling.spread[k] + scaling.centre[k];
    if (gatherer)
        (intake->surveying ? gatherer->survey : gatherer->add)(figures, &seen);
    if (intake->surveying)
        figures->surveys[seen.kind].count++;
    else
        sample_add(figures, &seen);
}

/* A stack was trained with a stand-in for one target, which was 0 as its block's still are. */
static void hash_block(Intake *intake) {
    const RowSet *block = &intake->stream.block;
    Network network = intake->figures->model->network;
    network.outputs = model_is_stack(intake->figures->model) ? 1 : network.outputs;
    for (int64_t n = 0; n < block->count; n++)
        intake->hash += set_hash_row(block, n, &network, block->first + n);
}

static marq_status take_block(void *user, Bytes *unused) {
    (void)unused;
    Intake *intake = user;
    Stream *stream = &intake->stream;
    if (intake->surveying)
        hash_block(intake);
    if (figures_gatherer(intake->figures))
        TRY(runner_run(&stream->runner, &stream->block, intake->outputs, &stream->context->error));
    intake_name_kinds(intake, stream->block.first, stream->block.count, intake->kinds);
    for (int64_t n = 0; n < stream->block.count; n++)
        take_row(intake, n);
    return MARQ_OK;
}

static marq_status open_surveys(Intake *intake, Error *error) {
    Figures *figures = intake->figures;
    const Gatherer *gatherer = figures_gatherer(figures);
    for (int kind = 0; kind < ROW_KINDS; kind++) {
        Survey *survey = &figures->surveys[kind];
        if (!intake_covers(intake, kind))
            continue;
        *survey = (Survey){0};
        TRY(tally_open(&survey->tally, figures->model, NULL, figures->arena, error));
        if (gatherer)
            gatherer->open(figures, survey);
    }
    return arena_check(figures->arena, error);
}

marq_status intake_survey(Intake *intake) {
    Stream *stream = &intake->stream;
    int outputs = intake->figures->model->network.outputs;
    if (!intake->outputs) {
        intake->outputs = TAKE(intake->figures->arena, double, stream->capacity *outputs);
        intake->kinds = TAKE(intake->figures->arena, uint8_t, stream->capacity);
        intake->scaled_targets = TAKE(intake->figures->arena, double, outputs);
        intake->raw_outputs = TAKE(intake->figures->arena, double, outputs);
    }
    TRY(open_surveys(intake, &stream->context->error));
    intake->surveying = true;
    intake->hash = 0;
    TRY(intake_through(intake, take_block));
    for (Survey *survey = intake->figures->surveys; survey < intake->figures->surveys + ROW_KINDS;
         survey++)
        if (intake_covers(intake, survey - intake->figures->surveys))
            survey->scores = figures_gatherer(intake->figures)
                                 ? tally_finish(stream->context->comm, &survey->tally)
                                 : scores_unknown(survey->count);
    return MARQ_OK;
}

marq_status intake_gather(Intake *intake) {
    intake->surveying = false;
    return intake_through(intake, take_block);
}

static marq_status match_block(void *user, Bytes *unused) {
    (void)unused;
    return stream_add_matches(&((Intake *)user)->stream);
}

marq_status intake_find_winners(Intake *intake, double *hits, marq_scores *scores) {
    Stream *stream = &intake->stream;
    stream->runner.finder.hits = hits;
    TRY(intake_through(intake, match_block));
    *scores = finder_scores(stream->context->comm, &stream->runner.finder);
    return MARQ_OK;
}
