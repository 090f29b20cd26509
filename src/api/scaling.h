/* Between the data's own units and the network's. */
#ifndef MARQ_API_SCALING_H
#define MARQ_API_SCALING_H

#include "api/sets.h"

/* Collective. Fits the model's scalings and fill values to the coded training rows, by settings in
 * which nothing is left to choose, and marks the inputs that never vary there. */
marq_status scaling_fit(marq_context *context, const marq_settings *settings, const Rows *train,
                        Model *model, bool *constant);

/* The model's scaling as Rows.raw takes it. */
void scaling_describe(const Model *model, RawColumn *columns);

/* Fills and scales coded rows in place. */
void scaling_apply(const Model *model, RowSet *set, int threads);
/* Its two halves, each into an array that may be the set's own. */
void scaling_of_inputs(const Model *model, const RowSet *set, double *inputs);
void scaling_of_targets(const Model *model, const RowSet *set, double *targets);

/* Whether the activation's outputs have a bound. */
bool activation_is_bounded(marq_activation kind);

#endif
