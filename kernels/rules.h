/* Levenberg-Marquardt's decisions, and the vector steps of its conjugate gradients. One team runs
 * them for each fit, on the device; see tile.h for what must be defined first. */
#ifndef MARQ_KERNELS_RULES_H
#define MARQ_KERNELS_RULES_H

#include "kernels/evidence.h"

/* The verdict on a trial, which every member reaches alike before the leader records it. */
typedef struct {
    bool accepted;
    double ratio; /* the objective's fall, over the fall that the quadratic model promised */
    Arrival arrival;
} Verdict;

TEAM void damp_after_acceptance(const Rules *rules, FitState *state, double ratio) {
    double excess = 2 * ratio - 1;
    double nielsen = fmax(1.0 / 3, 1 - excess * excess * excess);
    state->damping *= rules->damping_rule == MARQ_NIELSEN ? nielsen : 0.1;
    /* Far below the decay it changes no step, and only costs rejections to bring back. */
    state->damping = fmax(state->damping, fmax(0.01 * state->decay, 1e-20));
    state->growth = 2;
}

TEAM void damp_after_rejection(const Rules *rules, FitState *state) {
    state->damping *= rules->damping_rule == MARQ_NIELSEN ? state->growth : 10;
    state->growth *= 2;
}

/* The trial has become the weights. */
TEAM void record_move(const Fit *fit, Arrival arrival) {
    fit->state->moved = true;
    fit->state->weighing = fit->rules.method == MARQ_BR;
    fit->state->surveys = 0;
    fit->state->opening_norms = fit->state->assumed_norms;
    record_iteration(fit, arrival);
}

/* Takes the scores of the starting weights, which `trial` and `best` hold too. */
TEAM void rule_begin(const Fit *fit) {
    if (!team_leads() || fit->state->begun)
        return;
    fit->state->damping = fit->rules.first_damping;
    fit->state->growth = 2;
    if (fit->rules.method == MARQ_BR)
        evidence_begin(fit);
    record_move(fit, arrive_at(fit, *fit->scores));
}

TEAM Verdict weigh_trial(const Fit *fit) {
    const FitState *state = fit->state;
    double promised = 0;
    double growth = 0; /* of |w|^2 */
    double slope = 0;
    TEAM_SUMS (p, fit->network.weights, promised, growth, slope) {
        double step = fit->step[p];
        double downhill = descent(fit, p);
        double plain = fit->plain_step ? fit->plain_step[p] : step;
        promised += plain * (downhill + state->damping * plain);
        growth += step * (2 * fit->weights[p] + step);
        slope += downhill * downhill;
    }
    promised = team_sum(promised);
    double fall = state->loss - fit->scores->train.loss - state->decay * team_sum(growth);
    Verdict verdict;
    verdict.arrival = arrive_at(fit, *fit->scores);
    verdict.arrival.gradient = sqrt(team_sum(slope)) / fit->mass.train.loss;
    verdict.ratio = fall / promised;
    /* Written so that NaN anywhere rejects. */
    verdict.accepted = !state->unsolved && fall > 0 && promised > 0;
    return verdict;
}

TEAM void rule_judge(const Fit *fit) {
    Verdict verdict = weigh_trial(fit);
    if (verdict.accepted) {
        TEAM_FOR (p, fit->network.weights) {
            double weight = fit->trial[p];
            fit->weights[p] = weight;
            if (verdict.arrival.best)
                fit->best[p] = weight;
        }
    }
    team_sync();
    if (!team_leads())
        return;
    FitState *state = fit->state;
    state->trials++;
    if (verdict.accepted) {
        damp_after_acceptance(&fit->rules, state, verdict.ratio);
        record_move(fit, verdict.arrival);
        return;
    }
    state->moved = false;
    damp_after_rejection(&fit->rules, state);
    if (verdict.arrival.gradient < fit->rules.min_gradient)
        state->stop = MARQ_STOP_GRADIENT;
    else if (state->damping > fit->rules.max_damping)
        state->stop = MARQ_STOP_DAMPING;
}

/* A row's chance of being drawn needs the sum of all rows' norms, which the same pass finds. So a
 * survey uses the sum from the one before, and is made again if that was far off. */
TEAM void rule_review_survey(const Fit *fit) {
    if (!team_leads())
        return;
    FitState *state = fit->state;
    double norms = fit->gradient[fit->network.weights];
    bool close = norms <= 1.5 * state->assumed_norms && state->assumed_norms <= 1.5 * norms;
    state->surveys = close ? SURVEYED : state->surveys + 1;
    state->assumed_norms = norms;
}

/* Conjugate gradients start from a step of 0. */
TEAM void rule_inner_begin(const Fit *fit) {
    TEAM_FOR (p, fit->network.weights) {
        fit->remainder[p] = weights_right_side(fit, p);
        set_step(fit, p, 0);
    }
    if (!team_leads())
        return;
    fit->state->inner = 0;
    fit->state->inner_gain = 0;
    fit->state->refining = true;
}

/* Whether the model's gain has levelled off. With a preconditioner near the matrix itself, `dot`
 * is about the gain still to be had. A diagonal is too far off for that, and the last gain, kept
 * up for a tenth as many products again, stands in. */
TEAM bool inner_finished(const Fit *fit, double dot) {
    const FitState *state = fit->state;
    if (state->unsolved || !(dot > 0) || state->inner >= fit->rules.inner_iterations)
        return true;
    double left = fit->system == SYSTEM_SAMPLED ? dot : 0.1 * state->inner * state->inner_last_gain;
    /* Small errors in the steps grow into another path, so cheap precision is worth having. */
    double tolerance = fit->rules.inner_tolerance * (state->inner < fit->spare_products ? 1e-4 : 1);
    /* A probe's gain is spread evenly over the eigenvalues, and so has a far longer tail. */
    return left < (state->weighing ? 0.05 : 1) * tolerance * state->inner_gain;
}

/* Ends the refinement, or sets the next direction. */
TEAM void rule_inner_aim(const Fit *fit) {
    FitState *state = fit->state;
    double dot = 0;
    TEAM_SUMS (p, fit->network.weights, dot) {
        if (fit->system == SYSTEM_DIAGONAL)
            fit->preconditioned[p] = fit->remainder[p] / (fit->matrix[p] + system_shift(state));
        dot += fit->remainder[p] * fit->preconditioned[p];
    }
    dot = team_sum(dot);
    bool finished = inner_finished(fit, dot);
    bool first = state->inner == 0;
    double carried = dot / state->inner_dot;
    TEAM_FOR (p, fit->network.weights) {
        fit->direction[p] = fit->preconditioned[p] + (first ? 0 : carried * fit->direction[p]);
    }
    team_sync();
    if (!team_leads())
        return;
    state->inner_dot = dot;
    state->refining = !finished;
}

/* Moves the step to the model's minimum along the direction. */
TEAM void rule_inner_advance(const Fit *fit) {
    FitState *state = fit->state;
    double curvature = 0;
    TEAM_SUMS (p, fit->network.weights, curvature) {
        fit->product[p] += system_shift(state) * fit->direction[p];
        curvature += fit->direction[p] * fit->product[p];
    }
    double length = state->inner_dot / team_sum(curvature);
    TEAM_FOR (p, fit->network.weights) {
        set_step(fit, p, fit->step[p] + length * fit->direction[p]);
        fit->remainder[p] -= length * fit->product[p];
    }
    if (!team_leads())
        return;
    state->inner++;
    state->inner_iterations++;
    state->inner_last_gain = length * state->inner_dot;
    state->inner_gain += state->inner_last_gain;
}

/* Sets the step aside, and makes `trial` the probe that OP_BEND differences with. */
TEAM void rule_bend_begin(const Fit *fit) {
    TEAM_FOR (p, fit->network.weights) {
        fit->plain_step[p] = fit->step[p];
        set_step(fit, p, BEND_PROBE * fit->step[p]);
    }
    if (team_leads())
        fit->state->bending = fit->state->refining = true;
}

/* `step` holds the correction. One over half the step's length is beyond what a second derivative
 * can tell, and is dropped; so is NaN. */
TEAM void rule_bend_end(const Fit *fit) {
    double excess = 0;
    TEAM_SUMS (p, fit->network.weights, excess) {
        excess += 4 * fit->step[p] * fit->step[p] - fit->plain_step[p] * fit->plain_step[p];
    }
    bool trusted = team_sum(excess) <= 0;
    TEAM_FOR (p, fit->network.weights) {
        set_step(fit, p, fit->plain_step[p] + (trusted ? fit->step[p] : 0));
    }
    if (team_leads())
        fit->state->bending = fit->state->refining = false;
}

TEAM void rule_apply(const Fit *fit, Operation operation) {
    if (operation == OP_BEGIN)
        rule_begin(fit);
    else if (operation == OP_JUDGE)
        rule_judge(fit);
    else if (operation == OP_INNER_BEGIN || operation == OP_INNER_RESTART ||
             operation == OP_PROBE_BEGIN)
        rule_inner_begin(fit);
    else if (operation == OP_REESTIMATE)
        rule_reestimate(fit);
    else if (operation == OP_REVIEW_SURVEY)
        rule_review_survey(fit);
    else if (operation == OP_INNER_AIM)
        rule_inner_aim(fit);
    else if (operation == OP_INNER_ADVANCE)
        rule_inner_advance(fit);
    else if (operation == OP_BEND_BEGIN && fit->plain_step)
        rule_bend_begin(fit);
    else if (operation == OP_BEND_END && fit->plain_step)
        rule_bend_end(fit);
}

#endif
