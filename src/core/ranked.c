#include "core/ranked.h"

#include <math.h>
#include <stdlib.h>

static int by_falling_size(const void *left, const void *right, void *sizes) {
    int i = *(const int *)left, j = *(const int *)right;
    double a = ((const double *)sizes)[i], b = ((const double *)sizes)[j];
    if (isnan(a) != isnan(b))
        return isnan(a) ? 1 : -1;
    return islessgreater(a, b) ? (a < b ? 1 : -1) : i - j;
}

int *ranked_indices(const double *sizes, int count, Arena *arena) {
    int *indices = sizes ? TAKE(arena, int, count) : NULL;
    if (!indices)
        return NULL;
    for (int i = 0; i < count; i++)
        indices[i] = i;
    qsort_r(indices, (size_t)count, sizeof *indices, by_falling_size, (void *)sizes);
    return indices;
}
