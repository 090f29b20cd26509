/* The library as a guest in another program: its threads, its memory and its arrays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "marq.h"

enum { ROWS = 100, WIDEST = 32, THREADS = 4 };

static const char *const MODELS[] = {FIXTURES "/model-v1.h5", FIXTURES "/ensemble-v1.h5",
                                     FIXTURES "/series-v2.h5", FIXTURES "/map-v1.h5", NULL};

/* Volatile, because the compiler takes malloc to leave the program's own variables alone. */
static _Thread_local volatile int allocations;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#ifdef __SANITIZE_ADDRESS__
__attribute__((visibility("default"))) void __sanitizer_malloc_hook(void *memory, size_t size) {
    allocations++;
}
#else
#define COUNTED(name, parameters, arguments)                                                       \
    void *__libc_##name parameters;                                                                \
    __attribute__((visibility("default"))) void *name parameters {                                 \
        allocations++;                                                                             \
        return __libc_##name arguments;                                                            \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *memory, size_t size), (memory, size))
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* All that one thread makes of a model. */
typedef struct {
    const marq_model *model;
    int opening, working; /* allocations */
    int failures, refusals;
    struct {
        double single[ROWS * WIDEST], bulk[ROWS * WIDEST], jacobians[ROWS][WIDEST * WIDEST];
    } results;
} Use;

static void predict_all(Use *use, marq_predictor *predictor) {
    const marq_signature *signature = marq_predictor_signature(predictor);
    int width = signature->input_count;
    double inputs[ROWS * WIDEST] = {0};
    for (int i = 0; i < ROWS * width; i++) {
        int categories = signature->inputs[i % width].category_count;
        inputs[i] = i % 17 == 5 ? NAN : categories ? (double)(i / width % categories) : sin(i);
    }
    use->failures += marq_predict_rows(predictor, ROWS, inputs, use->results.bulk) != MARQ_OK;
    for (int n = 0; n < ROWS; n++) {
        double *row = inputs + n * width, *outputs = use->results.single + n * WIDEST;
        use->failures += marq_predict_row(predictor, row, outputs) != MARQ_OK;
        use->failures += marq_jacobian_row(predictor, row, NULL, use->results.jacobians[n]) !=
                         (signature->value_count ? MARQ_OK : MARQ_BAD_INPUT);
    }
    double spoiled[ROWS * WIDEST];
    inputs[0] = INFINITY;
    use->refusals += marq_predict_row(predictor, inputs, spoiled) == MARQ_BAD_INPUT;
    use->refusals += marq_predict_rows(predictor, ROWS, inputs, spoiled) == MARQ_BAD_INPUT;
}

static void *use_model(void *argument) {
    Use *use = argument;
    marq_predictor *predictor = NULL;
    allocations = 0;
    use->failures = marq_predictor_open(use->model, 0, &predictor);
    use->opening = allocations;
    for (int round = 0; round < 20 && !use->failures; round++)
        predict_all(use, predictor);
    use->working = allocations - use->opening;
    marq_predictor_close(predictor);
    return NULL;
}

static void threads_share_a_model_and_never_allocate(void **state) {
    static Use uses[1 + THREADS];
    for (const char *const *path = MODELS; *path; path++) {
        marq_model *model = NULL;
        assert_int_equal(marq_load(*state, *path, &model), MARQ_OK);
        pthread_t threads[THREADS];
        for (int t = 0; t <= THREADS; t++)
            uses[t] = (Use){.model = model};
        use_model(&uses[THREADS]);
        for (int t = 0; t < THREADS; t++)
            assert_int_equal(pthread_create(&threads[t], NULL, use_model, &uses[t]), 0);
        for (int t = 0; t < THREADS; t++) {
            assert_int_equal(pthread_join(threads[t], NULL), 0);
            assert_true(uses[t].opening > 0);
            assert_int_equal(uses[t].working, 0);
            assert_int_equal(uses[t].failures, 0);
            assert_int_equal(uses[t].refusals, 40);
            assert_memory_equal(&uses[t].results, &uses[THREADS].results, sizeof uses->results);
        }
        marq_free(model);
    }
}

static double table[ROWS * 2], targets[ROWS];
static const marq_data DATA = {
    .rows = ROWS, .input_count = 2, .target_count = 1, .inputs = table, .targets = targets};

static marq_settings short_run(void) {
    for (int n = 0; n < ROWS; n++)
        targets[n] = (table[2 * n] = sin(n)) * (table[2 * n + 1] = cos(3 * n));
    marq_settings settings = marq_defaults();
    settings.hidden = "3";
    settings.iterations = 3;
    return settings;
}

static void count_note(void *user, const char *text) {
    *(int *)user += strstr(text, "1 missing input cell ") != NULL;
}

/* marq_predict reads clean arrays in place, and must still notice the others. */
static void arrays_are_checked_and_may_ask_for_derivatives(void **state) {
    marq_settings settings = short_run();
    marq_model *model = NULL;
    marq_predictor *predictor = NULL;
    assert_int_equal(marq_train(*state, &DATA, &settings, &model, NULL), MARQ_OK);
    assert_int_equal(marq_predictor_open(model, 0, &predictor), MARQ_OK);
    int notes = 0;
    double rows[ROWS][3], own[3];
    settings.jacobian = 1;
    table[2 * 70] = NAN;
    marq_on_note(*state, count_note, &notes);
    assert_int_equal(marq_predict(*state, model, &DATA, &settings, *rows), MARQ_OK);
    marq_on_note(*state, NULL, NULL);
    assert_int_equal(notes, 1);
    for (int n = 0; n < ROWS; n++) {
        assert_int_equal(marq_jacobian_row(predictor, table + 2 * n, own + 2, own), MARQ_OK);
        for (int c = 0; c < 3; c++)
            assert_true(fabs(rows[n][c] - own[c]) < 1e-13);
    }
    double bulk[ROWS];
    assert_int_equal(marq_predict_rows(predictor, ROWS, table, bulk), MARQ_OK);
    for (int n = 0; n < ROWS; n++)
        assert_true(bulk[n] == rows[n][2]);
    table[2 * 70 + 1] = -INFINITY;
    assert_int_equal(marq_predict(*state, model, &DATA, NULL, *rows), MARQ_BAD_INPUT);
    assert_non_null(strstr(marq_message(*state), "row 70, column 'x2': the value is infinite"));
    marq_predictor_close(predictor);
    assert_int_equal(marq_predictor_open(model, 2, &predictor), MARQ_BAD_INPUT);
    assert_non_null(strstr(marq_predictor_message(predictor), "1 hidden layer"));
    marq_predictor_close(predictor);
    marq_free(model);
}

static int set_up(void **state) {
    return marq_open((marq_context **)state, true);
}

static int tear_down(void **state) {
    marq_close(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_model_and_never_allocate),
        cmocka_unit_test(arrays_are_checked_and_may_ask_for_derivatives)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
