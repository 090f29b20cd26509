/* Collectives on host memory, but for those of reduce.c. */
#include <math.h>
#include <string.h>

#include "core/clock.h"
#include "mpi/state.h"

enum { STRAGGLER_SECONDS = 5 };
static const double LONGEST_DOZE_SECONDS = 0.001;

marq_status comm_agree(Comm *comm, marq_status status, Error *error) {
    if (comm->size == 1 || comm->abandoned)
        return status;
    struct {
        int rank, status;
    } first = {status == MARQ_OK ? comm->size : comm->rank, (int)status};
    Activity before = ledger_meet(comm);
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_2INT, MPI_MINLOC, comm->world);
    if (first.rank < comm->size)
        MPI_Bcast(error->message, sizeof error->message, MPI_CHAR, first.rank, comm->world);
    ledger_part(comm, before);
    return (marq_status)first.status;
}

marq_status comm_agree_or_abandon(Comm *comm, marq_status status, Error *error) {
    MPI_Request barrier;
    MPI_Ibarrier(comm->world, &barrier);
    double deadline = clock_seconds() + STRAGGLER_SECONDS;
    int arrived = 0;
    while (!arrived && (status == MARQ_OK || clock_seconds() < deadline))
        MPI_Test(&barrier, &arrived, MPI_STATUS_IGNORE);
    if (!arrived)
        comm_abandon(comm);
    return comm_agree(comm, status, error);
}

void comm_doze(double since) {
    double seconds = fmin((clock_seconds() - since) / 8, LONGEST_DOZE_SECONDS);
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, NULL);
}

void comm_await(Comm *comm, bool (*is_over)(void *user), void *user) {
    const Vigil *vigil = &job_of(comm)->vigil;
    ledger_begin_wait(comm);
    for (double since = clock_seconds(); !is_over(user); comm_doze(since))
        if (vigil->attend)
            vigil->attend(vigil->user);
    ledger_end_wait(comm);
}

static bool has_ended(void *request) {
    int ended = 0;
    MPI_Test(request, &ended, MPI_STATUS_IGNORE);
    return ended;
}

void comm_rest(Comm *comm) {
    if (comm->size == 1 || comm->abandoned)
        return;
    Activity before = ledger_communicate(comm);
    MPI_Request barrier;
    MPI_Ibarrier(comm->world, &barrier);
    comm_await(comm, has_ended, &barrier);
    ledger_turn(comm, before);
}

static void broadcast_from(Comm *comm, int root, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes; done += comm->piece_bytes)
        MPI_Bcast((char *)data + done, (int)comm_piece(comm, done, bytes), MPI_BYTE, root,
                  comm->world);
}

void comm_broadcast(Comm *comm, void *data, size_t bytes) {
    if (comm->size == 1)
        return;
    Activity before = ledger_meet(comm);
    broadcast_from(comm, 0, data, bytes);
    ledger_part(comm, before);
}

void comm_offsets(Comm *comm, int64_t count, int64_t *before, int64_t *total) {
    int64_t through = count;
    *total = count;
    if (comm->size > 1) {
        ledger_begin_wait(comm);
        MPI_Scan(&count, &through, 1, MPI_INT64_T, MPI_SUM, comm->world);
        MPI_Allreduce(&count, total, 1, MPI_INT64_T, MPI_SUM, comm->world);
        ledger_end_wait(comm);
    }
    *before = through - count;
}

/* A broadcast from each rank in turn, for more bytes than MPI_Allgatherv's offsets can count. */
static void gather_in_turn(Comm *comm, const void *mine, size_t bytes, char *next) {
    for (int rank = 0; rank < comm->size; rank++) {
        size_t share = bytes;
        broadcast_from(comm, rank, &share, sizeof share);
        if (rank == comm->rank && share > 0)
            memcpy(next, mine, share);
        broadcast_from(comm, rank, next, share);
        next += share;
    }
}

static void gather_at_once(Comm *comm, const void *mine, int bytes, void *all) {
    int *shares = comm->shares, *starts = shares + comm->size;
    MPI_Allgather(&bytes, 1, MPI_INT, shares, 1, MPI_INT, comm->world);
    for (int rank = 0; rank < comm->size; rank++)
        starts[rank] = rank ? starts[rank - 1] + shares[rank - 1] : 0;
    MPI_Allgatherv(mine, bytes, MPI_BYTE, all, shares, starts, MPI_BYTE, comm->world);
}

void comm_gather(Comm *comm, const void *mine, size_t bytes, void *all) {
    int64_t before = 0, total = 0;
    comm_offsets(comm, (int64_t)bytes, &before, &total);
    if (total == 0)
        return;
    ledger_begin_wait(comm);
    if (comm->size == 1)
        memcpy(all, mine, bytes);
    else if (total <= (int64_t)comm->piece_bytes * comm->size && total <= INT32_MAX)
        gather_at_once(comm, mine, (int)bytes, all);
    else
        gather_in_turn(comm, mine, bytes, all);
    ledger_end_wait(comm);
}
