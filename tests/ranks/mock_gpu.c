/* Stands in for libmarq-cuda.so: the CPU back end, claiming to be a GPU. It lets the command's
 * tests run the code around a GPU, not CUDA. Once there is a file fault-N, it names what goes wrong
 * with GPU N: "full", "lost", "stall", or a step of mock_nccl.c. MOCK_GPUS has a digit for each GPU
 * that the rank sees, by default 0123456789. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/backend.h"

static Backend cpu;
static int ordinal;
static char fault[32];

static bool suffers(const char *name) {
    char path[32];
    (void)snprintf(path, sizeof path, "fault-%d", ordinal);
    FILE *file = *fault ? NULL : fopen(path, "re");
    if (file && fgets(fault, sizeof fault, file))
        setenv("MOCK_NCCL_FAULT", fault, 1);
    if (file)
        (void)fclose(file);
    return strcmp(fault, name) == 0;
}

static bool refused;
/* The stream is this flag, which mock_nccl.c sets. Only a collective can stall, because a rank that
 * stalled before one would block the others' hosts, which the real NCCL does not. */
static bool has_collective;

static void *allocate(Device *device, size_t bytes) {
    refused |= suffers("full");
    return refused ? NULL : cpu.device.allocate(device, bytes);
}

static marq_status poll(Device *device, bool *idle, Error *error) {
    TRY(cpu.device.poll(device, idle, error));
    has_collective &= suffers("stall");
    *idle = !has_collective;
    if (refused)
        return FAILURE(error, "the GPU is out of memory");
    return suffers("lost") ? FAILURE(error, "the GPU fell off the bus") : MARQ_OK;
}

/* Like a GPU's, they do nothing after a failure. */
static void copy(Device *device, void *to, const void *from, size_t bytes) {
    if (!refused)
        cpu.device.upload(device, to, from, bytes);
}

static void clear(Device *device, void *memory, size_t bytes) {
    (void)device;
    if (!refused)
        memset(memory, 0, bytes);
}

static int mark(Device *device) {
    (void)device;
    return 0;
}

/* Like CUDA's, these three wait for the stream. */
static void release(Device *device, int kept) {
    (void)device, (void)kept;
    while (has_collective && suffers("stall"))
        pause();
}

static void close_set(FitSet *set) {
    release(NULL, 0);
    cpu.close_set(set);
}

static void close_gpu(Backend *backend) {
    release(NULL, 0);
    cpu.close(backend);
}

MARQ_API marq_status marq_cuda_open(const char *version, int local_rank, Backend **backend,
                                    Error *error) {
    (void)version;
    TRY(cpu_open(1, backend, error));
    Device *device = &(*backend)->device;
    cpu = **backend;
    (*backend)->close_set = close_set;
    (*backend)->close = close_gpu;
    const char *seen = getenv("MOCK_GPUS");
    seen = seen ? seen : "0123456789";
    ordinal = seen[gpu_of_rank(local_rank, (int)strlen(seen))] - '0';
    *device = (Device){.name = "Mock GPU",
                       .uuid = {(char)(1 + ordinal)},
                       .stream = &has_collective,
                       .allocate = allocate,
                       .upload = copy,
                       .download = copy,
                       .poll = poll,
                       .mark = mark,
                       .release = release,
                       .clear = clear};
    return MARQ_OK;
}
