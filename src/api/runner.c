#include "api/runner.h"

#include "api/hardware.h"
#include "api/settings.h"

/* In multiply-adds: an activation, and about what it costs to wake a thread. */
static const double ACTIVATION_WORK = 32, LEAST_WORK = 4e5;
/* A map's nodes are scored in low precision. */
static const double MAP_CELL_WORK = 0.125;
/* Devices round differently, so the choice must not depend on the ranks or the threads. The CPU is
 * taken to do so many multiply-adds a second, as 8 cores do. */
static const double NOMINAL_CPU_RATE = 3e11;
/* For a GPU, each network's rows are scaled by the host, and copied with its weights. */
static const double CELL_SECONDS = 2e-9, WEIGHT_SECONDS = 1e-9, CALL_SECONDS = 1e-3;

static double row_work(const Model *model) {
    if (model_is_map(model))
        return MAP_CELL_WORK * lattice_nodes(model->map.lattice) * model->network.inputs;
    double work = 0;
    for (int m = 0; m < model_members(model); m++) {
        const Network *network = &model_member(model, m)->network;
        work += network->weights + ACTIVATION_WORK * (network->all_outputs + network->inputs / 4.0);
    }
    return work;
}

typedef struct {
    const Model *model;
    double rows, blocks;
} Load;

static double load_seconds(void *user, const Rates *rates, bool on_host) {
    const Load *load = user;
    const Model *model = load->model;
    double work = row_work(model);
    if (on_host)
        return load->rows * work / NOMINAL_CPU_RATE;
    double cells = (double)model_members(model) * (model->network.inputs + model->network.outputs);
    return rates->start_seconds + load->rows * (work / rates->pass_rate + cells * CELL_SECONDS) +
           load->blocks * (model_members(model) * CALL_SECONDS + work * WEIGHT_SECONDS);
}

/* The ranks' devices never talk to each other. */
static marq_status always_ready(void *user, Backend *backend) {
    (void)user;
    (void)backend;
    return MARQ_OK;
}

/* Where a GPU is out of the question, as it mostly is, there is no choice to make a note of. */
static marq_status open_backend(marq_context *context, const marq_settings *settings, Load load,
                                Backend **backend) {
    Rates gpu = gpu_typical_rates();
    bool mostly_on_host = settings->jacobian || settings->closed_loop;
    if (settings->device == MARQ_DEVICE_AUTO && !mostly_on_host &&
        load_seconds(&load, &gpu, false) < load_seconds(&load, NULL, true))
        TRY(hardware_choose(context, settings, &(Workload){load_seconds, always_ready, &load},
                            backend));
    else if (settings->device == MARQ_DEVICE_GPU || model_is_map(load.model))
        TRY(hardware_open(context, settings, backend));
    if (*backend && (*backend)->device.is_host && !model_is_map(load.model))
        hardware_close(backend);
    return MARQ_OK;
}

static marq_status equip(Runner *runner, int64_t capacity, bool with_slopes, Error *error) {
    const Model *model = runner->model;
    Arena *arena = &runner->arena;
    runner->workers = TAKE(arena, Worker, runner->threads);
    TRY(arena_check(arena, error));
    if (model_is_map(model))
        return finder_open(&runner->finder, runner->backend, model, capacity, error);
    for (Worker *worker = runner->workers; worker < runner->workers + runner->threads; worker++) {
        if (!runner->backend)
            TRY(predictor_open(&worker->predictor, model, NULL, runner->chunk, arena, error));
        if (with_slopes)
            TRY(slopes_open(&worker->slopes, model, arena, error));
        worker->slopes.numbers_only = true;
    }
    return runner->backend
               ? predictor_open(&runner->on_gpu, model, runner->backend, capacity, arena, error)
               : MARQ_OK;
}

marq_status runner_open(marq_context *context, const marq_settings *settings, const Model *model,
                        int64_t rows, int64_t capacity, Runner *runner) {
    *runner = (Runner){
        model, .threads = (int)smaller(settings_threads(context, settings), capacity),
        .chunk = smaller(capacity, predictor_cached_rows(model)), .row_work = row_work(model)};
    Load load = {model, (double)rows, (double)pieces(rows, capacity)};
    TRY(open_backend(context, settings, load, &runner->backend));
    return context_agree(context, equip(runner, capacity, settings->jacobian, &context->error));
}

void runner_close(Runner *runner) {
    for (int w = 0; runner->workers && w < runner->threads; w++)
        bytes_free(&runner->workers[w].text);
    finder_close(&runner->finder);
    hardware_close(&runner->backend);
    arena_free(&runner->arena);
}

static marq_status run_part(const Runner *runner, Worker *worker, int64_t first, int64_t end,
                            Errand *errand, void *user) {
    for (; first < end; first += runner->chunk)
        TRY(errand(user, worker, first, smaller(runner->chunk, end - first)));
    return MARQ_OK;
}

/* Every region has the same team, or GNU's runtime would end the threads that it leaves out. */
marq_status runner_share(Runner *runner, int64_t rows, double row_work, Errand *errand, void *user,
                         Error *error) {
    Worker *workers = runner->workers;
    int parts = (int)fmax(1, fmin(runner->threads, (double)rows * row_work / LEAST_WORK));
#pragma omp parallel for schedule(static, 1) num_threads(runner->threads) if (parts > 1)
    for (int part = 0; part < parts; part++)
        workers[part].status = run_part(runner, &workers[part], share_start(rows, part, parts),
                                        share_start(rows, part + 1, parts), errand, user);
    for (int part = 0; part < parts; part++)
        if (workers[part].status != MARQ_OK)
            return *error = workers[part].error, workers[part].status;
    return MARQ_OK;
}

marq_status runner_begin(Runner *runner, const RowSet *block, Error *error) {
    return runner->backend ? predictor_run(&runner->on_gpu, block, error) : MARQ_OK;
}

void runner_outputs(const Runner *runner, Worker *worker, const RowSet *block, int64_t first,
                    int64_t count) {
    const Network *network = &runner->model->network;
    if (runner->backend) {
        worker->mean = runner->on_gpu.mean + first * network->outputs;
        worker->deviation = runner->on_gpu.deviation + first * network->outputs;
        return;
    }
    RowSet rows = {count, .inputs = block->inputs + first * network->inputs};
    (void)predictor_run(&worker->predictor, &rows, &worker->error);
    worker->mean = worker->predictor.mean;
    worker->deviation = worker->predictor.deviation;
}

bool runner_saw_gaps(Runner *runner) {
    bool any = false;
    for (Worker *worker = runner->workers; worker < runner->workers + runner->threads; worker++) {
        any |= worker->predictor.saw_gaps;
        worker->predictor.saw_gaps = false;
    }
    return any;
}

typedef struct {
    const Runner *runner;
    const RowSet *block;
    double *outputs;
} Collector;

static marq_status keep_outputs(void *user, Worker *worker, int64_t first, int64_t count) {
    const Collector *collector = user;
    int64_t width = collector->runner->model->network.outputs;
    runner_outputs(collector->runner, worker, collector->block, first, count);
    memcpy(collector->outputs + first * width, worker->mean, count * width * sizeof(double));
    return MARQ_OK;
}

marq_status runner_run(Runner *runner, const RowSet *block, double *outputs, Error *error) {
    TRY(runner_begin(runner, block, error));
    return runner_share(runner, block->count, runner->row_work, keep_outputs,
                        &(Collector){runner, block, outputs}, error);
}
