/* The methods other than lm. Their rules meet NumPy's in tests/e2e; here every back end must take
 * the same steps, and find the gamma of the reference. */
#include "reference.h"
#include "run.h"

static void run_method(Backend *backend, Problem *problem, marq_method method, System system,
                       Run *run) {
    run_prepare(run, problem, 5, true);
    run_choose(run, method);
    run->job.rules.prior = 20;
    run->job.rules.geodesic = method == MARQ_LM;
    run->job.rules.inner_iterations = 4;
    run->job.rules.first_damping = 1000;
    run_train(backend, run, system);
}

static void assert_same_run(const Problem *problem, const Run *found, const Run *expected) {
    assert_int_equal(found->outcome.stop, expected->outcome.stop);
    assert_int_equal(found->outcome.trials, expected->outcome.trials);
    assert_int_equal(found->outcome.best_iteration, expected->outcome.best_iteration);
    for (int i = 0; i < expected->seen; i++)
        assert_near(problem->name, &found->history[i].loss, &expected->history[i].loss, 1, 1e-8);
    assert_near(problem->name, found->job.weights, expected->job.weights, problem->network.weights,
                1e-8);
}

static void check_method(Backend *const *backends, Problem *problem, marq_method method,
                         System system) {
    Backend *cpu = NULL;
    Error error;
    Run expected, found;
    assert_ok(cpu_open(1, &cpu, &error), &error);
    run_method(cpu, problem, method, system, &expected);
    cpu->close(cpu);
    FOR_BACKENDS (backend, backends) {
        run_method(*backend, problem, method, system, &found);
        assert_same_run(problem, &found, &expected);
    }
}

/* Rprop takes the sign of a slope that is only rounding, so it needs rows enough to have none. */
void test_gradient_methods_agree(void **state) {
    for (int seed = 0; seed < 12; seed++) {
        Problem problem;
        if (seed == 0)
            problem_shaped(&problem, (int64_t[]){30, 40, 2, 0}, 150);
        else
            problem_random(&problem, seed);
        for (marq_method method = MARQ_CG; method <= MARQ_QUICKPROP && problem.train.count > 20;
             method++)
            check_method(*state, &problem, method, SYSTEM_NONE);
        problem_free(&problem);
    }
}

/* On a GPU they take several blocks. */
void test_rules_of_many_weights(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){140, 100, 1, 0}, 40);
    for (marq_method method = MARQ_LM; method <= MARQ_BR; method++) {
        check_method(*state, &problem, method, SYSTEM_DUAL);
        check_method(*state, &problem, method, SYSTEM_DIAGONAL);
    }
    for (marq_method method = MARQ_CG; method <= MARQ_QUICKPROP; method++)
        check_method(*state, &problem, method, SYSTEM_NONE);
    problem_free(&problem);
}

/* A GPU's layered passes cut their products by the rows, and take several tiles of the most. */
void check_wide_passes(Backend *const *backends) {
    static const int64_t rows[] = {1500, 9000, 40000};
    for (int i = 0; i < COUNT(rows); i++) {
        Problem problem;
        problem_without_reference(&problem, (int64_t[]){150, 200, 129, 2, 0}, rows[i]);
        check_method(backends, &problem, MARQ_SCG, SYSTEM_NONE);
        if (i < 2)
            check_method(backends, &problem, MARQ_LM, SYSTEM_DIAGONAL);
        problem_free(&problem);
    }
}

static double first_gamma(Backend *backend, Problem *problem, System system, uint64_t seed,
                          double *decay) {
    Run run;
    run_prepare(&run, problem, 1, false);
    run_choose(&run, MARQ_BR);
    run.job.rules.seed = seed;
    run.job.rules.inner_tolerance = 1e-4;
    run_train(backend, &run, system);
    *decay = run.history[0].decay;
    return run.history[1].gamma;
}

/* One probe's variance is at most twice gamma. */
void test_gamma(void **state) {
    enum { PROBES = 25 };
    Problem problem;
    problem_shaped(&problem, (int64_t[]){4, 9, 2, 0}, 70);
    FOR_BACKENDS (backend, *state) {
        double decay = 0, mean = 0, occam = 0;
        for (int seed = 0; seed < PROBES; seed++)
            mean += first_gamma(*backend, &problem, SYSTEM_DIAGONAL, seed, &decay) / PROBES;
        double expected = reference_gamma(&problem, decay, &occam);
        assert_near("estimated gamma", &mean, &expected, 1, 4 * sqrt(2 / expected / PROBES));
        for (System system = SYSTEM_NORMAL; system <= SYSTEM_DUAL; system++) {
            double gamma = first_gamma(*backend, &problem, system, 0, &decay);
            assert_near("gamma", &gamma, &expected, 1, 1e-9);
        }
    }
    problem_free(&problem);
}
