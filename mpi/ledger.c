#include "mpi/ledger.h"

#include "core/clock.h"
#include "mpi/state.h"

/* A wait idles a GPU for up to 10 microseconds, and this is 200 times that. */
static const double UNTIMED_SECONDS_A_WAIT = 0.002;

static Ledger *ledger_of(Comm *comm) {
    return &job_of(comm)->ledger;
}

static bool is_training(Activity activity) {
    return activity >= ACTIVITY_COMPUTE;
}

static bool runs_ahead(const Comm *comm) {
    return comm->device && !comm->device->is_host;
}

static void book(Ledger *ledger) {
    double now = clock_seconds();
    RoundKind round = is_training(ledger->activity) ? ledger->round : NO_ROUND;
    ledger->seconds[round][ledger->activity] += now - ledger->since;
    ledger->since = now;
}

void ledger_restart(Comm *comm, Activity activity) {
    Ledger *ledger = ledger_of(comm);
    *ledger = (Ledger){.activity = activity, .since = clock_seconds()};
}

Activity ledger_turn(Comm *comm, Activity activity) {
    Ledger *ledger = ledger_of(comm);
    Activity before = ledger->activity;
    if (activity == before)
        return before;
    if (ledger->round == TIMED_ROUND && is_training(before) && is_training(activity)) {
        comm_settle(comm);
        ledger->next_timed += UNTIMED_SECONDS_A_WAIT;
    }
    /* Only the launch would be timed. */
    if (ledger->round == NO_ROUND && activity == ACTIVITY_SOLVING && runs_ahead(comm))
        return before;
    book(ledger);
    ledger->activity = activity;
    return before;
}

void ledger_lump(Comm *comm, Activity activity) {
    ledger_of(comm)->lumped[activity] = true;
}

void ledger_begin_round(Comm *comm) {
    Ledger *ledger = ledger_of(comm);
    if (!runs_ahead(comm))
        return;
    book(ledger);
    ledger->round = ledger->since >= ledger->next_timed ? TIMED_ROUND : UNTIMED_ROUND;
    if (ledger->round == TIMED_ROUND)
        ledger->next_timed = ledger->since;
}

void ledger_end_round(Comm *comm) {
    Ledger *ledger = ledger_of(comm);
    book(ledger);
    ledger->round = NO_ROUND;
}

Activity ledger_communicate(Comm *comm) {
    Activity before = ledger_of(comm)->activity;
    return ledger_turn(comm, is_training(before) ? ACTIVITY_COMMUNICATION : before);
}

void ledger_watch(Comm *comm, bool watched) {
    ledger_of(comm)->watched = watched;
}

void ledger_begin_wait(Comm *comm) {
    Comm *job = job_of(comm);
    if (job->ledger.watched)
        atomic_store_explicit(&job->wait_number, ++job->waits, memory_order_relaxed);
}

void ledger_end_wait(Comm *comm) {
    atomic_store_explicit(&job_of(comm)->wait_number, 0, memory_order_relaxed);
}

Activity ledger_meet(Comm *comm) {
    Activity before = ledger_communicate(comm);
    ledger_begin_wait(comm);
    return before;
}

void ledger_part(Comm *comm, Activity before) {
    ledger_end_wait(comm);
    ledger_turn(comm, before);
}

int64_t ledger_wait_number(const Comm *comm) {
    return atomic_load_explicit(&comm->wait_number, memory_order_relaxed);
}

Spending ledger_read(Comm *comm) {
    Ledger *ledger = ledger_of(comm);
    book(ledger);
    Spending spending = {0};
    double timed = 0;
    for (int a = 0; a < ACTIVITY_COUNT; a++) {
        timed += ledger->seconds[TIMED_ROUND][a];
        spending.sampled_seconds += ledger->seconds[UNTIMED_ROUND][a];
    }
    double scale = timed > 0 ? 1 + spending.sampled_seconds / timed : 0;
    for (int a = 0; a < ACTIVITY_COUNT; a++) {
        spending.seconds[ledger->lumped[a] ? ACTIVITY_COMPUTE : a] +=
            ledger->seconds[NO_ROUND][a] + scale * ledger->seconds[TIMED_ROUND][a];
        spending.lumped[a] = ledger->lumped[a];
    }
    return spending;
}
