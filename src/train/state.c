#include "train/state.h"

#include <limits.h>

void state_exchange(FitState *state, Snapshot *snapshot) {
    int stop = (int)state->stop;
    snapshot_int(snapshot, "stop", &stop, MARQ_STOP_EVIDENCE);
    state->stop = (marq_stop)stop;
    snapshot_int(snapshot, "begun", &state->begun, 1);
    snapshot_count(snapshot, "iterations", &state->iterations, INT64_MAX);
    snapshot_count(snapshot, "trials", &state->trials, INT64_MAX);
    snapshot_count(snapshot, "best_iteration", &state->best_iteration, state->iterations);
    snapshot_number(snapshot, "loss", &state->loss);
    snapshot_number(snapshot, "first_loss", &state->first_loss);
    snapshot_number(snapshot, "best_loss", &state->best_loss);
    snapshot_number(snapshot, "damping", &state->damping);
    snapshot_number(snapshot, "decay", &state->decay);
}

/* The matrix is not kept. A restored fit forms it again, and for that draws the same sample. */
static void exchange_damped(const Fit *fit, FitState *state, Device *device, Snapshot *snapshot) {
    snapshot_count(snapshot, "inner_iterations", &state->inner_iterations, INT64_MAX);
    snapshot_int(snapshot, "weighing", &state->weighing, 1);
    snapshot_number(snapshot, "damping_growth", &state->growth);
    snapshot_number(snapshot, "gamma", &state->gamma);
    snapshot_number(snapshot, "least_surprise", &state->least_surprise);
    snapshot_number(snapshot, "row_norms", &state->opening_norms);
    snapshot_vector(snapshot, "weights", device, fit->weights, fit->network.weights);
    if (!snapshot->restoring)
        return;
    state->moved = state->begun;
    state->assumed_norms = state->opening_norms;
    snapshot_vector(snapshot, "weights", device, fit->trial, fit->network.weights);
}

static void exchange_search(LineSearch *search, Snapshot *snapshot) {
    snapshot_number(snapshot, "line_best_at", &search->best.at);
    snapshot_number(snapshot, "line_best_rise", &search->best.rise);
    snapshot_number(snapshot, "line_best_slope", &search->best.slope);
    snapshot_number(snapshot, "line_other_at", &search->other.at);
    snapshot_number(snapshot, "line_other_rise", &search->other.rise);
    snapshot_number(snapshot, "line_other_slope", &search->other.slope);
    snapshot_number(snapshot, "line_end", &search->end);
    snapshot_values(snapshot, "line_moves", search->moves, 2);
    snapshot_int(snapshot, "line_trials", &search->trials, INT_MAX);
}

static void exchange_line(LineState *line, Snapshot *snapshot) {
    snapshot_number(snapshot, "line_square", &line->square);
    snapshot_number(snapshot, "line_overlap", &line->overlap);
    snapshot_number(snapshot, "line_slope", &line->slope);
    snapshot_number(snapshot, "line_steepness", &line->steepness);
    snapshot_number(snapshot, "line_at", &line->at);
    snapshot_number(snapshot, "line_curvature", &line->curvature);
    snapshot_number(snapshot, "line_damping", &line->damping);
    snapshot_int(snapshot, "line_turns", &line->turns, INT_MAX);
    snapshot_int(snapshot, "line_probing", &line->probing, 1);
    exchange_search(&line->search, snapshot);
}

static void exchange_descent(const Fit *fit, FitState *state, Device *device, Snapshot *snapshot) {
    int64_t weights = fit->network.weights;
    snapshot_int(snapshot, "lapses", &state->lapses, INT_MAX);
    snapshot_vector(snapshot, "trial", device, fit->trial, weights);
    snapshot_vector(snapshot, "slope", device, fit->slope, weights);
    snapshot_vector(snapshot, "step", device, fit->step, weights);
    snapshot_vector(snapshot, "weights", device, fit->weights, weights);
    snapshot_vector(snapshot, "direction", device, fit->direction, weights);
    snapshot_vector(snapshot, "line_lowest", device, fit->lowest, weights + SCORE_ENTRIES);
    if (fit->direction)
        exchange_line(&state->line, snapshot);
}

void fit_exchange(const Fit *fit, Device *device, Snapshot *snapshot) {
    int64_t weights = fit->network.weights;
    FitState state = {0};
    if (!snapshot->restoring)
        device->download(device, &state, fit->state, offsetof(FitState, recent));
    state_exchange(&state, snapshot);
    (fit->system == SYSTEM_NONE ? exchange_descent : exchange_damped)(fit, &state, device,
                                                                      snapshot);
    snapshot_vector(snapshot, "best", device, fit->best, weights);
    if (snapshot->restoring)
        device->upload(device, fit->state, &state, offsetof(FitState, recent));
    else if (snapshot->model)
        device->download(device, snapshot->model, fit->best, sizeof(double) * weights);
}
