/* Bayesian regularisation (MacKay, 1992; Foresee and Hagan, 1997). The objective beta loss +
 * alpha |w|^2 is that of fit.h with decay = alpha / beta. Each linearisation gives the effective
 * number of weights, gamma = trace (J'J (J'J + decay I)^-1), and from it
 *     alpha = gamma / |w|^2,   beta = (N - gamma) / loss,
 * for N targets. Cross-entropy has no noise level to estimate, and its beta is 1.
 *
 * A long run creeps into ever sharper minima, whose lower loss does not carry over to new rows. The
 * evidence, the probability of the data under these weights' Gaussian posterior, peaks before that,
 * and so stands in for a validation loss. */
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

/* What a linearisation says, with A = J'J + decay I. */
typedef struct {
    double gamma;
    double occam; /* log det (A / decay) */
} Spectrum;

/* J'J and JJ' have the same eigenvalues but for zeros, so either factor serves. Without one, the
 * gain of conjugate gradients on a probe b = J'(random signs) is b.A^-1 b, whose mean is gamma. */
TEAM Spectrum measure_spectrum(const Fit *fit) {
    const FitState *state = fit->state;
    Spectrum spectrum = {state->inner_gain, NAN};
    if (!is_factored(fit))
        return spectrum;
    double order = (double)system_order(fit);
    spectrum.gamma = order;
    spectrum.occam = -order * log(state->decay);
    for (int64_t i = 0; i < trace_parts(fit); i++) {
        spectrum.gamma -= state->decay * fit->traces[i].inverse;
        spectrum.occam += fit->traces[i].logarithm;
    }
    /* A decay below the matrix's rounding leaves no factor. */
    if (state->unsolved)
        spectrum.gamma = spectrum.occam = NAN;
    return spectrum;
}

/* -2 log(evidence) but for a constant, with the likeliest beta. `squares` is |w|^2. */
TEAM double surprise_at(const Fit *fit, double squares, double occam) {
    double objective = fit->state->loss + fit->state->decay * squares;
    bool noisy = fit->network.loss == MARQ_SQUARED_ERROR;
    return (noisy ? fit->mass.train.loss * log(objective) : objective) + occam;
}

/* For the leader. Without a gamma, the last one stands. */
TEAM void reestimate_decay(const Fit *fit, double gamma, double squares) {
    FitState *state = fit->state;
    if (gamma > 0)
        state->gamma = fmin(gamma, most_gamma(fit));
    double targets = fit->mass.train.loss;
    double noise =
        fit->network.loss == MARQ_SQUARED_ERROR ? state->loss / (targets - state->gamma) : 1;
    double estimate = state->gamma * noise / squares;
    state->decay = fmax(fmin(estimate, DECAY_GROWTH * state->decay), 1e-30);
}

TEAM void rule_reestimate(const Fit *fit) {
    const double least_gain = 0.01;
    FitState *state = fit->state;
    Spectrum spectrum = measure_spectrum(fit);
    double squares = 0;
    TEAM_SUMS (p, fit->network.weights, squares) {
        squares += fit->weights[p] * fit->weights[p];
    }
    squares = team_sum(squares);
    double surprise = surprise_at(fit, squares, spectrum.occam);
    bool best = heeds_evidence(fit) && (state->best_iteration == state->iterations ||
                                        surprise < state->least_surprise - least_gain);
    TEAM_FOR (p, best ? fit->network.weights : 0) {
        fit->best[p] = fit->weights[p];
    }
    team_sync();
    if (!team_leads())
        return;
    if (best) {
        state->least_surprise = isnan(surprise) ? INFINITY : surprise;
        state->best_loss = state->loss;
        state->best_iteration = state->iterations;
    }
    reestimate_decay(fit, spectrum.gamma, squares);
    state->weighing = false;
}

#endif
