/* A run's checkpoint: finding an earlier one, saving new ones, and at last the finished model in
 * their place. Every function is collective, and does nothing for a checkpoint without a path. */
#ifndef MARQ_API_CHECKPOINT_H
#define MARQ_API_CHECKPOINT_H

#include "api/context.h"
#include "io/scribe.h"
#include "train/train.h"

/* Starts as {0}. */
typedef struct {
    const char *path, *previous;
    bool direct;    /* the path is a device or a pipe, and gets only the finished model */
    bool replaces;  /* another run at the path, instead of refusing to */
    bool occupied;  /* the path held a finished model or this run at the start */
    json_t *origin; /* of this run; see docs/formats.md */

    /* The earlier run that this one is, if there is an origin. */
    json_t *held_origin;
    Model held;
    Snapshot state;

    Keeper keeper;
    double due;    /* the clock at the next save */
    bool stands;   /* a checkpoint of this run is at the path, or on its way there */
    bool complete; /* that checkpoint has all of the training */
    Scribe scribe;
} Checkpoint;

struct Training;

/* These come in this order. The first takes over `origin`, which has the run's settings, and looks
 * at what is at `path`. The second follows the reading of the rows. */
marq_status checkpoint_open(struct Training *training, const char *path, json_t *origin);
marq_status checkpoint_match_data(struct Training *training);
/* Gives the model the earlier run's scaling, which other ranks would round differently. */
void checkpoint_lend_scaling(struct Training *training);
/* Takes over the earlier run's history, and sets the keeper, which stays NULL without a path. */
marq_status checkpoint_keep(struct Training *training, Keeper **keeper);
/* After training: waits until the last checkpoint is on the disk. */
marq_status checkpoint_await(struct Training *training);
/* Writes the finished model, and removes what only served to resume. */
marq_status checkpoint_conclude(struct Training *training);
/* Not collective. */
void checkpoint_close(Checkpoint *checkpoint);

static inline bool checkpoint_is_finished(const Checkpoint *checkpoint) {
    return checkpoint->held_origin && !checkpoint->held.unfinished;
}

#endif
