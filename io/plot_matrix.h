/* A table of numbers on shaded cells, with a name for each row and column. */
#ifndef MARQ_IO_PLOT_MATRIX_H
#define MARQ_IO_PLOT_MATRIX_H

#include "io/html.h"

typedef struct {
    int rows, columns;
    const char *const *row_names, *const *column_names;
    const char *heading, *row_title, *column_title;
    const double *values; /* rows x columns, which are printed unless they are 0 */
    const double *shares; /* likewise, from 0 to 1, which give the colours */
    bool counts;          /* or else values are printed to two decimals */
} Matrix;

/* A panel of its own. */
void plot_matrix(Page *page, const Matrix *matrix);

#endif
