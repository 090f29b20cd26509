#ifndef MARQ_API_CONVERT_H
#define MARQ_API_CONVERT_H

#include "api/coder.h"

/* Not collective. Copies all rows of an open sheet into an HDF5 dataset: the first `inputs` of the
 * placement's inputs, and its targets. `task` is a marq_task or MARQ_AUTO. */
marq_status convert_sheet(marq_context *context, Sheet *sheet, Placement placement, int inputs,
                          int task, const char *path);

#endif
