/* The inside of a Comm, for this folder and its tests. */
#ifndef MARQ_MPI_STATE_H
#define MARQ_MPI_STATE_H

#include <mpi.h>
#include <stdatomic.h>

#include "mpi/comm.h"
#include "mpi/ledger.h"
#include "mpi/nccl_group.h"

typedef enum { NO_ROUND, TIMED_ROUND, UNTIMED_ROUND, ROUND_KINDS } RoundKind;

typedef struct {
    Activity activity;
    RoundKind round;
    double since, next_timed; /* by clock_seconds */
    double seconds[ROUND_KINDS][ACTIVITY_COUNT];
    bool lumped[ACTIVITY_COUNT];
    bool watched; /* waits are numbered */
} Ledger;

enum { ANY_STOPS, ANY_WORKS, ANY_COUNT };

typedef struct {
    bool (*attend)(void *user); /* NULL unless it is open */
    void *user;
    MPI_Comm ranks; /* a duplicate */
    MPI_Request call;
    int any[ANY_COUNT];
    double next; /* the clock at the next call */
    bool stops;
} Vigil;

struct Comm {
    MPI_Comm world; /* a duplicate; only valid if size > 1 */
    int rank, size, local_rank, local_size, cores;
    bool started_mpi, abandoned;
    Comm *job; /* that this is a group of, or NULL */
    /* The largest message, a multiple of 8 bytes and the same on all ranks. It keeps counts within
     * an int, and bounds both MPI's temporary memory and `staging`. */
    size_t piece_bytes;
    /* A group borrows its job's. */
    int *shares; /* two for each rank */
    char *inbox; /* one piece */

    /* Only a job's are used. */
    MPI_Comm distress; /* another duplicate, for after the job is abandoned */
    enum { UNDECIDED, SPEAKS, YIELDS } voice;
    Ledger ledger;
    Vigil vigil;
    int64_t waits;
    _Atomic int64_t wait_number;

    Device *device;
    bool shares_gpu;
    NcclGroup *nccl;  /* or NULL, if sums go through MPI */
    int nccl_timeout; /* seconds, or 0 for none */
    void *staging;    /* one piece of host memory, if a GPU's sums go through MPI */
    bool stalled;     /* NCCL has failed or timed out, for this reason: */
    Error stall;
};

static inline Comm *job_of(Comm *comm) {
    return comm->job ? comm->job : comm;
}

/* The length of the piece that starts `done` bytes into a message. */
static inline size_t comm_piece(const Comm *comm, size_t done, size_t bytes) {
    return bytes - done < comm->piece_bytes ? bytes - done : comm->piece_bytes;
}

static inline size_t comm_real_size(bool single) {
    return single ? sizeof(float) : sizeof(double);
}

/* comm_reduce, of floats if `single`, and else of doubles. */
void comm_reduce_bytes(Comm *comm, char *values, size_t bytes, bool single,
                       CommOperation operation);

/* Sleeps between two polls, for a small share of the time waited `since` a clock_seconds. */
void comm_doze(double since);
/* Sleeps until `is_over`, as a wait that is numbered, and keeps the job's vigil meanwhile. */
void comm_await(Comm *comm, bool (*is_over)(void *user), void *user);

/* comm_agree after a step that can block some ranks for ever when it fails on others. A rank that
 * failed waits a few seconds for the rest, and abandons the job if they do not come. */
marq_status comm_agree_or_abandon(Comm *comm, marq_status status, Error *error);

/* Ends the whole job, once the rank that reports the failure has had time to. */
void comm_abort(const Comm *comm);

/* comm_wait, leaving any failure for the next one to report. */
void comm_settle(Comm *comm);

/* Around a wait for other ranks. Beginning again gives it a new number. */
void ledger_begin_wait(Comm *comm);
void ledger_end_wait(Comm *comm);
/* Turns to communication if the rank is training, and returns the activity before. */
Activity ledger_communicate(Comm *comm);
/* The same, and the turn back, around an MPI collective, which is such a wait. */
Activity ledger_meet(Comm *comm);
void ledger_part(Comm *comm, Activity before);

#endif
