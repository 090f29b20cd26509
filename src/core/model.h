/* A trained network, or an ensemble of them, with all that is needed to use it on raw data. */
#ifndef MARQ_CORE_MODEL_H
#define MARQ_CORE_MODEL_H

#include "core/arena.h"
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

enum { MAX_MEMBERS = 10000 };

typedef struct Model {
    Arena arena; /* owns all that the fields below point to */
    Network network;
    double *weights;

    bool named;       /* the training file named its columns */
    bool image;       /* its inputs were the pixels of one image; only a new model knows */
    int file_columns; /* how many it had, unused ones included */
    int input_count, target_count;
    Variable *inputs, *targets; /* a classifier has one target, with categories */
    Scaling input_scaling, output_scaling;
    double *fill; /* for each network input: the raw value that stands in for a missing one */

    const char *settings; /* a JSON object: every option of the run, defaults included */
    const char *result;   /* a JSON object: how the run ended */
    int64_t history_count;
    marq_iteration *history;

    /* 0 for a plain network. A member has only a network, weights, scalings and fill values, and an
     * ensemble's own are its first member's. */
    int member_count;
    struct Model *members;
} Model;

/* These treat a plain network as its own one member. */
static inline int model_members(const Model *model) {
    return model->member_count ? model->member_count : 1;
}

static inline const Model *model_member(const Model *model, int index) {
    return model->member_count ? &model->members[index] : model;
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
