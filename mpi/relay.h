/* Results on their way to rank 0, which alone writes them. */
#ifndef MARQ_MPI_RELAY_H
#define MARQ_MPI_RELAY_H

#include "mpi/comm.h"

/* Rank 0's `data` and `size` become those of rank `from`, so it needs the room. Only those two
 * ranks take part, and for any other this does nothing. */
void relay_to_first(Comm *comm, int from, void *data, size_t *size);

#endif
