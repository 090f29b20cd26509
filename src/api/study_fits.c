/* A study's rounds: which fits are still to be made, what each is, and on which device. */
#include "api/design.h"
#include "api/hardware.h"
#include "api/map_design.h"
#include "api/settings.h"
#include "api/study.h"
#include "mpi/vigil.h"
#include "search/schedule.h"

/* A seed must survive being read as a double. */
enum { SEED_BITS = 48 };

static int64_t fits_each(const Study *study) {
    return study->settings.folds * study->settings.restarts;
}

static int entrants(const Study *study) {
    return halving_entrants(study->candidates.count, study->round);
}

FitRecord *study_restarts(const Study *study, int candidate, int fold) {
    return study->records + candidate * fits_each(study) + fold * study->settings.restarts;
}

FitRecord *study_latest(const Study *study, const FitRecord *fit) {
    if (fit->candidate < 0 || fit->candidate >= study->candidates.count || fit->fold < 0 ||
        fit->fold >= study->settings.folds || fit->restart < 0 ||
        fit->restart >= study->settings.restarts)
        return NULL;
    return study_restarts(study, fit->candidate, fit->fold) + fit->restart;
}

/* Candidates of one shape start alike, so that luck does not decide between their other settings,
 * and a fit is the same in any search that has its candidate. */
static int64_t fit_seed(const marq_settings *settings, int fold, int restart) {
    uint64_t shape = 0;
    for (const char *c = settings->map ? settings->map : settings->hidden; *c; c++)
        shape = scramble(shape, (uint64_t)*c);
    Random stream = {(uint64_t)settings->seed, RANDOM_FIT, (uint32_t)fold};
    return (int64_t)(random_bits(stream, scramble(shape, (uint64_t)restart)) >> (64 - SEED_BITS));
}

static marq_settings round_settings(const Study *study, int candidate) {
    marq_settings settings = study->candidates.settings[candidate];
    settings.iterations = halving_iterations(settings.iterations, study->round, study->rounds);
    return settings;
}

marq_status study_shape_model(const Study *study, int candidate, int fold, Model *model,
                              Error *error) {
    const Frame *frame = &study->designs[candidate].frames[fold];
    marq_settings settings = study->candidates.settings[candidate];
    *model = *study->training.model;
    model->arena = (Arena){0};
    model->input_scaling = frame->inputs;
    model->output_scaling = frame->outputs;
    model->fill = frame->fill;
    return design_layers(&settings, 0, model, error);
}

static marq_status prepare(void *user, int64_t fit, Arena *arena, Job *job, marq_solver *solver,
                           FitRecord *record, Error *error) {
    Study *study = user;
    int restarts = (int)study->settings.restarts, candidate = (int)(fit / fits_each(study));
    int fold = (int)(fit % fits_each(study)) / restarts, restart = (int)(fit % restarts);
    const Frame *frame = &study->designs[candidate].frames[fold];
    marq_settings settings = round_settings(study, candidate);
    settings.seed = fit_seed(&settings, fold, restart);
    *record = (FitRecord){candidate, fold, restart, study->round, .seed = settings.seed};
    Keeper *keeper = study_keeper(study, record, arena);
    Model *model = TAKE(arena, Model, 1);
    double *weights = TAKE(arena, double, study->designs[candidate].weights);
    TRY(arena_check(arena, error));
    TRY(study_shape_model(study, candidate, fold, model, error));
    model->weights = weights;
    if (settings.map) {
        model->map.codes = weights;
        study->next_map = map_job(model, &settings, study_rows(study, frame, SET_TRAIN));
    } else {
        design_start(&settings, frame->constant, model);
    }
    bool validates = frame->fold->sets[SET_VALIDATION].total > 0;
    *job = training_job(model, &settings, study_rows(study, frame, SET_TRAIN),
                        validates ? study_rows(study, frame, SET_VALIDATION) : (Rows){0});
    *solver = settings.solver;
    job->keeper = keeper;
    record->weight_count = model->network.weights;
    return MARQ_OK;
}

static void count_record(Study *study, const FitRecord *record) {
    study_restarts(study, record->candidate, record->fold)[record->restart] = *record;
    study->fits++;
    study->failed += record->failed;
    study->iterations += record->iterations;
}

static void keep_record(void *user, FitRecord *record, const double *weights, const char *failure) {
    Study *study = user;
    if (study->writing == MARQ_OK)
        study->writing =
            folder_append(&study->folder, record, weights, failure, &study->writing_error);
    if (record->failed && !*study->first_failure.message)
        error_set(&study->first_failure, "%s", failure);
    count_record(study, record);
    study->done++;
}

static void recall_record(void *user, const FitRecord *record) {
    Study *study = user;
    const FitRecord *latest = study_latest(study, record);
    if (!latest || latest->round == record->round ||
        record->weight_count != (record->failed ? 0 : study->designs[record->candidate].weights))
        return;
    count_record(study, record);
    study->resumed++;
}

bool study_attend(void *user) {
    Study *study = user;
    const marq_settings *settings = &study->settings;
    if (study->folder.path && study->writing == MARQ_OK &&
        clock_seconds() - study->synced >= settings->checkpoint_every)
        study->writing = study_sync(study, false, &study->writing_error);
    bool asked = settings->search_progress &&
                 settings->search_progress(settings->user, study->done, study->planned);
    return vigil_poll(study->comm, asked || study->writing != MARQ_OK || study->scribe.failed ||
                                       is_past(study->training.deadline));
}

/* One fit's time on one rank, by the cost model. */
static double fit_seconds(const Study *study, int candidate, Rates rates, bool on_host) {
    marq_settings settings = round_settings(study, candidate);
    Model model;
    Error unused; /* the candidate has been laid out before */
    study_shape_model(study, candidate, 0, &model, &unused);
    const RowSet *sets = study->designs[candidate].frames->fold->sets;
    Rows train = {.count = sets[SET_TRAIN].total};
    rates.start_seconds = 0;
    if (settings.map) {
        SomJob map = map_job(&model, &settings, train);
        return som_estimate(study->context->solo, &rates, on_host, &map);
    }
    Job job = training_job(&model, &settings, train, (Rows){.count = sets[SET_VALIDATION].total});
    return train_estimate(study->context->solo, &rates, &job, settings.solver);
}

/* `rates` are for all of a CPU's threads on one fit, which is about as fast as one fit on each. */
static double study_seconds(void *user, const Rates *rates, bool on_host) {
    Study *study = user;
    int ranks = comm_size(study->group), groups = comm_size(study->comm) / ranks;
    int threads = settings_threads(study->context, &study->settings);
    int64_t fits = study->candidates.count * fits_each(study);
    double width = (double)schedule_width(on_host, threads, ranks, groups, fits), seconds = 0;
    Rates shared = *rates;
    shared.launch_seconds /= width;
    shared.column_seconds /= width;
    for (int c = 0; c < study->candidates.count; c++)
        seconds +=
            fit_seconds(study, c, shared, on_host) * (double)(fits_each(study) * study->rounds);
    if (on_host && ranks == 1)
        seconds *= threads / width;
    seconds = rates->start_seconds + seconds / (double)(ranks * smaller(groups, fits));
    comm_reduce(study->comm, &seconds, 1, COMM_MAX);
    return seconds;
}

/* A group cannot see that other groups use its GPU's memory too. */
static marq_status find_sharing(Study *study, Backend *backend, bool *shared) {
    Comm *comm = study->comm;
    TRY(comm_attach(comm, &backend->device, MARQ_REDUCE_MPI, &study->context->error));
    *shared = comm_shares_gpu(comm);
    comm_detach(comm);
    return MARQ_OK;
}

static marq_status attach(void *user, Backend *backend) {
    Study *study = user;
    marq_context *context = study->context;
    bool shared = false;
    TRY(find_sharing(study, backend, &shared));
    marq_status status =
        context_agree(context, comm_attach(study->group, &backend->device, study->settings.reduce,
                                           &context->error));
    if (status != MARQ_OK)
        comm_detach(study->group);
    if (shared && !comm_shares_gpu(study->group))
        backend->memory /= comm_local_size(study->comm);
    return status;
}

marq_status study_open_device(Study *study) {
    marq_context *context = study->context;
    int64_t least = INT64_MAX;
    for (int c = 0; c < study->candidates.count; c++)
        least = smaller(least, study->candidates.settings[c].iterations);
    study->rounds = study->settings.halving ? halving_rounds(study->candidates.count, least) : 1;
    if (study->settings.halving && study->rounds == 1)
        context_note(context, "there are too few candidates or iterations for --halving");
    AGREE(context,
          cpu_open(settings_threads(context, &study->settings), &study->cpu, &context->error));
    Workload workload = {study_seconds, attach, study};
    TRY(hardware_choose(context, &study->settings, &workload, &study->backend));
    for (int c = 0; c < study->candidates.count; c++) {
        int *precision = &study->candidates.settings[c].precision;
        *precision = train_precision(*precision, &study->backend->device);
    }
    return MARQ_OK;
}

/* A minibatch fit's schedule and patience follow its epochs, so with more it is another fit. */
static bool stands(const Study *study, const FitRecord *record) {
    return record->round == study->round ||
           (record->round >= 0 && fit_is_final(record) &&
            !is_minibatch(study->candidates.settings[record->candidate].method));
}

static marq_status list_tasks(Study *study, Task *tasks, int64_t *count) {
    TRY(folder_replay(&study->folder, study->round, recall_record, study, &study->context->error));
    for (int place = 0; place < entrants(study); place++) {
        int candidate = study->standings[place].candidate;
        double cost =
            fit_seconds(study, candidate, study->backend->rates, study->backend->device.is_host);
        for (int64_t i = 0, fit = candidate * fits_each(study); i < fits_each(study); i++, fit++) {
            if (stands(study, &study->records[fit]))
                study->done++;
            else
                tasks[(*count)++] = (Task){fit, cost};
        }
    }
    return MARQ_OK;
}

static marq_status finish_writing(Study *study) {
    if (study->writing == MARQ_OK)
        return study_sync(study, true, &study->context->error);
    study->context->error = study->writing_error;
    return study->writing;
}

static marq_status run_round(Study *study, const Schedule *schedule, Task *tasks) {
    marq_context *context = study->context;
    bool first = marq_rank(context) == 0;
    int64_t count = 0;
    AGREE(context, first ? list_tasks(study, tasks, &count) : MARQ_OK);
    comm_broadcast(study->comm, &count, sizeof count);
    TRY(schedule_run(schedule, tasks, count, &study->seconds, &study->halted, &context->error));
    AGREE(context, scribe_finish(&study->scribe, &context->error));
    AGREE(context, finish_writing(study));
    if (study->halted)
        return MARQ_OK;
    TRY(study_in_groups(study, true, study_rank));
    comm_broadcast(study->comm, &study->halted, sizeof study->halted);
    comm_broadcast(study->comm, study->standings, study->candidates.count * sizeof(Standing));
    return MARQ_OK;
}

static marq_status open_books(Study *study, int64_t fits, Task **tasks) {
    int count = study->candidates.count;
    *tasks = TAKE(&study->arena, Task, fits);
    study->standings = TAKE(&study->arena, Standing, count);
    study->scores = TAKE(&study->arena, FoldScore, count * study->settings.folds);
    if (comm_rank(study->comm) == 0)
        study->records = TAKE(&study->arena, FitRecord, fits);
    TRY(arena_check(&study->arena, &study->context->error));
    for (int c = 0; c < count; c++)
        study->standings[c] = (Standing){.candidate = c, .weights = study->designs[c].weights};
    for (int64_t fit = 0; study->records && fit < fits; fit++)
        study->records[fit].round = -1;
    for (int round = 0; round < study->rounds; round++)
        study->planned += halving_entrants(count, round) * fits_each(study);
    return MARQ_OK;
}

marq_status study_run(Study *study) {
    Task *tasks = NULL;
    AGREE(study->context, open_books(study, study->candidates.count * fits_each(study), &tasks));
    Schedule schedule = {.comm = study->comm,
                         .group = study->group,
                         .backend = study->backend,
                         .threads = settings_threads(study->context, &study->settings),
                         .memory = study->settings.memory,
                         .prepare = prepare,
                         .record = keep_record,
                         .attend = study_attend,
                         .train = study_of_maps(study) ? study_fit_maps : NULL,
                         .user = study};
    for (int c = 0; c < study->candidates.count; c++)
        schedule.most_weights = (int)larger(schedule.most_weights, study->designs[c].weights);
    for (; study->round < study->rounds && !study->halted; study->round++)
        TRY(run_round(study, &schedule, tasks));
    return MARQ_OK;
}
