/* From the settings and the variables to a network. */
#ifndef MARQ_API_DESIGN_H
#define MARQ_API_DESIGN_H

#include "core/model.h"

/* Settles a setting that was left to marq. */
static inline void choose(int *setting, int value) {
    if (*setting == MARQ_AUTO)
        *setting = value;
}

/* Finds mistakes in the lists of layers, before any time is spent on the data. */
marq_status design_check(const marq_settings *settings, Error *error);

/* Settles the settings that follow from the model's variables, and sets the network's counts of
 * inputs and outputs, which is enough to code rows. */
marq_status design_ends(marq_settings *settings, Model *model, Error *error);
/* The last step of that: the count of inputs, once that of outputs is set. */
marq_status design_inputs(Model *model, Error *error);

/* Settles the network's settings for training rows of total weight `mass`, and lays it out. */
marq_status design_layers(marq_settings *settings, double mass, Model *model, Error *error);

marq_status design_measure(marq_settings *settings, const Model *model, Error *error);

/* Draws the model's starting weights. Those of a `constant` input are 0, so that it has no effect
 * on new rows either. */
void design_start(const marq_settings *settings, const bool *constant, Model *model);

#endif
