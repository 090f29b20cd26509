/* The CPU back end: its memory, its sets of fits, and which code each operation runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/arena.h"
#include "kernels/cpu/cholesky.h"
#include "kernels/cpu/dense.h"
#include "kernels/cpu/library.h"
#include "kernels/cpu/machine.h"
#include "kernels/cpu/map.h"
#include "kernels/cpu/matrices.h"
#include "kernels/cpu/passes.h"

typedef struct {
    Backend backend;
    Kernels kernels;
    Crew crew; /* without a team or scratch */
    double credit;
    Lookout lookout;
    Arena arena;
} Cpu;

/* What a fit keeps between operations. */
typedef struct {
    PairBlock *blocks;
    double *factor;
} Kept;

struct FitSet {
    Arena arena;
    Crew crew;
    const Fit *fits;
    int count;
    Kept *kept;
    FitState *states;
};

Crew cpu_crew(const Backend *backend) {
    return ((const Cpu *)backend)->crew;
}

static bool is_packed(const Fit *fit) {
    return fit->system == SYSTEM_NORMAL || fit->system == SYSTEM_SAMPLED;
}

static int64_t factor_size(const Fit *fit) {
    return is_factored(fit) ? cholesky_size(fit) : 0;
}

static Needs fit_needs(const Fit *fit, int threads) {
    if (fit->system == SYSTEM_NONE)
        return pass_needs(fit, PASS_EVALUATE, threads);
    Needs needs = {1, 0};
    for (Pass pass = PASS_SCORE; pass <= PASS_DUAL_STEP; pass++)
        needs = needs_either(needs, pass_needs(fit, pass, threads));
    if (fit->system == SYSTEM_DIAGONAL)
        return needs;
    needs = needs_either(needs, cholesky_needs(fit, threads));
    if (fit->rules.method == MARQ_BR)
        needs = needs_either(needs, trace_needs(fit, threads));
    return needs_either(needs, (is_packed(fit) ? normal_needs : dual_needs)(fit, threads));
}

static double workspace_bytes(const Backend *backend, const Fit *fit) {
    const double bookkeeping = sizeof(FitSet) + sizeof(FitState) + 1024;
    /* No machine holds such a factor, and its size would overflow an integer. */
    double order = (double)system_order(fit);
    if (is_factored(fit) && order > 1e9)
        return 4 * order * order;
    Needs needs = fit_needs(fit, ((const Cpu *)backend)->crew.threads);
    return sizeof(double) * (double)(needs.scratch + factor_size(fit)) +
           (double)(pair_block_count(fit) * sizeof(PairBlock)) + bookkeeping;
}

static marq_status equip(Crew *crew, Needs needs, Arena *arena, Error *error) {
    crew->team = needs.parts;
    crew->scratch = take_pages(arena, needs.scratch, sizeof(double));
    TRY(arena_check(arena, error));
    crew_start(crew);
    return MARQ_OK;
}

static marq_status fill_set(FitSet *set, Error *error) {
    set->kept = TAKE(&set->arena, Kept, set->count);
    set->states = TAKE(&set->arena, FitState, set->count);
    TRY(arena_check(&set->arena, error));
    Needs needs = {1, 0};
    for (int f = 0; f < set->count; f++) {
        const Fit *fit = &set->fits[f];
        set->kept[f].factor = take_pages(&set->arena, factor_size(fit), sizeof(double));
        set->kept[f].blocks = TAKE(&set->arena, PairBlock, pair_block_count(fit));
        TRY(arena_check(&set->arena, error));
        if (is_packed(fit))
            pair_blocks(fit, set->kept[f].blocks);
        needs = needs_either(needs, fit_needs(fit, set->crew.threads));
    }
    return equip(&set->crew, needs, &set->arena, error);
}

static void close_set(FitSet *set) {
    if (set)
        arena_free(&set->arena);
    free(set);
}

static marq_status open_set(Backend *backend, const Fit *fits, int count, FitSet **opened,
                            Error *error) {
    FitSet *set = malloc(sizeof *set);
    if (!set)
        return FAILURE(error, "out of memory");
    *set = (FitSet){.crew = ((Cpu *)backend)->crew, .fits = fits, .count = count};
    marq_status status = fill_set(set, error);
    if (status == MARQ_OK)
        *opened = set;
    else
        close_set(set);
    return status;
}

static void dual_step(const Crew *crew, const Fit *fit) {
    pass_run(crew, fit, PASS_DUAL_STEP, fit->step);
    for (int p = 0; p < fit->network.weights; p++)
        set_dual_step(fit, p, fit->step[p]);
}

static void run_fit(const Crew *crew, const Fit *fit, const Kept *kept, Operation operation) {
    switch (operation) {
    case OP_GRADIENT:
        pass_run(crew, fit, PASS_GRADIENT, fit->gradient);
        break;
    case OP_SURVEY:
        pass_run(crew, fit, PASS_SURVEY, fit->gradient);
        break;
    case OP_DIAGONAL:
        pass_run(crew, fit, PASS_DIAGONAL, fit->matrix);
        break;
    case OP_NORMAL_MATRIX:
        normal_matrix(crew, fit, kept->blocks);
        break;
    case OP_DUAL_MATRIX:
        dual_matrix(crew, fit);
        break;
    case OP_FACTOR_UNDAMPED:
        fit->state->unsolved = !cholesky_factor(crew, fit, kept->blocks, kept->factor);
        break;
    case OP_TRACE:
        cholesky_trace(crew, fit, kept->factor);
        break;
    case OP_PROBE:
        pass_run(crew, fit, PASS_PROBE, fit->probe);
        break;
    case OP_EVALUATE:
        pass_run(crew, fit, PASS_EVALUATE, fit->gradient);
        break;
    case OP_UPDATE:
        crew->kernels->update(fit);
        break;
    case OP_FACTOR_SOLVE:
        fit->state->unsolved = !cholesky_factor(crew, fit, kept->blocks, kept->factor);
        cholesky_solve(crew, fit, kept->factor);
        break;
    case OP_DUAL_STEP:
        dual_step(crew, fit);
        break;
    case OP_SCORE:
        pass_run(crew, fit, PASS_SCORE, (double *)fit->scores);
        break;
    case OP_PRODUCT:
        pass_run(crew, fit, PASS_PRODUCT, fit->product);
        break;
    case OP_BEND:
        /* The dual system has no sum, and its step is about to be overwritten. */
        pass_run(crew, fit, PASS_BEND, fit->system == SYSTEM_DUAL ? fit->step : fit->bend);
        break;
    case OP_SOLVE:
        cholesky_solve(crew, fit, kept->factor);
        break;
    default:
        crew->kernels->rule(fit, operation);
    }
}

typedef struct {
    const FitSet *set;
    Operation operation;
} Request;

static void run_fits(void *argument) {
    const Request *request = argument;
    const FitSet *set = request->set;
    for (int f = 0; f < set->count; f++)
        if (operation_applies(request->operation, set->fits[f].state))
            run_fit(&set->crew, &set->fits[f], &set->kept[f], request->operation);
}

static void run(FitSet *set, Operation operation) {
    Request request = {set, operation};
    crew_begin(&set->crew);
    if (set->crew.kernels->confine)
        set->crew.kernels->confine(run_fits, &request);
    else
        run_fits(&request);
}

static const FitState *look(FitSet *set) {
    for (int f = 0; f < set->count; f++)
        set->states[f] = *set->fits[f].state;
    return set->states;
}

static marq_status predict(Backend *backend, const Network *network, const double *weights,
                           const double *inputs, int64_t count, double *outputs, Error *error) {
    Fit fit = {.network = *network,
               .train = {.count = count, .inputs = inputs},
               .trial = (double *)weights};
    Crew crew = ((Cpu *)backend)->crew;
    Arena arena = {0};
    TRY(equip(&crew, pass_needs(&fit, PASS_PREDICT, crew.threads), &arena, error));
    crew_begin(&crew);
    pass_run(&crew, &fit, PASS_PREDICT, outputs);
    arena_free(&arena);
    return MARQ_OK;
}

static void *allocate(Device *device, size_t bytes) {
    return take_pages(&((Cpu *)device)->arena, 1, bytes);
}

static void copy(Device *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes > 0)
        memmove(to, from, bytes);
}

static marq_status poll_device(Device *device, bool *idle, Error *error) {
    *idle = true;
    return arena_check(&((Cpu *)device)->arena, error);
}

static void close_backend(Backend *backend) {
    arena_free(&((Cpu *)backend)->arena);
    free(backend);
}

static Rates cpu_rates(const Kernels *kernels, int threads) {
    double cores = 1 + 0.8 * (threads - 1);
    double single = 2 * cores * kernels->multiply_rate;
    return (Rates){.dense_rates = {single / 2, single, single, single},
                   .stage_seconds = 2e-7,
                   .matrix_rate = cores * kernels->multiply_rate,
                   .factor_rate = 0.85 * cores * kernels->multiply_rate,
                   .pass_rate = cores * kernels->multiply_rate,
                   .activation_rate = cores * kernels->activation_rate,
                   .column_seconds = 2e-7,
                   .launch_seconds = threads > 1 ? 3e-6 : 2e-7};
}

marq_status cpu_open_with(const Kernels *kernels, int threads, Backend **backend, Error *error) {
    if (threads < 1)
        return BAD_INPUT(error, "the number of threads must be 1 or more, not %d", threads);
    Cpu *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return FAILURE(error, "out of memory");
    *cpu = (Cpu){.kernels = *kernels,
                 .crew = {.kernels = &cpu->kernels,
                          .threads = threads,
                          .credit = &cpu->credit,
                          .lookout = &cpu->lookout},
                 .lookout.device = &cpu->backend.device};
    cpu->backend = (Backend){.device = {.is_host = true,
                                        .allocate = allocate,
                                        .upload = copy,
                                        .download = copy,
                                        .poll = poll_device},
                             .rates = cpu_rates(kernels, threads),
                             .memory = available_memory(),
                             .threads = threads,
                             .workspace_bytes = workspace_bytes,
                             .open_set = open_set,
                             .close_set = close_set,
                             .run = run,
                             .look = look,
                             .predict = predict,
                             .engines = cpu_engines(),
                             .maps = cpu_maps(),
                             .close = close_backend};
    (void)snprintf(cpu->backend.device.name, sizeof cpu->backend.device.name,
                   "CPU (%s, %d thread%s)", kernels->name, threads, threads == 1 ? "" : "s");
    *backend = &cpu->backend;
    return MARQ_OK;
}

marq_status cpu_open(int threads, Backend **backend, Error *error) {
    Kernels kernels = *usable_kernels(0);
    if (usable_kernels(0) == &kernels_baseline)
        library_adopt(&kernels);
    return cpu_open_with(&kernels, threads, backend, error);
}
