/* The part of checkpoint.h that concerns an earlier run. */
#include <string.h>
#include <sys/stat.h>

#include "api/model.h"
#include "api/origin.h"
#include "api/recall.h"
#include "api/stack.h"
#include "api/text.h"
#include "api/training.h"
#include "io/checkpoint_file.h"

typedef enum { FOUND_NOTHING, FOUND_STREAM, FOUND_FILE, FOUND_CHECKPOINT } Finding;

static Finding look(const Checkpoint *checkpoint) {
    struct stat about;
    if (stat(checkpoint->path, &about) != 0)
        return FOUND_NOTHING;
    if (!S_ISREG(about.st_mode))
        return FOUND_STREAM;
    /* One that has lost its end is known by the one before it. */
    bool sealed =
        checkpoint_file_is_sealed(checkpoint->path) ||
        (checkpoint_file_is_sealed(checkpoint->previous) && !model_file_is_model(checkpoint->path));
    return sealed ? FOUND_CHECKPOINT : FOUND_FILE;
}

static void forget(Checkpoint *checkpoint) {
    json_decref(checkpoint->held_origin);
    arena_free(&checkpoint->held.arena);
    snapshot_free(&checkpoint->state);
    checkpoint->held_origin = NULL;
    checkpoint->held = (Model){0};
    checkpoint->stands = false;
}

void checkpoint_close(Checkpoint *checkpoint) {
    Error unheard; /* the run has failed otherwise, or has awaited it */
    scribe_finish(&checkpoint->scribe, &unheard);
    forget(checkpoint);
    json_decref(checkpoint->origin);
}

static marq_status read_held(Checkpoint *checkpoint, const char *path, Error *error) {
    forget(checkpoint);
    TRY(model_file_read(path, &checkpoint->held, error));
    if (checkpoint->held.unfinished)
        TRY(checkpoint_file_read(path, &checkpoint->state, error));
    if (checkpoint->held.origin)
        checkpoint->held_origin = json_loads(checkpoint->held.origin, 0, NULL);
    return MARQ_OK;
}

static marq_status read_either(marq_context *context, Checkpoint *checkpoint) {
    marq_status status =
        context_agree(context, read_held(checkpoint, checkpoint->path, &context->error));
    checkpoint->stands = status == MARQ_OK && checkpoint->held.unfinished;
    if (status != MARQ_BAD_INPUT)
        return status;
    Error cause = context->error;
    if (context_agree(context, read_held(checkpoint, checkpoint->previous, &context->error)) ==
            MARQ_OK &&
        checkpoint->held.unfinished) {
        context_note(context, "%s; going back to %s", cause.message, checkpoint->previous);
        return MARQ_OK;
    }
    forget(checkpoint);
    if (checkpoint->replaces)
        return MARQ_OK;
    return BAD_INPUT(&context->error, "cannot resume: %s; --overwrite starts afresh",
                     cause.message);
}

/* `status` is that of a comparison, whose difference is the context's message. */
static marq_status heed(Training *training, marq_status status) {
    Checkpoint *checkpoint = &training->checkpoint;
    Error *error = &training->context->error, difference = *error;
    if (status == MARQ_OK)
        return MARQ_OK;
    if (!checkpoint->replaces)
        return BAD_INPUT(error, "%s holds another run: %s; give -o a new name, or add --overwrite",
                         checkpoint->path, difference.message);
    forget(checkpoint);
    return MARQ_OK;
}

static bool was_cut_short(const Model *model) {
    json_t *result = json_loads(model->result, 0, NULL);
    marq_stop stop = result_stop(result);
    json_decref(result);
    return stop == MARQ_RUNNING || stop == MARQ_STOP_CANCELLED;
}

static marq_status compare_runs(const Checkpoint *checkpoint, Error *difference) {
    const json_t *held = checkpoint->held_origin, *given = checkpoint->origin;
    if (!held)
        return BAD_INPUT(difference, "its model has no record of the run that made it");
    if (!checkpoint->held.unfinished && was_cut_short(&checkpoint->held))
        return BAD_INPUT(difference, "its model was saved without the state of its run");
    if (!json_equal(json_object_get(held, "command"), json_object_get(given, "command")))
        return BAD_INPUT(difference, "another command made it");
    TRY(origin_compare_settings(json_object_get(held, "settings"),
                                json_object_get(given, "settings"), difference));
    if (!json_equal(json_object_get(held, "init"), json_object_get(given, "init")))
        return BAD_INPUT(difference, "--init differs");
    return MARQ_OK;
}

/* A run that replaces its own starting model finds that model there at first. */
static bool holds_the_start(const Checkpoint *checkpoint) {
    const char *init = recall_text(checkpoint->origin, "init");
    return !checkpoint->held.unfinished && init && strcmp(init, ORIGIN_IN_PLACE) == 0;
}

static marq_status find_held(Training *training, Finding finding) {
    marq_context *context = training->context;
    Checkpoint *checkpoint = &training->checkpoint;
    const marq_settings *settings = &training->settings;
    if (finding == FOUND_CHECKPOINT && !settings->resume && !settings->overwrite)
        return BAD_INPUT(
            &context->error,
            "%s holds an unfinished run; add --resume to go on with it, or --overwrite "
            "to discard it",
            checkpoint->path);
    if (finding < FOUND_FILE || !settings->resume)
        return MARQ_OK;
    checkpoint->replaces |= settings->overwrite != 0;
    TRY(read_either(context, checkpoint));
    checkpoint->replaces |= holds_the_start(checkpoint);
    return heed(training, compare_runs(checkpoint, &context->error));
}

marq_status checkpoint_open(Training *training, const char *path, json_t *origin) {
    marq_context *context = training->context;
    Checkpoint *checkpoint = &training->checkpoint;
    checkpoint->origin = origin;
    if (!path)
        return MARQ_OK;
    checkpoint->path = path;
    checkpoint->previous = arena_format(&training->arena, "%s.previous", path);
    AGREE(context, arena_check(&training->arena, &context->error));
    TRY(check_output_spares(context, path, NULL, training->data));
    TRY(check_output_spares(context, path, NULL, training->settings.test_data));
    Finding finding = marq_rank(context) == 0 ? look(checkpoint) : FOUND_NOTHING;
    comm_broadcast(context->comm, &finding, sizeof finding);
    checkpoint->direct = finding == FOUND_STREAM;
    TRY(find_held(training, finding));
    checkpoint->occupied = finding == FOUND_FILE || checkpoint->held.unfinished;
    return MARQ_OK;
}

static marq_status compare_data(const Training *training, Error *difference) {
    const Checkpoint *checkpoint = &training->checkpoint;
    TRY(origin_compare_columns(&checkpoint->held, training->model, difference));
    return origin_compare_rows(json_object_get(checkpoint->held_origin, "rows"),
                               json_object_get(checkpoint->origin, "rows"), difference);
}

marq_status checkpoint_match_data(Training *training) {
    Checkpoint *checkpoint = &training->checkpoint;
    json_object_set_new(checkpoint->origin, "rows", origin_rows(training->sets));
    if (training->saved.exist)
        put_text(checkpoint->origin, "source", training->saved.source);
    if (!checkpoint->held_origin)
        return MARQ_OK;
    return heed(training, compare_data(training, &training->context->error));
}

void checkpoint_lend_scaling(Training *training) {
    const Model *held = &training->checkpoint.held;
    Model *model = training->model;
    if (!held->unfinished || held->network.inputs != model->network.inputs)
        return;
    scaling_copy(held->input_scaling, model->input_scaling, model->network.inputs);
    memcpy(model->fill, held->fill, sizeof(double) * model->network.inputs);
    if (!model_is_map(held) && !model_is_stack(held) &&
        held->network.outputs == model->network.outputs)
        scaling_copy(held->output_scaling, model->output_scaling, model->network.outputs);
}
