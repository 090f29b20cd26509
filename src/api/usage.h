/* What a call of marq_train, marq_som or marq_search used: which hardware, and for how long. This
 * goes into marq_json but not into the model, which should not carry the names of hosts. */
#ifndef MARQ_API_USAGE_H
#define MARQ_API_USAGE_H

#include "api/training.h"

/* Starts the call's stopwatch, on input. */
void usage_begin(marq_context *context);
void usage_end(marq_context *context);

/* Collective. Lists each rank's host, device, rows and planned memory, and shows that to the
 * caller. Only a call's first list counts. `working_bytes` is NaN where there is no one plan. */
marq_status usage_announce(const Training *training, const Device *device, double working_bytes,
                           bool streamed);

/* Collective. Adds that list and the times to the result that has been published. */
marq_status usage_publish(marq_context *context);

#endif
