/* The operations that pass over the rows once, against the reference; and the reference itself. */
#include "reference.h"
#include "suite.h"

static const double *moved_weights(Problem *problem, double length) {
    double *weights = problem_vector(problem, problem->network.weights);
    for (int p = 0; p < problem->network.weights; p++)
        weights[p] = problem->weights[p] + length * problem->direction[p];
    return weights;
}

/* J and J'r along a random direction, against central differences of the outputs and the loss. */
void check_reference(Backend *const *backends, Problem *problem) {
    (void)backends;
    const double length = 1e-7;
    const Rows *rows = &problem->train;
    const double *ahead = moved_weights(problem, length);
    const double *behind = moved_weights(problem, -length);
    const double *tangent = reference_push(problem, problem->direction);
    const double *outputs = reference_outputs(problem, problem->weights, rows);
    double *change = reference_outputs(problem, ahead, rows);
    const double *before = reference_outputs(problem, behind, rows);
    int count = problem->network.outputs;
    double slope = 0;
    double size = 0;
    for (int64_t e = 0; e < problem_entries(problem); e++) {
        double scale = reference_scale(problem, e / count, (int)(e % count), outputs[e]);
        change[e] = scale * (change[e] - before[e]) / (2 * length);
        slope -= 2 * problem->residual[e] * tangent[e];
        size += fabs(problem->residual[e] * tangent[e]);
    }
    assert_near(problem->name, change, tangent, problem_entries(problem), 1e-6);
    double rise = reference_score(problem, ahead, rows, MARQ_MEAN_SQUARED).loss -
                  reference_score(problem, behind, rows, MARQ_MEAN_SQUARED).loss;
    assert_true(fabs(rise / (2 * length) - slope) <= 1e-6 * size);
}

void check_predictions(Backend *const *backends, Problem *problem) {
    const double *expected = reference_outputs(problem, problem->weights, &problem->train);
    FOR_BACKENDS (backend, backends) {
        double *outputs = problem_vector(problem, problem_entries(problem) + 1);
        Error error;
        assert_ok((*backend)->predict(*backend, &problem->network, problem->weights,
                                      problem->train.inputs, problem->train.count, outputs, &error),
                  &error);
        assert_agree(&(Rig){.backend = *backend, .problem = problem}, "outputs", outputs, expected,
                     problem_entries(problem));
        assert_true(outputs[problem_entries(problem)] == 0);
    }
}

void check_scores(Backend *const *backends, Problem *problem) {
    for (marq_measure measure = MARQ_MEAN_SQUARED; measure <= MARQ_MISCLASSIFIED; measure++) {
        Score train = reference_score(problem, problem->trial, &problem->train, measure);
        Score validation = reference_score(problem, problem->trial, &problem->validation, measure);
        FOR_BACKENDS (backend, backends) {
            Rig rig = {*backend, SYSTEM_DIAGONAL, problem, .measure = measure};
            rig_open(&rig);
            rig_run(&rig, OP_SCORE);
            const Scores *found = rig.fits->scores;
            assert_result(&rig, "loss", &found->train.loss, &train.loss, 1);
            assert_result(&rig, "error", &found->train.error, &train.error, 1);
            assert_result(&rig, "validation loss", &found->validation.loss, &validation.loss, 1);
            assert_result(&rig, "validation error", &found->validation.error, &validation.error, 1);
            rig_close(&rig);
        }
    }
}

void check_evaluation(Backend *const *backends, Problem *problem) {
    const double *gradient = reference_pull(problem, problem->residual);
    Scores scores = {
        reference_score(problem, problem->weights, &problem->train, MARQ_MEAN_SQUARED),
        reference_score(problem, problem->weights, &problem->validation, MARQ_MEAN_SQUARED)};
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = SYSTEM_NONE, .problem = problem};
        rig_open(&rig);
        const Fit *fit = rig.fits;
        rig_store(&rig, fit->trial, problem->weights, fit->network.weights);
        rig_store(&rig, fit->weights, problem->trial, fit->network.weights);
        rig_run(&rig, OP_EVALUATE);
        assert_result(&rig, "J'r", fit->gradient, gradient, fit->network.weights);
        for (int i = 0; i < SCORE_ENTRIES; i++)
            assert_result(&rig, "a score", fit->gradient + fit->network.weights + i,
                          (double *)&scores + i, 1);
        rig_close(&rig);
    }
}

static void check_vector(Backend *const *backends, Problem *problem, Operation operation,
                         const double *expected) {
    FOR_BACKENDS (backend, backends) {
        Rig rig = {.backend = *backend, .system = SYSTEM_DIAGONAL, .problem = problem};
        rig_open(&rig);
        rig_run(&rig, operation);
        const Fit *fit = rig.fits;
        if (operation == OP_GRADIENT)
            assert_result(&rig, "J'r", fit->gradient, expected, fit->network.weights);
        else if (operation == OP_PRODUCT)
            assert_result(&rig, "J'J v", fit->product, expected, fit->network.weights);
        else
            assert_result(&rig, "the diagonal", fit->matrix, expected, fit->network.weights);
        rig_close(&rig);
    }
}

void check_gradient(Backend *const *backends, Problem *problem) {
    check_vector(backends, problem, OP_GRADIENT, reference_pull(problem, problem->residual));
}

void check_product(Backend *const *backends, Problem *problem) {
    check_vector(backends, problem, OP_PRODUCT,
                 reference_pull(problem, reference_push(problem, problem->direction)));
}

static double *reference_diagonal(Problem *problem) {
    int64_t weights = problem->network.weights;
    double *diagonal = problem_vector(problem, weights);
    for (int64_t p = 0; p < weights; p++) {
        long double sum = 0;
        for (int64_t at = p; at < problem_entries(problem) * weights; at += weights)
            sum += problem->jacobian[at] * problem->jacobian[at];
        diagonal[p] = (double)sum;
    }
    return diagonal;
}

void check_diagonal(Backend *const *backends, Problem *problem) {
    check_vector(backends, problem, OP_DIAGONAL, reference_diagonal(problem));
}

/* With more outputs than sweeps, the cross terms of the outputs only cancel over the rows. */
void test_diagonal_of_many_outputs(void **state) {
    Problem problem;
    problem_shaped(&problem, (int64_t[]){2, 2, 70, 0}, 400);
    const double *expected = reference_diagonal(&problem);
    FOR_BACKENDS (backend, *state) {
        Rig rig = {.backend = *backend, .system = SYSTEM_DIAGONAL, .problem = &problem};
        rig_open(&rig);
        rig_run(&rig, OP_DIAGONAL);
        const double *found = rig_fetch(&rig, rig.fits->matrix, problem.network.weights);
        for (int p = 0; p < problem.network.weights; p++)
            assert_near("the diagonal", found + p, expected + p, 1,
                        p < problem.network.layer[1].first_weight ? 0.15 : 1e-12);
        rig_close(&rig);
    }
    problem_free(&problem);
}
