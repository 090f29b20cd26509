/* Dates and times in text: whether a word is one, and which way a column of them runs. */
#ifndef MARQ_IO_DATES_H
#define MARQ_IO_DATES_H

#include <stdbool.h>
#include <stdint.h>

/* 2024-01-31, 31.01.24, 31 Jan 2024, Jan 31, 2024 or 12:30:00, and whatever follows. */
bool is_date(const char *text);

/* The dates so far, under one order of year, month and day. */
typedef struct {
    int64_t count; /* of those that make sense in this order */
    int64_t rises, falls;
    double first, last;
} DateRun;

enum { DATE_ORDERS = 3 };

/* Starts as {0}. */
typedef struct {
    DateRun runs[DATE_ORDERS];
    bool has_days; /* and not only times of day */
} DateTrend;

void trend_add(DateTrend *trend, const char *date);
void trend_join(DateTrend *trend, const DateTrend *later);
/* 1 if nine steps in ten go forwards, -1 if backwards, else 0. */
int trend_direction(const DateTrend *trend);

#endif
