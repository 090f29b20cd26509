/* The Cholesky factor of a fit's damped matrix, and solves with it. The results do not depend on
 * the number of threads. */
#ifndef MARQ_KERNELS_CPU_CHOLESKY_H
#define MARQ_KERNELS_CPU_CHOLESKY_H

#include "kernels/cpu/crew.h"

/* The numbers in the factor. */
int64_t cholesky_size(const Fit *fit);
Needs cholesky_needs(const Fit *fit, int threads);

/* False if the matrix is not positive definite. `blocks` are those of a packed matrix. */
bool cholesky_factor(const Crew *crew, const Fit *fit, const PairBlock *blocks, double *factor);
/* From system_right_side to system_solved. An unsolved fit gets zeros. */
void cholesky_solve(const Crew *crew, const Fit *fit, const double *factor);

/* trace.c: fills the fit's `traces`, unless it is unsolved. */
Needs trace_needs(const Fit *fit, int threads);
void cholesky_trace(const Crew *crew, const Fit *fit, const double *factor);

#endif
