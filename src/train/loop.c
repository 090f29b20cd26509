/* The training loop, on a set of one fit. The device decides the fit's own stops; the loop adds
 * those that need the host, and reports progress. */
#include "core/clock.h"
#include "train/method.h"
#include "train/minibatch.h"

/* In a replay. Each replay idles the device for a few microseconds, so short rounds need more. */
enum { RECORDED_ROUNDS = 4, RECORDED_SHORT_ROUNDS = 16 };
static const double SHORT_SECONDS = 2e-5;
static const double BLIND_SECONDS = 0.005; /* about the longest between two looks */

typedef struct {
    Fits *fits;
    const Method *method;
    const Watch *watch;
    bool recorded;   /* the back end can replay rounds */
    int rounds;      /* in a replay */
    int most_rounds; /* between two looks */
    double start;
    int64_t reported; /* the first iteration that the watcher has not seen */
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
    loop->recorded = backend->record && loop->method->runs_blind(loop->fits) &&
                     backend->record(loop->fits->set, queue_rounds, loop);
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
    for (; loop->watch->observe && loop->reported <= state->iterations; loop->reported++) {
        marq_iteration iteration = state->recent[loop->reported % RECENT_ITERATIONS];
        iteration.seconds = seconds;
        cancelled |= loop->watch->observe(loop->watch->user, &iteration);
    }
    return cancelled;
}

/* The stop that the host asks for on any rank, or MARQ_RUNNING. */
static marq_stop ask_host(void *argument) {
    Loop *loop = argument;
    const Watch *watch = loop->watch;
    double seconds = clock_seconds() - loop->start;
    double stop = MARQ_RUNNING;
    if (watch->seconds > 0 && seconds >= watch->seconds)
        stop = MARQ_STOP_TIME;
    if (report(loop, seconds) || (watch->attend && watch->attend(watch->user)))
        stop = MARQ_STOP_CANCELLED;
    comm_reduce(loop->fits->comm, &stop, 1, COMM_MAX);
    return (marq_stop)stop;
}

static marq_status iterate(Loop *loop, Error *error) {
    Fits *fits = loop->fits;
    fits->ask_host = ask_host;
    fits->host = loop;
    loop->method->begin(fits);
    TRY(fits_look(fits, error));
    while (!fits_halted(fits) && fits_due(fits, OP_JUDGE)) {
        if (loop->recorded)
            replay_rounds(loop);
        else
            TRY(loop->method->round(fits, error));
        TRY(fits_look(fits, error));
    }
    /* A round that was cut short may still have made an iteration. */
    report(loop, clock_seconds() - loop->start);
    return MARQ_OK;
}

marq_status loop_run(Fits *fits, const Method *method, double round_seconds, const Watch *watch,
                     Outcome *outcome, Error *error) {
    Loop loop = {fits, method, .watch = watch};
    record_rounds(&loop, round_seconds);
    loop.start = clock_seconds() - outcome->seconds;
    marq_status status = iterate(&loop, error);
    fits->ask_host = NULL;
    fits->host = NULL;
    if (status != MARQ_OK) {
        comm_abandon(fits->comm);
        return status;
    }
    outcome->seconds = clock_seconds() - loop.start;
    return comm_agree(fits->comm, fit_outcome(fits, 0, fits->halt, outcome, error), error);
}

static marq_status run_full_batch(Fits *fits, const Job *job, const Plan *plan, const Watch *watch,
                                  Outcome *outcome, Error *error) {
    outcome->rate = job->rules.rate;
    TRY(loop_run(fits, method_of(job), plan->iteration_seconds, watch, outcome, error));
    TRY(comm_agree(fits->comm, fit_fetch(fits, 0, job->weights, error), error));
    comm_broadcast(fits->comm, job->weights, sizeof(double) * job->network->weights);
    return MARQ_OK;
}

marq_status train_run(Comm *comm, Backend *backend, const Job *job, const Plan *plan,
                      const Watch *watch, Outcome *outcome, Error *error) {
    *outcome = (Outcome){0};
    if (minibatch_needed(job))
        TRY(minibatch_run(comm, backend, job, watch, outcome, error));
    if (outcome->stop != MARQ_RUNNING)
        return MARQ_OK;
    Fits fits;
    marq_status status = fits_open(&fits, comm, backend, job, 1, plan, error);
    if (status == MARQ_OK)
        status = run_full_batch(&fits, job, plan, watch, outcome, error);
    fits_close(&fits);
    return status;
}
