/* --pretrain: what it asks for, and what is told of it. */
#ifndef MARQ_API_PRETRAINING_H
#define MARQ_API_PRETRAINING_H

#include "api/context.h"
#include "train/train.h"

/* Sets the epochs of each stage that the text names. It may be NULL or "none". */
marq_status pretraining_read(const char *text, Minibatch *options, Error *error);
/* CD_STAGE and AUTOENCODER_STAGE, of those that the text names. */
unsigned pretraining_stages(const char *text);
/* Whether the run has no target, and ends with its pretraining. */
bool pretraining_alone(const marq_settings *settings);
/* Refuses what is past a limit, or needs a target that the run lacks. */
marq_status pretraining_check(const marq_settings *settings, Error *error);

/* Adds the epoch to an array with an object for each lesson so far. */
void pretraining_log(json_t *lessons, const marq_pretraining *epoch);

#endif
