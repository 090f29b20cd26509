#include "mpi/halt.h"

#include "mpi/state.h"

enum { HALT_TAG = 1000 };

/* Straight to each, since a rank that waits in a collective could pass nothing on. Empty messages
 * are buffered, so this does not wait for the receivers. */
static void raise_alarm(Halt *halt) {
    const Comm *comm = halt->comm;
    halt->raised = true;
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            MPI_Send(NULL, 0, MPI_BYTE, rank, HALT_TAG, comm->world);
}

static void hear(Halt *halt) {
    MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, HALT_TAG, halt->comm->world, MPI_STATUS_IGNORE);
    halt->heard++;
}

/* A probe that finds nothing moves mail in, for the next one to find. */
static bool has_mail(const Comm *comm) {
    int arrived = 0;
    for (int probe = 0; probe < 2 && !arrived && comm->size > 1; probe++)
        MPI_Iprobe(MPI_ANY_SOURCE, HALT_TAG, comm->world, &arrived, MPI_STATUS_IGNORE);
    return arrived;
}

bool halt_poll(Halt *halt, bool wanted) {
    if (halt->raised || halt->heard > 0)
        return true;
    if (has_mail(halt->comm))
        hear(halt);
    else if (wanted)
        raise_alarm(halt);
    return halt->raised || halt->heard > 0;
}

bool halt_settle(Halt *halt) {
    double raisers = halt->raised;
    comm_reduce(halt->comm, &raisers, 1, COMM_SUM);
    while (halt->heard + halt->raised < raisers)
        hear(halt);
    *halt = (Halt){.comm = halt->comm};
    return raisers > 0;
}
