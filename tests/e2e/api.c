/* The public API, through marq.h alone. It passes on any number of ranks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "marq.h"

enum { ROWS = 200, INPUTS = 2 };

typedef struct {
    marq_context *context;
    double inputs[ROWS * INPUTS], values[ROWS], classes[ROWS];
    int notes;
} Fixture;

static void count_note(void *user, const char *text) {
    ((Fixture *)user)->notes += strstr(text, "missing") != NULL;
}

static int set_up(void **state) {
    static Fixture fixture;
    for (int n = 0; n < ROWS; n++) {
        double u = fixture.inputs[2 * n] = sin(n), v = fixture.inputs[2 * n + 1] = cos(3.3 * n);
        fixture.values[n] = 100 + 10 * u * v;
        fixture.classes[n] = u + v > 0 ? 7 : -2;
    }
    *state = &fixture;
    return marq_open(&fixture.context, false);
}

static int tear_down(void **state) {
    marq_close(((Fixture *)*state)->context);
    return 0;
}

static marq_data rows(const Fixture *fixture, const double *targets, int first, int end) {
    return (marq_data){.rows = end - first,
                       .input_count = INPUTS,
                       .target_count = 1,
                       .inputs = fixture->inputs + first * INPUTS,
                       .targets = targets + first};
}

/* Uneven shares, of which rank 0's is empty when there are several. */
static marq_data own_rows(const Fixture *fixture, const double *targets) {
    int rank = marq_rank(fixture->context), ranks = marq_ranks(fixture->context);
    int pairs = ranks * (ranks - 1);
    if (ranks == 1)
        return rows(fixture, targets, 0, ROWS);
    return rows(fixture, targets, ROWS * rank * (rank - 1) / pairs,
                ROWS * (rank + 1) * rank / pairs);
}

static void assert_near(double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.17g is not within %g of %.17g", actual, tolerance, expected);
}

static void defaults_fit_arrays(void **state) {
    Fixture *fixture = *state;
    marq_data data = own_rows(fixture, fixture->values),
              all = rows(fixture, fixture->values, 0, ROWS);
    marq_model *model = NULL;
    marq_result result;
    assert_int_equal(marq_train(fixture->context, &data, NULL, &model, &result), MARQ_OK);
    assert_int_equal(result.train.rows, 170);
    assert_int_equal(result.validation.rows, 30);
    assert_int_equal(marq_prediction_width(model), 1);
    assert_null(marq_class_name(model, 0));
    double predictions[ROWS], squares = 0;
    all.target_count = 0;
    assert_int_equal(marq_predict(fixture->context, model, &all, NULL, predictions), MARQ_OK);
    for (int n = 0; n < ROWS; n++) {
        assert_near(predictions[n], fixture->values[n], 0.05);
        squares += pow(predictions[n] - fixture->values[n], 2);
    }
    marq_scores scores;
    assert_int_equal(marq_evaluate(fixture->context, model, &data, NULL, &scores), MARQ_OK);
    assert_near(scores.rmse, sqrt(squares / ROWS), 1e-12);
    assert_non_null(strstr(marq_json(fixture->context), "\"rows\": 200"));
    marq_free(model);
}

static marq_result short_run(marq_context *context, marq_data data, double *weights) {
    for (int n = 0; n < data.rows; n++)
        weights[n] = data.targets[n] > 100 ? 3 : 1;
    data.weights = data.rows ? weights : NULL;
    marq_settings settings = marq_defaults();
    settings.iterations = 5;
    settings.test = 0.25;
    marq_model *model = NULL;
    marq_result result;
    assert_int_equal(marq_train(context, &data, &settings, &model, &result), MARQ_OK);
    marq_free(model);
    return result;
}

static void shares_of_arrays_act_as_the_whole(void **state) {
    Fixture *fixture = *state;
    marq_context *alone = NULL;
    double weights[ROWS];
    assert_int_equal(marq_open(&alone, true), MARQ_OK);
    marq_result whole = short_run(alone, rows(fixture, fixture->values, 0, ROWS), weights);
    marq_close(alone);
    marq_result shared = short_run(fixture->context, own_rows(fixture, fixture->values), weights);
    assert_int_equal(shared.test.rows, 50);
    assert_near(shared.test.rmse, whole.test.rmse, 1e-8);
}

static bool stop_at_third_epoch(void *user, const marq_pretraining *epoch) {
    (void)user;
    return epoch->epoch == 3;
}

static void pretraining_alone_gives_features(void **state) {
    Fixture *fixture = *state;
    marq_data data = own_rows(fixture, fixture->values),
              all = rows(fixture, fixture->values, 0, ROWS);
    data.target_count = all.target_count = 0;
    marq_settings settings = marq_defaults();
    settings.target = "none";
    settings.hidden = "4,2";
    settings.pretrain = "cd:3";
    settings.pretraining_progress = stop_at_third_epoch;
    marq_model *model = NULL;
    marq_result result;
    assert_int_equal(marq_train(fixture->context, &data, &settings, &model, &result), MARQ_OK);
    assert_int_equal(result.stop, MARQ_STOP_CANCELLED);
    assert_int_equal(result.pretraining_epochs, 3);
    assert_int_equal(marq_prediction_width(model), 2);
    assert_int_equal(marq_layer_width(model, 1), 4);
    assert_int_equal(marq_layer_width(model, 3), 0);
    settings = marq_defaults();
    settings.layer = 1;
    double features[ROWS * 4] = {0};
    assert_int_equal(marq_predict(fixture->context, model, &all, &settings, features), MARQ_OK);
    for (int i = 0; i < ROWS * 4; i++)
        assert_true(features[i] != 0 && fabs(features[i]) < 1);
    marq_free(model);
}

static void a_saved_classifier_predicts_the_same(void **state) {
    Fixture *fixture = *state;
    marq_context *context = fixture->context;
    marq_data data = own_rows(fixture, fixture->classes),
              all = rows(fixture, fixture->classes, 0, ROWS);
    marq_settings settings = marq_defaults();
    assert_int_equal(marq_set(context, &settings, "task", "classify"), MARQ_OK);
    assert_int_equal(marq_set(context, &settings, "hidden", "3"), MARQ_OK);
    marq_model *model = NULL, *loaded = NULL;
    char path[32];
    (void)snprintf(path, sizeof path, "api-%d.h5", marq_ranks(context));
    assert_int_equal(marq_train(context, &data, &settings, &model, NULL), MARQ_OK);
    assert_int_equal(marq_save(context, model, path), MARQ_OK);
    assert_int_equal(marq_load(context, path, &loaded), MARQ_OK);
    (void)remove(path);
    assert_int_equal(marq_prediction_width(loaded), 3);
    assert_string_equal(marq_class_name(loaded, 0), "-2");
    double before[3 * ROWS], after[3 * ROWS];
    assert_int_equal(marq_predict(context, model, &all, NULL, before), MARQ_OK);
    assert_int_equal(marq_predict(context, loaded, &all, NULL, after), MARQ_OK);
    assert_memory_equal(before, after, sizeof before);
    int correct = 0;
    for (int n = 0; n < ROWS; n++)
        correct += after[3 * n + 2] == (fixture->classes[n] == 7);
    assert_in_range(correct, 190, ROWS);
    marq_free(model);
    marq_free(loaded);
}

static bool stop_last_rank_at_three(void *user, const marq_iteration *iteration) {
    return iteration->iteration == 3 && marq_rank(user) == marq_ranks(user) - 1;
}

static void progress_on_one_rank_stops_all(void **state) {
    Fixture *fixture = *state;
    marq_data data = own_rows(fixture, fixture->values);
    marq_settings settings = marq_defaults();
    settings.device = MARQ_DEVICE_CPU;
    settings.progress = stop_last_rank_at_three;
    settings.user = fixture->context;
    marq_model *model = NULL;
    marq_result result;
    assert_int_equal(marq_train(fixture->context, &data, &settings, &model, &result), MARQ_OK);
    assert_int_equal(result.stop, MARQ_STOP_CANCELLED);
    assert_int_equal(result.iterations, 3);
    marq_free(model);
}

/* The mean held-out error of the best candidate, on rank 0. */
static double short_search(marq_context *context, marq_data data, int ranks_per_fit) {
    marq_settings settings = marq_defaults();
    settings.iterations = 5;
    settings.hidden = "2:3";
    settings.ranks_per_fit = ranks_per_fit;
    assert_int_equal(marq_vary(context, &settings, "activation", "tanh"), MARQ_OK);
    assert_int_equal(marq_vary(context, &settings, "activation", "logistic"), MARQ_OK);
    assert_int_equal(marq_vary(context, &settings, "folds", "3"), MARQ_BAD_INPUT);
    bool finished = false;
    assert_int_equal(marq_search(context, &data, &settings, NULL, &finished), MARQ_OK);
    assert_true(finished);
    if (marq_rank(context) != 0)
        return NAN;
    static const char KEY[] = "\"held_out\": {\"mean\": ";
    assert_non_null(strstr(marq_json(context), "\"fits\": 20,"));
    return strtod(strstr(marq_json(context), KEY) + strlen(KEY), NULL);
}

static void a_search_of_shares_acts_as_one_of_the_whole(void **state) {
    Fixture *fixture = *state;
    marq_context *alone = NULL, *job = fixture->context;
    assert_int_equal(marq_open(&alone, true), MARQ_OK);
    double whole = short_search(alone, rows(fixture, fixture->values, 0, ROWS), 1);
    marq_close(alone);
    double apart = short_search(job, own_rows(fixture, fixture->values), 1);
    double together = short_search(job, own_rows(fixture, fixture->values), marq_ranks(job));
    if (marq_rank(job) == 0) {
        assert_near(apart, whole, 0);
        assert_near(together, whole, 1e-8);
    }
}

static void assert_refused(marq_context *context, marq_data data, marq_settings settings,
                           const char *words) {
    marq_model *model = NULL;
    assert_int_equal(marq_train(context, &data, &settings, &model, NULL), MARQ_BAD_INPUT);
    assert_null(model);
    assert_non_null(strstr(marq_message(context), words));
}

static void failures_leave_a_message_and_a_usable_context(void **state) {
    Fixture *fixture = *state;
    marq_context *context = fixture->context;
    double targets[ROWS];
    memcpy(targets, fixture->values, sizeof targets);
    marq_data data = own_rows(fixture, targets);
    marq_settings settings = marq_defaults();
    assert_int_equal(marq_set(context, &settings, "colour", "red"), MARQ_BAD_INPUT);
    assert_int_equal(marq_set(context, &settings, "iterations", "-1"), MARQ_BAD_INPUT);
    assert_int_equal(marq_set(context, &settings, "hidden", NULL), MARQ_BAD_INPUT);
    assert_int_equal(settings.iterations, marq_defaults().iterations);
    assert_refused(context, (marq_data){0}, settings, "arrays");
    settings.validation = NAN;
    assert_refused(context, data, settings, "--validation");
    settings = marq_defaults();
    settings.solver = 17;
    assert_refused(context, data, settings, "--solver");
    targets[ROWS - 1] = INFINITY;
    assert_refused(context, data, marq_defaults(), "row 199");
    targets[ROWS - 1] = NAN;
    marq_on_note(context, count_note, fixture);
    assert_true(short_run(context, data, (double[ROWS]){0}).train.r2 > 0);
    assert_int_equal(fixture->notes, marq_rank(context) == 0);
}

/* The expected row is from numpy: three deviations, three probabilities and the class. */
static void an_ensemble_predicts_from_arrays(void **state) {
    marq_context *context = ((Fixture *)*state)->context;
    const double expected[] = {0.0186896841721119,
                               0.000726833749531086,
                               0.019416517921643,
                               0.314643649172327,
                               0.332606499583802,
                               0.352749851243871,
                               2};
    double row[7];
    marq_model *model = NULL;
    assert_int_equal(marq_load(context, FIXTURES "/ensemble-v1.h5", &model), MARQ_OK);
    assert_int_equal(marq_ensemble_size(model), 2);
    assert_int_equal(marq_prediction_width(model), 7);
    marq_data data = {.rows = 1, .input_count = 2, .inputs = (double[]){0.5, NAN}};
    assert_int_equal(marq_predict(context, model, &data, NULL, row), MARQ_OK);
    for (int i = 0; i < 7; i++)
        assert_near(row[i], expected[i], 1e-13);
    marq_free(model);
}

static void a_map_of_shares_is_that_of_the_whole(void **state) {
    enum { WIDTH = 5, NODE = 3 };
    Fixture *fixture = *state;
    marq_context *solo = NULL;
    assert_int_equal(marq_open(&solo, true), MARQ_OK);
    /* The last rank has no rows, unless it is the only one. */
    int rank = marq_rank(fixture->context), ranks = marq_ranks(fixture->context);
    int each = ROWS / (ranks > 1 ? ranks - 1 : 1), first = (int)fmin(ROWS, rank * each);
    marq_data whole = rows(fixture, fixture->classes, 0, ROWS);
    marq_data share = rows(fixture, fixture->classes, first, (int)fmin(ROWS, first + each));
    marq_settings settings = marq_defaults();
    settings.map = "6x5";
    settings.task = MARQ_CLASSIFY;
    marq_model *models[2] = {0};
    marq_result result;
    double predictions[2][ROWS * WIDTH];
    assert_int_equal(marq_train(solo, &whole, &settings, models, NULL), MARQ_BAD_INPUT);
    assert_int_equal(marq_som(solo, &whole, &settings, models, NULL), MARQ_OK);
    assert_int_equal(marq_som(fixture->context, &share, &settings, models + 1, &result), MARQ_OK);
    assert_true(result.train.accuracy > 0.85 && result.train.quantization_error < 0.5);
    for (int m = 0; m < 2; m++) {
        assert_int_equal(marq_prediction_width(models[m]), WIDTH);
        assert_int_equal(marq_predict(solo, models[m], &whole, NULL, predictions[m]), MARQ_OK);
        marq_free(models[m]);
    }
    for (int n = 0; n < ROWS; n++)
        assert_true(predictions[0][n * WIDTH + NODE] == predictions[1][n * WIDTH + NODE]);
    marq_close(solo);
}

static void a_report_recognises_the_training_arrays(void **state) {
    Fixture *fixture = *state;
    marq_context *context = fixture->context;
    marq_data share = own_rows(fixture, fixture->values);
    marq_data all = rows(fixture, fixture->values, 0, ROWS);
    marq_data some = rows(fixture, fixture->values, 0, 50);
    marq_settings settings = marq_defaults();
    settings.iterations = 3;
    marq_model *model = NULL;
    assert_int_equal(marq_train(context, &share, &settings, &model, NULL), MARQ_OK);
    const marq_data *given[] = {&all, &some, NULL};
    const char *used[] = {"{\"train\": 170, \"validation\": 30}", "{\"given\": 50}",
                          "\"rows\": {}"};
    for (int i = 0; i < 3; i++) {
        assert_int_equal(marq_report(context, model, given[i], NULL, "/dev/null"), MARQ_OK);
        assert_true(marq_rank(context) > 0 || strstr(marq_json(context), used[i]));
    }
    marq_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_fit_arrays),
        cmocka_unit_test(shares_of_arrays_act_as_the_whole),
        cmocka_unit_test(a_saved_classifier_predicts_the_same),
        cmocka_unit_test(pretraining_alone_gives_features),
        cmocka_unit_test(an_ensemble_predicts_from_arrays),
        cmocka_unit_test(a_map_of_shares_is_that_of_the_whole),
        cmocka_unit_test(a_report_recognises_the_training_arrays),
        cmocka_unit_test(progress_on_one_rank_stops_all),
        cmocka_unit_test(a_search_of_shares_acts_as_one_of_the_whole),
        cmocka_unit_test(failures_leave_a_message_and_a_usable_context)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
