/* A trained network, or an ensemble of them, with all that is needed to use it on raw data. */
#ifndef MARQ_CORE_MODEL_H
#define MARQ_CORE_MODEL_H

#include <string.h>

#include "core/arena.h"
#include "core/map.h"
#include "core/network.h"

/* A column of the user's data, and how it becomes network inputs or outputs. */
typedef struct {
    const char *name;
    int position;       /* among the training file's columns, from 0 */
    int category_count; /* 0 for a number */
    /* One-hot, in this order; a target of two classes has one output, 1 for the second class. The
     * empty text is the category of missing inputs. */
    const char **categories;
} Variable;

/* scaled = (raw - centre) / spread, for each network input or output. */
typedef struct {
    double *centre, *spread;
} Scaling;

static inline void scaling_copy(Scaling from, Scaling to, int count) {
    memcpy(to.centre, from.centre, sizeof(double) * count);
    memcpy(to.spread, from.spread, sizeof(double) * count);
}

/* A value far outside the training range must not overflow a layer's sums. */
PORTABLE double scaled_value(double raw, double centre, double spread) {
    const double largest = 1e100;
    double value = (raw - centre) / spread;
    return fabs(value) > largest ? copysign(largest, value) : value;
}

/* How many rows back, rising. */
typedef struct {
    int count;
    int *steps;
} Lags;

enum { MAX_MEMBERS = 10000, MAX_LAG = 100000 };

typedef struct Model {
    Arena arena; /* owns all that the fields below point to */
    Network network;
    double *weights;

    bool named;       /* the training file named its columns */
    bool image;       /* its inputs were the pixels of one image; only a new model knows */
    int file_columns; /* how many it had, unused ones included */
    int input_count, target_count;
    Variable *inputs, *targets; /* a classifier has one target, with categories */
    /* For a time series, the network takes the coded inputs at each of the first lags, of which
     * there is then at least one, and then the coded targets at each of the second. */
    Lags input_lags, target_lags;
    Scaling input_scaling, output_scaling;
    double *fill; /* for each network input: the raw value that stands in for a missing one */

    const char *settings; /* a JSON object: every option of the run, defaults included */
    const char *result;   /* a JSON object: how the run ended */
    const char *origin;   /* a JSON object, or NULL: what --resume must find unchanged */
    bool unfinished;      /* it was read from a checkpoint */
    int64_t history_count;
    marq_iteration *history;

    /* 0 for a plain network. A member has only a network, weights, scalings and fill values, and an
     * ensemble's own are its first member's. */
    int member_count;
    struct Model *members;

    /* A map has no layers, weights or output scaling. Its network has only the count of inputs, and
     * one output: its target, if it has one, coded as the number of the class. */
    Map map;
} Model;

static inline bool model_is_map(const Model *model) {
    return model->map.lattice.width > 0;
}

/* Its weights, or a map's codes: what training changes. */
static inline int64_t model_value_count(const Model *model) {
    return model_is_map(model) ? (int64_t)lattice_nodes(model->map.lattice) * model->network.inputs
                               : model->network.weights;
}

/* 0 for a regression, and without a target. */
static inline int model_classes(const Model *model) {
    return model->target_count ? model->targets->category_count : 0;
}

/* How many network inputs a variable becomes. */
static inline int variable_width(const Variable *variable) {
    return variable->category_count ? variable->category_count : 1;
}

static inline int64_t variables_width(const Variable *variables, int count) {
    int64_t width = 0;
    for (int i = 0; i < count; i++)
        width += variable_width(&variables[i]);
    return width;
}

static inline bool model_is_series(const Model *model) {
    return model->input_lags.count > 0;
}

/* The largest lag. */
static inline int model_depth(const Model *model) {
    Lags x = model->input_lags, y = model->target_lags;
    return (int)larger(x.count ? x.steps[x.count - 1] : 0, y.count ? y.steps[y.count - 1] : 0);
}

/* How many inputs the variables and lags call for, given the network's count of outputs. */
static inline int64_t model_coded_inputs(const Model *model) {
    return variables_width(model->inputs, model->input_count) * larger(1, model->input_lags.count) +
           (int64_t)model->network.outputs * model->target_lags.count;
}

/* These treat a plain network as its own one member. */
static inline int model_members(const Model *model) {
    return model->member_count ? model->member_count : 1;
}

static inline const Model *model_member(const Model *model, int index) {
    return model->member_count ? &model->members[index] : model;
}

static inline int64_t model_all_weights(const Model *model) {
    int64_t weights = 0;
    for (int m = 0; m < model_members(model); m++)
        weights += model_member(model, m)->network.weights;
    return weights;
}

/* Gives `to` the network, weights, scalings and fill values of `from`, without copying arrays. */
static inline void model_share_fit(const Model *from, Model *to) {
    to->network = from->network;
    to->weights = from->weights;
    to->input_scaling = from->input_scaling;
    to->output_scaling = from->output_scaling;
    to->fill = from->fill;
}

#endif
