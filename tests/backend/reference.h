/* The plain way to every answer: a row at a time, with libm and a written-out Jacobian. It shares
 * no formula with the back ends. Vectors that are returned belong to the problem. */
#ifndef MARQ_TESTS_BACKEND_REFERENCE_H
#define MARQ_TESTS_BACKEND_REFERENCE_H

#include "problem.h"

/* An elementwise activation. */
long double reference_activation(Activation f, long double x);
/* Row-major, for each of the rows. */
double *reference_outputs(Problem *problem, const double *weights, const Rows *rows);
Score reference_row_score(const Problem *problem, const double *outputs, const double *targets,
                          marq_measure measure);
Score reference_score(Problem *problem, const double *weights, const Rows *rows,
                      marq_measure measure);

/* What turns a change of training row n's output k into a change of its entry of J w and r. */
double reference_scale(const Problem *problem, int64_t n, int k, double output);
/* Fills the problem's `jacobian` and `residual`. */
void reference_linearise(Problem *problem);

/* J v and J' v */
double *reference_push(Problem *problem, const double *vector);
double *reference_pull(Problem *problem, const double *vector);
/* The squared norm in J of each training row. */
double *reference_norms(Problem *problem);
/* trace (J'J (J'J + decay I)^-1), and in `*occam` log det (J'J / decay + I). */
double reference_gamma(Problem *problem, double decay, double *occam);

#endif
