#include "io/number.h"

#include <endian.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* 19 digits fit in 64 bits. So does 5^27, which makes 10^27 exact in an x87 long double. */
enum { MAX_DIGITS = 19, MAX_POWER = 27, MAX_LENGTH = 1100, ROOM = 48 };

static const long double POWERS[MAX_POWER + 1] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                                  1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                                  1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                                  1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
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
    if (after && !convert_quickly(number, size))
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

/* The first rounding to 15, 16 or 17 digits that reads back as `size`. False where a long double's
 * spare bits cannot settle that. */
static bool round_quickly(double size, Decimal *number) {
    if (LDBL_MANT_DIG != 64 || !(size > 1e-10 && size < 1e14))
        return false;
    int shift = DBL_DIG - 1 - (int)floor(ilogb(size) * 0.30103);
    shift -= size * POWERS[shift] >= POWERS[DBL_DIG];
    for (int count = DBL_DIG; count <= DBL_DECIMAL_DIG; count++, shift++) {
        long double scaled = size * POWERS[shift];
        *number = (Decimal){(uint64_t)llrintl(scaled), count, -shift};
        double again = 0;
        if (fabsl(scaled - number->digits) > 0.495L || !convert_quickly(*number, &again))
            return false;
        if (again == size)
            return true;
    }
    return false;
}

/* As %g spells a number below 1e15. */
static int spell(Decimal number, bool negative, char *text) {
    for (; number.exponent < 0 && number.digits % 10 == 0; number.exponent++)
        number.digits /= 10;
    char reversed[NUMBER_SIZE], *to = text;
    int count = 0, decimals = -number.exponent;
    for (; number.digits; number.digits /= 10)
        reversed[count++] = (char)('0' + number.digits % 10);
    int power = decimals - count + 1 > 4 ? decimals - count + 1 : 0;
    for (decimals -= power; count <= decimals;)
        reversed[count++] = '0';
    if (negative)
        *to++ = '-';
    while (count > 0) {
        if (count == decimals)
            *to++ = '.';
        *to++ = reversed[--count];
    }
    if (power)
        to = mempcpy(to, (char[]){'e', '-', (char)('0' + power / 10), (char)('0' + power % 10)}, 4);
    *to = 0;
    return (int)(to - text);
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
    Decimal number = {0};
    double size = fabs(value);
    if (size < 1e15 && size == trunc(size))
        number.digits = (uint64_t)size;
    else if (!round_quickly(size, &number))
        return format_slowly(value, text);
    return spell(number, signbit(value), text);
}
