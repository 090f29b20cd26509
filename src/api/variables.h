/* Decides what a new model's inputs and targets are. */
#ifndef MARQ_API_VARIABLES_H
#define MARQ_API_VARIABLES_H

#include "api/coder.h"

/* Collective. Fills in the model's variables and what it records of the file. */
marq_status variables_choose(marq_context *context, const marq_settings *settings, Sheet *sheet,
                             Model *model, Placement *placement);

/* Only the first step of that: which columns are the `*input_count` inputs, and the targets. */
marq_status variables_place(marq_context *context, const marq_settings *settings, Sheet *sheet,
                            bool unlabelled, Placement *placement, int *input_count);

#endif
