/* The training loop, on a set of one fit, a lesson or a map. The method decides its own stops; the
 * loop adds those that need the host, reports progress, and hands the state to the keeper.
 *
 * A short round always runs to its end. Before a long one the state is copied, so that a signal can
 * cut it short, and the copy takes the place of what it leaves. */
#include "core/clock.h"
#include "mpi/halt.h"
#include "mpi/ledger.h"
#include "train/method.h"

/* In a replay. Each replay idles the device for a few microseconds, so short rounds need more. */
enum { RECORDED_ROUNDS = 4, RECORDED_SHORT_ROUNDS = 16 };
static const double SHORT_SECONDS = 2e-5;
static const double BLIND_SECONDS = 0.005; /* about the longest between two looks */
/* Until a round has been timed, it is taken to last this many times its estimate. */
static const double DOUBT = 10;

typedef struct {
    Fits *fits;
    const Method *method;
    const Watch *watch;
    Outcome *outcome;
    Error *error;
    bool recorded;   /* the back end can replay rounds */
    int rounds;      /* in a replay */
    int most_rounds; /* between two looks */
    double start;
    int64_t reported; /* the first iteration that the watcher has not seen */

    double feared, longest; /* seconds of a round: before any is timed, and as timed */
    bool guards;            /* the next round may be cut short */
    Snapshot state;
    Halt alarm;
} Loop;

static void queue_rounds(void *argument) {
    Loop *loop = argument;
    Error unused; /* a blind round cannot fail before the next look */
    for (int round = 0; round < loop->rounds; round++)
        loop->method->round(loop->fits, &unused);
}

static void record_rounds(Loop *loop, double round_seconds) {
    const Backend *backend = loop->fits->backend;
    loop->most_rounds = (int)fmax(1, fmin(RECENT_ITERATIONS, BLIND_SECONDS / round_seconds));
    loop->rounds = round_seconds < SHORT_SECONDS ? RECORDED_SHORT_ROUNDS
                                                 : (int)smaller(loop->most_rounds, RECORDED_ROUNDS);
    loop->recorded = backend->record && loop->method->runs_blind &&
                     loop->method->runs_blind(loop->fits) &&
                     backend->record(loop->fits->set, queue_rounds, loop);
    if (loop->recorded)
        ledger_lump(loop->fits->comm, ACTIVITY_SOLVING);
}

/* A look idles the device for some microseconds, and a round queued past a stop costs about as
 * much. So the longer the fit has run, the more rounds are queued at once. */
static void replay_rounds(const Loop *loop) {
    const Fits *fits = loop->fits;
    int64_t made = fits->states->iterations;
    int64_t rounds =
        smaller(larger(made / 2, 2L * loop->rounds - made), fits->fits->rules.iterations - made);
    for (int64_t i = larger(1, smaller(rounds, loop->most_rounds) / loop->rounds); i > 0; i--)
        fits->backend->replay(fits->set);
}

/* Shows the watcher the new iterations, and returns whether it asks to stop. */
static bool report(Loop *loop, double seconds) {
    bool cancelled = false;
    const FitState *state = loop->fits->states;
    for (; loop->watch->observe && loop->reported < state->begun + state->iterations;
         loop->reported++) {
        marq_iteration iteration = state->recent[loop->reported % RECENT_ITERATIONS];
        iteration.seconds = seconds;
        cancelled |= loop->watch->observe(loop->watch->user, &iteration);
    }
    return cancelled;
}

static bool is_wanted_to_stop(const Loop *loop) {
    return loop->watch->attend && loop->watch->attend(loop->watch->user);
}

static bool gives_up(void *argument) {
    Loop *loop = argument;
    return halt_poll(&loop->alarm, is_wanted_to_stop(loop));
}

static bool needs_guard(const Loop *loop) {
    const Method *method = loop->method;
    return fmax(loop->feared, loop->longest) > method->long_seconds ||
           (method->asks_host && method->asks_host(loop->fits));
}

/* The stop that the host asks for on any rank, or MARQ_RUNNING. */
static marq_stop ask_host(void *argument) {
    Loop *loop = argument;
    const Watch *watch = loop->watch;
    double seconds = clock_seconds() - loop->start;
    double any[] = {MARQ_RUNNING, needs_guard(loop)};
    if (watch->seconds > 0 && seconds >= watch->seconds)
        any[0] = MARQ_STOP_TIME;
    if (loop->alarm.raised || report(loop, seconds) || is_wanted_to_stop(loop))
        any[0] = MARQ_STOP_CANCELLED;
    comm_reduce(loop->fits->comm, any, 2, COMM_MAX);
    loop->guards = any[1] != 0;
    return (marq_stop)any[0];
}

static marq_status restore(Loop *loop, Snapshot *state) {
    state->restoring = true;
    loop->method->exchange(loop->fits, state);
    state->restoring = false;
    TRY(comm_agree(loop->fits->comm, snapshot_check(state, loop->error), loop->error));
    return fits_or_abandon(loop->fits, fits_look(loop->fits, loop->error));
}

static void exchange_outcome(Outcome *outcome, Snapshot *state) {
    snapshot_number(state, "seconds", &outcome->seconds);
    snapshot_count(state, "pretraining_epochs", &outcome->pretrained, INT64_MAX);
}

static marq_status resume(Loop *loop, Keeper *keeper) {
    Snapshot *state = keeper->resumed;
    keeper->resumed = NULL;
    exchange_outcome(loop->outcome, state);
    TRY(restore(loop, state));
    snapshot_free(state);
    loop->reported = loop->fits->states->begun + loop->fits->states->iterations;
    return MARQ_OK;
}

void keeper_save(const Keeper *keeper, Snapshot *state, Outcome *outcome) {
    exchange_outcome(outcome, state);
    if (keeper->amend)
        keeper->amend(keeper->amender, state->model, outcome);
    keeper->save(keeper->user, state, outcome);
}

static bool goes_on(const Fits *fits) {
    return !fits->halt && fits_due(fits, OP_JUDGE);
}

static bool ends_slowly(const Loop *loop) {
    const Fits *fits = loop->fits;
    double iterations = (double)larger(1, fits->states->iterations);
    return !goes_on(fits) && fits->halt != MARQ_STOP_CANCELLED &&
           clock_seconds() - loop->start > iterations * LONG_ROUND_SECONDS;
}

/* Rank 0's state holds for all. */
static void offer_state(Loop *loop) {
    Fits *fits = loop->fits;
    Keeper *keeper = loop->watch->keeper;
    if (!keeper || comm_rank(fits->comm) != 0)
        return;
    keeper->ends_slowly = ends_slowly(loop);
    if (!keeper->wants(keeper->user, fits->halt == MARQ_STOP_CANCELLED))
        return;
    Activity before = ledger_turn(fits->comm, ACTIVITY_OTHER);
    Outcome outcome = *loop->outcome;
    outcome.seconds = clock_seconds() - loop->start;
    loop->state.model = keeper->model;
    loop->method->exchange(fits, &loop->state);
    Error later; /* the loop will meet these failures itself */
    if (fit_outcome(fits, 0, fits->halt, &outcome, &later) == MARQ_OK &&
        device_status(&fits->backend->device, &later) == MARQ_OK)
        keeper_save(keeper, &loop->state, &outcome);
    loop->state.model = NULL;
    ledger_turn(fits->comm, before);
}

static marq_status move(Loop *loop, bool begins) {
    Fits *fits = loop->fits;
    double start = clock_seconds();
    if (!begins && !loop->recorded)
        ledger_begin_round(fits->comm);
    if (begins)
        loop->method->begin(fits);
    else if (loop->recorded)
        replay_rounds(loop);
    else
        TRY(loop->method->round(fits, loop->error));
    TRY(fits_look(fits, loop->error));
    ledger_end_round(fits->comm);
    loop->longest = fmax(loop->longest, clock_seconds() - start);
    loop->feared = begins ? loop->feared : 0;
    return MARQ_OK;
}

static marq_status move_guarded(Loop *loop, bool begins) {
    Fits *fits = loop->fits;
    Device *device = &fits->backend->device;
    loop->method->exchange(fits, &loop->state);
    TRY(comm_agree(fits->comm, snapshot_check(&loop->state, loop->error), loop->error));
    device->gives_up = gives_up;
    device->patron = loop;
    marq_status status = move(loop, begins);
    device->gives_up = NULL;
    TRY(fits_or_abandon(fits, status));
    if (halt_settle(&loop->alarm))
        fits->halt = MARQ_STOP_CANCELLED;
    return fits->halt == MARQ_STOP_CANCELLED ? restore(loop, &loop->state) : MARQ_OK;
}

static marq_status iterate(Loop *loop) {
    Fits *fits = loop->fits;
    Keeper *keeper = loop->watch->keeper;
    loop->guards = comm_any(fits->comm, needs_guard(loop));
    for (bool begins = true; begins || goes_on(fits); begins = false) {
        TRY(loop->guards ? move_guarded(loop, begins) : fits_or_abandon(fits, move(loop, begins)));
        if (keeper && !begins && fits->halt != MARQ_STOP_CANCELLED) {
            keeper->advanced = true;
            keeper->round_seconds = loop->longest;
        }
        /* A round that the time limit cut short may still have made an iteration. */
        if (fits_halted(fits))
            report(loop, clock_seconds() - loop->start);
        offer_state(loop);
    }
    return MARQ_OK;
}

/* A run that can be resumed stays as it was saved. */
static marq_status settle(Loop *loop) {
    Fits *fits = loop->fits;
    if (!loop->method->settle || (loop->watch->keeper && fits->halt == MARQ_STOP_CANCELLED))
        return MARQ_OK;
    TRY(fits_or_abandon(fits, loop->method->settle(fits, loop->error)));
    report(loop, clock_seconds() - loop->start);
    return MARQ_OK;
}

static marq_status run(Loop *loop) {
    Keeper *keeper = loop->watch->keeper;
    if (keeper_resumed(keeper))
        TRY(resume(loop, keeper));
    loop->start = clock_seconds() - loop->outcome->seconds;
    TRY(iterate(loop));
    TRY(settle(loop));
    loop->outcome->seconds = clock_seconds() - loop->start;
    return comm_agree(loop->fits->comm,
                      fit_outcome(loop->fits, 0, loop->fits->halt, loop->outcome, loop->error),
                      loop->error);
}

marq_status loop_run(Fits *fits, const Method *method, double round_seconds, const Watch *watch,
                     Outcome *outcome, Error *error) {
    Loop loop = {fits,
                 method,
                 watch,
                 outcome,
                 error,
                 .feared = DOUBT * round_seconds,
                 .alarm.comm = fits->comm};
    record_rounds(&loop, round_seconds);
    fits->ask_host = ask_host;
    fits->host = &loop;
    Activity before = ledger_turn(fits->comm, ACTIVITY_COMPUTE);
    marq_status status = run(&loop);
    ledger_turn(fits->comm, before);
    fits->ask_host = NULL;
    fits->host = NULL;
    snapshot_free(&loop.state);
    return status;
}
