/* Opening a GPU, and the Device that the rest of marq sees. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/map.cuh"
#include "kernels/cuda/set.cuh"

bool note_failure(Gpu *gpu, bool failed, const char *library, const char *cause) {
    if (failed && gpu->status == MARQ_OK)
        gpu->status = FAILURE(&gpu->error, "%s: %s", library, cause);
    return gpu->status == MARQ_OK;
}

bool check(Gpu *gpu, cudaError_t result) {
    return note_failure(gpu, result != cudaSuccess, "CUDA", cudaGetErrorString(result));
}

bool check_host_memory(Gpu *gpu, const void *allocated) {
    return note_failure(gpu, !allocated, "the host", "out of memory");
}

marq_status gpu_status(const Gpu *gpu, Error *error) {
    if (gpu->status != MARQ_OK)
        *error = gpu->error;
    return gpu->status;
}

static void clear(Device *device, void *memory, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    if (gpu->status == MARQ_OK)
        check(gpu, cudaMemsetAsync(memory, 0, bytes, gpu->stream));
}

struct Allocation {
    void *memory;
    bool locked; /* it is the host's */
};

static bool make_room(Gpu *gpu) {
    auto *list =
        (Allocation *)realloc(gpu->allocations, (gpu->allocation_count + 1) * sizeof(Allocation));
    gpu->allocations = list ? list : gpu->allocations;
    return check_host_memory(gpu, list);
}

static bool lock(Device *device, const void *host, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    void *memory = (void *)host, *seen = nullptr;
    if (!make_room(gpu) || cudaHostRegister(memory, bytes, cudaHostRegisterMapped) != cudaSuccess)
        return false;
    gpu->allocations[gpu->allocation_count++] = Allocation{memory, true};
    return cudaHostGetDevicePointer(&seen, memory, 0) == cudaSuccess && seen == memory;
}

static void *allocate(Device *device, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    if (!make_room(gpu))
        return nullptr;
    void *memory = nullptr;
    cudaError_t result = cudaMalloc(&memory, bytes ? bytes : 1);
    if (result == cudaErrorMemoryAllocation)
        gpu->status = FAILURE(&gpu->error, "the GPU is out of memory: could not allocate %.0f MB",
                              (double)bytes / 1e6);
    if (!check(gpu, result))
        return nullptr;
    gpu->allocations[gpu->allocation_count++] = Allocation{memory, false};
    clear(device, memory, bytes);
    return memory;
}

static int mark(Device *device) {
    return ((Gpu *)device)->allocation_count;
}

static void release(Device *device, int keep) {
    Gpu *gpu = (Gpu *)device;
    while (gpu->allocation_count > keep) {
        Allocation last = gpu->allocations[--gpu->allocation_count];
        if (last.locked)
            check(gpu, cudaStreamSynchronize(gpu->stream));
        check(gpu, last.locked ? cudaHostUnregister(last.memory) : cudaFree(last.memory));
    }
}

static void copy(Device *device, void *to, const void *from, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    if (gpu->status == MARQ_OK && bytes > 0 &&
        check(gpu, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, gpu->stream)))
        check(gpu, cudaStreamSynchronize(gpu->stream));
}

static marq_status poll(Device *device, bool *idle, Error *error) {
    Gpu *gpu = (Gpu *)device;
    cudaError_t result = cudaStreamQuery(gpu->stream);
    *idle = result != cudaErrorNotReady;
    if (*idle)
        check(gpu, result);
    return gpu_status(gpu, error);
}

static void close_gpu(Backend *backend) {
    Gpu *gpu = (Gpu *)backend;
    release(&backend->device, 0);
    close_libraries(gpu);
    close_bays(gpu);
    if (gpu->stream)
        cudaStreamDestroy(gpu->stream);
    /* A thread with no device reports 0 too, and setting that would start a context on it. */
    if (gpu->callers_device != 0)
        cudaSetDevice(gpu->callers_device);
    free(gpu->allocations);
    free(gpu);
}

/* The typical rates, scaled by the card's float64 units: a 9.0 multiprocessor's are 1. */
static Rates rates_of(const cudaDeviceProp *card, int single_to_double) {
    double units = single_to_double > 4 ? 1.0 / 64 : card->major >= 9 ? 1 : 0.4;
    double scale = units * card->multiProcessorCount / 132;
    Rates rates = gpu_typical_rates();
    rates.matrix_rate *= scale;
    rates.factor_rate *= scale;
    rates.pass_rate *= scale;
    rates.activation_rate *= scale;
    double singles = (card->major >= 9 ? 1 : 0.4) * card->multiProcessorCount / 132;
    for (int precision = 0; precision <= MARQ_BFLOAT16; precision++)
        rates.dense_rates[precision] *= precision == MARQ_FLOAT64 ? scale : singles;
    return rates;
}

static __global__ void empty_kernel() {}

/* A test may set it, to get the plans of a card with less. */
#ifndef MOST_SHARED_BYTES
#define MOST_SHARED_BYTES INT64_MAX
#endif

static void find_features(Gpu *gpu, const cudaDeviceProp *card) {
    int driver = 0;
    check(gpu, cudaDriverGetVersion(&driver));
    gpu->capability = 10 * card->major + card->minor;
    gpu->architecture = load_kernel(gpu, empty_kernel).ptxVersion;
    /* Graphs can hold overlapped launches from CUDA 12.3. */
    gpu->overlaps_launches = gpu->architecture >= 90 && smaller(driver, CUDART_VERSION) >= 12030;
    gpu->processors = card->multiProcessorCount;
    gpu->block_shared = smaller((int64_t)card->sharedMemPerBlockOptin, MOST_SHARED_BYTES);
    gpu->processor_shared = smaller((int64_t)card->sharedMemPerMultiprocessor, MOST_SHARED_BYTES);
}

static void describe(Gpu *gpu, int ordinal) {
    cudaDeviceProp card = {};
    int single_to_double = 0;
    size_t available = 0;
    size_t total = 0;
    check(gpu, cudaGetDeviceProperties(&card, ordinal));
    check(gpu, cudaDeviceGetAttribute(&single_to_double,
                                      cudaDevAttrSingleToDoublePrecisionPerfRatio, ordinal));
    check(gpu, cudaMemGetInfo(&available, &total));
    find_features(gpu, &card);
    gpu->backend.rates = rates_of(&card, single_to_double);
    gpu->backend.memory = (double)available;

    Device *device = &gpu->backend.device;
    (void)snprintf(device->name, sizeof device->name, "%.95s", card.name);
    memcpy(device->uuid, card.uuid.bytes, sizeof device->uuid);
    device->stream = gpu->stream;
    device->allocate = allocate;
    device->upload = copy;
    device->download = copy;
    device->poll = poll;
    device->mark = mark;
    device->release = release;
    device->clear = clear;
    device->lock = lock;
}

extern "C" MARQ_API marq_status marq_cuda_open(const char *version, int local_rank,
                                               Backend **backend, Error *error) {
    if (strcmp(version, MARQ_VERSION) != 0)
        return FAILURE(error, "the CUDA back end is from marq %s, not %s", MARQ_VERSION, version);
    int count = 0;
    cudaError_t result = cudaGetDeviceCount(&count);
    if (result != cudaSuccess)
        return FAILURE(error, "CUDA finds no usable GPU (%s)", cudaGetErrorString(result));
    Gpu *gpu = (Gpu *)calloc(1, sizeof *gpu);
    if (!gpu)
        return FAILURE(error, "out of memory");
    cudaGetDevice(&gpu->callers_device);
    if (check(gpu, cudaSetDevice(gpu_of_rank(local_rank, count))) &&
        check(gpu, cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking))) {
        describe(gpu, gpu_of_rank(local_rank, count));
        offer_bays(gpu);
        offer_sets(gpu);
        offer_engines(gpu);
        gpu->backend.maps = gpu_maps();
    }
    gpu->backend.close = close_gpu;
    marq_status status = gpu_status(gpu, error);
    if (status == MARQ_OK)
        *backend = &gpu->backend;
    else
        close_gpu(&gpu->backend);
    return status;
}
