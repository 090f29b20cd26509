/* The comment in exported code that lists its inputs and values. */
#ifndef MARQ_IO_CODE_LEGEND_H
#define MARQ_IO_CODE_LEGEND_H

#include <stdio.h>

#include "io/blueprint.h"

/* Each line starts with `margin`, and arrays count from `base`. Names are quoted and escaped so
 * that they stay comment in C, in Fortran and under a preprocessor, and long ones are cut short. */
void code_write_legend(const Blueprint *blueprint, const char *margin, int base, FILE *stream);

#endif
