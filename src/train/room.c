#include "train/room.h"

#include "kernels/cpu/machine.h"

/* The share of free memory that plans may count on. */
static const double USABLE_MEMORY = 0.9;

double room_on_host(const Comm *comm) {
    return USABLE_MEMORY * available_memory() / comm_local_size(comm);
}

double room_on_device(const Comm *comm, const Backend *backend) {
    bool shared = backend->device.is_host || comm_shares_gpu(comm);
    return USABLE_MEMORY * backend->memory / (shared ? comm_local_size(comm) : 1);
}

double room_allowed(double memory) {
    return memory > 0 ? memory : INFINITY;
}

/* On the host, rows beyond half of the limit are paged. */
double room_beside_rows(double memory, double row_bytes, const Device *device) {
    double limit = room_allowed(memory);
    double left = limit - (row_bytes > FEW_ROW_BYTES ? row_bytes : 0);
    return device->is_host ? fmax(left, limit / 2) : left;
}
