/* Chooses the linear system for a job: the cheapest of those that fit. */
#include <inttypes.h>

#include "core/names.h"
#include "train/cost.h"
#include "train/method.h"
#include "train/minibatch.h"
#include "train/room.h"

enum { CHOICES = SYSTEM_NONE + 1 };

/* For br, the iterative solver only estimates gamma, so it must be this many times as fast. */
static const double EXACT_GAMMA_WORTH = 20;

static const marq_solver SOLVER_OF[CHOICES] = {MARQ_SOLVER_NORMAL, MARQ_SOLVER_DUAL,
                                               MARQ_SOLVER_ITERATIVE, MARQ_SOLVER_ITERATIVE};

static bool serves(const Job *job, System system, marq_solver solver) {
    if (method_of(job) == &GRADIENT_DESCENT)
        return system == SYSTEM_NONE;
    return system != SYSTEM_NONE && (solver == MARQ_SOLVER_AUTO || solver == SOLVER_OF[system]);
}

static double iteration_seconds(const Rates *rates, const Job *job, System system, int64_t rows,
                                int ranks) {
    return cost_iteration(rates, job->network, job->rules.method, system, (double)rows, ranks);
}

/* The cheapest allowed system, or -1. The choice leaves out the number of ranks, and a CPU's
 * latencies, whose weight changes with its threads: more of either must not change the model. */
static int cheapest(const Backend *backend, const Job *job, int64_t rows,
                    const bool allowed[CHOICES]) {
    Rates rates = backend->rates;
    if (backend->device.is_host)
        rates.launch_seconds = rates.column_seconds = 0;
    int best = -1;
    double least = INFINITY;
    for (int system = 0; system < CHOICES; system++) {
        double seconds = iteration_seconds(&rates, job, system, rows, 1);
        if (job->rules.method == MARQ_BR && SOLVER_OF[system] == MARQ_SOLVER_ITERATIVE)
            seconds *= EXACT_GAMMA_WORTH;
        if (allowed[system] && seconds < least) {
            best = system;
            least = seconds;
        }
    }
    return best;
}

/* Most runs end long before their limit: by early stopping, or for lm with more weights than
 * targets, because the loss soon reaches 0. That also takes inputs enough to keep the rows apart.
 */
static int64_t likely_iterations(Comm *comm, const Job *job, int64_t rows) {
    int64_t likely = job->rules.iterations;
    if (rows_of_all(comm, &job->validation) > 0)
        likely = smaller(likely, 3 * smaller(job->rules.patience, 1000));
    bool interpolates = rows * job->network->outputs < job->network->weights &&
                        log2((double)rows) < job->network->inputs;
    return job->rules.method == MARQ_LM && interpolates ? smaller(likely, 30) : likely;
}

double train_estimate(Comm *comm, const Rates *rates, const Job *job, marq_solver solver) {
    int64_t rows = rows_of_all(comm, &job->train);
    double seconds = INFINITY;
    for (int system = 0; system < CHOICES; system++)
        if (serves(job, system, solver))
            seconds = fmin(seconds, iteration_seconds(rates, job, system, rows, comm_size(comm)));
    seconds = minibatch_suffices(job) ? 0 : seconds * (double)likely_iterations(comm, job, rows);
    seconds += start_up_seconds(rates, comm_size(comm)) + minibatch_estimate(comm, rates, job);
    comm_reduce(comm, &seconds, 1, COMM_MAX);
    return seconds;
}

/* What the tightest rank has for the fit: once its rows are on the device, or if they stream. */
typedef struct {
    double resident, streamed;
    int64_t leg_rows;
} Room;

static double rows_bytes(const Job *job) {
    /* Indexed validation rows are in the same table as the training rows. */
    Rows validation = job->validation;
    validation.stored = 0;
    return store_rows_bytes(&(Store){0}, &job->train, job->network) +
           store_rows_bytes(&(Store){0}, &validation, job->network);
}

static Room find_room(Comm *comm, const Backend *backend, const Job *job, double limit) {
    const Device *device = &backend->device;
    double available = room_on_device(comm, backend), rows = rows_bytes(job);
    double left = room_beside_rows(limit, rows, device);
    double room[] = {fmin(available - rows, left),
                     fmin(available, room_allowed(limit) + STREAMING_BYTES), -rows,
                     !device->is_host};
    if (device->is_host)
        room[0] = job->train.pager ? room[1] : fmin(available, left);
    comm_reduce(comm, room, sizeof room / sizeof *room, COMM_MIN);
    bool only_gpus = room[3] != 0, many_rows = -room[2] > FEW_ROW_BYTES;
    if (!only_gpus || !many_rows)
        return (Room){room[0], .streamed = 0};
    double row_bytes = sizeof(double) * (job->network->inputs + job->network->outputs + 1.0);
    return (Room){room[0], room[1], leg_rows_for(room[1], row_bytes)};
}

static double most_room(Room room) {
    return fmax(room.resident, room.streamed);
}

static void size_plan(Comm *comm, const Backend *backend, const Job *job, int64_t rows,
                      Plan *plan) {
    Fit fit;
    fit_describe(&fit, job, plan, rows);
    /* A matrix of petabytes is only sized, since counting its parts could overflow. */
    double order = (double)system_order(&fit);
    plan->bytes = is_factored(&fit) && order > 1e7 ? 2 * sizeof(double) * order * order
                                                   : fit_bytes(backend, &fit);
    comm_reduce(comm, &plan->bytes, 1, COMM_MAX);
}

/* Returns whether it fits. Rows stream if they have to, or if `lessons` already stream them. */
static bool plan_system(Comm *comm, const Backend *backend, const Job *job, int64_t rows, Room room,
                        const Plan *lessons, Plan *plan) {
    plan->solver = SOLVER_OF[plan->system];
    plan->sample_size = cost_sample_size(job->network, (double)rows);
    plan->iteration_seconds =
        iteration_seconds(&backend->rates, job, plan->system, rows, comm_size(comm));
    size_plan(comm, backend, job, rows, plan);
    if (!room.leg_rows || (plan->bytes <= room.resident && !lessons->streaming.leg_rows))
        return plan->bytes <= room.resident;
    plan->streaming.leg_rows = room.leg_rows;
    size_plan(comm, backend, job, rows, plan);
    bool fits = plan->bytes <= room.streamed;
    plan->streaming.kept_bytes = fmax(0, room.streamed - plan->bytes);
    size_plan(comm, backend, job, rows, plan);
    return fits;
}

static marq_status refuse(const Job *job, marq_solver solver, int64_t rows, double needed,
                          double memory, Error *error) {
    const Network *network = job->network;
    bool named = solver == MARQ_SOLVER_NORMAL || solver == MARQ_SOLVER_DUAL;
    bool solves = !serves(job, SYSTEM_NONE, solver);
    return BAD_INPUT(
        error,
        "the %s %s needs %.4g MB of memory on each rank for %d weights and %" PRId64
        " rows, and %.4g MB is available; %s",
        named    ? SOLVER_NAMES[solver]
        : solves ? "leanest"
                 : METHOD_NAMES[job->rules.method],
        solves ? "solver" : "method", needed / 1e6, network->weights, rows, memory / 1e6,
        named ? "--solver auto chooses one that fits" : "use a smaller network or more memory");
}

static marq_status plan_lessons(Comm *comm, const Backend *backend, const Job *job, int64_t rows,
                                Room room, Plan *plan, Error *error) {
    *plan = (Plan){.system = SYSTEM_NONE};
    if (!minibatch_needed(job))
        return MARQ_OK;
    TRY(minibatch_bytes(comm, backend, job, plan, error));
    if (plan->bytes > room.resident && room.leg_rows) {
        plan->streaming.leg_rows = room.leg_rows;
        TRY(minibatch_bytes(comm, backend, job, plan, error));
    }
    double memory = most_room(room);
    if (plan->bytes <= memory)
        return MARQ_OK;
    return BAD_INPUT(error,
                     "batches of %" PRId64
                     " rows need %.4g MB of memory on each rank for %d weights, "
                     "and %.4g MB is available; use a smaller --batch or network, or more memory",
                     smaller(job->minibatch.batch, rows), plan->bytes / 1e6, job->network->weights,
                     memory / 1e6);
}

marq_status train_plan(Comm *comm, const Backend *backend, const Job *job, marq_solver solver,
                       double memory, Plan *plan, Error *error) {
    int64_t rows = rows_of_all(comm, &job->train);
    Room room = find_room(comm, backend, job, memory);
    TRY(plan_lessons(comm, backend, job, rows, room, plan, error));
    if (minibatch_suffices(job))
        return MARQ_OK;
    Plan plans[CHOICES];
    bool allowed[CHOICES] = {0};
    double needed = INFINITY;
    for (int system = 0; system < CHOICES; system++) {
        if (!serves(job, system, solver))
            continue;
        plans[system] = (Plan){.system = system};
        allowed[system] = plan_system(comm, backend, job, rows, room, plan, &plans[system]);
        needed = fmin(needed, plans[system].bytes);
    }
    int system = cheapest(backend, job, rows, allowed);
    comm_broadcast(comm, &system, sizeof system);
    if (system < 0)
        return refuse(job, solver, rows, needed, most_room(room), error);
    plans[system].bytes = fmax(plans[system].bytes, plan->bytes);
    *plan = plans[system];
    return MARQ_OK;
}
