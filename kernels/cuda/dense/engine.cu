/* The back end's entry points for minibatch programs. */
#include <stdlib.h>

#include "kernels/cuda/dense/engine.cuh"
#include "kernels/cuda/instructions.cuh"

constexpr int DEALING_THREADS = 128;

/* Works out what differs among the steps from `first`, one to each blockIdx.y. */
static __global__ void __launch_bounds__(DEALING_THREADS)
    deal_kernel(const __grid_constant__ Step step, int64_t first,
                const __grid_constant__ Optimiser optimiser) {
    const Rows *rows = &step.dealer.rows;
    int64_t number = first + blockIdx.y;
    int slot = (int)(blockIdx.x * DEALING_THREADS + threadIdx.x);
    int64_t row = slot < step.dealer.slots ? dealt_row(&step.dealer, number, slot) : -1;
    double weight = row < 0 ? 0 : rows->weights ? rows->weights[row] : 1;
    int64_t at = (int64_t)blockIdx.y * padded(step.dealer.slots) + slot;
    Moment moment = {number, slot == 0 ? stride_at(&optimiser, number) : Stride{}};
    follow_previous_kernel();
    step.slot_rows[at] = row < 0 ? -1 : stored_row(rows, row);
    if (step.format.bytes == 8)
        ((double *)step.slot_weights)[at] = weight;
    else
        ((float *)step.slot_weights)[at] = (float)weight;
    if (slot == 0)
        step.moment[blockIdx.y] = moment;
}

static double engine_bytes(const Backend *backend, const Program *program) {
    Supply counter = {nullptr, 0, nullptr};
    free(plan_engine((Gpu *)backend, program, &counter));
    return counter.bytes;
}

static void record_routine(Engine *engine, int r) {
    const Program *program = engine->program;
    if (r == ROUTINE_TRAIN && program->reducer.sum && !program->reducer.queues)
        return;
    for (int g = 0; g < engine->routines[r].graph_count; g++)
        engine->routines[r].graphs[g] =
            record_graph(engine->gpu, [=] { queue_steps(engine, r, 1 << g); });
}

static marq_status open_engine(Backend *backend, const Program *program, Engine **opened,
                               Error *error) {
    Gpu *gpu = (Gpu *)backend;
    Device *device = &backend->device;
    Supply supply = {device, 0,
                     (char *)device->allocate(device, (size_t)engine_bytes(backend, program))};
    TRY(gpu_status(gpu, error));
    Engine *engine = *opened = plan_engine(gpu, program, &supply);
    TRY(gpu_status(gpu, error));
    if (engine->largest_bytes / 16 > UINT32_MAX)
        return BAD_INPUT(error, "a layer's values for one batch would pass 64 GB; lower --batch");
    load_kernel(gpu, deal_kernel);
    load_fetch(gpu);
    load_plain(gpu, engine->format);
    load_loss(gpu, engine->format);
    if (engine->format.lined)
        load_lined(gpu, engine->format);
    if (program->reducer.sum && program->reducer.queues &&
        check(gpu, cudaStreamCreateWithFlags(&engine->exchange, cudaStreamNonBlocking)))
        check(gpu, cudaEventCreateWithFlags(&engine->event, cudaEventDisableTiming));
    for (int r = 0; r < ROUTINES; r++)
        record_routine(engine, r);
    return gpu_status(gpu, error);
}

static void close_engine(Engine *engine) {
    for (const RoutineMemory &routine : engine->routines)
        for (cudaGraphExec_t graph : routine.graphs)
            if (graph)
                cudaGraphExecDestroy(graph);
    if (engine->event)
        cudaEventDestroy(engine->event);
    if (engine->exchange)
        cudaStreamDestroy(engine->exchange);
    free(engine);
}

static void run(Engine *engine, int routine, int64_t first, int64_t count) {
    Gpu *gpu = engine->gpu;
    const RoutineMemory *memory = &engine->routines[routine];
    int blocks = padded(memory->step.dealer.slots) / DEALING_THREADS;
    for (int g = memory->graph_count - 1; count > 0 && gpu->status == MARQ_OK;) {
        while (1 << g > count)
            g--;
        launch(gpu, deal_kernel, Grid{blocks, 1 << g, DEALING_THREADS, 0}, memory->step, first,
               engine->program->optimiser);
        if (memory->graphs[g])
            check(gpu, cudaGraphLaunch(memory->graphs[g], gpu->stream));
        else
            queue_steps(engine, routine, 1 << g);
        first += 1 << g;
        count -= 1 << g;
    }
}

static void keep(Engine *engine) {
    Gpu *gpu = engine->gpu;
    for (int l = 0; l < engine->program->link_count && gpu->status == MARQ_OK; l++) {
        void *const *parts = engine->links[l].parts;
        check(gpu, cudaMemcpyAsync(parts[LINK_KEPT], parts[LINK_WEIGHTS],
                                   link_cells(&engine->program->links[l]) * real_bytes(engine),
                                   cudaMemcpyDeviceToDevice, gpu->stream));
    }
}

static Score collect(Engine *engine, int routine) {
    Device *device = &engine->gpu->backend.device;
    const RoutineMemory *memory = &engine->routines[routine];
    size_t bytes = memory->score_count * sizeof(Score);
    auto *scores = (Score *)calloc(1, bytes + 1);
    Score total = {0, 0};
    if (check_host_memory(engine->gpu, scores) && bytes) {
        device->download(device, scores, memory->step.scores, bytes);
        device->clear(device, memory->step.scores, bytes);
        for (int64_t i = 0; i < memory->score_count; i++) {
            total.loss += scores[i].loss;
            total.error += scores[i].error;
        }
    }
    free(scores);
    return total;
}

/* Downloads a part of a link, and calls visit(its cell, that cell's place without padding). */
template <typename Visit>
static void visit_link(Engine *engine, int link, LinkPart part, bool upload, Visit visit) {
    Device *device = &engine->gpu->backend.device;
    const Link *shape = &engine->program->links[link];
    void *placed = engine->links[link].parts[part];
    size_t bytes = link_cells(shape) * real_bytes(engine);
    void *copy = calloc(1, bytes);
    auto visit_all = [&](auto *cells) {
        for (int64_t j = 0, at = 0; j <= shape->outputs; j++, cells += padded(shape->inputs + 1))
            for (int i = 0; i <= shape->inputs; i++)
                visit(cells[i], at++);
    };
    if (check_host_memory(engine->gpu, copy)) {
        if (!upload)
            device->download(device, copy, placed, bytes);
        engine->format.bytes == 8 ? visit_all((double *)copy) : visit_all((float *)copy);
        if (upload)
            device->upload(device, placed, copy, bytes);
    }
    free(copy);
}

static void put(Engine *engine, int link, LinkPart part, const double *values) {
    visit_link(engine, link, part, true, [=](auto &cell, int64_t at) { cell = values[at]; });
    if (part == LINK_WEIGHTS)
        queue_publish(engine, link);
}

static void get(Engine *engine, int link, LinkPart part, double *values) {
    visit_link(engine, link, part, false, [=](auto &cell, int64_t at) { values[at] = cell; });
}

void offer_engines(Gpu *gpu) {
    gpu->backend.engines =
        Engines{engine_bytes, open_engine, close_engine, run, keep, collect, put, get, fetch_rows};
}
