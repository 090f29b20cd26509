/* What changes as a fit runs, by name. Checkpoints hold these names, so none may change. */
#ifndef MARQ_TRAIN_STATE_H
#define MARQ_TRAIN_STATE_H

#include "core/snapshot.h"
#include "kernels/fit.h"

/* The counts and losses that every method has. */
void state_exchange(FitState *state, Snapshot *snapshot);

/* All of a full-batch fit on its device, between two rounds. A restored fit needs its method's
 * `begin`, and may have another system than the one that was saved. */
void fit_exchange(const Fit *fit, Device *device, Snapshot *snapshot);

#endif
