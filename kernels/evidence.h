/* Bayesian regularisation (MacKay, 1992; Foresee and Hagan, 1997). The objective beta loss +
 * alpha |w|^2 is that of fit.h with decay = alpha / beta. Each linearisation gives the effective
 * number of weights, gamma = trace (J'J (J'J + decay I)^-1), and from it
 *     alpha = gamma / |w|^2,   beta = (N - gamma) / loss,
 * for N targets. Cross-entropy has no noise level to estimate, and its beta is 1. */
#ifndef MARQ_KERNELS_EVIDENCE_H
#define MARQ_KERNELS_EVIDENCE_H

#include "kernels/progress.h"

/* Before anything is learnt, all of the target looks like noise, and the estimate would pull every
 * weight to 0 for good. So the decay starts low, and can only grow by so much an iteration. */
#define FIRST_DECAY 1e-3
#define DECAY_GROWTH 1.2

TEAM double most_gamma(const Fit *fit) {
    return fmin((double)fit->network.weights, fit->mass.train.loss);
}

/* For the leader. */
TEAM void evidence_begin(const Fit *fit) {
    fit->state->decay = FIRST_DECAY;
    fit->state->gamma = most_gamma(fit);
}

/* J'J and JJ' have the same eigenvalues but for zeros, so either factor serves. Without one, the
 * gain of conjugate gradients on a probe b = J'(random signs) is b.(J'J + decay I)^-1 b, whose mean
 * is gamma. */
TEAM double measured_gamma(const Fit *fit) {
    if (!is_factored(fit))
        return fit->state->inner_gain;
    double trace = 0;
    for (int64_t i = 0; i < trace_parts(fit); i++)
        trace += fit->traces[i];
    return (double)system_order(fit) - fit->state->decay * trace;
}

TEAM void rule_reestimate(const Fit *fit) {
    FitState *state = fit->state;
    double gamma = measured_gamma(fit);
    double squares = 0;
    TEAM_FOR (p, fit->network.weights) {
        squares += fit->weights[p] * fit->weights[p];
    }
    squares = team_sum(squares);
    if (!team_leads())
        return;
    /* A decay below the matrix's rounding leaves no factor, and gamma is then what it last was. */
    if (!state->unsolved && gamma > 0)
        state->gamma = fmin(gamma, most_gamma(fit));
    double targets = fit->mass.train.loss;
    double noise =
        fit->network.loss == MARQ_SQUARED_ERROR ? state->loss / (targets - state->gamma) : 1;
    double estimate = state->gamma * noise / squares;
    state->decay = fmax(fmin(estimate, DECAY_GROWTH * state->decay), 1e-30);
    state->weighing = false;
}

#endif
