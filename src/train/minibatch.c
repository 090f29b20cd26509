#include "train/minibatch.h"

#include "train/fits.h"
#include "train/pretrain.h"
#include "train/rations.h"

bool minibatch_needed(const Job *job) {
    Lesson lessons[MOST_LESSONS];
    return lessons_list(job, lessons) > 0;
}

bool minibatch_suffices(const Job *job) {
    return is_minibatch(job->rules.method) || job->minibatch.unlabelled;
}

marq_precision train_precision(int wanted, const Device *device) {
    if (wanted != MARQ_AUTO)
        return wanted;
    return device->is_host ? MARQ_FLOAT32 : MARQ_TF32;
}

/* Of all of a job's lessons. */
typedef struct {
    double seconds, bytes;
} Needs;

/* The bytes are found only with a back end. */
static marq_status find_needs(Comm *comm, const Rates *rates, const Backend *backend,
                              const Job *job, Streaming streaming, Needs *needs, Error *error) {
    Fit fit;
    fit_describe(&fit, job, &(Plan){.system = SYSTEM_NONE}, rows_of_all(comm, &job->train));
    fit.streaming = streaming;
    bool validated = rows_of_all(comm, &job->validation) > 0;
    Minibatch options = job->minibatch;
    options.precision =
        train_precision(options.precision, backend ? &backend->device : &(Device){0});
    Lesson lessons[MOST_LESSONS];
    Arena arena = {0};
    marq_status status = MARQ_OK;
    for (int i = 0, count = lessons_list(job, lessons); i < count; i++) {
        Program program;
        status =
            lesson_program(&lessons[i], &options, &fit,
                           validated && lessons[i].kind == LESSON_TARGETS, &program, &arena, error);
        if (status != MARQ_OK)
            break;
        program.reducer = reducer_of(comm);
        needs->seconds +=
            (double)program.optimiser.steps * step_seconds(&program, rates, comm_size(comm));
        if (backend)
            needs->bytes = fmax(needs->bytes, engines_for(backend, &fit)->bytes(backend, &program));
    }
    arena_free(&arena);
    return status;
}

double minibatch_estimate(Comm *comm, const Rates *rates, const Job *job) {
    Needs needs = {0};
    Error later; /* planning will run out of memory too */
    if (minibatch_needed(job))
        find_needs(comm, rates, NULL, job, (Streaming){0}, &needs, &later);
    return needs.seconds;
}

marq_status minibatch_bytes(Comm *comm, const Backend *backend, const Job *job, Plan *plan,
                            Error *error) {
    Needs needs = {0};
    TRY(comm_agree(comm,
                   find_needs(comm, &backend->rates, backend, job, plan->streaming, &needs, error),
                   error));
    double most[] = {needs.bytes, backend->device.is_host, !backend->device.is_host};
    comm_reduce(comm, most, sizeof most / sizeof *most, COMM_MAX);
    plan->bytes = most[0];
    /* Each back end sums its gradients in a layout of its own. */
    if (most[1] > 0 && most[2] > 0)
        return BAD_INPUT(error, "training on minibatches needs the same --device on every rank");
    return MARQ_OK;
}

static marq_status open_school(School *school, const Network *network, Arena *arena, Error *error) {
    int64_t largest = 0;
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++)
        largest = larger(largest, link_size(layer));
    school->options.precision =
        train_precision(school->options.precision, &school->backend->device);
    school->back_biases = TAKE(arena, double, network->all_inputs);
    school->link = TAKE(arena, double, largest);
    return comm_agree(school->comm, arena_check(arena, error), error);
}

/* A fit's own training rows decide, so that a fold's held-out rows have no say. */
static marq_status learn_targets(School *school, const Job *job, const Lesson *lesson, Fit *fit,
                                 const Watch *watch, Outcome *outcome, Error *error) {
    if (fit->rules.rate == 0) {
        double pull = greatest_pull(fit, &job->train, school->link);
        comm_reduce(school->comm, &pull, 1, COMM_MAX);
        fit->rules.rate = default_rate(fit, &school->options, pull);
    }
    return epochs_run(school, lesson, fit, watch, outcome, error);
}

static marq_status run(School *school, Store *store, const Job *job, const Plan *plan,
                       const Watch *watch, Outcome *outcome, Error *error) {
    Fit fit;
    Lesson lessons[MOST_LESSONS];
    int count = lessons_list(job, lessons);
    int before = count - (lessons[count - 1].kind == LESSON_TARGETS);
    TRY(open_school(school, job->network, &store->arena, error));
    Plan unsolved = {.system = SYSTEM_NONE, .streaming = plan->streaming};
    TRY(fit_prepare(school->comm, store, job, &unsolved, &fit, error));
    if (school->lesson < before)
        TRY(pretrain_run(school, job, &fit, lessons, before, watch, outcome, error));
    if (outcome->stop == MARQ_RUNNING && before < count)
        return learn_targets(school, job, &lessons[before], &fit, watch, outcome, error);
    if (outcome->stop == MARQ_RUNNING && job->minibatch.unlabelled)
        outcome->stop = MARQ_STOP_ITERATIONS;
    return MARQ_OK;
}

marq_status minibatch_run(Comm *comm, Backend *backend, const Job *job, const Plan *plan,
                          const Watch *watch, Outcome *outcome, Error *error) {
    School school = {comm, backend, job->minibatch, .weights = job->weights};
    Snapshot *resumed = keeper_resumed(watch->keeper);
    if (resumed && !snapshot_find(resumed, LESSON_FIELD) && !minibatch_suffices(job))
        return MARQ_OK;
    if (resumed) {
        Lesson lessons[MOST_LESSONS];
        snapshot_int(resumed, LESSON_FIELD, &school.lesson, lessons_list(job, lessons) - 1);
    }
    Fits rows = {comm, .store = store_open(&backend->device)};
    marq_status status = run(&school, &rows.store, job, plan, watch, outcome, error);
    fits_close(&rows);
    return status;
}
