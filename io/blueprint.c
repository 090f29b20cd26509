#include "io/blueprint.h"

#include <float.h>

int port_blank(const Port *port) {
    for (int c = 0; c < port->category_count; c++)
        if (!*port->categories[c])
            return c;
    return -1;
}

bool blueprint_has_categories(const Blueprint *blueprint) {
    for (int i = 0; i < blueprint->input_count; i++)
        if (blueprint->inputs[i].category_count)
            return true;
    return false;
}

double blueprint_round(const Blueprint *blueprint, double value) {
    if (fabs(value) < (blueprint->single ? FLT_MIN : DBL_MIN))
        return 0;
    return blueprint->single ? (float)value : value;
}

double blueprint_shift(const Blueprint *blueprint, const Model *member, int k) {
    return member->output_scaling.centre[k] - blueprint->model->output_scaling.centre[k];
}

Activation activation_plain(Activation activation) {
    if (activation.kind == MARQ_BIPOLAR)
        return (Activation){MARQ_TANH, activation.slope / 2, 1};
    bool sloped = activation.kind == MARQ_TANH || activation.kind == MARQ_LOGISTIC;
    return (Activation){activation.kind, sloped ? activation.slope : 1,
                        activation.kind == MARQ_TANH ? activation.amplitude : 1};
}

static bool holds(const Blueprint *blueprint, const double *values, int count, bool as_factors) {
    for (int i = 0; i < count; i++) {
        double rounded = blueprint_round(blueprint, values[i]);
        if (!isfinite(rounded) || (as_factors && rounded == 0))
            return false;
    }
    return true;
}

static bool holds_scaling(const Blueprint *blueprint, Scaling scaling, int count) {
    return holds(blueprint, scaling.centre, count, false) &&
           holds(blueprint, scaling.spread, count, true);
}

static bool holds_member(const Blueprint *blueprint, const Model *member) {
    const Network *network = &member->network;
    for (int l = 0; l < network->depth; l++) {
        Activation f = activation_plain(network->layer[l].activation);
        if (!holds(blueprint, (double[]){f.slope, f.amplitude}, 2, true))
            return false;
    }
    for (int k = 0; k < network->outputs; k++)
        if (!holds(blueprint, (double[]){blueprint_shift(blueprint, member, k)}, 1, false))
            return false;
    return holds(blueprint, member->weights, network->weights, false) &&
           holds(blueprint, member->fill, network->inputs, false) &&
           holds_scaling(blueprint, member->input_scaling, network->inputs) &&
           holds_scaling(blueprint, member->output_scaling, network->outputs);
}

marq_status blueprint_check(const Blueprint *blueprint, Error *error) {
    for (int m = 0; m < model_members(blueprint->model); m++)
        if (!holds_member(blueprint, model_member(blueprint->model, m)))
            return BAD_INPUT(error, "the model's weights or scaling are beyond the range of %s",
                             blueprint->single ? "float32" : "float64");
    return MARQ_OK;
}
