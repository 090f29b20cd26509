/* Copies from the host that run beside the kernels. See Device.claim. */
#include <sched.h>

#include "core/clock.h"
#include "kernels/cuda/gpu.cuh"

/* CUDA's own wait would not notice a collective that never ends. */
static void await(Gpu *gpu, cudaEvent_t event) {
    const Device *device = &gpu->backend.device;
    double start = clock_seconds();
    while (gpu->status == MARQ_OK) {
        cudaError_t result = cudaEventQuery(event);
        if (result != cudaErrorNotReady) {
            check(gpu, result);
            return;
        }
        if (device->watch)
            gpu->status = device->watch(device->watcher, clock_seconds() - start, &gpu->error);
        sched_yield();
    }
}

static int claim(Device *device, bool first) {
    Gpu *gpu = (Gpu *)device;
    int last = gpu->bay;
    gpu->bay = (last + 1) % BAYS;
    if (check(gpu, cudaEventRecord(gpu->worked[last], gpu->stream)))
        await(gpu, gpu->worked[first ? last : gpu->bay]);
    return gpu->bay;
}

void follow_sender(Gpu *gpu) {
    if (check(gpu, cudaEventRecord(gpu->sent, gpu->sender)))
        check(gpu, cudaStreamWaitEvent(gpu->stream, gpu->sent));
}

static void send(Device *device, void *to, const void *host, size_t bytes) {
    Gpu *gpu = (Gpu *)device;
    if (gpu->status == MARQ_OK &&
        check(gpu, cudaMemcpyAsync(to, host, bytes, cudaMemcpyHostToDevice, gpu->sender)))
        follow_sender(gpu);
}

void offer_bays(Gpu *gpu) {
    check(gpu, cudaStreamCreateWithFlags(&gpu->sender, cudaStreamNonBlocking));
    check(gpu, cudaEventCreateWithFlags(&gpu->sent, cudaEventDisableTiming));
    for (cudaEvent_t &event : gpu->worked)
        check(gpu, cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    gpu->backend.device.claim = claim;
    gpu->backend.device.send = send;
}

void close_bays(Gpu *gpu) {
    for (cudaEvent_t event : gpu->worked)
        if (event)
            cudaEventDestroy(event);
    if (gpu->sent)
        cudaEventDestroy(gpu->sent);
    if (gpu->sender)
        cudaStreamDestroy(gpu->sender);
}
