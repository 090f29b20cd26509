/* Minibatches of rows that are paged or streamed. The rows of the next steps are
 * gathered into a ring, while the device makes the steps before. */
#ifndef MARQ_TRAIN_RATIONS_H
#define MARQ_TRAIN_RATIONS_H

#include "kernels/backend.h"

/* The back end's own engines, or where the fit's rows need it, those behind a ring. */
const Engines *engines_for(const Backend *backend, const Fit *fit);

#endif
