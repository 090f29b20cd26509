/* Which system a job gets, and in how much memory. */
#include "run.h"

/* Planning reads only counts. */
static marq_status plan_network(Backend *backend, marq_method method, const Network *network,
                                int64_t rows, marq_solver solver, double memory, Plan *plan) {
    Job job = {.network = network, .train = {.count = rows}, .rules = rules_default(method)};
    Comm *comm = attach_alone(backend);
    Error error;
    marq_status status = train_plan(comm, backend, &job, solver, memory, plan, &error);
    detach_alone(comm);
    return status;
}

static marq_status plan_shape(Backend *backend, marq_method method, const int64_t *widths,
                              int64_t rows, marq_solver solver, double memory, Plan *plan) {
    Problem problem;
    problem_shaped(&problem, widths, 1);
    marq_status status =
        plan_network(backend, method, &problem.network, rows, solver, memory, plan);
    problem_free(&problem);
    return status;
}

static Plan planned(Backend *backend, const int64_t *widths, int64_t rows, marq_solver solver,
                    double memory) {
    Plan plan;
    assert_int_equal(plan_shape(backend, MARQ_LM, widths, rows, solver, memory, &plan), MARQ_OK);
    return plan;
}

/* Here the dual solver costs as much as one or two hundred products. */
static void check_choice_by_loss(Backend *backend, marq_loss loss, System expected) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){750, 14, 44, 1, 0}, 1);
    problem.network.loss = loss;
    Plan plan;
    assert_int_equal(
        plan_network(backend, MARQ_LM, &problem.network, 8000, MARQ_SOLVER_AUTO, 0, &plan),
        MARQ_OK);
    assert_int_equal(plan.system, expected);
    problem_free(&problem);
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
        check_choice_by_loss(*backend, MARQ_SQUARED_ERROR, SYSTEM_DUAL);
        check_choice_by_loss(*backend, MARQ_CROSS_ENTROPY, SYSTEM_DIAGONAL);
        Plan plan;
        assert_int_equal(plan_shape(*backend, MARQ_LM, wide, 1e6, MARQ_SOLVER_NORMAL, 1e9, &plan),
                         MARQ_BAD_INPUT);
        assert_int_equal(plan_shape(*backend, MARQ_LM, small, 1e10, MARQ_SOLVER_DUAL, 0, &plan),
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

void test_plans_of_other_methods(void **state) {
    const int64_t deep[] = {16, 64, 64, 1, 0};
    const int64_t digits[] = {784, 800, 800, 10, 0};
    FOR_BACKENDS (backend, *state) {
        Plan plan;
        assert_int_equal(planned(*backend, digits, 60000, MARQ_SOLVER_AUTO, 0).system,
                         SYSTEM_DIAGONAL);
        assert_int_equal(plan_shape(*backend, MARQ_BR, deep, 1e5, MARQ_SOLVER_AUTO, 0, &plan),
                         MARQ_OK);
        assert_int_equal(plan.system, SYSTEM_NORMAL);
        assert_int_equal(plan_shape(*backend, MARQ_BR, digits, 60000, MARQ_SOLVER_AUTO, 0, &plan),
                         MARQ_OK);
        assert_int_equal(plan.system, SYSTEM_DIAGONAL);
        for (marq_method method = MARQ_CG; method <= MARQ_QUICKPROP; method++) {
            assert_int_equal(plan_shape(*backend, method, deep, 1e9, MARQ_SOLVER_AUTO, 5e7, &plan),
                             MARQ_OK);
            assert_int_equal(plan.system, SYSTEM_NONE);
        }
    }
}
