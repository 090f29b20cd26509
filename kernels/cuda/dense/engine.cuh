/* A minibatch program's memory on the GPU. */
#ifndef MARQ_CUDA_DENSE_ENGINE_CUH
#define MARQ_CUDA_DENSE_ENGINE_CUH

#include "kernels/cuda/dense/job.cuh"

/* Graph g holds 2^g steps, so any count of steps takes few replays. */
constexpr int GRAPHS = 7;

struct BatchMemory {
    bool along, across; /* some stage reads it so */
    int slots;
    Operand operand;
};

struct LinkMemory {
    bool along, across, updated;
    Operand operand;
    void *parts[LINK_PARTS];
    void *gradient; /* if it is stored at all */
};

struct RoutineMemory {
    Step step; /* the first of a graph's */
    int64_t score_count;
    /* In the lined format, steps take turns with this and the gathered batch, so that one can be
     * written while the other is read. */
    Operand odd_inputs;
    const Stage *derive_in_head; /* the STAGE_DERIVE that is done with STAGE_LOSS, or null */
    double *head_scratch;
    int graph_count;
    cudaGraphExec_t graphs[GRAPHS]; /* null where the steps need the host */
};

struct Engine {
    Gpu *gpu;
    const Program *program;
    Format format;
    BatchMemory *batches;
    LinkMemory *links;
    RoutineMemory routines[ROUTINES];
    int64_t largest_bytes;       /* of a batch */
    void *sums, *blas_workspace; /* for products that are not fused with their finish */
    cudaStream_t exchange;       /* where sums over ranks are queued, if they can be */
    cudaEvent_t event;
};

static inline size_t real_bytes(const Engine *engine) {
    return engine->format.bytes == 8 ? sizeof(double) : sizeof(float);
}

static inline int64_t link_cells(const Link *link) {
    return (int64_t)padded(link->outputs + 1) * padded(link->inputs + 1);
}

/* memory.cu. Returns null if the host is out of memory. Free it with `free`. */
Engine *plan_engine(Gpu *gpu, const Program *program, Supply *supply);

/* fetch.cu */
void load_fetch(Gpu *gpu);
void fetch_rows(Backend *backend, const Dealer *dealer, int64_t first, int64_t count, Gathered to);

/* steps.cu. Queues a step for each of the first `count` moments. */
void queue_steps(Engine *engine, int routine, int count);
/* Makes a link's operands from its weights. */
void queue_publish(Engine *engine, int link);

#endif
