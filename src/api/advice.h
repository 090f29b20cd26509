/* Notes on what is allowed, but seldom what a user meant. None of these is collective. */
#ifndef MARQ_API_ADVICE_H
#define MARQ_API_ADVICE_H

#include "api/coder.h"

/* On the columns chosen for a new model, judging by its classes and the first rows. */
void advise_on_columns(const marq_context *context, const marq_settings *settings, Sheet *sheet,
                       const Model *model, Placement placement);

/* On options that had no effect on this network, or that spoil its held-out rows. */
void advise_on_options(const marq_context *context, const marq_data *data,
                       const marq_settings *settings, const Network *network);

#endif
