/* The output stage, for a row or a few neighbours: from the last layer's sums z to outputs, scores
 * and the linearised problem of fit.h. A row's values for successive outputs lie `stride` apart.
 *
 * The loss's curvature in z is L L', and J = L' dz/dw. L is diag(root), except for softmax, where
 * it is diag(root) - p root'. */
#ifndef MARQ_KERNELS_LOSS_H
#define MARQ_KERNELS_LOSS_H

#include <float.h>
#include <stddef.h>

#include "kernels/activation.h"
#include "kernels/fit.h"

/* A GPU's thread has one row. On a CPU, the innermost loops go over many, and so are vectorised. */
#ifdef __CUDACC__
enum { ABREAST = 1 };
#define FOR_ABREAST(i, stage) for (int i = 0; i < ((void)(stage), 1); i++)
#else
enum { ABREAST = 32 };
#define FOR_ABREAST(i, stage) for (int i = 0; i < (stage).rows; i++)
#endif
/* The offset of each output. */
#define FOR_OFFSETS(k, stage)                                                                      \
    for (int k = 0; k < (stage).count * (stage).stride; k += (stage).stride)

typedef struct {
    int count, stride;
    int rows; /* at most ABREAST */
    Activation activation;
    marq_loss loss;
} OutputStage;

PORTABLE OutputStage output_stage(const Network *network, int stride, int rows) {
    OutputStage stage = {network->outputs, stride, rows,
                         network->layer[network->depth - 1].activation, network->loss};
    return stage;
}

/* A number for each of a stage's rows. */
typedef double Abreast[ABREAST];

/* The greatest of each row's values, and its offset; the first of equals. */
PORTABLE void find_greatest(OutputStage stage, const double *values, Abreast greatest, Abreast at) {
    FOR_ABREAST (i, stage) {
        greatest[i] = values[i];
        at[i] = 0;
    }
    for (int k = stage.stride; k < stage.count * stage.stride; k += stage.stride) {
        FOR_ABREAST (i, stage) {
            double here = values[k + i] > greatest[i] ? k : 0.0;
            at[i] = here > at[i] ? here : at[i];
        }
        FOR_ABREAST (i, stage) {
            greatest[i] = values[k + i] > greatest[i] ? values[k + i] : greatest[i];
        }
    }
}

/* In place. With `targets`, also adds each row's cross-entropy to `entropy`. That comes from z,
 * where it stays exact after a probability has rounded to 0 or 1. */
PORTABLE void softmax(OutputStage stage, double *__restrict__ z, const double *targets,
                      double *__restrict__ entropy) {
    Abreast top, top_at, others;
    find_greatest(stage, z, top, top_at);
    FOR_ABREAST (i, stage)
        others[i] = 0;
    FOR_OFFSETS (k, stage) {
        if (targets)
            FOR_ABREAST (i, stage)
                entropy[i] += targets[k + i] * (top[i] - z[k + i]);
        FOR_ABREAST (i, stage)
            z[k + i] = exp_of_negative(z[k + i] - top[i]);
        FOR_ABREAST (i, stage)
            others[i] += z[k + i] * (k == top_at[i] ? 0.0 : 1.0);
    }
    if (targets) {
        FOR_ABREAST (i, stage) {
            double sum = entropy[i] + log_of_one_plus(others[i]);
            entropy[i] = isnan(targets[i]) ? 0 : sum;
        }
    }
    FOR_ABREAST (i, stage)
        top[i] = reciprocal(1 + others[i]);
    FOR_OFFSETS (k, stage)
        FOR_ABREAST (i, stage)
            z[k + i] *= top[i];
}

/* A constant kind takes the choice out of the loops. */
PORTABLE void activate_outputs_as(marq_activation kind, OutputStage stage, double *z) {
    stage.activation.kind = kind;
    FOR_OFFSETS (k, stage)
        FOR_ABREAST (i, stage)
            z[k + i] = activate(stage.activation, z[k + i]);
}

/* Turns z into the outputs, in place. */
PORTABLE void output_activate(OutputStage stage, double *z) {
    marq_activation kind = stage.activation.kind;
    if (kind == MARQ_SOFTMAX)
        softmax(stage, z, NULL, NULL);
    else if (kind == MARQ_LOGISTIC && ABREAST > 1)
        activate_outputs_as(MARQ_LOGISTIC, stage, z);
    else if (kind != MARQ_LINEAR)
        activate_outputs_as(kind, stage, z);
}

PORTABLE double logistic_entropy(double logit, double target) {
    double entropy =
        ((logit > 0 ? 1.0 : 0.0) - target) * logit + log_of_one_plus(exp_of_negative(-fabs(logit)));
    return isnan(target) ? 0 : entropy;
}

/* A scaled target's size in its own units; 0 if only rounding in the scaling tells it from 0. */
PORTABLE double target_size(double target, double centre, double spread) {
    double size = fabs(target * spread + centre);
    return size > 4 * DBL_EPSILON * fabs(centre) ? size : 0;
}

/* Sets `wrong` to 1 for a row of the wrong class, and else to 0. */
PORTABLE void find_misclassified(const Fit *fit, OutputStage stage, const double *outputs,
                                 const double *targets, Abreast wrong) {
    Abreast given, wanted;
    if (stage.count > 1) {
        find_greatest(stage, outputs, wrong, given);
        find_greatest(stage, targets, wrong, wanted);
    } else {
        double half = (0.5 - fit->centre[0]) * reciprocal(fit->spread[0]);
        FOR_ABREAST (i, stage) {
            given[i] = outputs[i] > half ? 1.0 : 0.0;
            wanted[i] = targets[i] > half ? 1.0 : 0.0;
        }
    }
    FOR_ABREAST (i, stage)
        wrong[i] = isnan(targets[i]) | (given[i] == wanted[i]) ? 0.0 : 1.0;
}

/* Adds what needs only output k: all but the cross-entropy and a wrong class. */
PORTABLE void score_output(const Fit *fit, OutputStage stage, int k, const double *outputs,
                           const double *targets, double *__restrict__ loss,
                           double *__restrict__ error) {
    double spread = fit->spread[k];
    Abreast miss;
    FOR_ABREAST (i, stage) {
        double difference = targets[i] - outputs[i];
        miss[i] = isnan(targets[i]) ? 0 : difference;
    }
    if (stage.loss == MARQ_SQUARED_ERROR)
        FOR_ABREAST (i, stage)
            loss[i] += miss[i] * miss[i];
    if (fit->rules.measure == MARQ_MEAN_SQUARED) {
        FOR_ABREAST (i, stage)
            error[i] += (spread * miss[i]) * (spread * miss[i]);
    } else if (fit->rules.measure == MARQ_MEAN_RELATIVE) {
        double centre = fit->centre[k];
        FOR_ABREAST (i, stage) {
            double size = target_size(targets[i], centre, spread);
            error[i] += size > 0 ? fabs(spread * miss[i]) / size : 0;
        }
    }
}

/* Each row's score before its weight; a cross-entropy counts twice. Turns z into the outputs. */
PORTABLE void output_score(const Fit *fit, OutputStage stage, double *z, const double *targets,
                           double *__restrict__ loss, double *__restrict__ error) {
    bool entropic = stage.loss == MARQ_CROSS_ENTROPY;
    FOR_ABREAST (i, stage)
        loss[i] = error[i] = 0;
    if (entropic && stage.activation.kind == MARQ_SOFTMAX) {
        softmax(stage, z, targets, loss);
    } else {
        if (entropic)
            FOR_OFFSETS (k, stage)
                FOR_ABREAST (i, stage)
                    loss[i] += logistic_entropy(stage.activation.slope * z[k + i], targets[k + i]);
        output_activate(stage, z);
    }
    FOR_ABREAST (i, stage)
        loss[i] *= 2;
    bool classifies = fit->rules.measure == MARQ_MISCLASSIFIED;
    for (int k = 0; k < stage.count && !(entropic && classifies); k++)
        score_output(fit, stage, k, z + k * stage.stride, targets + k * stage.stride, loss, error);
    if (classifies)
        find_misclassified(fit, stage, z, targets, error);
}

/* A row with no weight counts for nothing, even if its score is NaN. */
PORTABLE void add_scores(OutputStage stage, const Abreast weights, const Abreast loss,
                         const Abreast error, Score *total) {
    FOR_ABREAST (i, stage) {
        total->loss += weights[i] > 0 ? weights[i] * loss[i] : 0;
        total->error += weights[i] > 0 ? weights[i] * error[i] : 0;
    }
}

/* What one row adds to the divisors that turn sums of output_score into means. */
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
PORTABLE void output_linearise(OutputStage stage, const Abreast root_weight, const double *outputs,
                               double *__restrict__ targets, double *__restrict__ root) {
    /* Keeps r finite where a probability underflows; L r is target - p whatever the floor. */
    const double least_variance = 1e-100;
    bool shared = stage.activation.kind == MARQ_SOFTMAX;
    double own = shared ? 0 : 1, slope = shared ? 1 : stage.activation.slope;
    Derivative derivative = derivative_of(stage.activation);
    FOR_OFFSETS (k, stage) {
        Abreast scale, miss;
        FOR_ABREAST (i, stage) {
            double target = targets[k + i], weighted = root_weight[i] * (target - outputs[k + i]);
            scale[i] = isnan(target) ? 0 : root_weight[i];
            miss[i] = isnan(target) ? 0 : weighted;
        }
        if (stage.loss == MARQ_SQUARED_ERROR) {
            FOR_ABREAST (i, stage) {
                root[k + i] = scale[i] * derivative_at(derivative, outputs[k + i]);
                targets[k + i] = miss[i];
            }
            continue;
        }
        FOR_ABREAST (i, stage) {
            double variance = outputs[k + i] * (1 - own * outputs[k + i]);
            double deviation = sqrt(variance < least_variance ? least_variance : variance);
            root[k + i] = scale[i] * deviation * slope;
            targets[k + i] = miss[i] * reciprocal(deviation);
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
PORTABLE void output_push(OutputStage stage, const double *outputs, const double *root,
                          double *__restrict__ v) {
    Abreast mean;
    FOR_ABREAST (i, stage)
        mean[i] = 0;
    if (stage.activation.kind == MARQ_SOFTMAX)
        FOR_OFFSETS (k, stage)
            FOR_ABREAST (i, stage)
                mean[i] += outputs[k + i] * v[k + i];
    FOR_OFFSETS (k, stage)
        FOR_ABREAST (i, stage)
            v[k + i] = root[k + i] * (v[k + i] - mean[i]);
}

/* v = L v: the way back. */
PORTABLE void output_pull(OutputStage stage, const double *outputs, const double *root,
                          double *__restrict__ v) {
    Abreast sum;
    FOR_ABREAST (i, stage)
        sum[i] = 0;
    FOR_OFFSETS (k, stage) {
        FOR_ABREAST (i, stage) {
            v[k + i] *= root[k + i];
            sum[i] += v[k + i];
        }
    }
    if (stage.activation.kind == MARQ_SOFTMAX)
        FOR_OFFSETS (k, stage)
            FOR_ABREAST (i, stage)
                v[k + i] -= outputs[k + i] * sum[i];
}

#endif
