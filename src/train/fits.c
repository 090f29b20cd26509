#include "train/fits.h"

#include "kernels/pairs.h"
#include "mpi/ledger.h"
#include "train/cost.h"
#include "train/state.h"
#include "train/totals.h"

int64_t rows_of_all(Comm *comm, const Rows *rows) {
    int64_t before = 0;
    int64_t all = 0;
    comm_offsets(comm, rows->count, &before, &all);
    return all;
}

static bool is_iterative(const Fit *fit) {
    return fit->system == SYSTEM_SAMPLED || fit->system == SYSTEM_DIAGONAL;
}

static void supply_solver(Supply *supply, Fit *fit) {
    int64_t weights = fit->network.weights;
    if (fit->system == SYSTEM_DUAL) {
        fit->residual = supply_vector(supply, system_order(fit));
        fit->weights_tangent = supply_vector(supply, system_order(fit));
        fit->multipliers = supply_vector(supply, system_order(fit));
    }
    if (fit->system == SYSTEM_SAMPLED) {
        fit->sample_rows = supply_take(supply, fit->sample_capacity, sizeof(int64_t));
        fit->sample_weights = supply_vector(supply, fit->sample_capacity);
    }
    if (fit->rules.geodesic) {
        fit->plain_step = supply_vector(supply, weights);
        fit->bend = supply_vector(supply, system_order(fit));
    }
    if (fit->rules.method == MARQ_BR && is_factored(fit))
        fit->traces = supply_take(supply, trace_parts(fit), sizeof(Traces));
    else if (fit->rules.method == MARQ_BR)
        fit->probe = supply_vector(supply, weights);
    if (is_iterative(fit)) {
        fit->remainder = supply_vector(supply, weights);
        fit->preconditioned = supply_vector(supply, weights);
        fit->direction = supply_vector(supply, weights);
        fit->product = supply_vector(supply, weights);
    }
}

static void supply_descent(Supply *supply, Fit *fit) {
    int64_t weights = fit->network.weights;
    bool has_line = fit->rules.method == MARQ_CG || fit->rules.method == MARQ_SCG;
    double **vectors[] = {&fit->trial,   &fit->best,
                          &fit->slope,   has_line ? &fit->direction : &fit->step,
                          &fit->weights, &fit->lowest};
    int count = 4 + has_line + (fit->rules.method == MARQ_CG);
    int64_t state = sizeof(FitState) / sizeof(double);
    double *block = supply_vector(supply, state + count * weights + SCORE_ENTRIES);
    fit->gradient = supply_vector(supply, weights + SCORE_ENTRIES);
    if (!block || !fit->gradient)
        return;
    fit->state = (FitState *)block;
    for (int i = 0; i < count; i++)
        *vectors[i] = block + state + i * weights;
    fit->scores = (Scores *)(fit->gradient + weights);
}

static void supply_damped(Supply *supply, Fit *fit) {
    int64_t weights = fit->network.weights;
    fit->state = supply_take(supply, 1, sizeof(FitState));
    fit->scores = supply_take(supply, 1, sizeof(Scores));
    fit->weights = supply_vector(supply, 2 * weights);
    fit->best = fit->weights ? fit->weights + weights : NULL;
    fit->step = supply_vector(supply, 2 * weights);
    fit->trial = fit->step ? fit->step + weights : NULL;
    fit->matrix = supply_vector(supply, matrix_entries(fit));
    if (fit->system != SYSTEM_NORMAL)
        fit->gradient = supply_vector(supply, weights + 1);
    else if (fit->matrix)
        fit->gradient = fit->matrix + pair_entries(&fit->network);
    supply_solver(supply, fit);
}

static void supply_fit(Supply *supply, Fit *fit) {
    (fit->system == SYSTEM_NONE ? supply_descent : supply_damped)(supply, fit);
}

void fit_describe(Fit *fit, const Job *job, const Plan *plan, int64_t all_rows) {
    *fit = (Fit){.system = plan->system,
                 .crowded = job->crowded,
                 .follows_trials = true,
                 .network = *job->network,
                 .rules = job->rules,
                 .train = job->train,
                 .validation = job->validation,
                 .streaming = plan->streaming,
                 .centre = job->centre,
                 .spread = job->spread,
                 .all_rows = (double)all_rows};
    if (fit->system == SYSTEM_DUAL)
        fit->gathered.count = all_rows;
    if (fit->system == SYSTEM_SAMPLED) {
        fit->sample_size = plan->sample_size;
        fit->spare_products = cost_spare_products(job->network, fit->all_rows);
        /* One rank may draw the whole sample, and that may be half as large again as intended. */
        fit->sample_capacity = smaller(job->train.count, (int64_t)(2 * plan->sample_size) + 256);
    }
}

double fit_bytes(const Backend *backend, const Fit *fit) {
    Supply counter = {0};
    Fit copy = *fit;
    supply_fit(&counter, &copy);
    supply_vector(&counter, fit->gathered.count * (fit->network.inputs + fit->network.outputs + 1));
    return counter.bytes + backend->workspace_bytes(backend, fit);
}

/* Gives every rank the training rows of all ranks. */
static marq_status gather_rows(Comm *comm, Arena *arena, Fit *fit, Error *error) {
    const Rows *mine = &fit->train;
    if (comm_size(comm) == 1) {
        fit->gathered = *mine;
        return MARQ_OK;
    }
    size_t inputs = (size_t)fit->network.inputs * sizeof(double);
    size_t outputs = (size_t)fit->network.outputs * sizeof(double);
    double *all_inputs = arena_take(arena, fit->gathered.count, inputs);
    double *all_targets = arena_take(arena, fit->gathered.count, outputs);
    double *all_weights = TAKE(arena, double, fit->gathered.count);
    double *my_inputs = arena_take(arena, mine->count, inputs);
    double *my_targets = arena_take(arena, mine->count, outputs);
    double *my_weights = TAKE(arena, double, mine->count);
    TRY(comm_agree(comm, arena_check(arena, error), error));
    rows_copy(mine, fit->network.inputs, fit->network.outputs, 0, mine->count, my_inputs,
              my_targets);
    for (int64_t n = 0; n < mine->count; n++)
        my_weights[n] = rows_weight(mine, n);
    comm_gather(comm, my_inputs, (size_t)mine->count * inputs, all_inputs);
    comm_gather(comm, my_targets, (size_t)mine->count * outputs, all_targets);
    comm_gather(comm, my_weights, (size_t)mine->count * sizeof(double), all_weights);
    fit->gathered = (Rows){.count = fit->gathered.count,
                           .inputs = all_inputs,
                           .targets = all_targets,
                           .weights = all_weights};
    return MARQ_OK;
}

marq_status fit_prepare(Comm *comm, Store *store, const Job *job, const Plan *plan, Fit *fit,
                        Error *error) {
    fit_describe(fit, job, plan, rows_of_all(comm, &job->train));
    TRY(totals_fill(comm, fit, error));
    if (fit->system == SYSTEM_DUAL)
        TRY(gather_rows(comm, &store->arena, fit, error));
    const Network *network = &fit->network;
    store->lender = job->lender;
    Rows *sets[] = {&fit->train, &fit->validation};
    for (int s = 0; s < 2; s++)
        (plan->streaming.leg_rows ? store_streamed : store_rows)(store, sets[s], network);
    store_rows(store, &fit->gathered, network);
    fit->centre = store_values(store, fit->centre, sizeof(double) * network->outputs);
    fit->spread = store_values(store, fit->spread, sizeof(double) * network->outputs);
    return comm_agree(comm, arena_check(&store->arena, error), error);
}

marq_status fit_place(Supply *supply, const double *start, Fit *fit, Error *error) {
    supply_fit(supply, fit);
    TRY(device_status(supply->device, error));
    double *copies[] = {fit->weights, fit->best, fit->trial};
    for (int i = 0; i < 3; i++)
        if (copies[i])
            supply->device->upload(supply->device, copies[i], start,
                                   sizeof(double) * fit->network.weights);
    return MARQ_OK;
}

marq_status fits_open(Fits *fits, Comm *comm, Backend *backend, const Job *jobs, int count,
                      const Plan *plan, Error *error) {
    *fits = (Fits){comm, backend, count, .store = store_open(&backend->device)};
    fits->fits = TAKE(&fits->store.arena, Fit, count);
    TRY(comm_agree(comm, arena_check(&fits->store.arena, error), error));
    Supply supply = {.device = &backend->device};
    for (int f = 0; f < count; f++) {
        TRY(fit_prepare(comm, &fits->store, &jobs[f], plan, &fits->fits[f], error));
        TRY(comm_agree(comm, fit_place(&supply, jobs[f].weights, &fits->fits[f], error), error));
    }
    TRY(comm_agree(comm, backend->open_set(backend, fits->fits, count, &fits->set, error), error));
    return comm_agree(comm, fits_look(fits, error), error);
}

void fits_close(Fits *fits) {
    if (fits->set && !fits->backend->device.forsaken)
        fits->backend->close_set(fits->set);
    store_close(&fits->store);
}

/* Whether each rank does the operation on its own rows, and not all of it. */
static bool is_shared_out(const Fits *fits, Operation operation) {
    switch (operation) {
    case OP_GRADIENT:
    case OP_SURVEY:
    case OP_DIAGONAL:
    case OP_NORMAL_MATRIX:
    case OP_PROBE:
    case OP_SCORE:
    case OP_EVALUATE:
    case OP_PRODUCT:
        return true;
    default:
        return operation == OP_BEND && fits->fits->system != SYSTEM_DUAL;
    }
}

void fits_run(const Fits *fits, Operation operation) {
    Activity before = ledger_turn(fits->comm, is_shared_out(fits, operation) ? ACTIVITY_COMPUTE
                                                                             : ACTIVITY_SOLVING);
    fits->backend->run(fits->set, operation);
    ledger_turn(fits->comm, before);
}

marq_status fits_look(Fits *fits, Error *error) {
    /* The back end's own wait would not notice a collective that never ends. */
    if (comm_size(fits->comm) > 1)
        TRY(comm_wait(fits->comm, error));
    if (fits->set)
        fits->states = fits->backend->look(fits->set);
    return device_status(&fits->backend->device, error);
}

marq_status fits_or_abandon(const Fits *fits, marq_status status) {
    if (status != MARQ_OK)
        comm_abandon(fits->comm);
    return status;
}

bool fits_halted(Fits *fits) {
    if (fits->halt == MARQ_RUNNING && fits->ask_host)
        fits->halt = fits->ask_host(fits->host);
    return fits->halt != MARQ_RUNNING;
}

bool fit_due(const Fits *fits, int f, Operation operation) {
    return operation_applies(operation, &fits->states[f]);
}

bool fits_due(const Fits *fits, Operation operation) {
    for (int f = 0; f < fits->count; f++)
        if (fit_due(fits, f, operation))
            return true;
    return false;
}

void fits_exchange(Fits *fits, Snapshot *snapshot) {
    fit_exchange(fits->fits, &fits->backend->device, snapshot);
}

marq_status fit_fetch(const Fits *fits, int f, double *weights, Error *error) {
    Device *device = &fits->backend->device;
    const Fit *fit = &fits->fits[f];
    device->download(device, weights, fit->best, sizeof(double) * fit->network.weights);
    return device_status(device, error);
}

marq_status fit_outcome(const Fits *fits, int f, marq_stop stop, Outcome *outcome, Error *error) {
    const FitState *state = &fits->states[f];
    const Scores *mass = &fits->fits[f].mass;
    outcome->stop = state->stop == MARQ_RUNNING ? stop : state->stop;
    outcome->iterations = state->iterations;
    outcome->trials = state->trials;
    outcome->inner_iterations = state->inner_iterations;
    outcome->best_iteration = state->best_iteration;
    outcome->loss =
        state->best_loss / (validates(&fits->fits[f]) ? mass->validation : mass->train).loss;
    outcome->too_high = outcome->stop == MARQ_STOP_DIVERGED ? "rate" : NULL;
    if (!isfinite(state->first_loss))
        return BAD_INPUT(error, "the loss overflows at the starting weights: scale the inputs and "
                                "targets, or start from smaller weights");
    return MARQ_OK;
}
