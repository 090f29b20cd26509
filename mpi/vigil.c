#include "mpi/vigil.h"

#include "core/clock.h"
#include "mpi/state.h"

static const double PAUSE_SECONDS = 0.05;

void vigil_open(Comm *job, bool (*attend)(void *user), void *user) {
    job->vigil = (Vigil){attend, user, .call = MPI_REQUEST_NULL};
    if (job->size == 1)
        return;
    ledger_begin_wait(job);
    MPI_Comm_dup(job->world, &job->vigil.ranks);
    ledger_end_wait(job);
}

/* Returns whether a call has just been answered by all. */
static bool call_the_roll(Comm *job, bool works) {
    Vigil *vigil = &job->vigil;
    if (vigil->call == MPI_REQUEST_NULL) {
        if (works && !vigil->stops && clock_seconds() < vigil->next)
            return false;
        vigil->any[ANY_STOPS] = vigil->stops;
        vigil->any[ANY_WORKS] = works;
        MPI_Iallreduce(MPI_IN_PLACE, vigil->any, ANY_COUNT, MPI_INT, MPI_MAX, vigil->ranks,
                       &vigil->call);
    }
    int answered = 0;
    MPI_Test(&vigil->call, &answered, MPI_STATUS_IGNORE);
    if (!answered)
        return false;
    vigil->stops |= vigil->any[ANY_STOPS] != 0;
    vigil->next = clock_seconds() + PAUSE_SECONDS;
    if (ledger_wait_number(job) != 0)
        ledger_begin_wait(job);
    return true;
}

bool vigil_poll(Comm *job, bool wanted) {
    job->vigil.stops |= wanted;
    if (job->size > 1 && !job->abandoned)
        call_the_roll(job, true);
    return job->vigil.stops;
}

static bool all_are_idle(void *user) {
    Comm *job = user;
    return call_the_roll(job, false) && !job->vigil.any[ANY_WORKS];
}

void vigil_close(Comm *job) {
    Vigil *vigil = &job->vigil;
    bool open = vigil->attend != NULL;
    vigil->attend = NULL;
    if (!open || job->size == 1 || job->abandoned)
        return;
    comm_await(job, all_are_idle, job);
    MPI_Comm_free(&vigil->ranks);
}
