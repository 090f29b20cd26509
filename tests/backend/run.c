#include "run.h"

#include <string.h>

#include "reference.h"

void run_prepare(Run *run, Problem *problem, int64_t iterations, bool validated) {
    double *weights = problem_vector(problem, problem->network.weights);
    memcpy(weights, problem->weights, sizeof(double) * problem->network.weights);
    *run = (Run){.job = {.network = &problem->network,
                         .train = problem->given_train,
                         .validation = validated ? problem->given_validation : (Rows){0},
                         .centre = problem->centre,
                         .spread = problem->spread,
                         .rules = rules_default(MARQ_LM),
                         .weights = weights}};
    run->job.rules.iterations = iterations;
}

static bool observe(void *user, const marq_iteration *iteration) {
    Run *run = user;
    assert_int_equal(iteration->iteration, run->seen);
    run->history[run->seen++] = *iteration;
    return run->cancel_at > 0 && iteration->iteration == run->cancel_at;
}

Comm *attach_alone(Backend *backend) {
    Comm *comm = NULL;
    Error error;
    assert_ok(comm_open(&comm, true, &error), &error);
    assert_ok(comm_attach(comm, &backend->device, MARQ_REDUCE_AUTO, &error), &error);
    return comm;
}

void detach_alone(Comm *comm) {
    comm_detach(comm);
    comm_close(comm);
}

/* The sample is small, so that conjugate gradients have work to do. */
marq_status run_try(Backend *backend, Run *run, System system, Error *error) {
    Plan plan = {.system = system,
                 .sample_size = 20,
                 .streaming = run->streaming,
                 .iteration_seconds = 1e-5};
    Watch watch = {
        .observe = observe, .user = run, .attend = run->attend, .keeper = run->job.keeper};
    Comm *comm = attach_alone(backend);
    marq_status status = train_run(comm, backend, &run->job, &plan, &watch, &run->outcome, error);
    detach_alone(comm);
    return status;
}

void run_train(Backend *backend, Run *run, System system) {
    Error error;
    assert_ok(run_try(backend, run, system, &error), &error);
    assert_int_equal(run->seen, run->outcome.iterations + 1);
}

bool is_trainable(const Problem *problem) {
    return problem->train.count > 2 && problem_entries(problem) <= 700 &&
           problem->network.weights <= MOST_WEIGHTS;
}

double training_loss(Problem *problem, const double *weights) {
    return reference_score(problem, weights, &problem->train, MARQ_MEAN_SQUARED).loss;
}

void run_choose(Run *run, marq_method method) {
    int64_t iterations = run->job.rules.iterations;
    run->job.rules = rules_default(method);
    run->job.rules.iterations = iterations;
}
