#include "rig.h"

#include <float.h>

#include "kernels/pairs.h"
#include "reference.h"
#include "suite.h"

/* In numbers. It keeps the alignment that a GPU's own allocations have. */
enum { GAP = 32 };

static void *allocate(Rig *rig, int64_t count) {
    Device *device = &rig->backend->device;
    void *memory = device->allocate(device, (size_t)count * sizeof(double));
    assert_true(memory || count == 0);
    return memory;
}

void rig_store(Rig *rig, double *to, const double *host, int64_t count) {
    rig->backend->device.upload(&rig->backend->device, to, host, (size_t)count * sizeof(double));
}

double *rig_fetch(Rig *rig, const void *from, int64_t count) {
    double *host = problem_vector(rig->problem, count);
    rig->backend->device.download(&rig->backend->device, host, from, (size_t)count * sizeof *host);
    return host;
}

double *rig_snapshot(Rig *rig, int fit) {
    return rig_fetch(rig, rig->regions[fit].start, rig->regions[fit].length);
}

/* `count` things of 8 bytes. */
static const void *place(Rig *rig, const void *host, int64_t count) {
    if (!host || rig->backend->device.is_host)
        return host;
    double *copy = allocate(rig, count);
    rig_store(rig, copy, host, count);
    return copy;
}

Rows rig_place_rows(Rig *rig, const Network *network, Rows rows) {
    int64_t stored = rows.index ? rows.stored : rows.count;
    rows.inputs = place(rig, rows.inputs, stored * network->inputs);
    rows.targets = place(rig, rows.targets, stored * network->outputs);
    rows.index = place(rig, rows.index, rows.count);
    rows.raw = place(rig, rows.raw,
                     (network->inputs + network->outputs) * (int64_t)(sizeof(RawColumn) / 8));
    rows.weights = place(rig, rows.weights, rows.count);
    return rows;
}

/* Without a start, only measures the region. */
static void *carve(Region *region, int64_t count) {
    double *piece = region->start ? region->start + region->length : NULL;
    region->gaps[region->gap_count++] = region->length + count;
    region->length += (pieces(count, GAP) + 1) * GAP;
    return piece;
}

static void carve_fit(Region *region, Fit *fit) {
    int64_t weights = fit->network.weights;
    fit->state = carve(region, pieces(sizeof(FitState), sizeof(double)));
    fit->scores = carve(region, sizeof(Scores) / sizeof(double));
    fit->weights = carve(region, 2 * weights);
    fit->step = carve(region, 2 * weights);
    fit->matrix = carve(region, matrix_entries(fit));
    if (fit->system != SYSTEM_NORMAL)
        fit->gradient = carve(region, weights + (fit->system == SYSTEM_NONE ? SCORE_ENTRIES : 1));
    if (fit->rules.method == MARQ_BR)
        fit->traces = carve(region, 2 * trace_parts(fit));
    if (fit->system == SYSTEM_DUAL) {
        fit->residual = carve(region, system_order(fit));
        fit->weights_tangent = carve(region, system_order(fit));
        fit->multipliers = carve(region, system_order(fit));
    } else if (fit->system != SYSTEM_NORMAL) {
        fit->sample_rows = carve(region, fit->sample_capacity);
        fit->sample_weights = carve(region, fit->sample_capacity);
        fit->remainder = carve(region, weights);
        fit->preconditioned = carve(region, weights);
        fit->direction = carve(region, weights);
        fit->product = carve(region, weights);
    }
}

static void place_region(Rig *rig, Region *region, Fit *fit) {
    Region measured = {0};
    carve_fit(&measured, fit);
    *region = (Region){.start = allocate(rig, measured.length)};
    carve_fit(region, fit);
    double *poison = test_malloc((size_t)region->length * sizeof(double));
    for (int64_t i = 0; i < region->length; i++)
        poison[i] = NAN;
    rig_store(rig, region->start, poison, region->length);
    test_free(poison);
    fit->best = fit->weights + fit->network.weights;
    fit->trial = fit->step + fit->network.weights;
    if (fit->system == SYSTEM_NORMAL)
        fit->gradient = fit->matrix + pair_entries(&fit->network);
}

static Fit describe_fit(Rig *rig, const Problem *problem) {
    const Network *network = &problem->network;
    Fit fit = {.system = rig->system,
               .network = *network,
               .train = rig_place_rows(rig, network, problem->given_train),
               .validation = rig_place_rows(rig, network, problem->given_validation),
               .mass = {{1, 1}, {1, 1}},
               .constant_loss = 1,
               .noise_share = 1,
               .rules = {.method = rig->method,
                         .measure = rig->measure,
                         .inner_iterations = 9,
                         .seed = 77},
               .centre = place(rig, problem->centre, network->outputs),
               .spread = place(rig, problem->spread, network->outputs),
               .all_rows = (double)problem->train.count};
    if (fit.system == SYSTEM_DUAL)
        fit.gathered = fit.train;
    if (fit.system == SYSTEM_SAMPLED) {
        fit.sample_size = fit.all_rows / 3 + 1;
        fit.sample_capacity = rig->sample_capacity ? rig->sample_capacity : fit.train.count;
    }
    return fit;
}

/* The shift keeps the condition number below 500. */
static FitState first_state(Problem *problem) {
    const double *norms = reference_norms(problem);
    double trace = 1e-3;
    for (int64_t n = 0; n < problem->train.count; n++)
        trace += norms[n];
    return (FitState){.moved = true,
                      .refining = true,
                      .iterations = 5,
                      .damping = 0.0015 * trace,
                      .growth = 2,
                      .decay = 0.0005 * trace,
                      .loss = DBL_MAX,
                      .assumed_norms = 1.1 * trace};
}

static void place_fit(Rig *rig, int f) {
    Problem *problem = &rig->problem[f];
    Fit *fit = &rig->fits[f];
    *fit = describe_fit(rig, problem);
    place_region(rig, &rig->regions[f], fit);
    FitState state = first_state(problem);
    rig_set_state(rig, f, &state);
    rig_store(rig, fit->weights, problem->weights, fit->network.weights);
    rig_store(rig, fit->trial, problem->trial, fit->network.weights);
    if (fit->direction)
        rig_store(rig, fit->direction, problem->direction, fit->network.weights);
}

void rig_open(Rig *rig) {
    rig->count = rig->count ? rig->count : 1;
    for (int f = 0; f < rig->count; f++)
        place_fit(rig, f);
    Error error;
    assert_ok(rig->backend->open_set(rig->backend, rig->fits, rig->count, &rig->set, &error),
              &error);
}

void rig_close(Rig *rig) {
    for (int f = 0; f < rig->count; f++) {
        const Region *region = &rig->regions[f];
        for (int g = 0; g < region->gap_count; g++) {
            const double *gap = rig_fetch(rig, region->start + region->gaps[g], GAP);
            for (int i = 0; i < GAP; i++)
                if (!isnan(gap[i]))
                    fail_msg("%s: written past the end of array %d", rig->problem[f].name, g);
        }
    }
    rig->backend->close_set(rig->set);
}

FitState rig_state(Rig *rig, int fit) {
    return rig->backend->look(rig->set)[fit];
}

void rig_set_state(Rig *rig, int fit, const FitState *state) {
    rig->backend->device.upload(&rig->backend->device, rig->fits[fit].state, state, sizeof *state);
}

void rig_run(Rig *rig, Operation operation) {
    rig->backend->look(rig->set);
    rig->backend->run(rig->set, operation);
    rig->backend->look(rig->set);
    bool idle = false;
    Error error;
    assert_ok(rig->backend->device.poll(&rig->backend->device, &idle, &error), &error);
}
