/* The plain way to run a program: unpadded, in float64, with libm and textbook optimisers. With the
 * back ends it shares only the dealing of rows and the random draws. It takes plain rows. */
#ifndef MARQ_TESTS_BACKEND_DENSE_REFERENCE_H
#define MARQ_TESTS_BACKEND_DENSE_REFERENCE_H

#include "kernels/backend.h"
#include "problem.h"

typedef struct {
    Backend backend; /* only its engines work */
    const Problem *problem;
    /* Rounding can flip a draw, a ReLU's kink or a class. Those this close to a tie go one way, or
     * if it is negative the other. */
    double lean;
} Interpreter;

Interpreter interpreter_for(const Problem *problem, double lean);

#endif
