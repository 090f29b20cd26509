/* Whole runs of the trainer, on each back end. */
#include <string.h>

#include "reference.h"
#include "suite.h"
#include "train/train.h"

enum { MOST_ITERATIONS = 100, MOST_WEIGHTS = 400 };

typedef struct {
    Job job;
    Outcome outcome;
    int seen;
    int cancel_at; /* an iteration, or 0 */
    marq_iteration history[MOST_ITERATIONS + 1];
} Run;

static void prepare(Run *run, Problem *problem, int64_t iterations, bool validated) {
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

static Comm *attach(Backend *backend) {
    Comm *comm = NULL;
    Error error;
    assert_ok(comm_open(&comm, true, &error), &error);
    assert_ok(comm_attach(comm, &backend->device, MARQ_REDUCE_AUTO, &error), &error);
    return comm;
}

static void detach(Comm *comm) {
    comm_detach(comm);
    comm_close(comm);
}

/* The sample is small, so that conjugate gradients have work to do. */
static marq_status try_system(Backend *backend, Run *run, System system, Error *error) {
    Plan plan = {.system = system, .sample_size = 20, .iteration_seconds = 1e-5};
    Watch watch = {.observe = observe, .user = run};
    Comm *comm = attach(backend);
    marq_status status = train_run(comm, backend, &run->job, &plan, &watch, &run->outcome, error);
    detach(comm);
    return status;
}

static void train(Backend *backend, Run *run, System system) {
    Error error;
    assert_ok(try_system(backend, run, system, &error), &error);
    assert_int_equal(run->seen, run->outcome.iterations + 1);
}

static bool is_trainable(const Problem *problem) {
    return problem->train.count > 2 && problem_entries(problem) <= 700 &&
           problem->network.weights <= MOST_WEIGHTS;
}

static double start_loss(Problem *problem, const double *weights) {
    return reference_score(problem, weights, &problem->train, MARQ_MEAN_SQUARED).loss;
}

/* The first step must solve the reference's damped normal equations. */
static void check_first_step(Problem *problem, const Run *run) {
    int count = problem->network.weights;
    double damping = run->history[0].damping;
    for (int rejected = 1; rejected < run->outcome.trials; rejected++)
        damping *= 1 << rejected;
    double decay = run->history[0].decay;
    double *step = problem_vector(problem, count);
    for (int p = 0; p < count; p++)
        step[p] = run->job.weights[p] - problem->weights[p];
    double *left = reference_pull(problem, reference_push(problem, step));
    double *right = reference_pull(problem, problem->residual);
    for (int p = 0; p < count; p++) {
        left[p] += (damping + decay) * step[p];
        right[p] -= decay * problem->weights[p];
    }
    /* The step was rounded into the weights, and the damping magnifies that. */
    assert_near(problem->name, left, right, count, 1e-10 + 1e-14 * damping);
}

/* Moves the problem's weights on by some iterations, after which the decay is not 0. */
static void warm_up(Backend *backend, Problem *problem) {
    Run run;
    prepare(&run, problem, 4, false);
    run.job.rules.prior = 0;
    train(backend, &run, SYSTEM_NORMAL);
    assert_true(start_loss(problem, run.job.weights) <= start_loss(problem, problem->weights));
    problem->weights = run.job.weights;
    reference_linearise(problem);
}

/* Returns whether there was a step with weight decay. */
static bool check_steps(Backend *backend, Problem *problem, double prior) {
    Run runs[SYSTEMS];
    for (int system = 0; system < SYSTEMS; system++) {
        Run *run = &runs[system];
        prepare(run, problem, 1, false);
        run->job.rules.prior = prior;
        run->job.rules.inner_tolerance = 1e-26;
        train(backend, run, system);
        if (run->outcome.iterations == 0 || run->history[1].gradient < 1e-4)
            return false; /* at a minimum, where a step is mostly rounding */
        assert_int_equal(run->outcome.trials, runs[0].outcome.trials);
        check_first_step(problem, run);
        assert_near(problem->name, run->job.weights, runs[0].job.weights, problem->network.weights,
                    1e-10);
    }
    return runs[0].history[0].decay > 1e-3;
}

void test_solvers_take_the_same_step(void **state) {
    FOR_BACKENDS (backend, *state) {
        int decayed = 0;
        for (int seed = 0; seed < 50; seed++) {
            Problem problem;
            problem_random(&problem, seed);
            if (is_trainable(&problem)) {
                warm_up(*backend, &problem);
                assert_false(check_steps(*backend, &problem, 0));
                decayed += check_steps(*backend, &problem, 200);
            }
            problem_free(&problem);
        }
        assert_true(decayed >= 8);
    }
}

/* The reference's J'b, from a central difference of its own outputs along `step`. */
static double *reference_bend(Problem *problem, const double *step) {
    const double reach = 0.01;
    int count = problem->network.weights;
    double *bend = problem_vector(problem, problem_entries(problem));
    double *moved = problem_vector(problem, count);
    for (int side = -1; side <= 1; side++) {
        for (int p = 0; p < count; p++)
            moved[p] = problem->weights[p] + side * reach * step[p];
        const double *outputs = reference_outputs(problem, moved, &problem->train);
        for (int64_t i = 0; i < problem_entries(problem); i++)
            bend[i] += (side ? -0.5 : 1) * outputs[i] / (reach * reach) *
                       sqrt(problem->train.weights[i / problem->network.outputs]);
    }
    return reference_pull(problem, bend);
}

/* One step, with a damping that keeps it short enough to be accepted and corrected. */
static double *damped_step(Backend *backend, Problem *problem, System system, bool geodesic) {
    Run run;
    prepare(&run, problem, 1, false);
    run.job.rules.geodesic = geodesic;
    run.job.rules.prior = 0;
    run.job.rules.first_damping = 1000;
    run.job.rules.inner_tolerance = 1e-26;
    train(backend, &run, system);
    assert_int_equal(run.outcome.trials, 1);
    for (int p = 0; p < problem->network.weights; p++)
        run.job.weights[p] -= problem->weights[p];
    return run.job.weights;
}

void test_geodesic_acceleration(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 7, 5, 2, 0}, 90);
    int count = problem.network.weights;
    FOR_BACKENDS (backend, *state) {
        for (int system = 0; system < SYSTEMS; system++) {
            const double *plain = damped_step(*backend, &problem, system, false);
            double *correction = damped_step(*backend, &problem, system, true);
            for (int p = 0; p < count; p++)
                correction[p] -= plain[p];
            double *left = reference_pull(&problem, reference_push(&problem, correction));
            for (int p = 0; p < count; p++)
                left[p] += 1000 * correction[p];
            /* The trainer's difference is one-sided, and so only of first order. */
            assert_near("correction", left, reference_bend(&problem, plain), count, 0.02);
        }
    }
    problem_free(&problem);
}

static void check_kept_weights(Problem *problem, const Run *run) {
    int64_t best = 1;
    for (int i = 2; i < run->seen; i++)
        best = run->history[i].validation_loss < run->history[best].validation_loss ? i : best;
    assert_int_equal(run->outcome.best_iteration, best);
    assert_int_equal(run->outcome.iterations, best + run->job.rules.patience);
    assert_near("kept loss", &run->outcome.loss, &run->history[best].validation_loss, 1, 1e-14);
    double ratio = start_loss(problem, run->job.weights) / start_loss(problem, problem->weights);
    assert_near("kept weights", &ratio, &(double){run->history[best].loss / run->history[0].loss},
                1, 1e-10);
}

static void check_stops(Backend *backend, Problem *problem, System system) {
    Run whole;
    prepare(&whole, problem, 45, false);
    whole.job.rules.prior = 0;
    train(backend, &whole, system);
    assert_int_equal(whole.outcome.stop, MARQ_STOP_ITERATIONS);
    assert_int_equal(whole.outcome.iterations, 45);
    for (int i = 1; i < whole.seen; i++)
        assert_true(whole.history[i].loss < whole.history[i - 1].loss);

    Run run;
    prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.prior = 0;
    run.job.rules.goal = whole.history[7].error;
    train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_GOAL);
    assert_int_equal(run.outcome.iterations, 7);

    prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.min_gradient = 2 * whole.history[1].gradient;
    train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_GRADIENT);

    prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.first_damping = 1e-9;
    run.job.rules.max_damping = 1e-9;
    train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_DAMPING);

    prepare(&run, problem, MOST_ITERATIONS, false);
    run.cancel_at = 3;
    train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_CANCELLED);
    assert_in_range(run.outcome.iterations, 3, 3 + RECENT_ITERATIONS);

    prepare(&run, problem, MOST_ITERATIONS, true);
    run.job.rules.patience = 5;
    train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_VALIDATION);
    check_kept_weights(problem, &run);
}

void test_stops(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 8, 1, 0}, 120);
    /* Its targets are noise, so the last rows make validation rows that are soon overfitted. */
    problem.given_validation = (Rows){
        .count = 20, .inputs = problem.train.inputs + 300, .targets = problem.train.targets + 100};
    problem.given_train.count = problem.train.count = 100;
    FOR_BACKENDS (backend, *state)
        for (int system = 0; system < SYSTEMS; system++)
            check_stops(*backend, &problem, system);
    problem_free(&problem);
}

void test_overflowing_start(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 4, 1, 0}, 20);
    problem.weights[problem.network.weights - 1] = 1e200;
    FOR_BACKENDS (backend, *state) {
        Run run;
        Error error;
        prepare(&run, &problem, 10, false);
        assert_int_equal(try_system(*backend, &run, SYSTEM_NORMAL, &error), MARQ_BAD_INPUT);
        assert_non_null(strstr(error.message, "overflows"));
    }
    problem_free(&problem);
}

/* Planning reads only counts. */
static marq_status plan_shape(Backend *backend, const int64_t *widths, int64_t rows,
                              marq_solver solver, double memory, Plan *plan) {
    Problem problem;
    problem_shaped(&problem, widths, 1);
    Job job = {
        .network = &problem.network, .train = {.count = rows}, .rules = rules_default(MARQ_LM)};
    Comm *comm = attach(backend);
    Error error;
    marq_status status = train_plan(comm, backend, &job, solver, memory, plan, &error);
    detach(comm);
    problem_free(&problem);
    return status;
}

static Plan planned(Backend *backend, const int64_t *widths, int64_t rows, marq_solver solver,
                    double memory) {
    Plan plan;
    assert_int_equal(plan_shape(backend, widths, rows, solver, memory, &plan), MARQ_OK);
    return plan;
}

void test_plans(void **state) {
    const int64_t small[] = {2, 25, 1, 0};
    const int64_t deep[] = {16, 64, 64, 1, 0};
    const int64_t wide[] = {32, 256, 256, 1, 0};
    FOR_BACKENDS (backend, *state) {
        assert_int_equal(planned(*backend, small, 300, MARQ_SOLVER_AUTO, 0).system, SYSTEM_NORMAL);
        assert_int_equal(planned(*backend, deep, 1e6, MARQ_SOLVER_AUTO, 0).system, SYSTEM_SAMPLED);
        assert_int_equal(planned(*backend, wide, 4000, MARQ_SOLVER_AUTO, 0).system, SYSTEM_DUAL);
        assert_int_equal(planned(*backend, wide, 1e6, MARQ_SOLVER_AUTO, 1e9).system,
                         SYSTEM_DIAGONAL);
        assert_int_equal(planned(*backend, small, 3000, MARQ_SOLVER_DUAL, 0).system, SYSTEM_DUAL);
        Plan plan;
        assert_int_equal(plan_shape(*backend, wide, 1e6, MARQ_SOLVER_NORMAL, 1e9, &plan),
                         MARQ_BAD_INPUT);
        assert_int_equal(plan_shape(*backend, small, 1e10, MARQ_SOLVER_DUAL, 0, &plan),
                         MARQ_BAD_INPUT);
        /* Three matrices and a bounded workspace, however many rows there are. */
        for (marq_solver solver = MARQ_SOLVER_NORMAL; solver <= MARQ_SOLVER_ITERATIVE;
             solver += 2) {
            double bytes = planned(*backend, deep, 1e9, solver, 0).bytes;
            assert_true(bytes < 3 * 8.0 * 5313 * 5313 + 1e9);
            assert_true(planned(*backend, deep, 1e11, solver, 0).bytes == bytes);
        }
    }
}

enum { JOBS = 24 };

typedef struct {
    Problem problems[JOBS];
    Run runs[JOBS];
    bool failed[JOBS];
    int taken, given, attended, cancel_at;
} Queue;

static marq_solver solver_of(int job) {
    return job % 3 == 0   ? MARQ_SOLVER_DUAL
           : job % 3 == 1 ? MARQ_SOLVER_ITERATIVE
                          : MARQ_SOLVER_NORMAL;
}

static bool take(void *user, Job *job, marq_solver *solver, void **ticket) {
    Queue *queue = user;
    if (queue->taken == JOBS)
        return false;
    *solver = solver_of(queue->taken);
    *ticket = &queue->runs[queue->taken];
    *job = queue->runs[queue->taken++].job;
    return true;
}

static void give(void *user, void *ticket, const Outcome *outcome, const char *failure) {
    Queue *queue = user;
    Run *run = ticket;
    run->outcome = *outcome;
    queue->failed[run - queue->runs] = failure != NULL;
    queue->given++;
}

static bool attend(void *user) {
    Queue *queue = user;
    return queue->cancel_at > 0 && ++queue->attended >= queue->cancel_at;
}

/* Fits of different lengths, so that slots are reused. Job 5 overflows, and job 7 has no rows. */
static void fill_queue(Queue *queue) {
    *queue = (Queue){0};
    for (int job = 0, seed = 0; job < JOBS; seed++) {
        Problem *problem = &queue->problems[job];
        problem_random(problem, seed);
        if (!is_trainable(problem)) {
            problem_free(problem);
            continue;
        }
        prepare(&queue->runs[job], problem, 1 + job % 5, true);
        queue->runs[job].job.rules.geodesic = job % 2;
        job++;
    }
    queue->runs[5].job.weights[queue->problems[5].network.weights - 1] = NAN;
    queue->runs[7].job.train.count = 0;
}

static void run_queue(Backend *backend, Queue *queue, int most_jobs, int cancel_at) {
    fill_queue(queue);
    queue->cancel_at = cancel_at;
    Feed feed = {take, give, attend, queue, most_jobs, .threads = 2};
    Comm *comm = attach(backend);
    double seconds = 0;
    Error error;
    assert_ok(train_many(comm, backend, &feed, &seconds, &error), &error);
    detach(comm);
    assert_int_equal(queue->given, queue->taken);
}

static void free_queue(Queue *queue) {
    for (int job = 0; job < JOBS; job++)
        problem_free(&queue->problems[job]);
}

static void check_equals_alone(Backend *backend, Queue *queue, int job) {
    Problem *problem = &queue->problems[job];
    const Run *batched = &queue->runs[job];
    Run alone;
    prepare(&alone, problem, 0, true);
    alone.job.rules = batched->job.rules;
    Comm *comm = attach(backend);
    Plan plan;
    Error error;
    assert_ok(train_plan(comm, backend, &alone.job, solver_of(job), 0, &plan, &error), &error);
    assert_ok(train_run(comm, backend, &alone.job, &plan, &(Watch){0}, &alone.outcome, &error),
              &error);
    detach(comm);
    assert_int_equal(batched->outcome.iterations, alone.outcome.iterations);
    assert_int_equal(batched->outcome.stop, alone.outcome.stop);
    assert_near(problem->name, batched->job.weights, alone.job.weights, problem->network.weights,
                1e-8);
}

void test_many_jobs(void **state) {
    static Queue few;
    static Queue all;
    Backend *backend = *(Backend **)*state;
    run_queue(backend, &few, 3, 0);
    run_queue(backend, &all, JOBS, 0);
    assert_int_equal(all.given, JOBS);
    for (int job = 0; job < JOBS; job++) {
        assert_int_equal(all.failed[job], job == 5 || job == 7);
        if (all.failed[job])
            continue;
        check_equals_alone(backend, &all, job);
        assert_memory_equal(few.runs[job].job.weights, all.runs[job].job.weights,
                            sizeof(double) * all.problems[job].network.weights);
    }
    free_queue(&few);
    free_queue(&all);
    run_queue(backend, &few, 3, 2);
    assert_true(few.taken < JOBS);
    free_queue(&few);
}
