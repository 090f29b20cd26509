/* Where a rank keeps its rows: in memory as far as they fit, and otherwise in the scratch folder.
 */
#ifndef MARQ_API_HOUSING_H
#define MARQ_API_HOUSING_H

#include "api/context.h"
#include "core/pager.h"

/* Starts as {0}. */
typedef struct {
    Arena arena;
    Pager pager;
    int threads;
    double limit; /* bytes of rows that --memory still allows */
} Housing;

void housing_open(Housing *housing, const marq_context *context, const marq_settings *settings);
void housing_close(Housing *housing);

/* Gives the pager that this many more bytes of rows need, or NULL if they fit in memory. */
marq_status housing_admit(Housing *housing, const marq_context *context, double bytes,
                          Pager **pager, Error *error);

#endif
