/* The part of train.h's functions that concerns a job's lessons. It may have none. */
#ifndef MARQ_TRAIN_MINIBATCH_H
#define MARQ_TRAIN_MINIBATCH_H

#include "train/train.h"

/* Whether it has any. */
bool minibatch_needed(const Job *job);
/* Whether they are the whole job. */
bool minibatch_suffices(const Job *job);

/* This rank's seconds. */
double minibatch_estimate(Comm *comm, const Rates *rates, const Job *job);
/* Sets the plan's bytes: the most device memory that any of them takes on any rank, beyond the
 * rows. */
marq_status minibatch_bytes(Comm *comm, const Backend *backend, const Job *job, Plan *plan,
                            Error *error);
/* Leaves outcome->stop at MARQ_RUNNING if a full-batch method is to go on. */
marq_status minibatch_run(Comm *comm, Backend *backend, const Job *job, const Plan *plan,
                          const Watch *watch, Outcome *outcome, Error *error);

#endif
