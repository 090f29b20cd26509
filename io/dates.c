#include "io/dates.h"

#include <math.h>
#include <string.h>

#include "core/portable.h"
#include "io/number.h"

/* From 1; 0 if the text does not start with a month's name. */
static int month_of(const char *text) {
    const char *name = "janfebmaraprmayjunjulaugsepoctnovdec";
    for (int month = 1; *name; name += 3, month++)
        if ((text[0] | 0x20) == name[0] && (text[1] | 0x20) == name[1] &&
            (text[2] | 0x20) == name[2])
            return month;
    return 0;
}

bool is_date(const char *text) {
    size_t first = leading_digits(text);
    if (first == 0) {
        const char *day = strchr(text, ' ');
        return day && month_of(text) && is_digit(day[1]) && strchr(day, ',');
    }
    char mark = text[first];
    if (first > 4 || !mark || !strchr("-/.: ", mark))
        return false;
    const char *second = text + first + 1;
    size_t length = leading_digits(second);
    if (month_of(second))
        return strpbrk(second, DECIMAL_DIGITS) != NULL;
    return length >= 1 && length <= 2 && mark != ' ' && second[length] == mark &&
           is_digit(second[length + 1]);
}

typedef struct {
    double value;
    int digits; /* 0 for a month's name */
} Field;

static Field read_digits(const char **text) {
    Field field = {0};
    for (; is_digit(**text); ++*text, field.digits++)
        field.value = 10 * field.value + (**text - '0');
    return field;
}

static Field next_field(const char **text) {
    for (; **text && !is_digit(**text); ++*text)
        if (month_of(*text))
            return (Field){.value = month_of((*text)++)};
    return read_digits(text);
}

/* Of the first time of day in the text, such as 9:30, 09:30:15.25 or 9:30 PM. */
static double read_seconds(const char *text) {
    double hours = next_field(&text).value, seconds = 0;
    for (int unit = 60; unit > 0 && *text == ':'; unit /= 60) {
        text++;
        seconds += unit * read_digits(&text).value;
    }
    if (*text == '.' || *text == ',') {
        text++;
        Field fraction = read_digits(&text);
        seconds += fraction.value / pow(10, fraction.digits);
    }
    text += *text == ' ';
    char half = (char)(*text | 0x20);
    if ((half == 'a' || half == 'p') && (text[1] | 0x20) == 'm')
        hours += 12 * (half == 'p') - 12 * (hours == 12);
    return 3600 * hours + seconds;
}

/* A number that rises with the date, or 0 if the fields make no date. */
static double day_number(Field year, Field month, Field day) {
    if ((year.digits != 2 && year.digits != 4) || month.value < 1 || month.value > 12 ||
        day.digits == 0 || day.value < 1 || day.value > 31)
        return 0;
    double century = year.digits == 4 ? 0 : year.value < 69 ? 2000 : 1900; /* as POSIX has it */
    return ((century + year.value) * 12 + month.value) * 31 + day.value;
}

static void join_runs(DateRun *run, DateRun later) {
    if (later.count == 0)
        return;
    run->rises += later.rises + (run->count && later.first > run->last);
    run->falls += later.falls + (run->count && later.first < run->last);
    run->first = run->count ? run->first : later.first;
    run->last = later.last;
    run->count += later.count;
}

void trend_add(DateTrend *trend, const char *date) {
    double days[DATE_ORDERS] = {1};
    if (date[leading_digits(date)] != ':') {
        Field a = next_field(&date), b = next_field(&date), c = next_field(&date);
        days[0] = day_number(a, b, c);
        days[1] = day_number(c, b, a);
        days[2] = day_number(c, a, b);
        trend->has_days = true;
    }
    double seconds = read_seconds(date);
    for (int k = 0; k < DATE_ORDERS; k++) {
        double moment = 86400 * days[k] + seconds;
        join_runs(&trend->runs[k], (DateRun){days[k] > 0, .first = moment, .last = moment});
    }
}

void trend_join(DateTrend *trend, const DateTrend *later) {
    for (int k = 0; k < DATE_ORDERS; k++)
        join_runs(&trend->runs[k], later->runs[k]);
    trend->has_days |= later->has_days;
}

/* More dates make sense in it; or else fewer go against the rest; or else they lie closer. */
static bool is_likelier(const DateRun *a, const DateRun *b) {
    int64_t strays = smaller(a->rises, a->falls) - smaller(b->rises, b->falls);
    if (a->count != b->count)
        return a->count > b->count;
    return strays ? strays < 0 : fabs(a->last - a->first) < fabs(b->last - b->first);
}

int trend_direction(const DateTrend *trend) {
    const DateRun *best = trend->runs;
    for (int k = 1; k < DATE_ORDERS; k++)
        best = is_likelier(&trend->runs[k], best) ? &trend->runs[k] : best;
    return (best->rises > 9 * best->falls) - (best->falls > 9 * best->rises);
}
