/* Where a rank's time goes: a stopwatch that always runs for exactly one activity. A group writes
 * in the ledger of its job. Nothing here is collective. */
#ifndef MARQ_MPI_LEDGER_H
#define MARQ_MPI_LEDGER_H

#include "mpi/comm.h"

/* The last three are training. A collective is communication only if it interrupts training. */
typedef enum {
    ACTIVITY_OTHER,
    ACTIVITY_INPUT,
    ACTIVITY_COMPUTE,       /* on this rank's rows */
    ACTIVITY_SOLVING,       /* what every rank repeats, and more ranks cannot shorten */
    ACTIVITY_COMMUNICATION, /* with the wait for slower ranks */
    ACTIVITY_COUNT
} Activity;

typedef struct {
    double seconds[ACTIVITY_COUNT];
    bool lumped[ACTIVITY_COUNT]; /* it could not be told from compute, and counts as that */
    double sampled_seconds;      /* of training, shared out as in the rounds that were timed */
} Spending;

void ledger_restart(Comm *comm, Activity activity);
/* Returns the activity before, to turn back to. */
Activity ledger_turn(Comm *comm, Activity activity);
void ledger_lump(Comm *comm, Activity activity);
Spending ledger_read(Comm *comm);

/* A GPU works while the host runs ahead, so its activities can be timed only by waiting for it at
 * each turn. That is done between these two calls, in as many rounds as cost about 0.5% of the
 * time. The device must be idle at both, and must not record a graph in between. */
void ledger_begin_round(Comm *comm);
void ledger_end_round(Comm *comm);

/* Says whether a long wait for other ranks is a stall. After a restart it is not. */
void ledger_watch(Comm *comm, bool watched);
/* For any thread. During a wait that is watched, a number that no other has, and else 0. */
int64_t ledger_wait_number(const Comm *comm);

#endif
