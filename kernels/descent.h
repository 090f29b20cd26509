/* What the methods that use only gradients share. Each has a rule that takes the loss and gradient
 * at `trial`, and sets the next trial. They lower the mean objective E = F / mass, so that their
 * constants mean the same for any number of rows. See tile.h for what must be defined first. */
#ifndef MARQ_KERNELS_DESCENT_H
#define MARQ_KERNELS_DESCENT_H

#include "kernels/progress.h"

/* The gradient of E at some weights: -2 (J'r - decay w) / mass. */
typedef struct {
    double scale, decay;
} Slopes;

TEAM Slopes slopes_with(const Fit *fit, double decay) {
    Slopes slopes = {-2 / fit->mass.train.loss, decay};
    return slopes;
}

TEAM double slope_at(Slopes slopes, double gradient, double weight) {
    return slopes.scale * (gradient - slopes.decay * weight);
}

/* What a rule that steps each weight by itself works on. A compiler vectorises its loop only if it
 * can see that these stay as they are. */
typedef struct {
    double *trial, *best, *slope, *step;
    const double *gradient;
} Vectors;

TEAM Vectors vectors_of(const Fit *fit) {
    Vectors vectors = {fit->trial, fit->best, fit->slope, fit->step, fit->gradient};
    return vectors;
}

/* marq_iteration.gradient, from the sum of the slopes' squares. */
TEAM double gradient_norm(double squares) {
    return 0.5 * sqrt(squares);
}

/* For the leader of a method that takes every step, uphill or not. Such a method overshoots now and
 * then and recovers, so it has diverged only if its loss is far above the start's or stays there.
 */
TEAM void record_step(const Fit *fit, Arrival arrival) {
    const double above = 2, far_above = 1e8;
    const int most_lapses = 50;
    FitState *state = fit->state;
    state->trials += state->begun;
    record_iteration(fit, arrival);
    double usual = fmax(state->first_loss, fit->constant_loss);
    state->lapses = state->loss > above * usual ? state->lapses + 1 : 0;
    if (state->loss > far_above * usual || state->lapses >= most_lapses)
        state->stop = MARQ_STOP_DIVERGED;
}

#endif
