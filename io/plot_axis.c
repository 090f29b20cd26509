#include "io/plot_axis.h"

#include <stdio.h>
#include <string.h>

#include "io/number.h"

/* Within these, no sum, difference or power of ten below leaves the normal doubles. */
static const double LARGEST = 1e307, SMALLEST = 1e-300;
/* Values that differ by less than this share of their size are one value. */
static const double RESOLUTION = 1e-13;
/* A tick this close to an end, in steps, is on it. */
static const double SLACK = 1e-6;

static Range widened(Range range) {
    if (range.low > range.high)
        return (Range){0, 1};
    double low = fmin(fmax(range.low, -LARGEST), LARGEST);
    double high = fmin(fmax(range.high, -LARGEST), LARGEST), size = fmax(-low, high);
    if (high - low > fmax(RESOLUTION * size, SMALLEST))
        return (Range){low, high};
    double margin = size > 10 * SMALLEST ? size / 10 : 1;
    return (Range){low - margin, high + margin};
}

/* The least of 1, 2 and 5 times a power of ten that is at least `least`. */
static double round_step(double least) {
    double unit = pow(10, floor(log10(least))), multiple = least / unit - SLACK;
    return unit * (multiple <= 1 ? 1 : multiple <= 2 ? 2 : multiple <= 5 ? 5 : 10);
}

static int decade(double size) {
    return (int)floor(log10(size) + SLACK);
}

/* Keeps the labels to about five digits. */
static Axis labelled(Axis axis) {
    if (fmax(-axis.low, axis.high) > 2e4 * axis.step) {
        double unit = pow(10, decade(axis.step) + 2);
        axis.offset = round((axis.low + axis.high) / 2 / unit) * unit;
    }
    int power = decade(fmax(axis.offset - axis.low, axis.high - axis.offset));
    axis.power = power > 4 || power < -2 ? power : 0;
    return axis;
}

Axis axis_exact(Range range, int ticks) {
    range = widened(range);
    return labelled(
        (Axis){range.low, range.high, .step = round_step((range.high - range.low) / ticks)});
}

Axis axis_rounded(Range range, int ticks) {
    Axis axis = axis_exact(range, ticks);
    return labelled((Axis){floor(axis.low / axis.step + SLACK) * axis.step,
                           ceil(axis.high / axis.step - SLACK) * axis.step, .step = axis.step});
}

Axis axis_whole(Range range, int ticks) {
    Axis axis = axis_exact((Range){range.low, fmax(range.high, range.low + 1)}, ticks);
    axis.step = fmax(axis.step, 1);
    return axis;
}

Axis axis_wide(Range range, int ticks, double ratio) {
    if (!(range.low > 0 && range.high / ratio >= range.low && range.high > 1e6 * SMALLEST))
        return axis_rounded(range, ticks);
    double low = fmax(range.low, SMALLEST), high = fmin(range.high, LARGEST);
    double margin = fmin(pow(10, (log10(high) - log10(low)) / 25), 10);
    return (Axis){low / margin, high * margin, .logarithmic = true};
}

double axis_share(const Axis *axis, double value) {
    if (axis->logarithmic)
        return (log(value) - log(axis->low)) / (log(axis->high) - log(axis->low));
    return (value - axis->low) / (axis->high - axis->low);
}

int axis_bin(const Axis *axis, int bins, double value) {
    double share = axis_share(axis, value);
    return share >= -SLACK && share <= 1 + SLACK ? (int)smaller((int)(share * bins), bins - 1) : -1;
}

static char *spell_power(char *text, int power) {
    static const char *const RAISED[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    char digits[NUMBER_SIZE];
    (void)snprintf(digits, sizeof digits, "%d", power);
    text = stpcpy(text, "10");
    for (const char *digit = digits; *digit; digit++)
        text = stpcpy(text, *digit == '-' ? "⁻" : RAISED[*digit - '0']);
    return text;
}

static int linear_ticks(const Axis *axis, Tick *ticks) {
    double unit = pow(10, axis->power);
    int count = 0, decimals = (int)larger(0, axis->power - decade(axis->step));
    int64_t first = (int64_t)ceil((axis->low - axis->offset) / axis->step - 0.01);
    int64_t last = (int64_t)floor((axis->high - axis->offset) / axis->step + 0.01);
    for (int64_t i = first; i <= last && count < MOST_TICKS; i++, count++) {
        ticks[count].value = axis->offset + (double)i * axis->step;
        (void)snprintf(ticks[count].label, LABEL_SIZE, "%s%.*f", i < 0 ? "−" : "", decimals,
                       fabs((double)i * axis->step / unit));
    }
    return count;
}

static Tick logarithmic_tick(int multiple, int power, bool plain) {
    Tick tick = {.value = multiple * pow(10, power)};
    if (plain)
        (void)snprintf(tick.label, LABEL_SIZE, "%g", tick.value);
    else
        spell_power(tick.label + (multiple > 1 ? snprintf(tick.label, 8, "%d×", multiple) : 0),
                    power);
    return tick;
}

static int logarithmic_ticks(const Axis *axis, Tick *ticks) {
    static const int MULTIPLES[] = {1, 2, 5};
    double decades = log10(axis->high) - log10(axis->low);
    int count = 0, stride = (int)round_step(fmax(1, decades / 7));
    bool plain = axis->low > 1e-4 && axis->high < 1e5;
    for (int power = decade(axis->low); power <= decade(axis->high); power++)
        for (int i = 0; i < (decades < 3 ? 3 : 1) && power % stride == 0; i++) {
            Tick tick = logarithmic_tick(MULTIPLES[i], power, plain);
            if (tick.value >= axis->low && tick.value <= axis->high)
                ticks[count++] = tick;
        }
    return count;
}

int axis_ticks(const Axis *axis, Tick ticks[MOST_TICKS]) {
    return axis->logarithmic ? logarithmic_ticks(axis, ticks) : linear_ticks(axis, ticks);
}

void axis_units(const Axis *axis, char text[LABEL_SIZE]) {
    *text = '\0';
    if (axis->offset != 0)
        text += snprintf(text, NUMBER_SIZE, " %s %.14g", axis->offset > 0 ? "−" : "+",
                         fabs(axis->offset));
    if (axis->power != 0)
        stpcpy(spell_power(stpcpy(text, " (×"), axis->power), ")");
}
