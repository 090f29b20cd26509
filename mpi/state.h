/* The inside of a Comm, for this folder and its tests. */
#ifndef MARQ_MPI_STATE_H
#define MARQ_MPI_STATE_H

#include <mpi.h>

#include "mpi/comm.h"
#include "mpi/nccl_group.h"

struct Comm {
    MPI_Comm world; /* a duplicate; only valid if size > 1 */
    int rank, size, local_rank, local_size, cores;
    bool started_mpi, abandoned;
    Comm *job; /* that this is a group of, or NULL */
    /* The largest message, a multiple of 8 bytes and the same on all ranks. It keeps counts within
     * an int, and bounds both MPI's temporary memory and `staging`. */
    size_t piece_bytes;

    Device *device;
    bool shares_gpu;
    NcclGroup *nccl;  /* or NULL, if sums go through MPI */
    int nccl_timeout; /* seconds, or 0 for none */
    void *staging;    /* one piece of host memory, if a GPU's sums go through MPI */
};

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

/* comm_agree after a step that can block some ranks for ever when it fails on others. A rank that
 * failed waits a few seconds for the rest, and abandons the job if they do not come. */
marq_status comm_agree_or_abandon(Comm *comm, marq_status status, Error *error);

#endif
