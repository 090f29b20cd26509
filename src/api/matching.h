/* Finds a trained model's variables in new data. */
#ifndef MARQ_API_MATCHING_H
#define MARQ_API_MATCHING_H

#include "api/coder.h"

/* The first two find the rows that training does. The last reads inputs alone, and also takes lines
 * of delimiters for rows. */
typedef enum { NEED_INPUTS, NEED_TARGETS, NEED_LINES } Need;

/* Collective. Opens `data` and places the variables. Columns are matched by name where the model
 * and the data both have names, and else by position. Close the sheet after a failure too. */
marq_status matching_open(marq_context *context, const Model *model, const marq_data *data,
                          const marq_settings *settings, Need need, Sheet *sheet,
                          Placement *placement);

#endif
