/* Conjugate gradients with a line search: bracket the minimum, then close in by Brent's method. A
 * pass gives the slope with the loss, so the interpolant is the cubic through two points, and the
 * last trial's gradient is the next direction's. */
#ifndef MARQ_KERNELS_CG_H
#define MARQ_KERNELS_CG_H

#include "kernels/line.h"

#define CG_TOLERANCE 0.01 /* of the step's length */
#define CG_LONGEST 100.0  /* step, as a distance between weights */
#define CG_FIRST 0.5      /* likewise: the first trial of all */
#define CG_EXPANSION 10.0 /* the most that a trial lies beyond the last, as a factor */
enum { CG_MOST_TRIALS = 100 };

/* How far from `a` the cubic through both points has its minimum; NaN if it has none. */
TEAM double cubic_minimum(LinePoint a, LinePoint b) {
    double span = b.at - a.at;
    double bend = a.slope + b.slope - 3 * (b.rise - a.rise) / span;
    double root = copysign(sqrt(bend * bend - a.slope * b.slope), span);
    return span * (root + bend - a.slope) / (b.slope - a.slope + 2 * root);
}

/* Takes a trial in, and returns whether it is the lowest so far. */
TEAM bool search_narrow(LineSearch *search, LinePoint point) {
    bool lowest = point.rise < search->best.rise;
    search->other = lowest ? search->best : point;
    if (lowest)
        search->best = point;
    if (!lowest || point.slope * (search->end - point.at) > 0)
        search->end = search->other.at;
    search->trials++;
    return lowest;
}

/* Brent's safeguard: interpolate if that stays within the bracket, and moves less than half as far
 * as the move before the last. Otherwise bisect, or expand while there is no bracket. */
TEAM double search_move(const LineSearch *search) {
    double move = cubic_minimum(search->best, search->other);
    double room = search->end - search->best.at;
    if (isinf(room)) {
        double most = (CG_EXPANSION - 1) * search->best.at;
        return move > 0 && move < most ? move : most;
    }
    bool trusted = move / room > 0 && move / room < 1 && fabs(move) < 0.5 * search->moves[1];
    return trusted ? move : 0.5 * room;
}

/* Where to try next, or NaN if the search is over. A short move alone does not end it, since a far
 * and steep point can make any move short. */
TEAM double search_next(const Fit *fit, LineState *line) {
    LineSearch *search = &line->search;
    LinePoint best = search->best;
    double move = search_move(search);
    double least = CG_TOLERANCE * best.at;
    double longest = CG_LONGEST / sqrt(line->square);
    bool level = fabs(move) <= least && fabs(best.slope) <= -0.1 * line->slope;
    if (level || fabs(search->end - best.at) <= 2 * least || search->trials >= CG_MOST_TRIALS ||
        (move > 0 && best.at >= longest) || line_is_flat(fit, line, search->end + best.at))
        return NAN;
    search->moves[1] = search->moves[0];
    search->moves[0] = fabs(move);
    return fmin(best.at + copysign(fmax(fabs(move), least), move), longest);
}

/* Returns where to try first: at the minimum if this line curves as the last one did. */
TEAM double search_begin(LineState *line) {
    LinePoint start = {0, 0, line->slope};
    LineSearch search = {start, start, INFINITY, {INFINITY, INFINITY}, 0};
    line->search = search;
    double length = sqrt(line->square);
    double distance = line->curvature > 0 ? -line->slope / (line->curvature * length) : CG_FIRST;
    return fmin(distance, CG_LONGEST) / length;
}

TEAM double cg_turn(const Fit *fit, LineState *line, Turn *turn) {
    LinePoint best = line->search.best;
    turn->moved = best.at > 0;
    line->curvature = turn->moved ? -line->slope / (best.at * line->square) : 0;
    if (turn->moved)
        turn->arrival = line_move(fit, line, best.at, fit->lowest);
    else
        line_give_up(fit, line, turn);
    return search_begin(line);
}

TEAM void keep_lowest(const Fit *fit) {
    TEAM_FOR (i, fit->network.weights + SCORE_ENTRIES) {
        fit->lowest[i] = fit->gradient[i];
    }
    team_sync();
}

TEAM void rule_cg(const Fit *fit) {
    LineState line = fit->state->line;
    Turn turn = turn_begin(fit);
    if (turn.moved) {
        turn.arrival = line_move(fit, &line, 0, fit->gradient);
        line_try(fit, &line, search_begin(&line));
    } else {
        if (search_narrow(&line.search, line_measure(fit, &line)))
            keep_lowest(fit);
        double next = search_next(fit, &line);
        line_try(fit, &line, isnan(next) ? cg_turn(fit, &line, &turn) : next);
    }
    line_record(fit, &line, &turn);
}

#endif
