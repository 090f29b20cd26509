/* An alarm that any rank can raise while all are deep in a long computation, and so cannot meet in
 * a collective. No queue may be open on the same Comm. */
#ifndef MARQ_MPI_HALT_H
#define MARQ_MPI_HALT_H

#include "mpi/comm.h"

/* Starts as {comm}. */
typedef struct {
    Comm *comm;
    bool raised; /* by this rank */
    int heard;   /* from so many others */
} Halt;

/* Not collective, and does not wait. Raises the alarm if `wanted`, and returns whether any rank is
 * known to have. */
bool halt_poll(Halt *halt, bool wanted);

/* Collective. Returns whether any rank has raised the alarm, which is then as new. */
bool halt_settle(Halt *halt);

#endif
