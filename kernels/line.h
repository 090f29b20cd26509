/* Conjugate directions, for cg and scg. From `weights` w, they try points w + t p along `direction`
 * p, and move to one of them. The decay holds still meanwhile. */
#ifndef MARQ_KERNELS_LINE_H
#define MARQ_KERNELS_LINE_H

#include <float.h>

#include "kernels/descent.h"

/* The trial, as a point of the line. */
TEAM LinePoint line_measure(const Fit *fit, const LineState *line) {
    const FitState *state = fit->state;
    Slopes slopes = slopes_with(fit, state->decay);
    double growth = line->at * (2 * line->overlap + line->at * line->square); /* of |w|^2 */
    double rise = fit->scores->train.loss - state->loss + state->decay * growth;
    double slope = 0;
    TEAM_SUMS (p, fit->network.weights, slope) {
        slope += slope_at(slopes, fit->gradient[p], fit->trial[p]) * fit->direction[p];
    }
    LinePoint point = {line->at, rise / fit->mass.train.loss, team_sum(slope)};
    return point;
}

/* Whether going so far could not lower the loss by more than its rounding. */
TEAM bool line_is_flat(const Fit *fit, const LineState *line, double at) {
    return !(-line->slope * at * fit->mass.train.loss > DBL_EPSILON * fit->state->loss);
}

TEAM void line_try(const Fit *fit, LineState *line, double at) {
    line->at = at;
    TEAM_FOR (p, fit->network.weights) {
        fit->trial[p] = fit->weights[p] + at * fit->direction[p];
    }
}

/* p = carried p - the gradient. */
TEAM void line_aim(const Fit *fit, LineState *line, double carried) {
    double square = 0;
    double overlap = 0;
    double slope = 0;
    TEAM_SUMS (p, fit->network.weights, square, overlap, slope) {
        double direction = carried * fit->direction[p] - fit->slope[p];
        fit->direction[p] = direction;
        square += direction * direction;
        overlap += direction * fit->weights[p];
        slope += direction * fit->slope[p];
    }
    line->square = team_sum(square);
    line->overlap = team_sum(overlap);
    line->slope = team_sum(slope);
    line->turns = carried == 0 ? 0 : line->turns + 1;
}

/* `change` is g.(g - the last g), and `steepness` g.g. Møller's divisor equals Polak and Ribière's
 * after an exact line search. */
TEAM double carried_share(const Fit *fit, const LineState *line, double change, double steepness) {
    if (line->steepness == 0 || line->turns + 1 >= fit->network.weights)
        return 0;
    if (fit->rules.method == MARQ_SCG)
        return change / -line->slope;
    return (fit->rules.conjugacy == MARQ_FLETCHER_REEVES ? steepness : change) / line->steepness;
}

/* Moves to the point `at`, where J'r is `gradient` and the Scores follow it, and turns to the next
 * direction, which leads downhill. */
TEAM Arrival line_move(const Fit *fit, LineState *line, double at, const double *gradient) {
    Arrival arrival = arrive_at(fit, *(const Scores *)(gradient + fit->network.weights));
    Slopes slopes = slopes_with(fit, arrival.decay);
    double change = 0;
    double steepness = 0;
    TEAM_SUMS (p, fit->network.weights, change, steepness) {
        double weight = fit->weights[p] + at * fit->direction[p];
        double slope = slope_at(slopes, gradient[p], weight);
        change += slope * (slope - fit->slope[p]);
        steepness += slope * slope;
        fit->weights[p] = weight;
        fit->slope[p] = slope;
        if (arrival.best)
            fit->best[p] = weight;
    }
    steepness = team_sum(steepness);
    line_aim(fit, line, carried_share(fit, line, team_sum(change), steepness));
    if (!(line->slope < 0))
        line_aim(fit, line, 0);
    line->steepness = steepness;
    arrival.gradient = gradient_norm(steepness);
    return arrival;
}

/* What a rule did with the trial. */
typedef struct {
    bool moved, stalled;
    Arrival arrival; /* if it moved */
} Turn;

/* The first trial is the start, and so a move. */
TEAM Turn turn_begin(const Fit *fit) {
    Turn turn = {!fit->state->begun, false, {{{0, 0}, {0, 0}}, false, 0, 0}};
    return turn;
}

/* No point of the line is lower. Only if it is that of steepest descent is there nothing to try. */
TEAM void line_give_up(const Fit *fit, LineState *line, Turn *turn) {
    turn->stalled = line->turns == 0;
    line_aim(fit, line, 0);
}

/* Ends a rule, whose members have each worked on a copy of the line. */
TEAM void line_record(const Fit *fit, const LineState *line, const Turn *turn) {
    team_sync();
    if (!team_leads())
        return;
    FitState *state = fit->state;
    state->trials += state->begun;
    state->line = *line;
    state->damping = line->damping;
    if (turn->moved)
        record_iteration(fit, turn->arrival);
    if (turn->stalled)
        state->stop = MARQ_STOP_CONVERGED;
}

#endif
