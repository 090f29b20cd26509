/* Shares the first pass over a large text file among the ranks. */
#ifndef MARQ_API_SURVEY_H
#define MARQ_API_SURVEY_H

#include "api/context.h"
#include "io/source.h"

/* Collective. Refuses a source whose size differs between the ranks. */
marq_status survey_compare(marq_context *context, const Source *source);
/* Collective. Finishes a source that is pending, with the result and messages of one rank. */
marq_status survey_together(marq_context *context, Source *source);

#endif
