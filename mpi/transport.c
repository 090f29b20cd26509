/* Collectives on a device's memory: NCCL between GPUs, or else MPI, which only sees the host's. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "mpi/launcher.h"
#include "mpi/state.h"

#define TIMEOUT_VARIABLE "MARQ_NCCL_TIMEOUT"

enum { DEFAULT_TIMEOUT_SECONDS = 1800, WARM_UP_COUNT = 1 << 17 };

/* By UUID, because under Slurm every rank may call its own GPU number 0. */
static marq_status find_shared_gpus(Comm *comm, Error *error) {
    const Device *device = comm->device;
    size_t length = sizeof device->uuid;
    char *all = calloc((size_t)comm->size, length);
    marq_status status = comm_agree(comm, all ? MARQ_OK : FAILURE(error, "out of memory"), error);
    if (all && status == MARQ_OK) {
        comm_gather(comm, device->uuid, length, all);
        int users = 0;
        for (int rank = 0; rank < comm->size; rank++)
            users += memcmp(all + (size_t)rank * length, device->uuid, length) == 0;
        comm->shares_gpu = comm_any(comm, !device->is_host && users > 1);
    }
    free(all);
    return status;
}

static marq_status read_timeout(Comm *comm, Error *error) {
    const char *text = getenv(TIMEOUT_VARIABLE);
    comm->nccl_timeout = text ? environment_count(TIMEOUT_VARIABLE) : DEFAULT_TIMEOUT_SECONDS;
    if (text && (comm->nccl_timeout < 0 || strchr(text, ',')))
        return BAD_INPUT(error, TIMEOUT_VARIABLE " is '%s', not a whole number of seconds", text);
    return MARQ_OK;
}

static void close_nccl(Comm *comm) {
    if (comm->nccl && !comm->device->forsaken)
        nccl_close(comm->nccl);
    comm->nccl = NULL;
}

/* NCCL connects each of its algorithms on first use, and picks among them by size. */
static marq_status warm_up(Comm *comm, Error *error) {
    double *values = comm->device->allocate(comm->device, WARM_UP_COUNT * sizeof *values);
    TRY(comm_agree(comm, values ? MARQ_OK : FAILURE(error, "out of GPU memory"), error));
    comm_device_sum(comm, values, 1);
    comm_device_sum(comm, values, WARM_UP_COUNT);
    comm_device_broadcast(comm, values, sizeof *values);
    marq_status status = comm_wait(comm, error);
    return comm->abandoned ? status : comm_agree_or_abandon(comm, status, error);
}

/* Succeeds with no comm->nccl if some rank cannot start NCCL and it is not `required`. */
static marq_status attach_nccl(Comm *comm, bool required, Error *error) {
    TRY(comm_agree(comm, read_timeout(comm, error), error));
    NcclTicket ticket = {0};
    marq_status status = nccl_open(&comm->nccl, comm->rank == 0 ? &ticket : NULL, error);
    status = comm_agree(comm, status, error);
    if (status != MARQ_OK) {
        close_nccl(comm);
        return required ? status : MARQ_OK;
    }
    comm_broadcast(comm, &ticket, sizeof ticket);
    status = nccl_join(comm->nccl, &ticket, comm->rank, comm->size, error);
    TRY(comm_agree_or_abandon(comm, status, error));
    return warm_up(comm, error);
}

static marq_status attach_mpi(Comm *comm, Error *error) {
    if (!comm->device->is_host)
        comm->staging = calloc(1, comm->piece_bytes);
    bool ready = comm->device->is_host || comm->staging;
    return comm_agree(comm, ready ? MARQ_OK : FAILURE(error, "out of memory"), error);
}

static marq_status choose_transport(Comm *comm, marq_reduce reduce, Error *error) {
    TRY(find_shared_gpus(comm, error));
    bool required = reduce == MARQ_REDUCE_NCCL;
    bool suits = required || (reduce == MARQ_REDUCE_AUTO && !comm->shares_gpu);
    if (!comm_any(comm, comm->device->is_host || !suits))
        TRY(attach_nccl(comm, required, error));
    return comm->nccl ? MARQ_OK : attach_mpi(comm, error);
}

static marq_status watch_nccl(Comm *comm, bool idle, double waited, Error *error) {
    bool pending = false;
    marq_status status = nccl_poll(comm->nccl, idle, &pending, error);
    if (status == MARQ_OK && pending && comm->nccl_timeout > 0 && waited > comm->nccl_timeout)
        status = FAILURE(error,
                         "rank %d waited %d s for a NCCL collective: another rank or the network "
                         "has stalled. " TIMEOUT_VARIABLE " sets this limit, in seconds",
                         comm->rank, comm->nccl_timeout);
    if (status != MARQ_OK) {
        comm->stalled = true;
        comm->stall = *error;
        comm_abandon(comm);
        ledger_begin_wait(comm); /* so that a watchdog sees any later call that the GPU blocks */
    }
    return status;
}

static marq_status watch_for_device(void *comm, double waited, Error *error) {
    return watch_nccl(comm, false, waited, error);
}

marq_status comm_attach(Comm *comm, Device *device, marq_reduce reduce, Error *error) {
    comm_detach(comm);
    comm->device = device;
    marq_status status = comm->size > 1 ? choose_transport(comm, reduce, error) : MARQ_OK;
    if (status != MARQ_OK)
        comm_detach(comm);
    device->watch = comm->nccl ? watch_for_device : NULL;
    device->watcher = comm;
    return status;
}

void comm_detach(Comm *comm) {
    if (comm->nccl)
        comm->device->watch = NULL;
    close_nccl(comm);
    free(comm->staging);
    comm->staging = NULL;
    comm->device = NULL;
    comm->shares_gpu = comm->stalled = false;
}

const char *comm_transport(const Comm *comm) {
    if (comm->size == 1)
        return "none";
    return comm->nccl ? "nccl" : "mpi";
}

bool comm_shares_gpu(const Comm *comm) {
    return comm->shares_gpu;
}

/* The first copy would wait for the device's work anyway, and that is not communication. */
static Activity begin_staging(Comm *comm) {
    comm_settle(comm);
    return ledger_communicate(comm);
}

/* The staged functions cut a message exactly as the host's do, so a job may mix CPUs and GPUs. A
 * failed device still takes part, so that no rank hangs before comm_wait reports it. */
static void staged_sum(Comm *comm, char *values, size_t bytes, bool single) {
    Activity before = begin_staging(comm);
    for (size_t done = 0; done < bytes; done += comm->piece_bytes) {
        size_t piece = comm_piece(comm, done, bytes);
        comm->device->download(comm->device, comm->staging, values + done, piece);
        comm_reduce_bytes(comm, comm->staging, piece, single, COMM_SUM);
        comm->device->upload(comm->device, values + done, comm->staging, piece);
    }
    ledger_turn(comm, before);
}

static void staged_broadcast(Comm *comm, char *data, size_t bytes) {
    Activity before = begin_staging(comm);
    for (size_t done = 0; done < bytes; done += comm->piece_bytes) {
        size_t piece = comm_piece(comm, done, bytes);
        if (comm->rank == 0)
            comm->device->download(comm->device, comm->staging, data + done, piece);
        comm_broadcast(comm, comm->staging, piece);
        if (comm->rank != 0)
            comm->device->upload(comm->device, data + done, comm->staging, piece);
    }
    ledger_turn(comm, before);
}

void comm_stream_sum(Comm *comm, void *values, int64_t count, bool single, void *stream) {
    size_t bytes = (size_t)count * comm_real_size(single);
    if (comm->nccl)
        nccl_sum(comm->nccl, values, (size_t)count, single, stream);
    else if (comm->staging)
        staged_sum(comm, values, bytes, single);
    else
        comm_reduce_bytes(comm, values, bytes, single, COMM_SUM);
}

bool comm_queues(const Comm *comm) {
    return comm->nccl != NULL;
}

void comm_replayed(Comm *comm) {
    if (!comm->nccl)
        return;
    nccl_expect(comm->nccl);
    ledger_lump(comm, ACTIVITY_COMMUNICATION);
}

void comm_device_sum(Comm *comm, double *values, int64_t count) {
    if (!comm->nccl) {
        comm_stream_sum(comm, values, count, false, NULL);
        return;
    }
    Activity before = ledger_communicate(comm);
    comm_stream_sum(comm, values, count, false, comm->device->stream);
    ledger_turn(comm, before);
}

void comm_device_broadcast(Comm *comm, void *data, size_t bytes) {
    if (comm->nccl) {
        Activity before = ledger_communicate(comm);
        nccl_broadcast(comm->nccl, data, bytes, comm->device->stream);
        ledger_turn(comm, before);
    } else if (comm->staging) {
        staged_broadcast(comm, data, bytes);
    } else {
        comm_broadcast(comm, data, bytes);
    }
}

/* Even the shortest sleep outlasts a small iteration, so spin until it adds only about 1%. */
static void back_off(double waited) {
    if (waited > 0.01)
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(waited / 200, 1e-3))}, NULL);
}

marq_status comm_wait(Comm *comm, Error *error) {
    if (comm->stalled)
        return FAILURE(error, "%s", comm->stall.message);
    for (double waited = 0, last = clock_seconds();;) {
        bool idle = false;
        TRY(comm->device->poll(comm->device, &idle, error));
        /* A longer gap between two polls means that the job was suspended. */
        double now = clock_seconds();
        waited += fmin(now - last, 1);
        last = now;
        if (comm->nccl)
            TRY(watch_nccl(comm, idle, waited, error));
        if (idle)
            return MARQ_OK;
        back_off(waited);
    }
}

void comm_settle(Comm *comm) {
    Error unused;
    comm_wait(comm, &unused);
}
