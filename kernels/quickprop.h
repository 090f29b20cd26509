/* Quickprop (Fahlman, 1988). Each weight jumps to the minimum of the parabola through its last two
 * slopes. */
#ifndef MARQ_KERNELS_QUICKPROP_H
#define MARQ_KERNELS_QUICKPROP_H

#include "kernels/descent.h"

TEAM double quickprop_step(double slope, double last_slope, double last_step, double rate) {
    const double growth = 1.75;
    if (last_step == 0)
        return -rate * slope;
    bool onward = slope * last_step < 0;
    double fall = last_slope - slope;
    /* Also the guard on the denominator: a parabola that is too flat, or opens downward, has no
     * minimum within reach. */
    bool reachable = -fall * last_step > 0 && fabs(slope) < growth * fabs(fall);
    double factor = reachable ? slope / fall : onward ? growth : slope == 0 ? 0 : -growth;
    return factor * last_step - (onward ? rate * slope : 0);
}

/* The rate is divided by the layer's inputs, as the curvature grows with them. Returns this
 * member's part of the sum of the slopes' squares. */
TEAM double quickprop_layer(const Fit *fit, const Layer *layer, Arrival arrival) {
    Slopes slopes = slopes_with(fit, arrival.decay);
    double rate = fit->rules.rate / (layer->inputs + 1);
    int first = layer->first_weight;
    Vectors v = vectors_of(fit);
    double squares = 0;
    TEAM_SUMS (i, layer->outputs * (layer->inputs + 1), squares) {
        int p = first + i;
        double weight = v.trial[p];
        double slope = slope_at(slopes, v.gradient[p], weight);
        double step = quickprop_step(slope, v.slope[p], v.step[p], rate);
        v.trial[p] = weight + step;
        v.slope[p] = slope;
        v.step[p] = step;
        if (arrival.best)
            v.best[p] = weight;
        squares += slope * slope;
    }
    return squares;
}

TEAM void rule_quickprop(const Fit *fit) {
    Arrival arrival = arrive_at(fit, *fit->scores);
    double squares = 0;
    for (int l = 0; l < fit->network.depth; l++)
        squares += quickprop_layer(fit, &fit->network.layer[l], arrival);
    arrival.gradient = gradient_norm(team_sum(squares));
    if (team_leads())
        record_step(fit, arrival);
}

#endif
