/* A NCCL communicator. The library is loaded at run time, so only jobs that use it need it. */
#ifndef MARQ_MPI_NCCL_GROUP_H
#define MARQ_MPI_NCCL_GROUP_H

#include "core/device.h"

typedef struct NcclGroup NcclGroup;

/* What rank 0 makes and every rank needs in order to join. */
typedef struct {
    char bytes[128];
} NcclTicket;

/* Not collective. Fills `ticket` unless it is NULL. Close the group even after a failure. */
marq_status nccl_open(NcclGroup **group, NcclTicket *ticket, Error *error);
/* Collective, on the calling thread's current GPU. It may never return if another rank fails. */
marq_status nccl_join(NcclGroup *group, const NcclTicket *ticket, int rank, int size, Error *error);
/* Cancels collectives that are still pending. */
void nccl_close(NcclGroup *group);

/* Queued on a cudaStream_t, in place. Failures are sticky. */
void nccl_sum(NcclGroup *group, void *values, size_t count, bool single, void *stream);
void nccl_broadcast(NcclGroup *group, void *data, size_t bytes, void *stream);

/* For collectives that a replayed graph holds, which are queued without those calls. */
void nccl_expect(NcclGroup *group);

/* Reports failures. `idle` says that the stream has drained; `pending`, that it has not done so
 * since the last collective was queued. */
marq_status nccl_poll(NcclGroup *group, bool idle, bool *pending, Error *error);

#endif
