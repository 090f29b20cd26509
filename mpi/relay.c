#include "mpi/relay.h"

#include "mpi/state.h"

enum { RELAY_TAG = 4000 };

static void pass_bytes(Comm *comm, int from, char *data, size_t bytes) {
    for (size_t done = 0; done < bytes; done += comm->piece_bytes) {
        int length = (int)comm_piece(comm, done, bytes);
        if (comm->rank == from)
            MPI_Send(data + done, length, MPI_BYTE, 0, RELAY_TAG, comm->world);
        else
            MPI_Recv(data + done, length, MPI_BYTE, from, RELAY_TAG, comm->world,
                     MPI_STATUS_IGNORE);
    }
}

void relay_to_first(Comm *comm, int from, void *data, size_t *size) {
    if (from == 0 || (comm->rank != 0 && comm->rank != from))
        return;
    ledger_begin_wait(comm);
    pass_bytes(comm, from, (char *)size, sizeof *size);
    pass_bytes(comm, from, data, *size);
    ledger_end_wait(comm);
}
