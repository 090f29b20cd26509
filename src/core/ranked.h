/* Puts things in order of size. */
#ifndef MARQ_CORE_RANKED_H
#define MARQ_CORE_RANKED_H

#include "core/arena.h"

/* The indices of `count` sizes, from the largest down, with NaN last and ties in their own order.
 * NULL if `sizes` is, or with the arena refusing. */
int *ranked_indices(const double *sizes, int count, Arena *arena);

#endif
