/* The memory that a back end computes in, as code that is not a back end sees it. */
#ifndef MARQ_CORE_DEVICE_H
#define MARQ_CORE_DEVICE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "core/status.h"

/* Work is queued in order. A failure is sticky: later work is skipped, and `poll` reports it. */
typedef struct Device Device;
struct Device {
    bool is_host;  /* its pointers are host pointers, and its work is done when a call returns */
    char name[96]; /* for people: "NVIDIA H100 80GB HBM3" */
    char uuid[16]; /* of a GPU */
    void *stream;  /* a GPU's cudaStream_t */

    /* Zeroed memory that lives as long as the back end. NULL is a failure like any other. */
    void *(*allocate)(Device *, size_t bytes);
    /* Both wait for earlier work and for the copy. */
    void (*upload)(Device *, void *to, const void *host, size_t bytes);
    void (*download)(Device *, void *host, const void *from, size_t bytes);
    /* Does not wait. Sets whether all queued work is done. */
    marq_status (*poll)(Device *, bool *idle, Error *);

    /* A GPU's only. `release` frees all that was allocated after `mark` gave that number. */
    int (*mark)(Device *);
    void (*release)(Device *, int mark);
    void (*clear)(Device *, void *memory, size_t bytes);

    /* A GPU's only, for rows that stream through BAYS places in turn. `claim` waits until the work
     * that was queued for the next bay is done, and returns its number; the `first` of a pass waits
     * for all work. `send` then copies beside the other bays' work, and later work waits for it.
     * Host memory that is sent from may change once its bay is claimed again. */
    int (*claim)(Device *, bool first);
    void (*send)(Device *, void *to, const void *host, size_t bytes);
    /* Pins host memory until `release`, so that it is sent at the link's full rate, and kernels can
     * read it where it is. It is no failure if that cannot be done. */
    bool (*lock)(Device *, const void *host, size_t bytes);

    /* Set by whoever runs the work, or NULL. The thread that calls an operation asks it every few
     * tens of milliseconds. While it is true, long operations end early, with rubbish as results.
     */
    bool (*gives_up)(void *patron);
    void *patron;
    /* Set by the communicator, or NULL. A wait in `claim` asks it whether to go on. */
    marq_status (*watch)(void *watcher, double seconds, Error *);
    void *watcher;
    /* Set by the communicator of a GPU, when the job is about to abort. Nothing of the GPU's may
     * then be closed or freed, since that would wait for collectives that never end. */
    bool forsaken;
};

enum { BAYS = 3 };

static inline bool device_gives_up(const Device *device) {
    return device->gives_up && device->gives_up(device->patron);
}

static inline void device_release(Device *device, int mark) {
    if (device->release && !device->forsaken)
        device->release(device, mark);
}

/* Whether the device has failed so far. It does not wait. */
static inline marq_status device_status(Device *device, Error *error) {
    bool idle = false;
    return device->poll(device, &idle, error);
}

/* Hands out a device's memory, or with no device only counts it. Planning and allocating then
 * share their code, and cannot disagree. */
typedef struct {
    Device *device;
    double bytes;
    char *slab; /* zeroed memory to hand out in pieces, or NULL to allocate each */
} Supply;

static inline void *supply_take(Supply *supply, int64_t count, size_t size) {
    const double alignment = 256;
    void *piece = supply->slab ? supply->slab + (size_t)supply->bytes : NULL;
    supply->bytes += alignment * ceil((double)count * (double)size / alignment);
    if (piece || !supply->device)
        return piece;
    return supply->device->allocate(supply->device, (size_t)count * size);
}

static inline double *supply_vector(Supply *supply, int64_t count) {
    return (double *)supply_take(supply, count, sizeof(double));
}

/* Of the GPUs that a rank can see, the one that it takes. */
static inline int gpu_of_rank(int local_rank, int visible) {
    return local_rank % visible;
}

#endif
