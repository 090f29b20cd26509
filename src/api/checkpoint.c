/* The part of checkpoint.h that writes. */
#include <inttypes.h>

#include "api/training.h"
#include "core/clock.h"
#include "io/checkpoint_file.h"

/* A disk that is slower than the interval gets fewer checkpoints, and holds nothing up. Starting
 * weights are not worth replacing a model for. */
static bool wants(void *user, bool last) {
    Checkpoint *checkpoint = &((Training *)user)->checkpoint;
    const Keeper *keeper = &checkpoint->keeper;
    checkpoint->complete = keeper->ends_slowly && (keeper->advanced || checkpoint->stands);
    if (checkpoint->complete)
        return keeper->advanced;
    bool due = clock_seconds() + keeper->round_seconds >= checkpoint->due;
    if (last)
        return due || keeper->advanced || !checkpoint->occupied;
    return due && !checkpoint->scribe.busy;
}

static bool is_finite(const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static void post(Checkpoint *checkpoint, const Model *model, const Snapshot *state) {
    /* What a discarded run has left must not be taken for this one's. */
    if (!checkpoint->stands && !checkpoint->held.unfinished)
        checkpoint_file_remove(checkpoint->previous);
    scribe_post(&checkpoint->scribe, model, state, checkpoint->path,
                checkpoint->stands ? checkpoint->previous : NULL);
    checkpoint->stands = true;
}

static void save(void *user, const Snapshot *state, const Outcome *so_far) {
    Training *training = user;
    Checkpoint *checkpoint = &training->checkpoint;
    checkpoint->due = clock_seconds() + training->settings.checkpoint_every;
    /* The run is about to find that it has diverged. */
    if (!is_finite(state->model, model_value_count(training->model))) {
        checkpoint->complete = false;
        return;
    }
    Model model = *training->model;
    model.arena = (Arena){0};
    *(model_is_map(&model) ? &model.map.codes : &model.weights) = state->model;
    Error cause;
    if (training_sketch(training, so_far, &model, &cause) == MARQ_OK)
        post(checkpoint, &model, state);
    else
        scribe_fail(&checkpoint->scribe, checkpoint->path, &cause);
    arena_free(&model.arena);
}

static void take_over(Training *training) {
    Checkpoint *checkpoint = &training->checkpoint;
    const marq_settings *settings = &training->settings;
    const Model *held = &checkpoint->held;
    checkpoint->keeper.resumed = &checkpoint->state;
    json_t *result = json_loads(held->result, 0, NULL);
    training->lessons = json_incref(json_object_get(result, "pretraining"));
    json_decref(result);
    for (int64_t i = 0; i < held->history_count && training_remember(training, &held->history[i]);
         i++)
        if (settings->recall)
            settings->recall(settings->user, &held->history[i]);
    if (held->history_count > 0 || !training->lessons)
        context_note(training->context, "resuming %s after iteration %" PRId64, checkpoint->path,
                     larger(0, held->history_count - 1));
    else
        context_note(training->context, "resuming %s in pretraining", checkpoint->path);
}

marq_status checkpoint_keep(Training *training, Keeper **keeper) {
    marq_context *context = training->context;
    Checkpoint *checkpoint = &training->checkpoint;
    if (!checkpoint->path || checkpoint->direct)
        return MARQ_OK;
    *keeper = &checkpoint->keeper;
    **keeper =
        (Keeper){wants, save, training,
                 .model = TAKE(&training->arena, double,
                               marq_rank(context) == 0 ? model_value_count(training->model) : 0)};
    /* Saved rows are of no use without a checkpoint. */
    bool at_once = training->saved.exist && !checkpoint->held.unfinished;
    checkpoint->due = clock_seconds() + (at_once ? 0 : training->settings.checkpoint_every);
    if (checkpoint->held.unfinished)
        take_over(training);
    AGREE(context, arena_check(&training->model->arena, &context->error));
    return context_agree(context, arena_check(&training->arena, &context->error));
}

marq_status checkpoint_await(Training *training) {
    marq_context *context = training->context;
    Checkpoint *checkpoint = &training->checkpoint;
    if (!checkpoint->path)
        return MARQ_OK;
    AGREE(context, scribe_finish(&checkpoint->scribe, &context->error));
    comm_broadcast(context->comm, &checkpoint->stands, sizeof checkpoint->stands);
    comm_broadcast(context->comm, &checkpoint->complete, sizeof checkpoint->complete);
    return MARQ_OK;
}

static marq_status put_in_place(Training *training) {
    const Checkpoint *checkpoint = &training->checkpoint;
    if (!checkpoint_is_finished(checkpoint))
        TRY(model_file_write(training->model, checkpoint->path, &training->context->error));
    checkpoint_file_remove(checkpoint->previous);
    saved_rows_remove(&training->saved);
    return MARQ_OK;
}

marq_status checkpoint_conclude(Training *training) {
    marq_context *context = training->context;
    if (!training->checkpoint.path)
        return MARQ_OK;
    return context_agree(context, marq_rank(context) == 0 ? put_in_place(training) : MARQ_OK);
}
