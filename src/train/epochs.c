/* An epoch's training loss is what its steps scored on their way, so it lags behind the weights.
 * They are therefore checked after each epoch: on the validation rows, or else on a few of the
 * training rows. The decisions are made here, on the host, by the rules of all methods. */
#include "train/epochs.h"

#include <string.h>

#define TEAM static inline
#include "kernels/progress.h"
#include "train/method.h"

/* About the longest that the host leaves a time limit or a signal unattended. */
static const double RUN_SECONDS = 0.1;
/* A mean loss this many times the start's, and a constant answer's, has exploded. */
static const double EXPLOSION = 100;
enum { LEAST_CHECKED_ROWS = 64 };

typedef struct {
    Fits fits; /* first, so that the method can find the rest. It has no set */
    Fit fit;
    FitState state;
    School *school;
    const Engines *engines;
    Engine *engine;
    Program program;
    int64_t run_steps, check_steps;
    double check_mass; /* what turns the check's loss into a mean */
    Score first_check;
    double limit; /* of a mean loss */

    /* Of the epoch whose weights are LINK_KEPT. */
    int64_t kept;
    double kept_loss, kept_error;
} Epochs;

static int64_t epoch_steps(const Epochs *epochs) {
    return epochs->program.routines[ROUTINE_TRAIN].dealer.epoch_steps;
}

/* Waits, and adds what the routines have scored on all ranks. */
static marq_status collect(Epochs *epochs, bool checked, Scores *sum, Error *error) {
    Comm *comm = epochs->fits.comm;
    /* The engine's own wait would not notice a collective that never ends. */
    if (comm_size(comm) > 1)
        TRY(comm_wait(comm, error));
    Scores scores = {.train = epochs->engines->collect(epochs->engine, ROUTINE_TRAIN)};
    if (checked)
        scores.validation = epochs->engines->collect(epochs->engine, ROUTINE_VALIDATE);
    TRY(device_status(&epochs->fits.backend->device, error));
    comm_reduce(comm, (double *)&scores, SCORE_ENTRIES, COMM_SUM);
    *sum = (Scores){{sum->train.loss + scores.train.loss, sum->train.error + scores.train.error},
                    scores.validation};
    return MARQ_OK;
}

static marq_status check(Epochs *epochs, Scores *sum, Error *error) {
    if (epochs->check_steps > 0)
        epochs->engines->run(epochs->engine, ROUTINE_VALIDATE, 0, epochs->check_steps);
    return collect(epochs, true, sum, error);
}

static void keep(Epochs *epochs, double loss, double error) {
    epochs->engines->keep(epochs->engine);
    epochs->kept = epochs->state.iterations;
    epochs->kept_loss = loss;
    epochs->kept_error = error;
}

/* No row has been scored in training, and a pass for that alone would cost a third of an epoch. */
static void begin(Fits *fits) {
    Epochs *epochs = (Epochs *)fits;
    record_iteration(&epochs->fit, (Arrival){{{0, NAN}, epochs->first_check}, true, 0, NAN});
    epochs->state.recent->loss = NAN;
    if (!validates(&epochs->fit))
        epochs->state.best_loss = epochs->kept_loss;
}

/* As the rate falls to nothing, a classifier grows surer of the few rows that it gets wrong, so its
 * loss can rise while its errors still fall. */
static bool ends_well(const Epochs *epochs, Score validation) {
    return epochs->program.optimiser.schedule != MARQ_CONSTANT_RATE &&
           epochs->state.iterations + 1 == epochs->fit.rules.iterations &&
           epochs->fit.rules.measure == MARQ_MISCLASSIFIED && validation.error < epochs->kept_error;
}

/* Without validation rows the latest weights are the result, and LINK_KEPT is for a divergence. */
static void judge(Epochs *epochs, Scores scores) {
    const Fit *fit = &epochs->fit;
    FitState *state = &epochs->state;
    double loss = scores.train.loss / fit->mass.train.loss;
    bool sound = scores.validation.loss / epochs->check_mass <= epochs->limit;
    /* One wild row can explode either figure alone. */
    bool diverged = !isfinite(loss) || (!sound && (!validates(fit) || loss > epochs->limit));
    Arrival arrival = arrive_at(fit, scores);
    arrival.best = sound && !diverged && (arrival.best || ends_well(epochs, scores.validation));
    state->trials++;
    record_iteration(fit, arrival);
    if (arrival.best && (validates(fit) || state->best_loss < epochs->kept_loss))
        keep(epochs, state->best_loss, scores.validation.error);
    if (diverged) {
        state->stop = MARQ_STOP_DIVERGED;
        state->best_iteration = epochs->kept;
        state->best_loss = epochs->kept_loss;
    }
}

/* An epoch that is cut short counts too, so that its work is not lost. */
static marq_status run_epoch(Fits *fits, Error *error) {
    Epochs *epochs = (Epochs *)fits;
    int64_t steps = epoch_steps(epochs), done = 0;
    Scores scores = {0};
    do {
        int64_t count = smaller(epochs->run_steps, steps - done);
        epochs->engines->run(epochs->engine, ROUTINE_TRAIN, epochs->state.iterations * steps + done,
                             count);
        comm_replayed(fits->comm);
        done += count;
        if (done < steps)
            TRY(collect(epochs, false, &scores, error));
    } while (done < steps && isfinite(scores.train.loss) && !fits_halted(fits));
    TRY(check(epochs, &scores, error));
    scores.train.loss *= (double)steps / (double)done;
    scores.train.error *= (double)steps / (double)done;
    judge(epochs, scores);
    if (done < steps && epochs->state.stop != MARQ_STOP_DIVERGED)
        epochs->state.stop = fits->halt;
    return MARQ_OK;
}

static bool never(const Fits *fits) {
    (void)fits;
    return false;
}

const Method EPOCHS = {begin, run_epoch, never};

static void sum_over_ranks(void *comm, void *values, int64_t count, bool single, void *stream) {
    comm_stream_sum(comm, values, count, single, stream);
}

Reducer reducer_of(Comm *comm) {
    return (Reducer){comm_size(comm) > 1 ? sum_over_ranks : NULL, comm, comm_queues(comm)};
}

static void pace(Epochs *epochs) {
    const Fit *fit = &epochs->fit;
    Comm *comm = epochs->fits.comm;
    double seconds = step_seconds(&epochs->program, &epochs->fits.backend->rates, comm_size(comm));
    comm_reduce(comm, &seconds, 1, COMM_MAX);
    epochs->run_steps = (int64_t)ceil(RUN_SECONDS / seconds);
    const Dealer *dealer = &epochs->program.routines[ROUTINE_VALIDATE].dealer;
    epochs->check_steps = dealer->epoch_steps;
    epochs->check_mass = fit->mass.validation.loss;
    if (dealer->strata == 0)
        return;
    epochs->check_steps = smaller(dealer->epoch_steps, pieces(LEAST_CHECKED_ROWS, dealer->strata));
    epochs->check_mass =
        fit->mass.train.loss * (double)epochs->check_steps / (double)dealer->epoch_steps;
}

static double *last_row(const Layer *layer, double *link) {
    return link + (int64_t)layer->outputs * (layer->inputs + 1);
}

static void put_links(const Epochs *epochs) {
    const School *school = epochs->school;
    for (int l = 0; l < epochs->program.link_count; l++) {
        const Layer *layer = &epochs->fit.network.layer[l];
        link_from_weights(layer, school->weights, school->link);
        memcpy(last_row(layer, school->link), school->back_biases + layer->first_input,
               sizeof(double) * (layer->inputs + 1));
        epochs->engines->put(epochs->engine, l, LINK_WEIGHTS, school->link);
    }
}

/* From link `first` on. Rank 0's hold for all. */
static marq_status get_links(const Epochs *epochs, int first, Error *error) {
    const School *school = epochs->school;
    bool latest = epochs->state.best_iteration > epochs->kept;
    for (int l = first; l < epochs->program.link_count; l++) {
        const Layer *layer = &epochs->fit.network.layer[l];
        size_t row_bytes = sizeof(double) * (layer->inputs + 1);
        epochs->engines->get(epochs->engine, l, latest ? LINK_WEIGHTS : LINK_KEPT, school->link);
        comm_broadcast(school->comm, school->link, row_bytes * (layer->outputs + 1));
        link_to_weights(layer, school->link, school->weights);
        memcpy(school->back_biases + layer->first_input, last_row(layer, school->link), row_bytes);
    }
    return comm_agree(school->comm, device_status(&school->backend->device, error), error);
}

static marq_status open_engine(Epochs *epochs, const Lesson *lesson, Error *error) {
    School *school = epochs->school;
    TRY(lesson_program(lesson, &school->options, &epochs->fit, validates(&epochs->fit),
                       &epochs->program, &epochs->fits.store.arena, error));
    epochs->program.reducer = reducer_of(school->comm);
    TRY(epochs->engines->open(school->backend, &epochs->program, &epochs->engine, error));
    put_links(epochs);
    return device_status(&school->backend->device, error);
}

static marq_status check_start(Epochs *epochs, Error *error) {
    const Fit *fit = &epochs->fit;
    Scores scores = {0};
    marq_status status = check(epochs, &scores, error);
    if (status != MARQ_OK) {
        comm_abandon(epochs->fits.comm);
        return status;
    }
    double loss = scores.validation.loss / epochs->check_mass;
    if (!isfinite(loss))
        return BAD_INPUT(error, "the loss overflows at the starting weights: scale the inputs and "
                                "targets, start from smaller weights, or use --precision float64");
    epochs->first_check = scores.validation;
    epochs->limit = EXPLOSION * fmax(loss, fmax(1, fit->constant_loss / fit->mass.train.loss));
    keep(epochs, validates(fit) ? scores.validation.loss : loss * fit->mass.train.loss,
         scores.validation.error);
    return MARQ_OK;
}

static marq_status run(Epochs *epochs, const Lesson *lesson, const Watch *watch, Outcome *outcome,
                       Error *error) {
    TRY(comm_agree(epochs->fits.comm, open_engine(epochs, lesson, error), error));
    outcome->rate = epochs->program.optimiser.rate;
    pace(epochs);
    TRY(check_start(epochs, error));
    TRY(loop_run(&epochs->fits, &EPOCHS, RUN_SECONDS, watch, outcome, error));
    if (lesson->kind != LESSON_TARGETS && outcome->stop == MARQ_STOP_ITERATIONS)
        outcome->stop = epochs->fits.halt;
    /* Unless they were trained, the weights keep the digits that the engine lacks. */
    if (outcome->best_iteration == 0)
        return MARQ_OK;
    return get_links(epochs, lesson->kind == LESSON_CONTRAST ? lesson->layers - 1 : 0, error);
}

marq_status epochs_run(School *school, const Lesson *lesson, const Fit *fit, const Watch *watch,
                       Outcome *outcome, Error *error) {
    Backend *backend = school->backend;
    Epochs epochs = {.fit = *fit, .school = school, .engines = &backend->engines};
    epochs.fit.state = &epochs.state;
    epochs.fits = (Fits){school->comm,
                         backend,
                         1,
                         &epochs.fit,
                         .states = &epochs.state,
                         .store = store_open(&backend->device)};
    marq_status status = run(&epochs, lesson, watch, outcome, error);
    if (epochs.engine)
        backend->engines.close(epochs.engine);
    fits_close(&epochs.fits);
    return status;
}
