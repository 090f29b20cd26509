/* One list of cases for every back end.
 *
 *   test_backend cpu|gpu [small|PATTERN]
 *
 * `small` leaves out the large cases and most seeds, for slow checkers. A pattern names the tests
 * to run. */
#include <stdio.h>
#include <string.h>

#include "kernels/cpu/library.h"
#include "suite.h"

enum { SEEDS = 70, FEW_SEEDS = 21, MOST_DUAL_ORDER = 1600, MOST_BACKENDS = 8, SKIPPED = 77 };

static bool on_gpu;
static int seeds = SEEDS;

/* The fastest table of kernels, both alone and with more threads than most cases can use; and but
 * for a small run, each other table. */
static marq_status open_cpus(Backend **backends, Error *error) {
    TRY(cpu_open(1, backends++, error));
    TRY(cpu_open(16, backends++, error));
    if (seeds == FEW_SEEDS)
        return MARQ_OK;
    for (int i = 1; usable_kernels(i); i++)
        TRY(cpu_open_with(usable_kernels(i), 1 + i, backends++, error));
    Kernels library = kernels_baseline;
    assert_true(library_adopt(&library));
    return cpu_open_with(&library, 2, backends, error);
}

static int open_backends(void **state) {
    static Backend *backends[MOST_BACKENDS];
    *state = backends;
    Error error;
    assert_ok(on_gpu ? gpu_open(0, backends, &error) : open_cpus(backends, &error), &error);
    return 0;
}

static int close_backends(void **state) {
    FOR_BACKENDS (backend, *state)
        (*backend)->close(*backend);
    return 0;
}

static void try_random(void **state, Check *check, int count) {
    bool dual = check == check_dual_matrix || check == check_dual_solve;
    for (int seed = 0; seed < count; seed++) {
        Problem problem;
        problem_random(&problem, seed);
        if (!dual || problem_entries(&problem) <= MOST_DUAL_ORDER)
            check(*state, &problem);
        problem_free(&problem);
    }
}

#define RANDOM_TEST(name)                                                                          \
    static void test_##name(void **state) {                                                        \
        try_random(state, check_##name, seeds);                                                    \
    }
RANDOM_TEST(reference)
RANDOM_TEST(predictions)
RANDOM_TEST(scores)
RANDOM_TEST(gradient)
RANDOM_TEST(evaluation)
RANDOM_TEST(product)
RANDOM_TEST(diagonal)
RANDOM_TEST(normal_matrix)
RANDOM_TEST(dual_matrix)
RANDOM_TEST(sample)
RANDOM_TEST(normal_solve)
RANDOM_TEST(dual_solve)
RANDOM_TEST(sampled_solve)

#define ENGINE_TEST(name, share)                                                                   \
    static void test_engine_##name(void **state) {                                                 \
        check_##name(*state, share *seeds / 100);                                                  \
    }
ENGINE_TEST(backpropagation, 120)
ENGINE_TEST(contrast, 50)
ENGINE_TEST(autoencoder, 50)

/* Skips the test on a CPU. */
static Rates *gpu_rates(void **state) {
    if (!on_gpu)
        skip();
    return &(*(Backend **)*state)->rates;
}

static void try_passes(void **state) {
    Check *checks[] = {check_scores,   check_gradient,      check_evaluation, check_product,
                       check_diagonal, check_normal_matrix, check_sample};
    for (int seed = 0; seed < FEW_SEEDS; seed++) {
        Problem problem;
        problem_random(&problem, seed);
        for (int i = 0; i < COUNT(checks); i++)
            checks[i](*state, &problem);
        problem_free(&problem);
    }
}

/* A GPU that is said to be slow takes the paths of large problems: passes in legs, and layered ones
 * if only its fused passes are slow. */
static void test_passes_in_legs(void **state) {
    Rates *rates = gpu_rates(state);
    rates->pass_rate = 5e4;
    rates->matrix_rate = 1e2;
    try_passes(state);
    rates->pass_rate = 5e5;
    test_geodesic_acceleration(state);
}

static void test_layered_passes(void **state) {
    gpu_rates(state)->pass_rate = 5e6;
    try_passes(state);
    try_random(state, check_dual_matrix, FEW_SEEDS);
    test_geodesic_acceleration(state);
    test_gamma(state);
}

static void large_layered_passes(void **state) {
    Rates *rates = gpu_rates(state);
    rates->pass_rate = 1e11;
    check_wide_passes(*state);
    rates->pass_rate = 5e5;
    check_streaming(*state, 1);
}

/* NULL ends `checks`. */
static void try_shape(void **state, const int64_t *widths, int64_t rows, Check *const *checks) {
    Problem problem;
    problem_shaped(&problem, widths, rows);
    while (*checks)
        (*checks++)(*state, &problem);
    problem_free(&problem);
}

static void test_solve_orders(void **state) {
    static const int64_t orders[] = {1, 2, 31, 32, 33, 63, 64, 65, 100, 129, 161, 225, 300, 700};
    for (int i = 0; i < COUNT(orders); i++) {
        try_shape(state, (int64_t[]){5, 9, 1, 0}, orders[i],
                  (Check *[]){check_dual_solve, check_bad_dual_matrix, check_dual_trace, NULL});
        try_shape(state, (int64_t[]){larger(1, orders[i] - 1), 1, 0}, 150,
                  (Check *[]){check_normal_solve, check_sampled_solve, check_bad_packed_matrix,
                              check_normal_trace, NULL});
    }
}

/* The GPU's sizes here and below are those at which it turns to cuBLAS and cuSOLVER. */
static void large_pair_blocks(void **state) {
    try_shape(state, (int64_t[]){40, 36, 34, 3, 0}, on_gpu ? 2400 : 300,
              (Check *[]){check_normal_matrix, check_sample, check_normal_solve, NULL});
}

static void large_widths(void **state) {
    try_shape(state, (int64_t[]){700, 600, 300, 2, 0}, 33,
              (Check *[]){check_predictions, check_scores, check_gradient, check_evaluation,
                          check_product, check_diagonal, check_dual_matrix, check_dual_solve,
                          NULL});
}

/* Products from narrow and to narrow layers; the last shape has more outer products than one
 * launch takes. */
static void large_mixed_widths(void **state) {
    static const int64_t widths[][12] = {{3, 530, 17, 70, 70, 1},
                                         {90, 81, 5, 530, 3},
                                         {150, 9, 130, 140, 4},
                                         {70, 90, 3, 40, 33, 90, 90, 8, 16, 17, 2}};
    gpu_rates(state)->pass_rate = 1e10;
    for (int i = 0; i < COUNT(widths); i++) {
        try_shape(state, widths[i], 135 - 20 * i,
                  (Check *[]){check_scores, check_gradient, check_evaluation, check_product,
                              check_diagonal, NULL});
        try_shape(state, widths[i], 37, (Check *[]){check_dual_matrix, NULL});
    }
}

/* Their tiles do not fit in shared memory. */
static void large_fused_widths(void **state) {
    gpu_rates(state)->pass_rate = 1e20;
    large_widths(state);
}

static void large_orders(void **state) {
    try_shape(state, (int64_t[]){8, 20, 2, 0}, on_gpu ? 2901 : 701,
              (Check *[]){check_dual_matrix, check_dual_solve, check_bad_dual_matrix,
                          check_dual_trace, NULL});
    try_shape(state, (int64_t[]){on_gpu ? 115 : 30, 50, 1, 0}, 100,
              (Check *[]){check_sampled_solve, NULL});
}

/* Each check's vectors are freed before the next. */
static void large_row_counts(void **state) {
    Check *checks[] = {check_predictions, check_scores,        check_product,
                       check_diagonal,    check_normal_matrix, check_sample};
    Problem problem;
    problem_shaped(&problem, (int64_t[]){1, 2, 1, 0}, 4500001);
    for (int i = 0; i < COUNT(checks); i++) {
        Problem borrowed = problem;
        borrowed.arena = (Arena){0};
        checks[i](*state, &borrowed);
        problem_free(&borrowed);
    }
    problem_free(&problem);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_backends, close_backends)

static const struct CMUnitTest tests[] = {TEST(test_reference),
                                          TEST(test_activations),
                                          TEST(test_extreme_logits),
                                          TEST(test_predictions),
                                          TEST(test_scores),
                                          TEST(test_gradient),
                                          TEST(test_evaluation),
                                          TEST(test_product),
                                          TEST(test_diagonal),
                                          TEST(test_diagonal_of_many_outputs),
                                          TEST(test_normal_matrix),
                                          TEST(test_dual_matrix),
                                          TEST(test_sample),
                                          TEST(test_normal_solve),
                                          TEST(test_dual_solve),
                                          TEST(test_sampled_solve),
                                          TEST(test_solve_orders),
                                          TEST(test_gating),
                                          TEST(test_sets),
                                          TEST(test_workspace),
                                          TEST(test_solvers_take_the_same_step),
                                          TEST(test_geodesic_acceleration),
                                          TEST(test_stops),
                                          TEST(test_overflowing_start),
                                          TEST(test_halts_within_an_iteration),
                                          TEST(test_every_system_resumes),
                                          TEST(test_divergence_keeps_the_best_weights),
                                          TEST(test_gradient_methods_agree),
                                          TEST(test_gamma),
                                          TEST(test_streamed_rows),
                                          TEST(test_giving_up),
                                          TEST(test_passes_in_legs),
                                          TEST(test_layered_passes),
                                          TEST(test_plans),
                                          TEST(test_plans_of_other_methods),
                                          TEST(test_many_jobs),
                                          TEST(test_minibatch_jobs_share_their_rows),
                                          TEST(test_engine_backpropagation),
                                          TEST(test_engine_contrast),
                                          TEST(test_engine_autoencoder),
                                          TEST(test_engine_leaves_subnormals),
                                          TEST(test_engine_deals_by_windows),
                                          TEST(large_engine_edges),
                                          TEST(large_engine_mnist),
                                          TEST(test_map_winners),
                                          TEST(test_map_training),
                                          TEST(test_map_repeats),
                                          TEST(large_map_winners),
                                          TEST(large_map_repeats),
                                          TEST(large_layered_passes),
                                          TEST(test_rules_of_many_weights),
                                          TEST(large_pair_blocks),
                                          TEST(large_widths),
                                          TEST(large_mixed_widths),
                                          TEST(large_fused_widths),
                                          TEST(large_orders),
                                          TEST(large_row_counts)};

static bool gpu_is_present(void) {
    Backend *backend = NULL;
    Error error;
    if (gpu_open(0, &backend, &error) != MARQ_OK) {
        (void)printf("skipped: %s\n", error.message);
        return false;
    }
    backend->close(backend);
    return true;
}

int main(int count, char **arguments) {
    on_gpu = count > 1 && strcmp(arguments[1], "gpu") == 0;
    if (count < 2 || count > 3 || !(on_gpu || strcmp(arguments[1], "cpu") == 0)) {
        (void)fprintf(stderr, "usage: test_backend cpu|gpu [small|PATTERN]\n");
        return 2;
    }
    if (on_gpu && !gpu_is_present())
        return SKIPPED;
    if (count == 3 && strcmp(arguments[2], "small") == 0) {
        seeds = FEW_SEEDS;
        cmocka_set_test_filter("test_*");
    } else if (count == 3) {
        cmocka_set_test_filter(arguments[2]);
    }
    return cmocka_run_group_tests(tests, NULL, NULL) ? 1 : 0;
}
