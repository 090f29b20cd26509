/* Axes with round ticks, for values of any size. */
#ifndef MARQ_IO_PLOT_AXIS_H
#define MARQ_IO_PLOT_AXIS_H

#include "core/portable.h"

typedef struct {
    double low, high;
} Range;

#define EMPTY_RANGE ((Range){INFINITY, -INFINITY})

/* Passes over what is not finite. */
static inline void range_add(Range *range, double value) {
    if (isfinite(value))
        *range = (Range){value < range->low ? value : range->low,
                         value > range->high ? value : range->high};
}

static inline void range_join(Range *range, Range other) {
    range_add(range, other.low);
    range_add(range, other.high);
}

typedef struct {
    double low, high; /* finite, and apart */
    bool logarithmic;
    double step; /* between the ticks of a linear axis */
    /* A tick at v is labelled (v - offset) / 10^power. */
    double offset;
    int power;
} Axis;

/* Each takes an empty range, or one of a single value, too. The first has at most about `ticks`
 * intervals and ends on ticks; the second has the range's own ends; the third is for counts. */
Axis axis_rounded(Range range, int ticks);
Axis axis_exact(Range range, int ticks);
Axis axis_whole(Range range, int ticks);
/* For positive values. It is linear where they span less than a factor of `ratio`. */
Axis axis_wide(Range range, int ticks, double ratio);

/* 0 at the low end and 1 at the high one. Not finite for a value that has no place on the axis. */
double axis_share(const Axis *axis, double value);
/* Which of `bins` equal parts holds the value, or -1. The high end is in the last. */
int axis_bin(const Axis *axis, int bins, double value);

enum { MOST_TICKS = 24, LABEL_SIZE = 96 };

typedef struct {
    double value;
    char label[LABEL_SIZE];
} Tick;

/* Returns how many there are. */
int axis_ticks(const Axis *axis, Tick ticks[MOST_TICKS]);
/* What follows the axis's name: " − 1e+09 (×10⁻⁶)", or nothing. */
void axis_units(const Axis *axis, char text[LABEL_SIZE]);

#endif
