/* Levenberg-Marquardt's steps, with every system, against the reference. */
#include "reference.h"
#include "run.h"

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
    run_prepare(&run, problem, 4, false);
    run.job.rules.prior = 0;
    run_train(backend, &run, SYSTEM_NORMAL);
    assert_true(training_loss(problem, run.job.weights) <=
                training_loss(problem, problem->weights));
    problem->weights = run.job.weights;
    reference_linearise(problem);
}

/* Returns whether there was a step with weight decay. */
static bool check_steps(Backend *backend, Problem *problem, double prior) {
    Run runs[SYSTEMS];
    for (int system = 0; system < SYSTEMS; system++) {
        Run *run = &runs[system];
        run_prepare(run, problem, 1, false);
        run->job.rules.prior = prior;
        run->job.rules.inner_tolerance = 1e-26;
        run_train(backend, run, system);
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
    run_prepare(&run, problem, 1, false);
    run.job.rules.geodesic = geodesic;
    run.job.rules.prior = 0;
    run.job.rules.first_damping = 1000;
    run.job.rules.inner_tolerance = 1e-26;
    run_train(backend, &run, system);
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
