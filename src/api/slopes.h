/* The derivatives of a model's values by its raw inputs; see layout.h. For an ensemble they are
 * those of the mean. At a missing number they are those at its fill value. */
#ifndef MARQ_API_SLOPES_H
#define MARQ_API_SLOPES_H

#include "api/layout.h"

typedef struct {
    Predictor predictor;
    RawInputs inputs;
    bool numbers_only; /* categories, whose derivatives are 0, have no place in the results */
} Slopes;

/* Refuses a map. */
marq_status slopes_check(const Model *model, Error *error);
marq_status slopes_open(Slopes *slopes, const Model *model, Arena *arena, Error *error);

/* For one coded row in raw units. `jacobian` is values x raw inputs, row-major. Returns whether it
 * is all finite, and leaves the row's outputs as the predictor's results. */
bool slopes_at(Slopes *slopes, const double *coded, double *jacobian);

#endif
