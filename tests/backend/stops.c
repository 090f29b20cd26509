/* Why runs end, and which weights they keep. */
#include <string.h>

#include "reference.h"
#include "run.h"
#include "vault.h"

static void check_kept_weights(Problem *problem, const Run *run) {
    int64_t best = 1;
    for (int i = 2; i < run->seen; i++)
        best = run->history[i].validation_loss < run->history[best].validation_loss ? i : best;
    assert_int_equal(run->outcome.best_iteration, best);
    assert_int_equal(run->outcome.iterations, best + run->job.rules.patience);
    assert_near("kept loss", &run->outcome.loss, &run->history[best].validation_loss, 1, 1e-14);
    double ratio =
        training_loss(problem, run->job.weights) / training_loss(problem, problem->weights);
    assert_near("kept weights", &ratio, &(double){run->history[best].loss / run->history[0].loss},
                1, 1e-10);
}

static void check_stops(Backend *backend, Problem *problem, System system) {
    Run whole;
    run_prepare(&whole, problem, 45, false);
    whole.job.rules.prior = 0;
    run_train(backend, &whole, system);
    assert_int_equal(whole.outcome.stop, MARQ_STOP_ITERATIONS);
    assert_int_equal(whole.outcome.iterations, 45);
    for (int i = 1; i < whole.seen; i++)
        assert_true(whole.history[i].loss < whole.history[i - 1].loss);

    Run run;
    run_prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.prior = 0;
    run.job.rules.goal = whole.history[7].error;
    run_train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_GOAL);
    assert_int_equal(run.outcome.iterations, 7);

    run_prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.min_gradient = 2 * whole.history[1].gradient;
    run_train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_GRADIENT);

    run_prepare(&run, problem, MOST_ITERATIONS, false);
    run.job.rules.first_damping = 1e-9;
    run.job.rules.max_damping = 1e-9;
    run_train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_DAMPING);

    run_prepare(&run, problem, MOST_ITERATIONS, false);
    run.cancel_at = 3;
    run_train(backend, &run, system);
    assert_int_equal(run.outcome.stop, MARQ_STOP_CANCELLED);
    assert_in_range(run.outcome.iterations, 3, 3 + RECENT_ITERATIONS);

    run_prepare(&run, problem, MOST_ITERATIONS, true);
    run.job.rules.patience = 5;
    run_train(backend, &run, system);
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
        run_prepare(&run, &problem, 10, false);
        assert_int_equal(run_try(*backend, &run, SYSTEM_NORMAL, &error), MARQ_BAD_INPUT);
        assert_non_null(strstr(error.message, "overflows"));
    }
    problem_free(&problem);
}

static bool counts_down(void *user) {
    return --((Run *)user)->attentions < 0;
}

/* The first iteration would take hundreds of products. */
void test_halts_within_an_iteration(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 30, 1, 0}, 200);
    FOR_BACKENDS (backend, *state) {
        Run run;
        run_prepare(&run, &problem, 10, false);
        run.job.rules.first_damping = 1e-6;
        run.job.rules.inner_tolerance = 0;
        run.attend = counts_down;
        run.attentions = 4;
        run_train(*backend, &run, SYSTEM_DIAGONAL);
        assert_int_equal(run.outcome.stop, MARQ_STOP_CANCELLED);
        assert_int_equal(run.outcome.trials, 0);
        assert_int_equal(run.outcome.inner_iterations, 0);
        assert_memory_equal(run.job.weights, problem.weights,
                            sizeof(double) * problem.network.weights);
    }
    problem_free(&problem);
}

/* Stops at the first look after a trial, whether that was accepted or not. */
static bool has_tried(void *user) {
    const Run *run = user;
    const SnapshotField *trials = snapshot_find(&((Vault *)run->job.keeper)->state, "trials");
    return trials && trials->values[0] > run->attentions;
}

static void train_in_runs(Backend *backend, Run *run, System system) {
    Vault vault;
    run->job.keeper = vault_open(&vault);
    run->attend = has_tried;
    for (run_train(backend, run, system); run->outcome.stop == MARQ_STOP_CANCELLED;) {
        run->attentions = (int)run->outcome.trials;
        vault_reopen(&vault);
        run_train(backend, run, system);
    }
    snapshot_free(&vault.state);
}

/* After a rejection the matrix must be formed again, and a sample drawn as it was. */
void test_every_system_resumes(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 6, 1, 0}, 100);
    FOR_BACKENDS (backend, *state) {
        for (int i = 0; i < 2 * SYSTEMS; i++) {
            Run runs[2];
            for (Run *run = runs; run < runs + 2; run++) {
                run_prepare(run, &problem, 12, i < SYSTEMS);
                run_choose(run, i < SYSTEMS ? MARQ_LM : MARQ_BR);
                run->job.rules.damping_rule = MARQ_CLASSIC;
            }
            run_train(*backend, &runs[0], i % SYSTEMS);
            train_in_runs(*backend, &runs[1], i % SYSTEMS);
            assert_true(runs[0].outcome.trials > runs[0].outcome.iterations);
            assert_int_equal(runs[1].outcome.trials, runs[0].outcome.trials);
            assert_int_equal(runs[1].outcome.inner_iterations, runs[0].outcome.inner_iterations);
            assert_near("weights", runs[1].job.weights, runs[0].job.weights,
                        problem.network.weights, 0);
        }
    }
    problem_free(&problem);
}

void test_divergence_keeps_the_best_weights(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){3, 8, 1, 0}, 100);
    FOR_BACKENDS (backend, *state) {
        for (int power = 2; power < 400; power *= 4) {
            Run run;
            run_prepare(&run, &problem, MOST_ITERATIONS, false);
            run_choose(&run, MARQ_QUICKPROP);
            run.job.rules.rate = pow(10, 2 * power);
            run_train(*backend, &run, SYSTEM_NONE);
            assert_int_equal(run.outcome.stop, MARQ_STOP_DIVERGED);
            assert_true(training_loss(&problem, run.job.weights) <=
                        training_loss(&problem, problem.weights));
        }
    }
    problem_free(&problem);
}
