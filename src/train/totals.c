#include "train/totals.h"

#include "core/arena.h"
#include "kernels/loss.h"

/* The error left on two-valued targets is the overlap of two classes. On continuous ones it may as
 * well be detail not yet learnt, and a decay that took it all for noise would stop a small network
 * at the trend. */
static const double CONTINUOUS_NOISE_SHARE = 0.04;

/* Weighted, over the rows that have this target. */
typedef struct {
    double weight, sum, squares, cubes, fourths;
} Moments;

/* `targets` is room for one row's. `moments` may be NULL. */
static Score add_rows(const Fit *fit, const Rows *rows, double *targets, Moments *moments) {
    OutputStage stage = output_stage(&fit->network, 1, 1);
    Score mass = {0, 0};
    for (int64_t n = 0; n < rows->count; n++) {
        rows_copy(rows, fit->network.inputs, stage.count, n, 1, NULL, targets);
        double weight = rows_weight(rows, n);
        Score row = output_mass(fit, stage, targets);
        mass.loss += weight * row.loss;
        mass.error += weight * row.error;
        for (int k = 0; moments && k < stage.count; k++) {
            if (isnan(targets[k]))
                continue;
            double square = targets[k] * targets[k];
            moments[k].weight += weight;
            moments[k].sum += weight * targets[k];
            moments[k].squares += weight * square;
            moments[k].cubes += weight * square * targets[k];
            moments[k].fourths += weight * square * square;
        }
    }
    return mass;
}

static double class_deviance(double count, double total) {
    return count > 0 ? 2 * count * log(total / count) : 0;
}

/* One output's part in the loss of a network that always answers with the mean target. */
static double constant_loss(const Network *network, Moments target) {
    if (network->loss == MARQ_SQUARED_ERROR)
        return target.weight > 0 ? target.squares - target.sum * target.sum / target.weight : 0;
    double loss = class_deviance(target.sum, target.weight);
    if (network->layer[network->depth - 1].activation.kind == MARQ_LOGISTIC)
        loss += class_deviance(target.weight - target.sum, target.weight);
    return loss;
}

/* Pearson's inequality, kurtosis >= skewness^2 + 1, is an equality only then. Unlike a list of the
 * values, moments can be summed over ranks. */
static bool has_two_values(Moments target) {
    double mean = target.sum / target.weight;
    double squares = target.squares / target.weight;
    double cubes = target.cubes / target.weight;
    double second = squares - mean * mean;
    double third = cubes - mean * (3 * squares - 2 * mean * mean);
    double fourth = target.fourths / target.weight -
                    mean * (4 * cubes - mean * (6 * squares - 3 * mean * mean));
    return fabs(fourth * second - third * third - second * second * second) <=
           1e-7 * fourth * second;
}

static marq_status add_up(Comm *comm, Fit *fit, Arena *arena, Error *error) {
    int outputs = fit->network.outputs;
    double *targets = TAKE(arena, double, outputs);
    Moments *moments = TAKE(arena, Moments, outputs);
    TRY(comm_agree(comm, arena_check(arena, error), error));
    fit->mass.train = add_rows(fit, &fit->train, targets, moments);
    fit->mass.validation = add_rows(fit, &fit->validation, targets, NULL);
    comm_reduce(comm, (double *)&fit->mass, sizeof(Scores) / sizeof(double), COMM_SUM);
    comm_reduce(comm, (double *)moments, outputs * (int64_t)(sizeof(Moments) / sizeof(double)),
                COMM_SUM);
    if (!(fit->mass.train.loss > 0))
        return BAD_INPUT(error, "there are no training rows with a target and a weight above 0");
    fit->noise_share = 1;
    for (int k = 0; k < outputs; k++) {
        fit->constant_loss += constant_loss(&fit->network, moments[k]);
        if (!has_two_values(moments[k]))
            fit->noise_share = CONTINUOUS_NOISE_SHARE;
    }
    return MARQ_OK;
}

marq_status totals_fill(Comm *comm, Fit *fit, Error *error) {
    Arena arena = {0};
    marq_status status = add_up(comm, fit, &arena, error);
    arena_free(&arena);
    /* J'J grows with the rows, so a damping that suits it does too. */
    if (fit->rules.first_damping == 0)
        fit->rules.first_damping =
            fit->rules.damping_rule == MARQ_CLASSIC ? 0.001 : 0.01 * fit->mass.train.loss;
    return status;
}
