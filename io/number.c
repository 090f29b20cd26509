#include "io/number.h"

#include <endian.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* 19 digits fit in 64 bits. So does 5^27. */
enum { MAX_DIGITS = 19, MAX_POWER = 27, MAX_LENGTH = 1100, ROOM = 48 };

/* 5^k or its inverse, cut off below 64 bits: bits x 2^exponent. */
typedef struct {
    uint64_t bits;
    int exponent;
} Power;

#define ZEROS(five) __builtin_clzll(five)
#define UP(five)                                                                                   \
    { (uint64_t)(five) << ZEROS(five), -ZEROS(five) }
#define DOWN(five)                                                                                 \
    { (uint64_t)(((__uint128_t)1 << (127 - ZEROS(five))) / (five)), ZEROS(five) - 127 }
#define THREE(F, five) F(five), F(5 * (five)), F(25 * (five))
#define NINE(F, five) THREE(F, five), THREE(F, 125 * (five)), THREE(F, 15625 * (five))
#define FIVES(F)                                                                                   \
    { UP(1), NINE(F, 5ULL), NINE(F, 9765625ULL), NINE(F, 19073486328125ULL) }
static const Power FIVES_UP[MAX_POWER + 1] = FIVES(UP), FIVES_DOWN[MAX_POWER + 1] = FIVES(DOWN);

/* digits x 10^exponent, if `count` is at most MAX_DIGITS. */
typedef struct {
    uint64_t digits;
    int count; /* without leading zeros */
    int exponent;
} Decimal;

static const char *scan_digits(const char *at, const char *end, Decimal *number) {
    while (number->count == 0 && at < end && *at == '0')
        at++;
    const char *first = at;
    uint64_t digits = number->digits;
    for (; at < end && is_digit(*at); at++)
        digits = 10 * digits + (uint64_t)(*at - '0');
    number->digits = digits;
    number->count += (int)(at - first);
    return at;
}

/* Returns `start` if no exponent is there. */
static inline const char *scan_exponent(const char *start, const char *end, Decimal *number) {
    if (start == end || ((*start | 0x20) != 'e' && (*start | 0x20) != 'd'))
        return start;
    const char *at = start + 1;
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    Decimal power = {0};
    const char *after = scan_digits(at, end, &power);
    int size = power.count > 6 ? 1000000 : (int)power.digits;
    number->exponent += negative ? -size : size;
    return after > at ? after : start;
}

static const char *scan(const char *start, const char *end, char decimal, Decimal *number) {
    const char *at = scan_digits(start, end, number);
    bool any = at > start;
    if (at < end && *at == decimal) {
        const char *fraction = at + 1;
        at = scan_digits(fraction, end, number);
        number->exponent = (int)(fraction - at);
        /* "1," is more likely a number and a delimiter. */
        any = at > fraction || (any && decimal == '.');
    }
    return any ? scan_exponent(at, end, number) : NULL;
}

/* The top 63 bits of the product with a power of five are less than 2 below the truth. False in the
 * rare case where that could change the rounding (Eisel and Lemire). */
static inline bool convert_quickly(Decimal number, double *value) {
    if (number.count > MAX_DIGITS || abs(number.exponent) > MAX_POWER)
        return false;
    Power power = number.exponent < 0 ? FIVES_DOWN[-number.exponent] : FIVES_UP[number.exponent];
    int zeros = ZEROS(number.digits | 1);
    int64_t top = (int64_t)((__uint128_t)(number.digits << zeros) * power.bits >> 65);
    union {
        uint64_t bits;
        double value;
    } scale = {(uint64_t)(1023 + 65 + power.exponent + number.exponent - zeros) << 52};
    *value = (double)top * scale.value;
    return (double)top == (double)(top + 2) || number.digits == 0;
}

/* One rounding gives the right value where the digits and the power of ten are both exact. */
static bool convert_exactly(Decimal number, double *value) {
    if (number.count > DBL_DIG || abs(number.exponent) > 22 || FLT_EVAL_METHOD != 0)
        return false;
    double power = 1;
    for (int i = abs(number.exponent); i > 0; i--)
        power *= 10;
    *value = number.exponent < 0 ? (double)number.digits / power : (double)number.digits * power;
    return true;
}

static double convert_slowly(const char *text, size_t length, char decimal) {
    char plain[MAX_LENGTH + 1];
    for (size_t i = 0; i < length; i++)
        plain[i] = (char)(text[i] == decimal ? '.' : (text[i] | 0x20) == 'd' ? 'e' : text[i]);
    plain[length] = 0;
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double value = strtod_l(plain, NULL, c);
    freelocale(c);
    return value;
}

/* Adds the digits at the start of 8 bytes, with no branch on how many they are, and counts them. */
static inline int add_digits(const char *at, uint64_t *digits) {
    static const uint64_t SHIFTS[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    const uint64_t ones = 0x0101010101010101;
    uint64_t bytes = 0;
    memcpy(&bytes, at, sizeof bytes);
    bytes = le64toh(bytes) ^ '0' * ones;
    uint64_t others = (bytes | ((bytes & 0x7F * ones) + 0x76 * ones)) & 0x80 * ones;
    int count = others ? __builtin_ctzll(others) / 8 : 8;
    bytes = bytes << (32 - 4 * count) << (32 - 4 * count);
    bytes = (bytes * 10 + (bytes >> 8)) & 0x00FF00FF00FF00FF;
    bytes = (bytes * 100 + (bytes >> 16)) & 0x0000FFFF0000FFFF;
    *digits = *digits * SHIFTS[count] + (uint32_t)(bytes * 10000 + (bytes >> 32));
    return count;
}

/* As scan, for the usual number, with ROOM bytes to read. It may count some leading zeros, and
 * gives NULL rather than deal with anything unusual. */
static inline const char *scan_quickly(const char *start, char decimal, Decimal *number) {
    const char *at = start + 1;
    if (is_digit(*start) && *at == decimal)
        number->digits = (uint64_t)(*start - '0');
    else if ((at = start + add_digits(start, &number->digits)) == start)
        return NULL;
    number->count = (int)(at - start);
    if (*at == decimal) {
        const char *fraction = ++at;
        at += add_digits(at, &number->digits);
        /* If there were 8 decimals; with fewer, the count is far from its limit anyway. */
        number->count -=
            (number->digits < 100000000) + (number->digits < 10000000) + (number->digits < 1000000);
        if (is_digit(*at)) {
            at += add_digits(at, &number->digits);
            at += add_digits(at, &number->digits);
        }
        if (at == fraction)
            return NULL;
        number->exponent = (int)(fraction - at);
        number->count -= number->exponent;
    }
    at = scan_exponent(at, start + ROOM - 1, number);
    return is_digit(*at) || at == start + ROOM - 1 ? NULL : at;
}

/* Kept out of line, so that the usual path needs few registers. */
__attribute__((noinline)) static const char *scan_size(const char *text, const char *end,
                                                       char decimal, double *size) {
    end = end - text > MAX_LENGTH ? text + MAX_LENGTH : end;
    Decimal number = {0};
    const char *after = scan(text, end, decimal, &number);
    if (after && !convert_quickly(number, size) && !convert_exactly(number, size))
        *size = convert_slowly(text, (size_t)(after - text), decimal);
    return after;
}

const char *number_scan(const char *text, const char *end, char decimal, double *value) {
    if (text == end)
        return NULL;
    bool negative = *text == '-';
    text += negative | (*text == '+');
    Decimal number = {0};
    double size = 0;
    const char *after = end - text >= ROOM ? scan_quickly(text, decimal, &number) : NULL;
    if (!after || !convert_quickly(number, &size))
        after = scan_size(text, end, decimal, &size);
    *value = size * (1 - 2 * negative);
    return after;
}

bool number_parse(const char *text, size_t length, char decimal, double *value) {
    return number_scan(text, text + length, decimal, value) == text + length;
}

/* 5^(27 k), cut off below 128 bits, for k from -LEAPS_DOWN: (high 2^64 + low) x 2^exponent. */
enum { LEAPS_DOWN = 11 };
static const struct Leap {
    uint64_t high, low;
    int exponent;
} LEAPS[] = {
    {0xA76C582338ED2621, 0xAF2AF2B80AF6F24E, -817}, {0x873E4F75E2224E68, 0x5A7744A6E804A291, -754},
    {0xDA7F5BF590966848, 0xAF39A475506A899E, -692}, {0xB080392CC4349DEC, 0xBD8D794D96AACFB3, -629},
    {0x8E938662882AF53E, 0x547EB47B7282EE9C, -566}, {0xE65829B3046B0AFA, 0x0CB4A5A3112A5112, -504},
    {0xBA121A4650E4DDEB, 0x92F34D62616CE413, -441}, {0x964E858C91BA2655, 0x3A6A07F8D510F86F, -378},
    {0xF2D56790AB41C2A2, 0xFAE27299423FB9C3, -316}, {0xC428D05AA4751E4C, 0xAA97E14C3C26B886, -253},
    {0x9E74D1B791E07E48, 0x775EA264CF55347D, -190}, {0x8000000000000000, 0x0000000000000000, -127},
    {0xCECB8F27F4200F3A, 0x0000000000000000, -65},  {0xA70C3C40A64E6C51, 0x999090B65F67D924, -2},
    {0x86F0AC99B4E8DAFD, 0x69A028BB3DED71A3, 61},   {0xDA01EE641A708DE9, 0xE80E6F4820CC9495, 123},
    {0xB01AE745B101E9E4, 0x5EC05DCFF72E7F8F, 186},  {0x8E41ADE9FBEBC27D, 0x14588F13BE847307, 249},
    {0xE5D3EF282A242E81, 0x8F1668C8A86DA5FA, 311},  {0xB9A74A0637CE2EE1, 0x6D953E2BD7173692, 374},
    {0x95F83D0A1FB69CD9, 0x4ABDAF101564F98E, 437},  {0xF24A01A73CF2DCCF, 0xBC633B39673C8CEC, 499},
    {0xC3B8358109E84F07, 0x0A862F80EC4700C8, 562},  {0x9E19DB92B4E31BA9, 0x6C07A2C26A8346D1, 625}};

static const uint64_t LEAST_DIGITS = 10000000000000000; /* of those that are 17 */

/* A number as (digits + rest) x 10^(power - 16), with 17 digits. Whatever lies less than `above`
 * higher or `below` lower, in the same units, reads back as that number. */
typedef struct {
    uint64_t digits;
    double rest, above, below;
    int power;
} Expansion;

static inline __uint128_t top_of_product(__uint128_t wide, uint64_t factor) {
    return (wide >> 64) * factor + ((__uint128_t)(uint64_t)wide * factor >> 64);
}

/* For a normal number above 0. The rest is right to about 1e-15. */
static inline Expansion expand(double size) {
    uint64_t bits = 0;
    memcpy(&bits, &size, sizeof bits);
    uint64_t significand = bits << 11 | 1ULL << 63;
    int twos = (int)(bits >> 52) - 1023;
    int power = twos * 315653 >> 20; /* the floor of twos log10(2) */
    int tens = 16 - power, place = tens + LEAPS_DOWN * MAX_POWER;
    struct Leap leap = LEAPS[place / MAX_POWER];
    Power step = FIVES_UP[place % MAX_POWER];
    __uint128_t scaled = top_of_product((__uint128_t)leap.high << 64 | leap.low, step.bits);
    scaled =
        top_of_product(scaled, significand) >> -(leap.exponent + step.exponent + tens + twos + 129);
    uint64_t digits = (uint64_t)(scaled >> 64);
    double rest = (double)(int64_t)((uint64_t)scaled >> 1) * 0x1p-63;
    if (digits >= 10 * LEAST_DIGITS) {
        rest = 0.1 * ((int)(digits % 10) + rest);
        digits /= 10;
        power++;
    }
    double above = (double)(int64_t)digits / (double)(int64_t)(significand >> 10);
    return (Expansion){digits, rest, above, significand << 1 ? above : above / 2, power};
}

/* Rounds to the first of 15, 16 and 17 digits that reads back, and returns that count; or 0 where
 * the number is too near a tie to be sure. */
static inline int round_shortest(Expansion *number) {
    const double doubt = 1e-9;
#pragma GCC unroll 3
    for (int count = DBL_DIG, unit = 100; unit > 0; count++, unit /= 10) {
        int dropped = (int)(number->digits % unit);
        double from_middle = dropped + number->rest - 0.5 * unit;
        bool up = from_middle > 0;
        double slack = (up ? number->above : number->below) - (0.5 * unit - fabs(from_middle));
        if (slack < -doubt)
            continue;
        number->digits += up * unit - dropped;
        return slack > doubt && fabs(from_middle) > doubt ? count : 0;
    }
    return 0;
}

/* A byte for each of 8 digits, the first in the lowest. */
static inline uint64_t split_digits(uint64_t number) {
    uint64_t fours = number / 10000 | number % 10000 << 32;
    uint64_t high = fours * 10486 >> 20 & 0x0000007F0000007F;
    uint64_t twos = high | (fours - 100 * high) << 16;
    high = twos * 103 >> 10 & 0x000F000F000F000F;
    return high | (twos - 10 * high) << 8;
}

/* Writes 17 digits, and returns how many they are without the zeros at the end. */
static inline int put_digits(uint64_t digits, char *to) {
    const uint64_t eight = 100000000, zeros = 0x3030303030303030;
    uint64_t middle = split_digits(digits / eight % eight), last = split_digits(digits % eight);
    *to = (char)('0' + digits / LEAST_DIGITS);
    memcpy(to + 1, &(uint64_t){htole64(middle | zeros)}, 8);
    memcpy(to + 9, &(uint64_t){htole64(last | zeros)}, 8);
    return last ? 17 - ZEROS(last) / 8 : middle ? 9 - ZEROS(middle) / 8 : 1;
}

/* Puts a point after the first `whole` digits, unless only zeros follow. */
static inline char *put_pointed(uint64_t digits, int whole, char *to) {
    int count = put_digits(digits, to + 1);
    for (int i = 0; i < whole; i++)
        to[i] = to[i + 1];
    to[whole] = '.';
    return to + (count > whole ? count + 1 : whole);
}

static char *put_exponent(int power, char *to) {
    *to++ = 'e';
    *to++ = power < 0 ? '-' : '+';
    power = abs(power);
    if (power >= 100)
        *to++ = (char)('0' + power / 100);
    *to++ = (char)('0' + power / 10 % 10);
    *to++ = (char)('0' + power % 10);
    return to;
}

/* As %g does, with a precision of `count`. Returns the end. */
static inline char *spell(Expansion number, int count, char *to) {
    bool carried = number.digits == 10 * LEAST_DIGITS;
    uint64_t digits = carried ? LEAST_DIGITS : number.digits;
    int power = number.power + carried;
    if (power < -4 || power >= count)
        return put_exponent(power, put_pointed(digits, 1, to));
    if (power >= 0)
        return put_pointed(digits, power + 1, to);
    memcpy(to, "0.00000", 8);
    return to + 1 - power + put_digits(digits, to + 1 - power);
}

static int format_slowly(double value, char text[NUMBER_SIZE]) {
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale_t before = uselocale(c);
    int length = 0;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        double again = 0;
        length = snprintf(text, NUMBER_SIZE, "%.*g", digits, value);
        if (number_parse(text, (size_t)length, '.', &again) && again == value)
            break;
    }
    uselocale(before);
    freelocale(c);
    return length;
}

int number_format(double value, char text[NUMBER_SIZE]) {
    Expansion number = {0};
    int count = value == 0;
    if (isnormal(value)) {
        number = expand(fabs(value));
        count = round_shortest(&number);
    }
    if (count == 0)
        return format_slowly(value, text);
    *text = '-';
    char *end = spell(number, count, text + (signbit(value) != 0));
    *end = 0;
    return (int)(end - text);
}
