/* The bytes that a rank's plans may count on, for networks and for maps. Nothing is collective. */
#ifndef MARQ_TRAIN_ROOM_H
#define MARQ_TRAIN_ROOM_H

#include "kernels/backend.h"
#include "mpi/comm.h"

/* Its share of what the host has free now. */
double room_on_host(const Comm *comm);
/* Its share of what the device had free when it was opened. */
double room_on_device(const Comm *comm, const Backend *backend);

/* The value of --memory, of which 0 is no limit. */
double room_allowed(double memory);
/* What that leaves beside rows that are in the device's memory. */
double room_beside_rows(double memory, double row_bytes, const Device *device);

#endif
