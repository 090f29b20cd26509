/* What the files of the suite share. A test's state is the back ends to try, ended by NULL. */
#ifndef MARQ_TESTS_BACKEND_SUITE_H
#define MARQ_TESTS_BACKEND_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "rig.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define FOR_BACKENDS(backend, backends)                                                            \
    for (Backend *const *backend = backends; *backend; backend++)

void assert_ok(marq_status status, const Error *error);
/* Within `tolerance` of the largest expected value. NaN fails. */
void assert_near(const char *what, const double *found, const double *expected, int64_t count,
                 double tolerance);
/* Likewise, within 1e-12. */
void assert_agree(const Rig *rig, const char *what, const double *found, const double *expected,
                  int64_t count);
/* The same, where `found` is in the memory of the rig's device. */
void assert_result(Rig *rig, const char *what, const double *found, const double *expected,
                   int64_t count);

/* Each tries one problem on all the back ends. */
typedef void Check(Backend *const *backends, Problem *problem);
Check check_reference, check_predictions, check_scores, check_gradient, check_product;
Check check_diagonal, check_normal_matrix, check_dual_matrix, check_sample;
Check check_normal_solve, check_dual_solve, check_sampled_solve;
Check check_evaluation, check_normal_trace, check_dual_trace;
Check check_bad_packed_matrix, check_bad_dual_matrix;

void test_activations(void **state);
void test_extreme_logits(void **state);
void test_diagonal_of_many_outputs(void **state);
void test_gating(void **state);
void test_sets(void **state);
void test_workspace(void **state);

/* Each tries the first `seeds` of its random programs. */
void check_backpropagation(Backend *const *backends, int seeds);
void check_contrast(Backend *const *backends, int seeds);
void check_autoencoder(Backend *const *backends, int seeds);
void test_engine_leaves_subnormals(void **state);
void test_engine_deals_by_windows(void **state);
void large_engine_edges(void **state);
void large_engine_mnist(void **state);

void test_solvers_take_the_same_step(void **state);
void test_geodesic_acceleration(void **state);
void test_stops(void **state);
void test_overflowing_start(void **state);
void test_halts_within_an_iteration(void **state);
void test_every_system_resumes(void **state);
void test_divergence_keeps_the_best_weights(void **state);
void test_gradient_methods_agree(void **state);
void test_rules_of_many_weights(void **state);
void test_gamma(void **state);
void check_wide_passes(Backend *const *backends);
void check_streaming(Backend *const *backends, int problems);
void test_streamed_rows(void **state);
void test_giving_up(void **state);
void test_plans(void **state);
void test_plans_of_other_methods(void **state);
void test_many_jobs(void **state);
void test_minibatch_jobs_share_their_rows(void **state);

void test_map_winners(void **state);
void test_map_training(void **state);
void test_map_repeats(void **state);
void large_map_winners(void **state);
void large_map_repeats(void **state);

#endif
