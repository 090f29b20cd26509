/* Ending a job whose ranks cannot agree. Many may meet the same failure at once, as when NCCL times
 * out, so they choose one to report it. No rank can count on an answer from any other. */
#include <unistd.h>

#include "core/clock.h"
#include "mpi/state.h"

/* Lower ranks claim first, so that few claims are sent in a large job. */
static const double HEAD_START_SECONDS = 0.002;
static const double CLAIM_SECONDS = 0.5; /* for a claim to arrive */
enum { REPORT_SECONDS = 5 };

void comm_abandon(Comm *comm) {
    comm->abandoned = comm->size > 1;
    if (comm->abandoned && comm->job)
        comm->job->abandoned = true;
    if (comm->abandoned && comm->device)
        comm->device->forsaken = !comm->device->is_host;
}

bool comm_abandoned(const Comm *comm) {
    return comm->abandoned;
}

/* Whether a rank lower than `below` claims the report within `seconds`. */
static bool hears_claim(const Comm *comm, int below, double seconds) {
    for (double since = clock_seconds(); clock_seconds() - since < seconds; comm_doze(since)) {
        MPI_Status claim;
        int arrived = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, comm->distress, &arrived, &claim);
        if (!arrived)
            continue;
        MPI_Recv(NULL, 0, MPI_BYTE, claim.MPI_SOURCE, 0, comm->distress, MPI_STATUS_IGNORE);
        if (claim.MPI_SOURCE < below)
            return true;
    }
    return false;
}

static void send_claims(const Comm *comm) {
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            continue;
        MPI_Request claim;
        MPI_Isend(NULL, 0, MPI_BYTE, rank, 0, comm->distress, &claim);
        MPI_Request_free(&claim);
    }
}

static bool wins_report(const Comm *comm) {
    if (hears_claim(comm, comm->size, HEAD_START_SECONDS * (comm->rank + 5)))
        return false;
    send_claims(comm);
    return !hears_claim(comm, comm->rank, CLAIM_SECONDS);
}

bool comm_reports(Comm *comm) {
    if (!comm->abandoned)
        return comm->rank == 0;
    if (comm->voice == UNDECIDED)
        comm->voice = wins_report(comm) ? SPEAKS : YIELDS;
    return comm->voice == SPEAKS;
}

void comm_abort(const Comm *comm) {
    if (comm->voice == YIELDS)
        sleep(REPORT_SECONDS);
    MPI_Abort(comm->world, MARQ_FAILED);
}
