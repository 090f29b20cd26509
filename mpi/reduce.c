/* Sums, minima and maxima that give every rank the same bits, or else ranks would decide
 * differently. MPI_Allreduce does not promise that, and MPI_Reduce with MPI_Bcast takes twice the
 * steps and sends all of the data at each. Here ranks pair off in log2(size) steps. */
#include <string.h>

#include "mpi/state.h"

enum { REDUCE_TAG = 1001 };
/* Up to this many bytes, a second message costs more than halving the first saves. */
enum { SHORT_BYTES = 4000 };

typedef struct {
    const Comm *comm;
    int team; /* the ranks that pair off: the largest power of two */
    MPI_Datatype type;
    MPI_Op operation;
    size_t size; /* of a value */
} Reduction;

typedef struct {
    char *values;
    int count;
} Span;

static void swap(const Reduction *r, int partner, Span given, char *taken, int count) {
    MPI_Sendrecv(given.values, given.count, r->type, partner, REDUCE_TAG, taken, count, r->type,
                 partner, REDUCE_TAG, r->comm->world, MPI_STATUS_IGNORE);
}

static void take_in(const Reduction *r, Span span) {
    MPI_Reduce_local(r->comm->inbox, span.values, span.count, r->type, r->operation);
}

/* Both partners work out all of it, with the operands in one order for the sake of NaN and -0. */
static void pair_whole(const Reduction *r, Span span, int bit) {
    char *inbox = r->comm->inbox;
    swap(r, r->comm->rank ^ bit, span, inbox, span.count);
    if (r->comm->rank & bit) {
        take_in(r, span);
        return;
    }
    MPI_Reduce_local(span.values, inbox, span.count, r->type, r->operation);
    memcpy(span.values, inbox, span.count * r->size);
}

/* Each partner takes half of a long span through the later steps, and then they trade results. */
static void pair_off(const Reduction *r, Span span, int bit) { /* NOLINT(misc-no-recursion) */
    if (bit == r->team)
        return;
    if (span.count * r->size <= SHORT_BYTES) {
        pair_whole(r, span, bit);
        pair_off(r, span, 2 * bit);
        return;
    }
    int partner = r->comm->rank ^ bit, half = span.count / 2;
    Span halves[] = {{span.values, half}, {span.values + half * r->size, span.count - half}};
    Span mine = halves[partner < r->comm->rank], theirs = halves[partner > r->comm->rank];
    swap(r, partner, theirs, r->comm->inbox, mine.count);
    take_in(r, mine);
    pair_off(r, mine, 2 * bit);
    swap(r, partner, mine, theirs.values, theirs.count);
}

/* A rank beyond the team is represented by one within it. */
static void reduce_piece(const Reduction *r, Span span) {
    const Comm *comm = r->comm;
    int twin = comm->rank ^ r->team;
    if (twin < comm->rank) {
        MPI_Send(span.values, span.count, r->type, twin, REDUCE_TAG, comm->world);
        MPI_Recv(span.values, span.count, r->type, twin, REDUCE_TAG, comm->world,
                 MPI_STATUS_IGNORE);
        return;
    }
    if (twin < comm->size) {
        MPI_Recv(comm->inbox, span.count, r->type, twin, REDUCE_TAG, comm->world,
                 MPI_STATUS_IGNORE);
        take_in(r, span);
    }
    pair_off(r, span, 1);
    if (twin < comm->size)
        MPI_Send(span.values, span.count, r->type, twin, REDUCE_TAG, comm->world);
}

void comm_reduce_bytes(Comm *comm, char *values, size_t bytes, bool single,
                       CommOperation operation) {
    if (comm->size == 1)
        return;
    const MPI_Op operations[] = {[COMM_SUM] = MPI_SUM, [COMM_MIN] = MPI_MIN, [COMM_MAX] = MPI_MAX};
    Reduction reduction = {comm, 1, single ? MPI_FLOAT : MPI_DOUBLE, operations[operation],
                           comm_real_size(single)};
    while (2 * reduction.team <= comm->size)
        reduction.team *= 2;
    Activity before = ledger_meet(comm);
    for (size_t done = 0; done < bytes; done += comm->piece_bytes)
        reduce_piece(&reduction,
                     (Span){values + done, (int)(comm_piece(comm, done, bytes) / reduction.size)});
    ledger_part(comm, before);
}

void comm_reduce(Comm *comm, double *values, int64_t count, CommOperation operation) {
    comm_reduce_bytes(comm, (char *)values, (size_t)count * sizeof *values, false, operation);
}
