/* Pretraining: stacked restricted Boltzmann machines, then the unfolded autoencoder. */
#ifndef MARQ_TRAIN_PRETRAIN_H
#define MARQ_TRAIN_PRETRAIN_H

#include "train/epochs.h"

/* Collective, with a status as train_run's. Runs `count` lessons on the hidden layers of `fit`,
 * whose rows are the job's on the device. outcome->stop is MARQ_RUNNING unless that was cut short.
 */
marq_status pretrain_run(School *school, const Job *job, const Fit *fit, const Lesson *lessons,
                         int count, const Watch *watch, Outcome *outcome, Error *error);

#endif
