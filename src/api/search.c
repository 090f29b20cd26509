#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/advice.h"
#include "api/hardware.h"
#include "api/methods.h"
#include "api/origin.h"
#include "api/recall.h"
#include "api/settings.h"
#include "api/study.h"
#include "api/text.h"
#include "api/usage.h"
#include "core/names.h"
#include "io/model_file.h"
#include "mpi/vigil.h"

enum { MAX_FOLDS = 10000, MAX_RESTARTS = 10000, MAX_FITS = 2000000, STUDY_FORMAT = 1 };

marq_status study_in_groups(Study *study, bool first_only, marq_status (*work)(Study *)) {
    marq_context *context = study->context;
    void (*note)(void *, const char *) = context->note;
    int rank = comm_rank(study->comm);
    marq_status status = MARQ_OK;
    context->comm = study->group;
    context->note = rank == 0 ? note : NULL;
    if (!first_only || rank < comm_size(study->group))
        status = work(study);
    context->note = note;
    context->comm = study->comm;
    comm_rest(study->comm);
    return context_agree(context, status);
}

static marq_status check_limit(const char *name, int64_t value, int64_t least, int64_t most,
                               Error *error) {
    if (value >= least && value <= most)
        return MARQ_OK;
    return BAD_INPUT(error, "--%s takes %" PRId64 " to %" PRId64 ", not %" PRId64, name, least,
                     most, value);
}

static marq_status check_settings(const marq_settings *settings, int ranks, const char *folder,
                                  Error *error) {
    TRY(check_limit("folds", settings->folds, 2, MAX_FOLDS, error));
    TRY(check_limit("restarts", settings->restarts, 1, MAX_RESTARTS, error));
    if (settings->ensemble)
        TRY(check_limit("ensemble", settings->ensemble, 1, MAX_MEMBERS, error));
    if (ranks % settings->ranks_per_fit != 0)
        return BAD_INPUT(error, "--ranks-per-fit %" PRId64 " does not divide the %d rank%s",
                         settings->ranks_per_fit, ranks, ranks == 1 ? "" : "s");
    if (settings->group_pattern && !settings->group)
        return BAD_INPUT(error, "--group-pattern needs --group");
    if (!folder && (settings->resume || settings->ensemble))
        return BAD_INPUT(error, "--%s needs -o FOLDER", settings->resume ? "resume" : "ensemble");
    if (settings->init || settings->time_limit != 0)
        return BAD_INPUT(error, "--%s is not for a search", settings->init ? "init" : "time-limit");
    return MARQ_OK;
}

static marq_status plan(Study *study, const marq_settings *given, const char *folder) {
    marq_settings *settings = &study->settings;
    Error *error = &study->context->error;
    TRY(settings_take(given, settings, error));
    TRY(check_settings(settings, comm_size(study->comm), folder, error));
    TRY(candidates_list(settings, &study->arena, &study->candidates, error));
    int64_t fits = study->candidates.count * settings->folds * settings->restarts;
    if (fits > MAX_FITS)
        return BAD_INPUT(error, "that is %" PRId64 " fits, and the limit is %d", fits, MAX_FITS);
    if (settings->ensemble > fits)
        return BAD_INPUT(error,
                         "--ensemble %" PRId64 " needs as many fits, and there are %" PRId64
                         "; raise --restarts",
                         settings->ensemble, fits);
    study->training.settings = *study->candidates.settings;
    for (int c = 0; c < study->candidates.count; c++)
        if (study->candidates.settings[c].validation != 0)
            study->training.settings.validation = settings->validation;
    return MARQ_OK;
}

/* All that the fits depend on, but for the rounding of the hardware. */
static json_t *describe_study(const Study *study) {
    /* With several methods, the first candidate's own defaults say nothing of the others'. */
    marq_settings shared = study->candidates.first;
    shared.method = MARQ_AUTO;
    shared.mode = MARQ_ONLINE;
    bool mixed = methods_vary(study->candidates.varied);
    json_t *settings =
        origin_settings(mixed ? &shared : study->candidates.settings, MARQ_FOR_SEARCH);
    put_text(settings, "method", METHOD_NAMES[study->candidates.first.method]);
    json_object_update(settings, study->candidates.varied);
    return json_pack("{siso}", "format", STUDY_FORMAT, "settings", settings);
}

static marq_status compare_settings(const Study *study, json_t *held, json_t *given) {
    if (!json_equal(json_object_get(held, "format"), json_object_get(given, "format")))
        return BAD_INPUT(&study->context->error,
                         "%s: its study.json is damaged, or not of this version of marq; give -o a "
                         "new folder",
                         study->folder.path);
    Error difference;
    if (origin_compare_settings(json_object_get(held, "settings"),
                                json_object_get(given, "settings"), &difference) == MARQ_OK)
        return MARQ_OK;
    return BAD_INPUT(&study->context->error, "%s holds another search: %s; give -o a new folder",
                     study->folder.path, difference.message);
}

/* Before the data is read, so that a mistake costs no time. */
static marq_status survey_folder(Study *study, const char *path) {
    const char *text = NULL;
    TRY(folder_survey(&study->folder, path, &text, &study->context->error));
    study->description = describe_study(study);
    if (!text)
        return MARQ_OK;
    study->held = json_loads(text, 0, NULL);
    TRY(compare_settings(study, study->held, study->description));
    if (!study->settings.resume)
        return BAD_INPUT(&study->context->error,
                         "%s already holds a search; add --resume to go on with it, or give -o a "
                         "new folder",
                         path);
    return MARQ_OK;
}

static marq_status open_folder(Study *study) {
    Error *error = &study->context->error;
    char content[2 * NUMBER_SIZE];
    (void)snprintf(content, sizeof content, "%" PRId64 " rows, hash %016" PRIx64,
                   study->training.rows, study->fingerprint);
    const char *held = recall_text(study->held, "content");
    if (study->held && (!held || strcmp(held, content) != 0))
        return BAD_INPUT(
            error, "%s holds a search of other data (%s there; %s here); give -o a new folder",
            study->folder.path, held ? held : "unknown", content);
    if (study->held || !study->folder.path)
        return folder_open(&study->folder, NULL, error);
    put_text(study->description, "data", study->training.data->path);
    put_text(study->description, "content", content);
    if (study->training.saved.exist)
        put_text(study->description, "source", study->training.saved.source);
    char *text = json_dumps(study->description, JSON_INDENT(1));
    marq_status status =
        text ? folder_open(&study->folder, text, error) : FAILURE(error, "out of memory");
    free(text);
    return status;
}

static marq_status save(Study *study, const Model *model, const char *name) {
    if (!study->folder.path)
        return MARQ_OK;
    const char *path = folder_file(&study->folder, name);
    TRY(arena_check(&study->folder.arena, &study->context->error));
    return model_file_write(model, path, &study->context->error);
}

static marq_status keep_ensemble(Study *study) {
    Model ensemble = {0};
    marq_status status = study_ensemble(study, &ensemble);
    json_t *origin =
        json_pack("{ssso}", "command", "search", "rows", origin_rows(study->training.sets));
    char *text = json_dumps(origin, 0);
    ensemble.origin = text;
    if (status == MARQ_OK)
        status = save(study, &ensemble, "ensemble.h5");
    free(text);
    json_decref(origin);
    arena_free(&ensemble.arena);
    return status;
}

/* The folder's own description has settled all else that the refit depends on. */
static marq_status find_earlier_refit(Study *study) {
    Training *training = &study->training;
    json_t *origin = json_pack("{sssns{si}}", "command", "search", "init", "settings", "candidate",
                               study->standings->candidate + 1);
    training->settings.resume = true;
    training->checkpoint.replaces = true;
    training->saved.exist = false; /* they stay, because a finished search can be resumed too */
    TRY(checkpoint_open(
        training, study->output ? arena_format(&study->arena, "%s/best.h5", study->output) : NULL,
        origin));
    return checkpoint_match_data(training);
}

static marq_status refit(Study *study) {
    Training *training = &study->training;
    marq_settings *settings = &training->settings;
    *settings = study->candidates.settings[study->standings->candidate];
    settings->device = study->settings.device;
    settings->progress = NULL;
    settings->pretraining_progress = NULL;
    settings->recall = NULL;
    settings->interrupted = study_attend;
    settings->user = study;
    TRY(study_divide(study));
    TRY(find_earlier_refit(study));
    TRY(checkpoint_is_finished(&training->checkpoint) ? training_recall(training)
                                                      : training_finish(training));
    study->halted = training->outcome.stop == MARQ_STOP_CANCELLED;
    return MARQ_OK;
}

/* A refit gives these notes itself. */
static marq_status advise(Study *study) {
    int best = study->standings->candidate;
    Model model;
    TRY(study_shape_model(study, best, 0, &model, &study->context->error));
    advise_on_options(study->context, study->training.data, &study->candidates.settings[best],
                      &model.network);
    return MARQ_OK;
}

static marq_status publish(Study *study) {
    json_t *result = study_json(study);
    const char *text = study->training.model->result;
    json_t *model = text && !study->halted ? json_loads(text, 0, NULL) : NULL;
    json_object_set(result, "test", json_object_get(model, "test"));
    json_object_set_new(result, "model", model);
    put_text(result, "folder", study->folder.path);
    return context_publish(study->context, result);
}

#define ON_FIRST_RANK(study, call)                                                                 \
    AGREE((study)->context, comm_rank((study)->comm) == 0 ? (call) : MARQ_OK)

static marq_status find_earlier_search(Study *study) {
    Training *training = &study->training;
    ON_FIRST_RANK(study, survey_folder(study, study->output));
    TRY(saved_rows_open(training,
                        arena_format(&training->arena, "%s/" SAVED_ROWS_NAME, study->output),
                        study->held, false));
    training->saved.folder = study->output;
    return MARQ_OK;
}

static marq_status conclude(Study *study, bool has_folder) {
    if (study->failed)
        context_note(study->context, "%" PRId64 " of %" PRId64 " fits failed%s%s", study->failed,
                     study->fits, *study->first_failure.message ? "; the first: " : "",
                     study->first_failure.message);
    bool validates = study->candidates.settings[study->standings->candidate].validation > 0;
    for (int64_t row = 0; row < study->training.rows && !validates; row++)
        if (study->final_set[row] == SET_VALIDATION)
            study->final_set[row] = SET_TRAIN;
    if (has_folder)
        ON_FIRST_RANK(study, study_write_tables(study));
    if (study->settings.ensemble)
        TRY(study_in_groups(study, true, keep_ensemble));
    bool refits = has_folder || study->settings.test > 0 || study->settings.test_data;
    TRY(study_in_groups(study, true, refits ? refit : advise));
    comm_broadcast(study->comm, &study->halted, sizeof study->halted);
    return MARQ_OK;
}

static void close_device(Study *study) {
    if (study->group)
        comm_detach(study->group);
    hardware_close(&study->backend);
}

static marq_status search(Study *study, const marq_settings *settings, const char *folder) {
    marq_context *context = study->context;
    AGREE(context, plan(study, settings, folder));
    study->training.deadline = deadline_after(study->settings.wall_time);
    if (folder)
        TRY(find_earlier_search(study));
    TRY(comm_split(study->comm, (int)study->settings.ranks_per_fit, &study->group,
                   &context->error));
    TRY(study_load(study));
    TRY(study_open_device(study));
    study->settings.device = study->backend->device.is_host ? MARQ_DEVICE_CPU : MARQ_DEVICE_GPU;
    study->training.transport = comm_transport(study->group);
    TRY(usage_announce(&study->training, &study->backend->device, NAN, false));
    ON_FIRST_RANK(study, open_folder(study));
    study_find_states(study);
    vigil_open(study->comm, study_attend, study);
    TRY(study_run(study));
    close_device(study);
    if (!study->halted)
        TRY(conclude(study, folder != NULL));
    ON_FIRST_RANK(study, publish(study));
    return usage_publish(context);
}

marq_status marq_search(marq_context *context, const marq_data *data, const marq_settings *settings,
                        const char *folder, bool *finished) {
    Model model = {0};
    Study study = {context, context->comm, .output = folder,
                   .training = {context, data, .model = &model},
                   .filing = PTHREAD_MUTEX_INITIALIZER};
    usage_begin(context);
    marq_status status = search(&study, settings, folder);
    vigil_close(study.comm);
    usage_end(context);
    if (finished)
        *finished = status == MARQ_OK && !study.halted;
    close_device(&study);
    scribe_finish(&study.scribe, &(Error){0});
    hardware_close(&study.cpu);
    training_close(&study.training);
    comm_close(study.group);
    folder_close(&study.folder);
    json_decref(study.candidates.varied);
    json_decref(study.description);
    json_decref(study.held);
    json_decref(study.ensemble);
    arena_free(&study.arena);
    arena_free(&model.arena);
    return status;
}
