/* The inner loop of reading a table: cell after cell of plain numbers. With AVX2 a batch of cells
 * goes through three short loops, which the processor overlaps far better than one long one. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "io/number.h"

enum { BATCH = 32 };

typedef struct {
    const char *at;
    char delimiter, decimal;
    bool ended; /* it is past the line's LF */
} Line;

static const char *skip_spaces(const char *at) {
    while (*at == ' ')
        at++;
    return at;
}

static void pass_cell(Line *line, const char *end) {
    line->at = end + 1;
    line->ended = *end == '\n';
}

static bool read_cell(Line *line, double *value) {
    const char *at = skip_spaces(line->at);
    const char *end = number_scan(at, at + NUMBER_MARGIN, line->decimal, value);
    if (!end || (*end != line->delimiter && *end != '\n') || line->decimal == line->delimiter ||
        !isfinite(*value))
        return false;
    pass_cell(line, end);
    return true;
}

#ifdef __x86_64__
#include <immintrin.h>

#define WIDE __attribute__((target("avx2,fma,bmi,bmi2,lzcnt,popcnt")))

enum { LANES = 32, MOST_DIGITS = 19, MOST_POWER = 49 };

/* A power of ten, to 106 bits. */
typedef struct {
    double high, low;
} Scale;

#define SPLIT(power)                                                                               \
    { (double)(power), (double)((power) - (double)(power)) }
#define TEN(exponent) SPLIT(1e##exponent##Q)
#define TENTH(exponent) SPLIT(1 / 1e##exponent##Q)
#define FALLING(F, t)                                                                              \
    F(t##9), F(t##8), F(t##7), F(t##6), F(t##5), F(t##4), F(t##3), F(t##2), F(t##1)
#define RISING(F, t) F(t##1), F(t##2), F(t##3), F(t##4), F(t##5), F(t##6), F(t##7), F(t##8), F(t##9)
static const Scale SCALES[2 * MOST_POWER + 1] = {
    FALLING(TENTH, 4), TENTH(40),         FALLING(TENTH, 3), TENTH(30),         FALLING(TENTH, 2),
    TENTH(20),         FALLING(TENTH, 1), TENTH(10),         FALLING(TENTH, 0), TEN(0),
    RISING(TEN, 0),    TEN(10),           RISING(TEN, 1),    TEN(20),           RISING(TEN, 2),
    TEN(30),           RISING(TEN, 3),    TEN(40),           RISING(TEN, 4)};

typedef struct {
    __m256i digits[BATCH + 3]; /* one a byte, up to the last byte */
    __m128d scales[BATCH + 3]; /* with the number's sign */
    int ends[BATCH + 64];      /* from the start of the batch */
} Batch;

WIDE static inline __m256i load(const void *at) {
    return _mm256_loadu_si256((const __m256i *)at);
}

WIDE static inline uint32_t places_of(const char *at, char byte) {
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(load(at), _mm256_set1_epi8(byte)));
}

WIDE static inline uint64_t places_in_64(const char *at, char byte) {
    return places_of(at, byte) | (uint64_t)places_of(at + LANES, byte) << LANES;
}

/* Eight at a time, and so perhaps too many, to spare a branch for each. */
WIDE static inline void list_places(uint64_t bits, int offset, int *places) {
    do
        for (int i = 0; i < 8; i++, bits = _blsr_u64(bits))
            *places++ = offset + (int)_tzcnt_u64(bits);
    while (bits);
}

WIDE static inline int find_ends(const Line *line, int most, int *ends) {
    int count = 0;
    uint64_t feeds = 0, after_end = 1, blanks = line->delimiter == ' ' ? UINT64_MAX : 0;
    for (int offset = 0; !feeds && count < most; offset += 64) {
        feeds = places_in_64(line->at + offset, '\n');
        uint64_t marks =
            (places_in_64(line->at + offset, line->delimiter) | feeds) & _blsmsk_u64(feeds);
        uint64_t own = marks & ~((marks << 1 | after_end) & blanks);
        after_end = marks >> 63;
        list_places(own, offset, ends + count);
        count += __builtin_popcountll(own);
    }
    return count < most ? count : most;
}

/* Ones in the last `count` bytes. */
WIDE static inline __m256i tail(int64_t count) {
    static const _Alignas(64) int64_t WINDOW[] = {0, 0, 0, 0, -1, -1, -1, -1};
    return load((const char *)WINDOW + count);
}

/* Of the form e-05, at the end of a cell; moves the end before it. */
static inline int64_t read_exponent(const char **end) {
    const char *at = *end - 4;
    if (__builtin_expect((at[0] | 0x21) != 'e', 1) || (at[1] != '-' && at[1] != '+') ||
        !is_digit(at[2]) || !is_digit(at[3]))
        return 0;
    *end = at;
    return (',' - at[1]) * (10 * (at[2] - '0') + at[3] - '0'); /* a comma is between the signs */
}

/* It has no branch on the sign, the length or the place of the mark: the digits before the mark
 * come from a second load, one byte earlier. */
WIDE static inline bool split_cell(const char *at, const char *end, char decimal, __m256i *digits,
                                   __m128d *scale) {
    static const __m128d SIGNS[] = {{0.0, 0.0}, {-0.0, -0.0}};
    int64_t exponent = read_exponent(&end), negative = *at == '-', length = end - at - negative;
    if (length < 1 || length >= LANES)
        return false;
    int64_t decimals = _lzcnt_u32(places_of(end - LANES, decimal)), marked = decimals < length;
    __m256i bytes = _mm256_blendv_epi8(load(end - LANES - 1), load(end - LANES), tail(decimals));
    *digits = (bytes ^ _mm256_set1_epi8('0')) & tail(length - marked);
    __m256i excess = _mm256_subs_epu8(*digits, _mm256_set1_epi8(9) & tail(MOST_DIGITS));
    uint64_t place = (uint64_t)(MOST_POWER + exponent - (decimals & -marked));
    if (!_mm256_testz_si256(excess, excess) || decimals == 0 || place > 2 * (uint64_t)MOST_POWER)
        return false;
    *scale = _mm_xor_pd(_mm_loadu_pd(&SCALES[place].high), SIGNS[negative]);
    return true;
}

/* Returns how many cells come before the first unusual one. */
WIDE static inline int split_cells(const Line *line, int count, Batch *batch) {
    const char *start = line->at, *at = start;
    char decimal = line->decimal;
    int64_t done = 0;
    for (; done < count; done++) {
        const char *end = start + batch->ends[done];
        if (!split_cell(skip_spaces(at), end, decimal, &batch->digits[done], &batch->scales[done]))
            break;
        at = end + 1;
    }
    __m256i *digits = batch->digits + done; /* they are scaled in fours */
    __m128d *scales = batch->scales + done;
    digits[0] = digits[1] = digits[2] = _mm256_setzero_si256();
    scales[0] = scales[1] = scales[2] = _mm_setzero_pd();
    return (int)done;
}

WIDE static inline __m256i in_fours(__m256i digits) {
    __m256i pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
}

/* Of two cells: the first 16 digits of each in the low half, and the last in the high one. */
WIDE static inline __m256 in_eights(const __m256i *digits) {
    __m256i fours = _mm256_packus_epi32(in_fours(digits[0]), in_fours(digits[1]));
    return (__m256)_mm256_madd_epi16(fours, _mm256_set1_epi32(1 << 16 | 10000));
}

/* The digits of four cells as whole numbers: exactly the result plus `*rest`. */
WIDE static inline __m256d add_digits(const __m256i *digits, __m256d *rest) {
    __m256 first = in_eights(digits), second = in_eights(digits + 2);
    __m256i even = (__m256i)_mm256_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0));
    __m256i odd = (__m256i)_mm256_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1));
    __m256d shift = _mm256_set1_pd(1e8),
            last = _mm256_cvtepi32_pd(_mm256_extracti128_si256(odd, 1));
    __m256d leading = _mm256_fmadd_pd(_mm256_cvtepi32_pd(_mm256_castsi256_si128(odd)), shift,
                                      _mm256_cvtepi32_pd(_mm256_extracti128_si256(even, 1)));
    __m256d whole = _mm256_fmadd_pd(leading, shift, last);
    *rest = _mm256_fmsub_pd(leading, shift, whole) + last;
    return whole;
}

/* The product is known to 100 bits, and is rounded from a little above and from a little below.
 * Returns a bit for each of the four cells where the two differ, as at a tie. */
WIDE static inline int scale_cells(const __m256i *digits, const __m128d *scales, __m256d *values) {
    __m256d first = _mm256_set_m128d(scales[2], scales[0]),
            second = _mm256_set_m128d(scales[3], scales[1]);
    __m256d high = _mm256_unpacklo_pd(first, second), low = _mm256_unpackhi_pd(first, second);
    __m256d rest, whole = add_digits(digits, &rest);
    __m256d small = _mm256_fmadd_pd(whole, low, rest * high), doubt = whole * high * 0x1p-96;
    __m256d above = _mm256_fmadd_pd(whole, high, small + doubt);
    __m256d below = _mm256_fmadd_pd(whole, high, small - doubt);
    *values = _mm256_or_pd(above, _mm256_and_pd(high, _mm256_set1_pd(-0.0))); /* for -0 */
    return _mm256_movemask_pd(_mm256_cmp_pd(above, below, _CMP_NEQ_UQ));
}

WIDE static int read_batch(Line *line, int most, double *values) {
    Batch batch;
    int count = split_cells(line, find_ends(line, most, batch.ends), &batch);
    for (int i = 0; i < count; i += 4) {
        __m256d four;
        int doubts = scale_cells(batch.digits + i, batch.scales + i, &four);
        _mm256_storeu_pd(values + i, four);
        if (doubts)
            count = i + __builtin_ctz(doubts);
    }
    if (count > 0)
        pass_cell(line, line->at + batch.ends[count - 1]);
    return count;
}

static bool has_batches(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi2");
}
#else
#define has_batches() false
#define read_batch(line, most, values) 0
#endif

int number_run(const char **text, char delimiter, char decimal, int most, double *values) {
    Line line = {*text, delimiter, decimal, .ended = false};
    bool batches = has_batches() && *line.at != '"' && decimal != delimiter;
    int count = 0;
    while (count < most && !line.ended) {
        int wanted = most - count < BATCH ? most - count : BATCH;
        int got = batches ? read_batch(&line, wanted, values + count) : 0;
        count += got;
        if (got == wanted || line.ended)
            continue;
        if (!read_cell(&line, &values[count]))
            break;
        count++;
    }
    *text = line.at;
    return count;
}
