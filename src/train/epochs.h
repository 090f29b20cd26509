/* One lesson on a device, as a method of the training loop. An iteration is an epoch. */
#ifndef MARQ_TRAIN_EPOCHS_H
#define MARQ_TRAIN_EPOCHS_H

#include "train/lessons.h"

/* In the state of a run that is in one of its lessons. */
#define LESSON_FIELD "lesson"

/* What the lessons of a job share. */
typedef struct {
    Comm *comm;
    Backend *backend;
    Minibatch options; /* with the precision that runs */
    double *weights;   /* the job's */
    /* The biases of the way back: a link's last row is at its layer's `first_input`. */
    double *back_biases;
    double *link; /* room for the largest */
    int lesson;   /* the next or the one under way, in the job's list */
} School;

static inline int64_t link_size(const Layer *layer) {
    return (layer->inputs + 1L) * (layer->outputs + 1);
}

Reducer reducer_of(Comm *comm);

/* Collective, with a status as train_run's. `fit` has the lesson's network, rules and totals, and
 * rows on the device. Adds to outcome->seconds, and sets the rest of it, `rate` before all. The
 * stop after a whole lesson of pretraining is MARQ_RUNNING. */
marq_status epochs_run(School *school, const Lesson *lesson, const Fit *fit, const Watch *watch,
                       Outcome *outcome, Error *error);

#endif
