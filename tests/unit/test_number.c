#include <locale.h>

#include "files.h"
#include "io/number.h"

/* Among other cells, a number takes a third path. */
static void assert_in_run(const char *text, double expected) {
    char line[4 * NUMBER_MARGIN] = {0};
    const char *at = line + NUMBER_MARGIN;
    double values[4 + NUMBER_MARGIN / sizeof(double)];
    (void)snprintf(line + NUMBER_MARGIN, 2 * NUMBER_MARGIN, "7.5,%s, -8\n9,", text);
    assert_int_equal(number_run(&at, ',', '.', 4, values), isfinite(expected) ? 3 : 1);
    if (isfinite(expected))
        assert_memory_equal(values, ((double[]){7.5, expected, -8}), 3 * sizeof(double));
}

static void assert_as_strtod(const char *text) {
    double value = NAN, expected = strtod(text, NULL);
    assert_true(number_parse(text, strlen(text), '.', &value));
    /* With room after it, a number takes another path. */
    char padded[128] = {0};
    double again = NAN;
    (void)snprintf(padded, sizeof padded, "%s,123", text);
    assert_ptr_equal(number_scan(padded, padded + sizeof padded, '.', &again),
                     padded + strlen(text));
    assert_memory_equal(&again, &value, sizeof value);
    assert_in_run(text, expected);
    if (!(value == expected && signbit(value) == signbit(expected)))
        fail_msg("%s gave %a, not %a", text, value, expected);
}

static void rounds_as_strtod_does(void **state) {
    static const char *const HARD[] = {"-0",
                                       "9007199254740993",
                                       "9007199254740992.5",
                                       "1e23",
                                       "4.9e-324",
                                       "1.7976931348623157e308",
                                       "1e309",
                                       "1e-99999999999",
                                       "18446744073709551616",
                                       "0.000000000000000000000000000001",
                                       "000000000000000000000012.5"};
    for (int i = 0; i < COUNT(HARD); i++)
        assert_as_strtod(HARD[i]);
    Dice dice = {.seed = 1};
    for (int round = 0; round < rounds(100000); round++) {
        char text[64];
        unsigned long long digits = roll_bits(&dice) >> roll(&dice, round % 2 ? 12 : 64);
        (void)snprintf(text, sizeof text, "%llue%d", digits, roll(&dice, 64) - 32);
        assert_as_strtod(text);
        (void)snprintf(text, sizeof text, "%.*f", roll(&dice, 28),
                       ldexp((double)digits, -roll(&dice, 80)));
        assert_as_strtod(text);
        /* Halfway between two doubles, to the digits that are shown. */
        long double tie = ldexpl((long double)(roll_bits(&dice) >> 10 | 1), roll(&dice, 360) - 230);
        (void)snprintf(text, sizeof text, "%.*Le", 18 - roll(&dice, round % 2 ? 2 : 19), -tie);
        assert_as_strtod(text);
    }
}

static void takes_nothing_but_a_number(void **state) {
    static const char *const WORDS[] = {"",      "-",    ".",      "e5",  "1e",  "1e+",
                                        "1.2.3", "0x10", "1 2",    "--1", "1,5", "1e5.0",
                                        "nan",   "e+05", "-.e+05", "1-2", "1:"};
    double value = 0;
    for (int i = 0; i < COUNT(WORDS); i++) {
        assert_false(number_parse(WORDS[i], strlen(WORDS[i]), '.', &value));
        if (!strchr(WORDS[i], ','))
            assert_in_run(WORDS[i], NAN);
    }
}

static void writes_what_reads_back(void **state) {
    Dice dice = {.seed = 2};
    char text[NUMBER_SIZE];
    for (int round = 0; round < rounds(20000); round++) {
        double value = ldexp((double)(int64_t)roll_bits(&dice),
                             roll(&dice, round % 2 ? 2050 : 120) - (round % 2 ? 1130 : 120));
        int length = number_format(value, text);
        assert_int_equal(length, strlen(text));
        assert_true(strtod(text, NULL) == value);
    }
    (void)number_format(0.1, text);
    assert_string_equal(text, "0.1");
    (void)number_format(-1200, text);
    assert_string_equal(text, "-1200");
}

static void assert_written_as_printf_does(double value) {
    char text[NUMBER_SIZE], expected[NUMBER_SIZE];
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(expected, sizeof expected, "%.*g", digits, value);
        if (strtod(expected, NULL) == value)
            break;
    }
    assert_int_equal(number_format(value, text), strlen(expected));
    assert_string_equal(text, expected);
}

static void writes_the_digits_that_printf_does(void **state) {
    unsigned short seed[3] = {1, 2, 3};
    for (int i = 0; i < 100000; i++) {
        double size = pow(10, 30 * erand48(seed) - 13);
        assert_written_as_printf_does(i % 2 ? size : -round(size * 1000) / 1000);
    }
    for (int i = 0; i < 30000; i++) {
        assert_written_as_printf_does(pow(10, 630 * erand48(seed) - 322));
        /* Few bits make ties. */
        assert_written_as_printf_does(ldexp((double)(nrand48(seed) >> i % 24), i % 91 - 45));
    }
    assert_written_as_printf_does(-0.0);
    for (int power = -1074; power <= 1023; power++)
        for (int base = 2; base <= (abs(power) <= 308 ? 10 : 2); base += 8) {
            double edge = pow(base, power);
            assert_written_as_printf_does(nextafter(edge, 0));
            assert_written_as_printf_does(edge);
            assert_written_as_printf_does(nextafter(edge, INFINITY));
        }
}

static void ignores_a_german_locale(void **state) {
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8"))
        skip();
    char text[NUMBER_SIZE];
    double value = 0;
    (void)number_format(1234.5, text);
    bool read = number_parse("1.5e100", 7, '.', &value);
    (void)setlocale(LC_NUMERIC, "C");
    assert_string_equal(text, "1234.5");
    assert_true(read && value == 1.5e100);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rounds_as_strtod_does),
                                       cmocka_unit_test(takes_nothing_but_a_number),
                                       cmocka_unit_test(writes_what_reads_back),
                                       cmocka_unit_test(writes_the_digits_that_printf_does),
                                       cmocka_unit_test(ignores_a_german_locale)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
