/* What the rules of all methods share: the weight decay, which weights to keep, the record of an
 * iteration, and when to stop. See tile.h for what must be defined first. */
#ifndef MARQ_KERNELS_PROGRESS_H
#define MARQ_KERNELS_PROGRESS_H

#include "kernels/backend.h"

/* With a Gaussian prior on the weights, the decay is proportional to the noise variance. For
 * squared error that is taken to be a share of the mean loss, so the decay fades as a noise-free
 * function is learnt. The decay also waits for something to be explained: on a problem with no
 * linear trend, such as parity, it would otherwise pull every weight to 0 and stay there. */
TEAM double decay_for(const Fit *fit, double loss) {
    if (fit->rules.method == MARQ_BR)
        return fit->state->decay;
    double explained = loss < fit->constant_loss ? 1 - loss / fit->constant_loss : 0;
    double variance = fit->network.loss == MARQ_SQUARED_ERROR
                          ? fit->noise_share * fmin(1.0, loss / fit->mass.train.loss)
                          : 1;
    return fit->rules.prior * variance * explained * explained;
}

TEAM double mean_of(double sum, double mass) {
    return mass > 0 ? sum / mass : NAN;
}

/* Whether the evidence decides which weights are kept, and when to stop. */
TEAM bool heeds_evidence(const Fit *fit) {
    return fit->rules.method == MARQ_BR && is_factored(fit) && !validates(fit);
}

/* Whether the weights of the next iteration, which have these scores, are the ones to keep. */
TEAM bool is_best(const Fit *fit, Scores scores) {
    const FitState *state = fit->state;
    bool descends = fit->rules.method != MARQ_RPROP && fit->rules.method != MARQ_QUICKPROP;
    bool holds_random_start = state->best_iteration == 0 && !fit->rules.trained_start;
    if (!state->begun ||
        (holds_random_start && (descends || scores.train.loss < state->first_loss)))
        return true;
    if (validates(fit))
        return scores.validation.loss < state->best_loss;
    if (mean_of(scores.train.error, fit->mass.train.error) <= fit->rules.goal)
        return true;
    /* The evidence is known a round later, and so never for the last iteration. */
    if (heeds_evidence(fit))
        return state->iterations + 1 >= fit->rules.iterations &&
               state->best_iteration == state->iterations;
    return descends || scores.train.loss < state->best_loss;
}

TEAM marq_stop stop_after(const Fit *fit, const FitState *state, const marq_iteration *last) {
    const Rules *rules = &fit->rules;
    /* At the start no method could help, and the host reports it as a failure. */
    if (!isfinite(state->loss))
        return MARQ_STOP_DIVERGED;
    if (last->error <= rules->goal)
        return MARQ_STOP_GOAL;
    if (validates(fit) && state->iterations - state->best_iteration >= rules->patience)
        return MARQ_STOP_VALIDATION;
    if (heeds_evidence(fit) && state->iterations - state->best_iteration > rules->patience)
        return MARQ_STOP_EVIDENCE;
    if (last->gradient < rules->min_gradient)
        return MARQ_STOP_GRADIENT;
    return state->iterations >= rules->iterations ? MARQ_STOP_ITERATIONS : MARQ_RUNNING;
}

/* An iteration's end, which every member reaches alike before the leader records it. */
typedef struct {
    Scores scores;
    bool best;
    double decay;    /* for the next iteration */
    double gradient; /* norm of the mean gradient */
} Arrival;

TEAM Arrival arrive_at(const Fit *fit, Scores scores) {
    Arrival arrival = {scores, is_best(fit, scores), decay_for(fit, scores.train.loss), NAN};
    return arrival;
}

TEAM marq_iteration describe_iteration(const Fit *fit, const FitState *state, Arrival arrival) {
    Scores scores = arrival.scores;
    marq_iteration record;
    record.iteration = state->iterations;
    record.trials = state->trials;
    record.inner_iterations = state->inner_iterations;
    record.seconds = 0;
    record.loss = mean_of(scores.train.loss, fit->mass.train.loss);
    record.error = mean_of(scores.train.error, fit->mass.train.error);
    record.validation_loss = mean_of(scores.validation.loss, fit->mass.validation.loss);
    record.validation_error = mean_of(scores.validation.error, fit->mass.validation.error);
    record.gradient = arrival.gradient;
    record.damping = state->damping > 0 ? state->damping : NAN;
    record.decay = arrival.decay;
    record.gamma = state->gamma;
    return record;
}

/* For the leader. The first call records iteration 0. */
TEAM void record_iteration(const Fit *fit, Arrival arrival) {
    FitState *state = fit->state;
    if (state->begun)
        state->iterations++;
    else
        state->first_loss = arrival.scores.train.loss;
    state->begun = true;
    state->loss = arrival.scores.train.loss;
    state->decay = arrival.decay;
    if (arrival.best) {
        state->best_loss = validates(fit) ? arrival.scores.validation.loss : state->loss;
        state->best_iteration = state->iterations;
    }
    marq_iteration record = describe_iteration(fit, state, arrival);
    state->stop = stop_after(fit, state, &record);
    state->recent[state->iterations % RECENT_ITERATIONS] = record;
}

#endif
