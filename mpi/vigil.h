/* A roll call that goes on in the background while ranks do unlike work, and so cannot meet in a
 * collective. It spreads any rank's wish to stop, and shows a rank that sleeps in a wait that all
 * the others are alive. Use it from one thread at a time. */
#ifndef MARQ_MPI_VIGIL_H
#define MARQ_MPI_VIGIL_H

#include "mpi/comm.h"

/* Collective in a job. Until it is closed, a rank that sleeps in a wait keeps calling `attend`,
 * which must call vigil_poll. */
void vigil_open(Comm *job, bool (*attend)(void *user), void *user);
/* Collective, unless the job is abandoned. Does nothing if none is open. */
void vigil_close(Comm *job);

/* Not collective, and does not wait. Call it often. Returns whether any rank is known to have
 * `wanted` to stop since the vigil was opened. */
bool vigil_poll(Comm *job, bool wanted);

#endif
