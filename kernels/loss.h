/* The output stage, for one row: from the last layer's sums z to outputs, scores and the
 * linearised problem of fit.h. A row's values for successive outputs lie `stride` apart.
 *
 * The loss's curvature in z is L L', and J = L' dz/dw. L is diag(root), except for softmax, where
 * it is diag(root) - p root'. */
#ifndef MARQ_KERNELS_LOSS_H
#define MARQ_KERNELS_LOSS_H

#include <float.h>

#include "kernels/activation.h"
#include "kernels/fit.h"

typedef struct {
    int count, stride;
    Activation activation;
    marq_loss loss;
} OutputStage;

PORTABLE OutputStage output_stage(const Network *network, int stride) {
    OutputStage stage = {network->outputs, stride, network->layer[network->depth - 1].activation,
                         network->loss};
    return stage;
}

/* Where the greatest of a row's values is, as an offset; the first of equals. */
PORTABLE int greatest_at(OutputStage stage, const double *values) {
    int best = 0;
    for (int k = stage.stride; k < stage.count * stage.stride; k += stage.stride)
        best = values[k] > values[best] ? k : best;
    return best;
}

/* Turns z into the outputs, in place. */
PORTABLE void output_activate(OutputStage stage, double *z) {
    int end = stage.count * stage.stride;
    if (stage.activation.kind != MARQ_SOFTMAX) {
        for (int k = 0; k < end; k += stage.stride)
            z[k] = activate(stage.activation, z[k]);
        return;
    }
    double top = z[greatest_at(stage, z)];
    double sum = 0;
    for (int k = 0; k < end; k += stage.stride) {
        z[k] = exp_of_negative(z[k] - top);
        sum += z[k];
    }
    for (int k = 0; k < end; k += stage.stride)
        z[k] *= reciprocal(sum);
}

PORTABLE double logistic_entropy(double logit, double target) {
    if (isnan(target))
        return 0;
    return ((logit > 0) - target) * logit + log1p(exp_of_negative(-fabs(logit)));
}

/* Twice the cross-entropy. It comes from z, where it stays exact after a probability has rounded
 * to 0 or 1. */
PORTABLE double output_deviance(OutputStage stage, const double *z, const double *targets) {
    int end = stage.count * stage.stride;
    double sum = 0;
    if (stage.activation.kind == MARQ_LOGISTIC) {
        for (int k = 0; k < end; k += stage.stride)
            sum += logistic_entropy(stage.activation.slope * z[k], targets[k]);
        return 2 * sum;
    }
    int top = greatest_at(stage, z);
    double others = 0;
    for (int k = 0; k < end; k += stage.stride) {
        others += k == top ? 0 : exp_of_negative(z[k] - z[top]);
        sum += targets[k] * (z[top] - z[k]);
    }
    return isnan(targets[0]) ? 0 : 2 * (sum + log1p(others));
}

/* A scaled target's size in its own units; 0 if only rounding in the scaling tells it from 0. */
PORTABLE double target_size(double target, double centre, double spread) {
    double size = fabs(target * spread + centre);
    return size > 4 * DBL_EPSILON * fabs(centre) ? size : 0;
}

PORTABLE bool is_misclassified(const Fit *fit, OutputStage stage, const double *outputs,
                               const double *targets) {
    if (isnan(targets[0]))
        return false;
    if (stage.count > 1)
        return greatest_at(stage, outputs) != greatest_at(stage, targets);
    double half = (0.5 - fit->centre[0]) * reciprocal(fit->spread[0]);
    return (outputs[0] > half) != (targets[0] > half);
}

/* Adds what needs only output k: all but the cross-entropy and a wrong class. */
PORTABLE void score_output(const Fit *fit, OutputStage stage, int k, double output, double target,
                           Score *score) {
    double miss = isnan(target) ? 0 : target - output;
    if (stage.loss == MARQ_SQUARED_ERROR)
        score->loss += miss * miss;
    miss *= fit->spread[k];
    if (fit->rules.measure == MARQ_MEAN_SQUARED) {
        score->error += miss * miss;
    } else if (fit->rules.measure == MARQ_MEAN_RELATIVE) {
        double size = target_size(target, fit->centre[k], fit->spread[k]);
        score->error += size > 0 ? fabs(miss) / size : 0;
    }
}

/* The row's score before its weight. Turns z into the outputs. */
PORTABLE Score output_score(const Fit *fit, OutputStage stage, double *z, const double *targets) {
    Score score = {0, 0};
    if (stage.loss == MARQ_CROSS_ENTROPY)
        score.loss = output_deviance(stage, z, targets);
    output_activate(stage, z);
    for (int k = 0, at = 0; k < stage.count; k++, at += stage.stride)
        score_output(fit, stage, k, z[at], targets[at], &score);
    if (fit->rules.measure == MARQ_MISCLASSIFIED)
        score.error = is_misclassified(fit, stage, z, targets);
    return score;
}

/* What the row adds to the divisors that turn sums of output_score into means. */
PORTABLE Score output_mass(const Fit *fit, OutputStage stage, const double *targets) {
    double present = 0;
    double sized = 0;
    for (int k = 0, at = 0; k < stage.count; k++, at += stage.stride) {
        present += !isnan(targets[at]);
        sized += target_size(targets[at], fit->centre[k], fit->spread[k]) > 0;
    }
    double whole = !isnan(targets[0]);
    Score mass = {present, fit->rules.measure == MARQ_MEAN_RELATIVE ? sized : present};
    if (stage.loss == MARQ_CROSS_ENTROPY)
        mass.loss = 2 * (stage.activation.kind == MARQ_SOFTMAX ? whole : present);
    if (fit->rules.measure == MARQ_MISCLASSIFIED)
        mass.error = whole;
    return mass;
}

/* Turns the targets into r, in place, and fills `root`. */
PORTABLE void output_linearise(OutputStage stage, double root_weight, const double *outputs,
                               double *targets, double *root) {
    /* Keeps r finite where a probability underflows; L r is target - p whatever the floor. */
    const double least_variance = 1e-100;
    bool softmax = stage.activation.kind == MARQ_SOFTMAX;
    Derivative derivative = derivative_of(stage.activation);
    for (int k = 0; k < stage.count * stage.stride; k += stage.stride) {
        bool missing = isnan(targets[k]);
        double scale = missing ? 0 : root_weight;
        double miss = missing ? 0 : scale * (targets[k] - outputs[k]);
        if (stage.loss == MARQ_SQUARED_ERROR) {
            root[k] = scale * derivative_at(derivative, outputs[k]);
            targets[k] = miss;
        } else {
            double variance = softmax ? outputs[k] : outputs[k] * (1 - outputs[k]);
            double deviation = sqrt(variance < least_variance ? least_variance : variance);
            root[k] = scale * deviation * (softmax ? 1 : stage.activation.slope);
            targets[k] = miss * reciprocal(deviation);
        }
    }
}

/* An entry of L r, without the roots in either: minus half the weighted loss's derivative by z. */
PORTABLE double output_descent(OutputStage stage, Derivative derivative, double weight,
                               double output, double target) {
    double slope = stage.loss == MARQ_SQUARED_ERROR        ? derivative_at(derivative, output)
                   : stage.activation.kind == MARQ_SOFTMAX ? 1
                                                           : stage.activation.slope;
    return weight > 0 && !isnan(target) ? weight * slope * (target - output) : 0;
}

/* v = L' v: from a change of z to a change of the linearised outputs. */
PORTABLE void output_push(OutputStage stage, const double *outputs, const double *root, double *v) {
    int end = stage.count * stage.stride;
    double mean = 0;
    if (stage.activation.kind == MARQ_SOFTMAX)
        for (int k = 0; k < end; k += stage.stride)
            mean += outputs[k] * v[k];
    for (int k = 0; k < end; k += stage.stride)
        v[k] = root[k] * (v[k] - mean);
}

/* v = L v: the way back. */
PORTABLE void output_pull(OutputStage stage, const double *outputs, const double *root, double *v) {
    int end = stage.count * stage.stride;
    double sum = 0;
    for (int k = 0; k < end; k += stage.stride) {
        v[k] *= root[k];
        sum += v[k];
    }
    if (stage.activation.kind == MARQ_SOFTMAX)
        for (int k = 0; k < end; k += stage.stride)
            v[k] -= outputs[k] * sum;
}

#endif
