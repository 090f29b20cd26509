/* What a model's rows hold as a user sees them: raw inputs, and the columns of a prediction. */
#ifndef MARQ_API_LAYOUT_H
#define MARQ_API_LAYOUT_H

#include "api/scores.h"

#define OVERFLOW_CAUSE "the inputs are far beyond the training data, or the model has diverged"

/* One number of a raw row: an input or a past target, at one lag. */
typedef struct {
    const Variable *variable;
    int lag;
    int cell, width; /* the network's inputs that it becomes */
} RawInput;

typedef struct {
    int count;
    int numbers; /* how many are not categories */
    RawInput *at;
} RawInputs;

/* Leaves a lack of memory in the arena. */
RawInputs layout_inputs(const Model *model, Arena *arena);
/* "x", or with a lag "x[t-2]". */
const char *layout_input_name(const RawInput *input, Arena *arena);

/* How many targets, classes or features a network has. */
static inline int layout_values(const Model *model) {
    return model_classes(model) ? model_classes(model) : model->network.outputs;
}

/* Where those start in a prediction. */
static inline int layout_first_value(const Model *model) {
    return model->member_count ? layout_values(model) : 0;
}

/* Names the marq_prediction_width columns of a prediction. Leaves a lack of memory in the arena. */
void layout_name_predictions(const Model *model, Column *columns, Arena *arena);
/* The same for the derivatives of the values that `predicted` names, by the numeric inputs. */
void layout_name_slopes(const Model *model, const Column *predicted, Column *columns, Arena *arena);

/* From a predictor's results to a prediction. */
typedef struct {
    int outputs, classes;
    bool ensemble;
    Scaling scaling;
} Decoder;

static inline Decoder decoder_for(const Model *model) {
    return (Decoder){model->network.outputs, model_classes(model), model->member_count > 0,
                     model->output_scaling};
}

/* The one output of a two-class model is the second class's, and stands for the first's too.
 * Returns whether the prediction is finite. */
static inline bool decode(const Decoder *decoder, const double *mean, const double *deviation,
                          double *prediction) {
    int count = decoder->outputs;
    bool doubled = decoder->classes > count, finite = true;
    Scaling scaling = decoder->scaling;
    for (int k = -doubled; decoder->ensemble && k < count; k++) {
        *prediction = k < 0 ? deviation[0] : deviation[k] * scaling.spread[k];
        finite &= isfinite(*prediction++) != 0;
    }
    if (doubled)
        *prediction++ = 1 - mean[0];
    for (int k = 0; k < count; k++) {
        *prediction = mean[k] * scaling.spread[k] + scaling.centre[k];
        finite &= isfinite(*prediction++) != 0;
    }
    if (decoder->classes)
        *prediction = winning_class(mean, count);
    return finite;
}

#endif
