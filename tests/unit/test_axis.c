/* Axes of plots, on seeded ranges of every size. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <float.h>
#include <string.h>

#include "core/random.h"
#include "io/plot_axis.h"

static void assert_sound(Axis axis) {
    Tick ticks[MOST_TICKS];
    int count = axis_ticks(&axis, ticks);
    assert_true(isfinite(axis.high - axis.low) && axis.low < axis.high);
    assert_in_range(count, 2, 12);
    for (int i = 0; i < count; i++) {
        double share = axis_share(&axis, ticks[i].value);
        assert_true(share > -0.01 && share < 1.01 && strlen(ticks[i].label) < 20);
        assert_true(i == 0 || (ticks[i].value > ticks[i - 1].value &&
                               strcmp(ticks[i].label, ticks[i - 1].label) != 0));
    }
}

static void assert_all_sound(Range range, bool holds) {
    Axis axes[] = {axis_rounded(range, 6), axis_exact(range, 6), axis_wide(range, 6, 8)};
    for (size_t i = 0; i < sizeof axes / sizeof *axes; i++) {
        assert_sound(axes[i]);
        assert_true(!holds || (axis_bin(&axes[i], 1, range.low) == 0 &&
                               axis_bin(&axes[i], 1, range.high) == 0));
    }
}

static void any_range_fits_its_axis(void **state) {
    (void)state;
    Random random = {1, RANDOM_PROBE, 0};
    for (uint64_t n = 0; n < 40000; n += 4) {
        double low = random_normal(random, n) * pow(10, 560 * random_uniform(random, n + 1) - 280);
        double width = fabs(low) * pow(10, 36 * random_uniform(random, n + 2) - 18);
        assert_all_sound((Range){low, low + width}, true);
    }
}

static void extreme_ranges_have_ticks(void **state) {
    (void)state;
    Range ranges[] = {EMPTY_RANGE,        {0, 0},       {-DBL_MAX, DBL_MAX},    {DBL_MAX, DBL_MAX},
                      {DBL_MIN, DBL_MAX}, {0, DBL_MIN}, {DBL_TRUE_MIN, DBL_MIN}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        assert_all_sound(ranges[i], false);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_range_fits_its_axis),
                                       cmocka_unit_test(extreme_ranges_have_ticks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
