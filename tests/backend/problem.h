/* Seeded networks with data, in host memory. */
#ifndef MARQ_TESTS_BACKEND_PROBLEM_H
#define MARQ_TESTS_BACKEND_PROBLEM_H

#include "core/arena.h"
#include "kernels/fit.h"

typedef struct {
    char name[96]; /* for messages */
    int seed;
    Network network;
    Rows train, validation;             /* plain */
    Rows given_train, given_validation; /* the same rows, as a back end gets them */
    double *centre, *spread;
    double *weights, *trial, *direction; /* three unrelated vectors */
    double *jacobian, *residual;         /* of `train`, by the reference; row-major */
    Arena arena;
    uint64_t draws;
} Problem;

/* The seed chooses everything. Neighbouring seeds differ in their loss and their rows, and every
 * third gives its rows through an index into a raw table. */
void problem_random(Problem *problem, int seed);
/* Tanh layers, a linear output and weighted rows. A 0 ends `widths`. */
void problem_shaped(Problem *problem, const int64_t *widths, int64_t rows);
/* As problem_random, but of this shape, and with `weights` as its only vector and no Jacobian. */
void problem_wide(Problem *problem, int seed, const int64_t *widths, int64_t rows);
/* For sizes whose Jacobian would not fit. */
void problem_without_reference(Problem *problem, const int64_t *widths, int64_t rows);
void problem_free(Problem *problem);

/* Zeroed, and freed with the problem. */
double *problem_vector(Problem *problem, int64_t count);
/* The rows of J. */
int64_t problem_entries(const Problem *problem);

#endif
