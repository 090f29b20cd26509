/* The caller's own communicator. Of three ranks, two do one job while the third does another. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <mpi.h>
#include <string.h>

#include "marq.h"

enum { ROWS = 90 };

/* The line y = slope x, of which each rank gives its share. Returns the fitted slope. */
static double fit_line(marq_context *context, double slope) {
    double x[ROWS], y[ROWS], one = 1, fitted = NAN;
    int count = ROWS / marq_ranks(context);
    for (int n = 0; n < count; n++)
        y[n] = slope * (x[n] = sin(n + count * marq_rank(context)));
    marq_data data = {
        .rows = count, .input_count = 1, .target_count = 1, .inputs = x, .targets = y};
    marq_settings settings = marq_defaults();
    settings.hidden = "none";
    settings.regularization = 0;
    marq_model *model = NULL;
    marq_predictor *predictor = NULL;
    marq_scores scores;
    assert_int_equal(marq_train(context, &data, &settings, &model, NULL), MARQ_OK);
    assert_int_equal(marq_evaluate(context, model, &data, NULL, &scores), MARQ_OK);
    assert_int_equal(scores.rows, ROWS);
    assert_int_equal(marq_predictor_open(model, 0, &predictor), MARQ_OK);
    assert_int_equal(marq_jacobian_row(predictor, &one, NULL, &fitted), MARQ_OK);
    marq_predictor_close(predictor);
    marq_free(model);
    return fitted;
}

static void groups_train_apart(void **state) {
    (void)state;
    int rank = 0;
    MPI_Comm group;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, -rank, &group);
    marq_context *context = NULL;
    assert_int_equal(marq_open_on(&context, MPI_Comm_c2f(group)), MARQ_OK);
    MPI_Comm_free(&group);
    assert_int_equal(marq_ranks(context), rank > 0 ? 2 : 1);
    assert_int_equal(marq_rank(context), rank == 1);
    double slope = rank > 0 ? 3 : -5;
    assert_true(fabs(fit_line(context, slope) - slope) < 1e-5);
    marq_close(context);
}

static marq_iteration last;

static bool round_upwards_on_rank_1(void *context, const marq_iteration *iteration) {
    last = *iteration;
    return marq_rank(context) == 1 && fesetround(FE_UPWARD) != 0;
}

/* Frees the model. `slack` is for a loss that each host divides out of the ranks' common sum. */
static void assert_ranks_agree(marq_context *context, marq_model *model, double slack) {
    enum { FIGURES = 3, MAP_OUTPUTS = 4 };
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    double one = 1, own[FIGURES + MAP_OUTPUTS] = {last.loss, last.gradient, last.damping};
    double first[FIGURES + MAP_OUTPUTS];
    marq_data probe = {.rows = 1, .input_count = 1, .inputs = &one};
    assert_in_range(marq_prediction_width(model), 1, MAP_OUTPUTS);
    assert_int_equal(marq_predict(context, model, &probe, NULL, own + FIGURES), MARQ_OK);
    MPI_Bcast(memcpy(first, own, sizeof own), FIGURES + MAP_OUTPUTS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    assert_true(own[0] < 1 && fabs(own[0] - first[0]) <= slack);
    assert_memory_equal(own + 1, first + 1, sizeof own - sizeof *own);
    marq_free(model);
}

/* As ranks on different models of GPU do. */
static void ranks_that_round_differently_keep_in_step(void **state) {
    (void)state;
    marq_context *context = NULL;
    assert_int_equal(marq_open(&context, false), MARQ_OK);
    double x[ROWS], y[ROWS];
    for (int n = 0; n < ROWS; n++)
        y[n] = cos(3 * (x[n] = sin(n + ROWS * marq_rank(context))));
    marq_data data = {.rows = ROWS, .input_count = 1, .target_count = 1, .inputs = x, .targets = y};
    marq_settings settings = marq_defaults();
    settings.iterations = 8;
    settings.threads = 1;
    settings.device = MARQ_DEVICE_CPU;
    settings.progress = round_upwards_on_rank_1;
    settings.user = context;
    marq_model *model = NULL;
    for (settings.method = MARQ_LM; settings.method <= MARQ_ADAM; settings.method++) {
        assert_int_equal(marq_train(context, &data, &settings, &model, NULL), MARQ_OK);
        assert_ranks_agree(context, model, settings.method < MARQ_SGD ? 0 : DBL_EPSILON);
    }
    settings.method = MARQ_LM;
    data.target_count = 0;
    for (settings.mode = MARQ_BATCH; settings.mode <= MARQ_ONLINE; settings.mode++) {
        assert_int_equal(marq_som(context, &data, &settings, &model, NULL), MARQ_OK);
        assert_ranks_agree(context, model, DBL_EPSILON);
    }
    marq_close(context);
}

/* The loss in training is that of each rank's own weights, and the final one is that of rank 0's.
 */
static void minibatch_ranks_do_not_drift_apart(void **state) {
    (void)state;
    enum { STEPS = 4096, OWN_ROWS = 2 * STEPS };
    static double x[OWN_ROWS], y[OWN_ROWS];
    marq_context *context = NULL;
    assert_int_equal(marq_open(&context, false), MARQ_OK);
    for (int n = 0; n < OWN_ROWS; n++)
        y[n] = cos(3 * (x[n] = sin(n + OWN_ROWS * marq_rank(context))));
    marq_data data = {
        .rows = OWN_ROWS, .input_count = 1, .target_count = 1, .inputs = x, .targets = y};
    marq_settings settings = marq_defaults();
    settings.method = MARQ_SGD;
    settings.device = MARQ_DEVICE_CPU;
    settings.threads = 1;
    settings.iterations = 2;
    settings.validation = 0.5;
    settings.batch = marq_ranks(context);
    settings.progress = round_upwards_on_rank_1;
    settings.user = context;
    marq_model *model = NULL;
    marq_result result;
    assert_int_equal(marq_train(context, &data, &settings, &model, &result), MARQ_OK);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_true(fabs(sqrt(last.validation_error) / result.validation.rmse - 1) < 4e-5);
    marq_free(model);
    marq_close(context);
}

static void no_communicator_is_refused(void **state) {
    (void)state;
    marq_context *context = NULL;
    assert_int_equal(marq_open_on(&context, MPI_Comm_c2f(MPI_COMM_NULL)), MARQ_BAD_INPUT);
    assert_true(marq_should_report(context));
    assert_non_null(strstr(marq_message(context), "communicator"));
    marq_close(context);
}

int main(void) {
    int provided = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    const struct CMUnitTest tests[] = {cmocka_unit_test(groups_train_apart),
                                       cmocka_unit_test(ranks_that_round_differently_keep_in_step),
                                       cmocka_unit_test(minibatch_ranks_do_not_drift_apart),
                                       cmocka_unit_test(no_communicator_is_refused)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
