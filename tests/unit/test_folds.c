/* Properties of folds, over seeded random populations. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "search/folds.h"

enum { MOST_ROWS = 150, MOST_FOLDS = 8, STRATA = 4, CASES = 1200 };

typedef struct {
    Population population;
    int strata[MOST_ROWS], groups[MOST_ROWS], fold_of[MOST_ROWS];
    int folds;
    Deck deck;
} Case;

static int draw(uint64_t seed, int index, int below) {
    return (int)(random_bits((Random){.seed = seed}, (uint64_t)index) % (uint64_t)below);
}

/* Returns false if there are too few groups to deal. */
static bool deal_case(Case *at, uint64_t seed, Arena *arena) {
    int rows = 2 + draw(seed, 0, MOST_ROWS - 1), groups = 2 + draw(seed, 1, 20);
    for (int n = 0; n < rows; n++) {
        at->strata[n] = draw(seed, 10 + n, 1 + draw(seed, 200 + n, STRATA + 1)) - (n % 5 == 0);
        at->strata[n] = at->strata[n] < STRATA ? at->strata[n] : -1;
        at->groups[n] = draw(seed, 400 + n, 1 + draw(seed, 600 + n, groups));
    }
    at->population = (Population){rows, at->strata, seed & 1 ? at->groups : NULL, seed & 2,
                                  .stream = (Random){.seed = seed}};
    Error error;
    assert_int_equal(deck_open(&at->deck, &at->population, arena, &error), MARQ_OK);
    at->folds = (int)smaller(at->deck.group_count, 2 + draw(seed, 2, MOST_FOLDS - 1));
    if (at->folds >= 2)
        assert_int_equal(deck_deal(&at->deck, at->folds, at->fold_of, &error), MARQ_OK);
    return at->folds >= 2;
}

static void for_all_cases(void (*check)(const Case *)) {
    int checked = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        Arena arena = {0};
        Case at;
        if (deal_case(&at, seed, &arena))
            check(&at), checked++;
        arena_free(&arena);
    }
    assert_true(checked > CASES / 2);
}

static bool together(const Case *at, int a, int b) {
    return at->population.groups && at->groups[a] == at->groups[b] && at->strata[a] >= 0 &&
           at->strata[b] >= 0;
}

/* Of the folds' counts of one stratum, or of all for -1. */
static void count_range(const Case *at, int stratum, int *least, int *most) {
    *least = MOST_ROWS, *most = 0;
    for (int f = 0; f < at->folds; f++) {
        int count = 0;
        for (int n = 0; n < at->population.rows; n++)
            count += at->fold_of[n] == f && (stratum < 0 || at->strata[n] == stratum);
        *least = (int)smaller(*least, count), *most = (int)larger(*most, count);
    }
}

static void check_deal(const Case *at) {
    const Population *population = &at->population;
    for (int a = 0; a < population->rows; a++) {
        assert_int_equal(at->fold_of[a] == NO_FOLD, at->strata[a] < 0);
        assert_true(at->fold_of[a] < at->folds);
        for (int b = 0; b < a; b++) {
            assert_true(!together(at, a, b) || at->fold_of[a] == at->fold_of[b]);
            if (population->contiguous && !population->groups && at->strata[a] >= 0)
                assert_true(at->fold_of[b] <= at->fold_of[a]);
        }
    }
    for (int stratum = -1; stratum < (population->contiguous ? 0 : STRATA); stratum++) {
        int least = 0, most = 0;
        count_range(at, stratum, &least, &most);
        assert_true(stratum >= 0 || least > 0);
        assert_true(population->groups || most - least <= 1);
    }
}

static void folds_are_whole_even_and_never_empty(void **state) {
    for_all_cases(check_deal);
}

static void check_carving(const Case *at, int fold) {
    const Population *population = &at->population;
    bool carved[MOST_ROWS];
    deck_carve(&at->deck, at->fold_of, fold, 0.3, carved);
    int taken = 0, left = 0;
    for (int a = 0; a < population->rows; a++) {
        bool trains = at->fold_of[a] != fold && at->fold_of[a] != NO_FOLD;
        assert_true(trains || !carved[a]);
        assert_false(population->contiguous && !population->groups && trains && taken &&
                     !carved[a]);
        taken += carved[a];
        left += trains && !carved[a];
        for (int b = 0; b < a; b++)
            assert_true(!together(at, a, b) || carved[a] == carved[b]);
    }
    assert_true(left > 0);
    assert_true(population->groups || fabs(taken - 0.3 * (taken + left)) <= 0.5 + 1e-9);
}

static void check_carvings(const Case *at) {
    for (int fold = 0; fold < at->folds; fold++)
        check_carving(at, fold);
}

static void validation_rows_are_whole_groups_or_the_last_of_the_training_rows(void **state) {
    for_all_cases(check_carvings);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds_are_whole_even_and_never_empty),
        cmocka_unit_test(validation_rows_are_whole_groups_or_the_last_of_the_training_rows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
