/* An epoch's training loss is what its steps scored on their way, so it lags behind the weights.
 * They are therefore checked after each epoch: on the validation rows, or else on a few of the
 * training rows. The decisions are made here, on the host, by the rules of all methods. */
#include "train/epochs.h"

#include <string.h>

#define TEAM static inline
#include "kernels/progress.h"
#include "train/method.h"
#include "train/rations.h"
#include "train/state.h"

/* About the longest that the host leaves a time limit or a signal unattended. */
static const double RUN_SECONDS = 0.1;
/* The state is four times the weights, so only rounds that are far longer get a copy of it. */
#define LONG_RUN_SECONDS 1.5
/* A mean loss this many times the start's, and a constant answer's, has exploded. */
static const double EXPLOSION = 100;
enum { LEAST_CHECKED_ROWS = 64 };
/* Steps between copies of rank 0's weights. */
enum { ALIGNED_STEPS = 4096 };

typedef struct {
    Fits fits; /* first, so that the method can find the rest. It has no set */
    Fit fit;
    FitState state;
    School *school;
    const Engines *engines;
    Engine *engine;
    Program program;
    const Lesson *lesson;
    int64_t run_steps;   /* in a round */
    int64_t check_steps; /* this rank's, in check_rounds */
    int64_t check_rounds;
    double check_mass; /* what turns the check's loss into a mean */
    Score first_check;
    double limit; /* of a mean loss */

    /* Of the epoch under way: its steps, the rounds of its check, and what those have scored. */
    int64_t done, checked;
    Scores scores;

    /* Of the epoch whose weights are LINK_KEPT. */
    int64_t kept;
    double kept_loss, kept_error;
} Epochs;

static int64_t epoch_steps(const Epochs *epochs) {
    return epochs->program.routines[ROUTINE_TRAIN].dealer.epoch_steps;
}

/* Waits, and adds what the routines have scored on all ranks. */
static marq_status collect(Epochs *epochs, bool checked, Error *error) {
    Comm *comm = epochs->fits.comm;
    /* The engine's own wait would not notice a collective that never ends. */
    if (comm_size(comm) > 1)
        TRY(comm_wait(comm, error));
    Scores scores = {.train = epochs->engines->collect(epochs->engine, ROUTINE_TRAIN)};
    if (checked)
        scores.validation = epochs->engines->collect(epochs->engine, ROUTINE_VALIDATE);
    TRY(device_status(&epochs->fits.backend->device, error));
    double *added = (double *)&scores, *sums = (double *)&epochs->scores;
    comm_reduce(comm, added, SCORE_ENTRIES, COMM_SUM);
    for (int i = 0; i < SCORE_ENTRIES; i++)
        sums[i] += added[i];
    return MARQ_OK;
}

static marq_status check_part(Epochs *epochs, Error *error) {
    int64_t first = share_start(epochs->check_steps, epochs->checked++, epochs->check_rounds);
    int64_t count = share_start(epochs->check_steps, epochs->checked, epochs->check_rounds) - first;
    if (count > 0)
        epochs->engines->run(epochs->engine, ROUTINE_VALIDATE, first, count);
    return collect(epochs, true, error);
}

static marq_status check(Epochs *epochs, Error *error) {
    while (epochs->checked < epochs->check_rounds)
        TRY(check_part(epochs, error));
    return MARQ_OK;
}

static Scores close_epoch(Epochs *epochs) {
    Scores scores = epochs->scores;
    epochs->done = epochs->checked = 0;
    epochs->scores = (Scores){0};
    return scores;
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
    if (epochs->state.begun)
        return;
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

/* An epoch that is cut short for good counts too, so that its work is not lost. */
static marq_status end_epoch(Fits *fits, Error *error) {
    Epochs *epochs = (Epochs *)fits;
    int64_t steps = epoch_steps(epochs), done = epochs->done;
    if (done == 0)
        return MARQ_OK;
    TRY(check(epochs, error));
    Scores scores = close_epoch(epochs);
    scores.train.loss *= (double)steps / (double)done;
    scores.train.error *= (double)steps / (double)done;
    judge(epochs, scores);
    if (done < steps && epochs->state.stop != MARQ_STOP_DIVERGED)
        epochs->state.stop = fits->halt;
    return MARQ_OK;
}

/* A machine trains only its last link. */
static int first_trained(const Epochs *epochs) {
    return epochs->lesson->kind == LESSON_CONTRAST ? epochs->lesson->layers - 1 : 0;
}

/* Leaves rank 0's values in the school's `link`. */
static void share_link(const Epochs *epochs, int l, LinkPart part) {
    const School *school = epochs->school;
    epochs->engines->get(epochs->engine, l, part, school->link);
    comm_broadcast(school->comm, school->link,
                   sizeof(double) * link_size(&epochs->fit.network.layer[l]));
}

/* Each rank makes its own update from the common gradient. On different hardware those round
 * differently, and nothing else would pull the weights together again. */
static marq_status align_ranks(const Epochs *epochs, Error *error) {
    TRY(comm_wait(epochs->fits.comm, error));
    for (int l = first_trained(epochs); l < epochs->program.link_count; l++) {
        share_link(epochs, l, LINK_WEIGHTS);
        epochs->engines->put(epochs->engine, l, LINK_WEIGHTS, epochs->school->link);
    }
    return MARQ_OK;
}

/* A round is a run of an epoch's steps, a part of its check, or the last of those and the first of
 * these. */
static marq_status run_round(Fits *fits, Error *error) {
    Epochs *epochs = (Epochs *)fits;
    int64_t steps = epoch_steps(epochs), count = smaller(epochs->run_steps, steps - epochs->done);
    if (count > 0) {
        int64_t first = epochs->state.iterations * steps + epochs->done;
        epochs->engines->run(epochs->engine, ROUTINE_TRAIN, first, count);
        comm_replayed(fits->comm);
        epochs->done += count;
        if (comm_size(fits->comm) > 1 && first % ALIGNED_STEPS + count >= ALIGNED_STEPS)
            TRY(align_ranks(epochs, error));
    }
    TRY(epochs->done < steps ? collect(epochs, false, error) : check_part(epochs, error));
    bool ends = epochs->checked == epochs->check_rounds || !isfinite(epochs->scores.train.loss);
    return ends ? end_epoch(fits, error) : MARQ_OK;
}

/* Whether the latest weights are the result, and not the kept ones. Within the first epoch they
 * have not been checked, but beat a random start. */
static bool latest_is_best(const Epochs *epochs) {
    const FitState *state = &epochs->state;
    return state->best_iteration > epochs->kept ||
           (state->iterations == 0 && epochs->done > 0 && !epochs->fit.rules.trained_start);
}

static void exchange_links(const Epochs *epochs, LinkPart part, Snapshot *snapshot) {
    static const char *const NAMES[LINK_PARTS] = {"link_weights", "link_kept", "link_velocity",
                                                  "link_squares"};
    const Layer *layers = epochs->fit.network.layer;
    int64_t count = 0;
    for (int l = first_trained(epochs); l < epochs->program.link_count; l++)
        count += link_size(&layers[l]);
    double *values = snapshot_field(snapshot, NAMES[part], count);
    for (int l = first_trained(epochs); values && l < epochs->program.link_count; l++) {
        if (snapshot->restoring)
            epochs->engines->put(epochs->engine, l, part, values);
        else
            epochs->engines->get(epochs->engine, l, part, values);
        if (snapshot->model && part == (latest_is_best(epochs) ? LINK_WEIGHTS : LINK_KEPT))
            link_to_weights(&layers[l], values, snapshot->model);
        values += link_size(&layers[l]);
    }
}

static void school_exchange(School *school, const Network *network, Snapshot *snapshot) {
    snapshot_int(snapshot, LESSON_FIELD, &school->lesson, MOST_LESSONS - 1);
    snapshot_values(snapshot, "lesson_weights", school->weights, network->weights);
    snapshot_values(snapshot, "lesson_back_biases", school->back_biases, network->all_inputs);
    if (snapshot->model)
        memcpy(snapshot->model, school->weights, sizeof(double) * network->weights);
}

/* A check is shared among the ranks by their rows, so one under way starts again. */
static void exchange(Fits *fits, Snapshot *snapshot) {
    Epochs *epochs = (Epochs *)fits;
    state_exchange(&epochs->state, snapshot);
    snapshot_count(snapshot, "epoch_steps", &epochs->done, epoch_steps(epochs));
    snapshot_number(snapshot, "epoch_loss", &epochs->scores.train.loss);
    snapshot_number(snapshot, "epoch_error", &epochs->scores.train.error);
    snapshot_number(snapshot, "first_check_loss", &epochs->first_check.loss);
    snapshot_number(snapshot, "first_check_error", &epochs->first_check.error);
    snapshot_number(snapshot, "loss_limit", &epochs->limit);
    snapshot_count(snapshot, "kept_iteration", &epochs->kept, epochs->state.iterations);
    snapshot_number(snapshot, "kept_loss", &epochs->kept_loss);
    snapshot_number(snapshot, "kept_error", &epochs->kept_error);
    if (snapshot->restoring) {
        epochs->checked = 0;
        epochs->scores.validation = (Score){0};
    }
    school_exchange(epochs->school, &epochs->fit.network, snapshot);
    for (LinkPart part = 0; part < LINK_PARTS; part++)
        if (part != LINK_SQUARES || epochs->program.optimiser.adam)
            exchange_links(epochs, part, snapshot);
}

const Method EPOCHS = {begin, run_round, .exchange = exchange, LONG_RUN_SECONDS,
                       .settle = end_epoch};

static void sum_over_ranks(void *comm, void *values, int64_t count, bool single, void *stream) {
    comm_stream_sum(comm, values, count, single, stream);
}

Reducer reducer_of(Comm *comm) {
    return (Reducer){comm_size(comm) > 1 ? sum_over_ranks : NULL, comm, comm_queues(comm)};
}

/* Returns the seconds of a round. */
static double pace(Epochs *epochs) {
    const Fit *fit = &epochs->fit;
    Comm *comm = epochs->fits.comm;
    const Dealer *dealer = &epochs->program.routines[ROUTINE_VALIDATE].dealer;
    double batch = (double)epochs->program.routines[ROUTINE_TRAIN].dealer.strata;
    epochs->check_steps = dealer->epoch_steps;
    epochs->check_mass = fit->mass.validation.loss;
    if (dealer->strata > 0) {
        epochs->check_steps =
            smaller(dealer->epoch_steps, pieces(LEAST_CHECKED_ROWS, dealer->strata));
        epochs->check_mass =
            fit->mass.train.loss * (double)epochs->check_steps / (double)dealer->epoch_steps;
    }
    double most[] = {step_seconds(&epochs->program, &epochs->fits.backend->rates, comm_size(comm)),
                     (double)epochs->check_steps * dealer->slots};
    comm_reduce(comm, most, 2, COMM_MAX);
    epochs->run_steps = (int64_t)ceil(RUN_SECONDS / most[0]);
    /* A row's check is a third of its training. */
    double round_rows = 3 * (double)epochs->run_steps * batch / comm_size(comm);
    epochs->check_rounds = (int64_t)fmax(1, ceil(most[1] / round_rows));
    return most[0] * (double)epochs->run_steps;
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

/* Rank 0's hold for all. */
static marq_status get_links(const Epochs *epochs, Error *error) {
    const School *school = epochs->school;
    bool latest = latest_is_best(epochs);
    for (int l = first_trained(epochs); l < epochs->program.link_count; l++) {
        const Layer *layer = &epochs->fit.network.layer[l];
        size_t row_bytes = sizeof(double) * (layer->inputs + 1);
        share_link(epochs, l, latest ? LINK_WEIGHTS : LINK_KEPT);
        link_to_weights(layer, school->link, school->weights);
        memcpy(school->back_biases + layer->first_input, last_row(layer, school->link), row_bytes);
    }
    return comm_agree(school->comm, device_status(&school->backend->device, error), error);
}

static marq_status open_engine(Epochs *epochs, Error *error) {
    School *school = epochs->school;
    TRY(lesson_program(epochs->lesson, &school->options, &epochs->fit, validates(&epochs->fit),
                       &epochs->program, &epochs->fits.store.arena, error));
    epochs->program.reducer = reducer_of(school->comm);
    TRY(epochs->engines->open(school->backend, &epochs->program, &epochs->engine, error));
    put_links(epochs);
    return device_status(&school->backend->device, error);
}

static marq_status check_start(Epochs *epochs, Error *error) {
    const Fit *fit = &epochs->fit;
    TRY(fits_or_abandon(&epochs->fits, check(epochs, error)));
    Scores scores = close_epoch(epochs);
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

/* The links that a lesson does not train come from the school, so that is restored first. */
static marq_status run(Epochs *epochs, const Watch *watch, Outcome *outcome, Error *error) {
    Snapshot *resumed = keeper_resumed(watch->keeper);
    if (resumed)
        school_exchange(epochs->school, &epochs->fit.network, resumed);
    TRY(comm_agree(epochs->fits.comm, open_engine(epochs, error), error));
    outcome->rate = epochs->program.optimiser.rate;
    double round_seconds = pace(epochs);
    if (!resumed)
        TRY(check_start(epochs, error));
    TRY(loop_run(&epochs->fits, &EPOCHS, round_seconds, watch, outcome, error));
    if (epochs->lesson->kind != LESSON_TARGETS && outcome->stop == MARQ_STOP_ITERATIONS)
        outcome->stop = epochs->fits.halt;
    /* Unless they were trained, the weights keep the digits that the engine lacks. */
    if (outcome->best_iteration == 0 && !latest_is_best(epochs))
        return MARQ_OK;
    return get_links(epochs, error);
}

marq_status epochs_run(School *school, const Lesson *lesson, const Fit *fit, const Watch *watch,
                       Outcome *outcome, Error *error) {
    Backend *backend = school->backend;
    Epochs epochs = {
        .fit = *fit, .school = school, .lesson = lesson, .engines = engines_for(backend, fit)};
    epochs.fit.state = &epochs.state;
    epochs.fits = (Fits){school->comm,
                         backend,
                         1,
                         &epochs.fit,
                         .states = &epochs.state,
                         .store = store_open(&backend->device)};
    marq_status status = run(&epochs, watch, outcome, error);
    if (epochs.engine && !backend->device.forsaken)
        epochs.engines->close(epochs.engine);
    fits_close(&epochs.fits);
    return status;
}
