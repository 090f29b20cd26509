/* Scaled conjugate gradients (Møller, 1993). In place of a line search, one trial close to the
 * weights gives the curvature along the line, and a second is at the minimum of the damped
 * parabola. */
#ifndef MARQ_KERNELS_SCG_H
#define MARQ_KERNELS_SCG_H

#include "kernels/line.h"

#define SCG_PROBE 5e-5   /* sigma */
#define SCG_DAMPING 5e-7 /* lambda, at first */

TEAM double scg_probe(LineState *line) {
    line->probing = true;
    return SCG_PROBE / sqrt(line->square);
}

TEAM double scg_leap(LineState *line) {
    if (line->curvature + line->damping <= 0)
        line->damping = -2 * line->curvature;
    line->probing = false;
    return -line->slope / ((line->curvature + line->damping) * line->square);
}

/* `ratio` is the fall over the one that the parabola promised. A trial that overflows counts as
 * merely very bad, or the damping would overflow too. */
TEAM void scg_damp(LineState *line, double ratio) {
    if (ratio >= 0.75)
        line->damping = fmax(line->damping / 4, 1e-30);
    else if (!(ratio >= 0.25))
        line->damping += (line->curvature + line->damping) * (1 - fmax(ratio, -1e6));
}

/* Returns where to try next. */
TEAM double scg_judge(const Fit *fit, LineState *line, LinePoint point, Turn *turn) {
    scg_damp(line, 2 * point.rise / (point.at * line->slope));
    turn->moved = point.rise < 0;
    if (turn->moved)
        turn->arrival = line_move(fit, line, point.at, fit->gradient);
    else if (line_is_flat(fit, line, point.at))
        line_give_up(fit, line, turn);
    else
        return scg_leap(line);
    return scg_probe(line);
}

TEAM void rule_scg(const Fit *fit) {
    LineState line = fit->state->line;
    Turn turn = turn_begin(fit);
    if (turn.moved) {
        line.damping = SCG_DAMPING;
        turn.arrival = line_move(fit, &line, 0, fit->gradient);
        line_try(fit, &line, scg_probe(&line));
    } else if (line.probing) {
        line.curvature = (line_measure(fit, &line).slope - line.slope) / (line.at * line.square);
        line_try(fit, &line, scg_leap(&line));
    } else {
        line_try(fit, &line, scg_judge(fit, &line, line_measure(fit, &line), &turn));
    }
    line_record(fit, &line, &turn);
}

#endif
