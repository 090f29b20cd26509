/* Minibatches of rows that a device cannot read where they are. The host gathers the rows of the
 * next steps into a ring, while the device makes the steps before. */
#ifndef MARQ_TRAIN_RATIONS_H
#define MARQ_TRAIN_RATIONS_H

#include "kernels/backend.h"

/* The back end's own engines, or where the fit's rows need it, those behind a ring. */
const Engines *engines_for(const Backend *backend, const Fit *fit);

#endif
