/* Rprop with weight backtracking (Riedmiller and Braun, 1993). Each weight has a step size of its
 * own, and only the signs of its slopes count. */
#ifndef MARQ_KERNELS_RPROP_H
#define MARQ_KERNELS_RPROP_H

#include "kernels/descent.h"

/* A weight whose slope changes sign takes back its last step, and forgets that slope. `step` is the
 * last step, or the one taken back: its size is the one to go on from. */
TEAM double rprop_move(double slope, double *last_slope, double *step) {
    const double growth = 1.2, shrinkage = 0.5, least = 1e-12, most = 50;
    double agreement = slope * *last_slope;
    double last = *step;
    double size = fabs(last) * (agreement > 0 ? growth : agreement < 0 ? shrinkage : 1);
    size = size < least ? least : size > most ? most : size;
    double move = slope > 0 ? -size : size;
    *step = move;
    *last_slope = agreement < 0 ? 0 : slope;
    return agreement < 0 ? -last : slope == 0 ? 0 : move;
}

TEAM void rule_rprop(const Fit *fit) {
    Arrival arrival = arrive_at(fit, *fit->scores);
    Slopes slopes = slopes_with(fit, arrival.decay);
    bool begun = fit->state->begun;
    double rate = fit->rules.rate;
    Vectors v = vectors_of(fit);
    double squares = 0;
    TEAM_SUMS (p, fit->network.weights, squares) {
        double weight = v.trial[p];
        double slope = slope_at(slopes, v.gradient[p], weight);
        double last_slope = v.slope[p];
        double step = v.step[p];
        step = begun ? step : rate;
        v.trial[p] = weight + rprop_move(slope, &last_slope, &step);
        v.slope[p] = last_slope;
        v.step[p] = step;
        if (arrival.best)
            v.best[p] = weight;
        squares += slope * slope;
    }
    arrival.gradient = gradient_norm(team_sum(squares));
    if (team_leads())
        record_step(fit, arrival);
}

#endif
