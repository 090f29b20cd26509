/* The ranks of a job. Every function but the accessors and comm_abandon is collective. With one
 * rank, each does the obvious without touching MPI. Counts may exceed 2^31. */
#ifndef MARQ_MPI_COMM_H
#define MARQ_MPI_COMM_H

#include "core/device.h"

typedef struct Comm Comm;

typedef enum { COMM_SUM, COMM_MIN, COMM_MAX } CommOperation;

/* Joins the job if a launcher started this process or MPI is already initialised. Otherwise, or
 * if `alone`, it is a job of one rank and MPI is left untouched. If this starts MPI, it is
 * finalised as the process exits. After a failure, *comm is NULL, which comm_close accepts. */
marq_status comm_open(Comm **comm, bool alone, Error *error);
/* Joins the ranks of the caller's own communicator, through a duplicate. `handle` is its Fortran
 * handle, which MPI_Comm_c2f gives. */
marq_status comm_open_on(Comm **comm, int handle, Error *error);
void comm_close(Comm *comm);

/* Splits the job into groups of `ranks` consecutive ranks, a number that divides its size. A group
 * keeps its ranks' places on their hosts and their cores. Close it before the job. */
marq_status comm_split(Comm *comm, int ranks, Comm **group, Error *error);

int comm_rank(const Comm *comm);
int comm_size(const Comm *comm);
/* Among the ranks on this host. */
int comm_local_rank(const Comm *comm);
int comm_local_size(const Comm *comm);
/* This rank's share of the cores in its affinity mask, which other ranks may have too. */
int comm_cores(const Comm *comm);

/* Every rank returns the status, and holds the message, of the lowest rank that failed. */
marq_status comm_agree(Comm *comm, marq_status status, Error *error);
/* For a failure that cannot be agreed, because the other ranks are inside other collectives:
 * comm_close then aborts the whole job, so first report the failure if comm_reports. From then
 * on comm_agree returns its argument. With one rank it does nothing. */
void comm_abandon(Comm *comm);
bool comm_abandoned(const Comm *comm);
/* Not collective, and for a job, not a group. Whether this rank should report a failure: rank 0, or
 * one of those that have abandoned the job. */
bool comm_reports(Comm *comm);

/* Sleeps until every rank has called it. The other collectives spin while they wait. */
void comm_rest(Comm *comm);

/* On host memory. Every rank gets the result. */
void comm_reduce(Comm *comm, double *values, int64_t count, CommOperation operation);
void comm_broadcast(Comm *comm, void *data, size_t bytes);
/* The sum of `count` over lower ranks, and over all ranks. */
void comm_offsets(Comm *comm, int64_t count, int64_t *before, int64_t *total);
/* Every rank's bytes, in rank order, into `all`. Ranks may have different numbers of them. */
void comm_gather(Comm *comm, const void *mine, size_t bytes, void *all);

static inline bool comm_any(Comm *comm, bool condition) {
    double any = condition;
    comm_reduce(comm, &any, 1, COMM_MAX);
    return any > 0;
}

static inline bool comm_all(Comm *comm, bool condition) {
    return !comm_any(comm, !condition);
}

/* Makes `device` the one that the functions below work on. Between GPUs they use NCCL, unless two
 * ranks share a GPU or `reduce` says otherwise; then they go through host memory and MPI. */
marq_status comm_attach(Comm *comm, Device *device, marq_reduce reduce, Error *error);
/* Call it after freeing any CUDA graph that holds a collective, and before closing the back end. */
void comm_detach(Comm *comm);
/* "nccl", "mpi" or "none" (one rank). */
const char *comm_transport(const Comm *comm);
bool comm_shares_gpu(const Comm *comm);

/* On the device's memory, in order with its other work. Broadcasts are from rank 0. Failures are
 * sticky, and comm_wait reports them. Call it before a download, which has no time-out. */
void comm_device_sum(Comm *comm, double *values, int64_t count);
/* Of floats if `single`, and else of doubles. If comm_queues, it only queues work, on `stream`.
 * Otherwise it waits for the device's own stream and for the sum. */
void comm_stream_sum(Comm *comm, void *values, int64_t count, bool single, void *stream);
bool comm_queues(const Comm *comm);
/* Not collective. Says that a graph has queued such sums again, so that comm_wait times them. */
void comm_replayed(Comm *comm);
void comm_device_broadcast(Comm *comm, void *data, size_t bytes);
/* Waits until the device is idle. Fails if the device or NCCL does, or a NCCL collective makes no
 * progress within the time-out. A failure of NCCL abandons the job. Not collective. */
marq_status comm_wait(Comm *comm, Error *error);

#endif
