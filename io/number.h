/* Numbers as text, the same in every locale. */
#ifndef MARQ_IO_NUMBER_H
#define MARQ_IO_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum { NUMBER_SIZE = 32 };

/* Whether all of the text is a decimal number, with an exponent after E or D, or none. The value is
 * correctly rounded, and infinite if it is too large. */
bool number_parse(const char *text, size_t length, char decimal, double *value);

/* The same for the start of the text. Returns where the number ends, or NULL. */
const char *number_scan(const char *text, const char *end, char decimal, double *value);

enum { NUMBER_MARGIN = 64 };

/* Reads cells from `*text` on while each is a finite number, with spaces before it at most, and a
 * delimiter or an LF after it. Stops after `most` cells or the LF. Returns their count, and moves
 * `*text` past them. NUMBER_MARGIN bytes before and after the line must be readable, and as many
 * after the values may be overwritten. */
int number_run(const char **text, char delimiter, char decimal, int most, double *values);

/* Writes the fewest digits, from 15 on, that read back exactly. Returns the length. */
int number_format(double value, char text[NUMBER_SIZE]);

#define DECIMAL_DIGITS "0123456789"

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline size_t leading_digits(const char *text) {
    return strspn(text, DECIMAL_DIGITS);
}

#endif
