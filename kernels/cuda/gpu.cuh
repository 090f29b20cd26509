/* One GPU: its stream, its memory and its first failure. */
#ifndef MARQ_CUDA_GPU_CUH
#define MARQ_CUDA_GPU_CUH

#include <cuda_runtime.h>

#include "kernels/backend.h"

struct Gpu {
    Backend backend; /* first, so that a Backend or its Device is also the Gpu */
    cudaStream_t stream;
    int callers_device; /* the thread's current one before this was opened */
    int processors;
    int capability;                        /* 90 for compute capability 9.0 */
    int architecture;                      /* the one that the running code was built for */
    size_t block_shared, processor_shared; /* bytes of shared memory */
    bool overlaps_launches;                /* see follow_previous_kernel */

    marq_status status;
    Error error;

    struct Allocation *allocations;
    int allocation_count;

    /* See Device.claim. */
    cudaStream_t sender;
    cudaEvent_t sent, worked[BAYS];
    int bay;

    /* See libraries.cuh. */
    struct cublasContext *blas;
    struct cusolverDnContext *solver;
    struct cusolverDnParams *solver_options;
};

/* Each keeps the first failure, and returns whether there has been none. */
bool check(Gpu *gpu, cudaError_t result);
bool note_failure(Gpu *gpu, bool failed, const char *library, const char *cause);
bool check_host_memory(Gpu *gpu, const void *allocated);
marq_status gpu_status(const Gpu *gpu, Error *error);

/* Fill in Device.claim and `send`, and free what those need. */
void offer_bays(Gpu *gpu);
void close_bays(Gpu *gpu);
/* Makes later work wait for what is queued on `sender`. */
void follow_sender(Gpu *gpu);

/* Fills in Backend.engines. */
void offer_engines(Gpu *gpu);

void close_libraries(Gpu *gpu);

/* CUDA loads a kernel at its first use. This does it now, outside the timed iterations. */
template <typename Kernel> cudaFuncAttributes load_kernel(Gpu *gpu, Kernel *kernel) {
    cudaFuncAttributes attributes = {};
    check(gpu, cudaFuncGetAttributes(&attributes, kernel));
    return attributes;
}

/* How a kernel's blocks start. */
enum Manner {
    OVERLAPPING, /* while the kernel before still runs, wherever there is room */
    SPREAD,  /* after it. A few long blocks would else crowd onto the first free multiprocessors */
    TOGETHER /* all at once, so that they can wait for each other */
};

struct Grid {
    int64_t blocks;
    int layers; /* blockIdx.y, which is the fit in a kernel that takes a whole set */
    int threads;
    size_t shared;
    Manner manner = OVERLAPPING;
};

template <typename... Parameters, typename... Arguments>
void launch(Gpu *gpu, void (*kernel)(Parameters...), Grid grid, Arguments... arguments) {
    if (gpu->status != MARQ_OK || grid.blocks == 0 || grid.layers == 0)
        return;
    cudaLaunchAttribute manner = {};
    if (grid.manner == TOGETHER) {
        manner.id = cudaLaunchAttributeCooperative;
        manner.val.cooperative = 1;
    } else {
        manner.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        manner.val.programmaticStreamSerializationAllowed = 1;
    }
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)grid.blocks, (unsigned)grid.layers);
    config.blockDim = dim3((unsigned)grid.threads);
    config.dynamicSmemBytes = grid.shared;
    config.stream = gpu->stream;
    config.attrs = &manner;
    config.numAttrs =
        grid.manner == TOGETHER || (grid.manner == OVERLAPPING && gpu->overlaps_launches);
    check(gpu, cudaLaunchKernelEx(&config, kernel, arguments...));
}

/* Records what `queue` launches, without running it. Null after a failure. */
template <typename Queue> cudaGraphExec_t record_graph(Gpu *gpu, Queue queue) {
    if (gpu->status != MARQ_OK ||
        !check(gpu, cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeThreadLocal)))
        return nullptr;
    queue();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t recorded = nullptr;
    if (check(gpu, cudaStreamEndCapture(gpu->stream, &graph)) &&
        check(gpu, cudaGraphInstantiate(&recorded, graph, 0)) &&
        check(gpu, cudaGraphUpload(recorded, gpu->stream)))
        check(gpu, cudaStreamSynchronize(gpu->stream));
    if (graph)
        cudaGraphDestroy(graph);
    return recorded;
}

#endif
