/* One call of marq_train or marq_som, or a search's final fit, which goes through prepare.c and
 * then train.c or map_train.c. */
#ifndef MARQ_API_TRAINING_H
#define MARQ_API_TRAINING_H

#include "api/checkpoint.h"
#include "api/saved_rows.h"
#include "api/sets.h"
#include "core/clock.h"

typedef struct Training {
    marq_context *context;
    const marq_data *data;
    marq_settings settings; /* what was left to marq is filled in along the way */
    Model *model;

    Arena arena;
    Sheet sheet;  /* open only while it is read */
    int64_t rows; /* of the data, over all ranks */
    Housing housing;
    RowSet sets[SET_COUNT];
    bool validates; /* some validation row counts */

    Backend *backend;
    Plan plan;
    const char *transport;
    Outcome outcome;
    int64_t history_capacity;
    json_t *lessons; /* of pretraining, or NULL */
    marq_scores scores[SET_COUNT];

    double deadline; /* the clock at the end of the wall time, or 0 */
    Checkpoint checkpoint;
    SavedRows saved;
} Training;

/* These are collective, and come in this order. The first chooses the columns and leaves the sheet
 * open, the second reads the sets, and the last fits, scores and records the model. */
marq_status training_open(Training *training, Placement *placement, Split *split);
marq_status training_load(Training *training, Placement placement, Split split);
marq_status training_finish(Training *training);
void training_close(Training *training);

/* What training_finish does for a map, and the parts that the two share. */
marq_status training_fit_map(Training *training);
marq_status training_score_map(Training *training);
/* Collective. */
marq_status training_watch(Training *training, Watch *watch);
/* Adds to the model's history. False if memory runs out. */
bool training_remember(Training *training, const marq_iteration *iteration);
void training_note_transport(Training *training);

/* Collective. The training rows' total weight, which must be fit to train on. */
marq_status training_weigh(const Training *training, double *mass);
/* Collective. Goes from coded rows to scaled rows and a model with its starting weights. */
marq_status training_prepare(Training *training);

Job training_job(const Model *model, const marq_settings *settings, Rows train, Rows validation);

/* Stores the settings for one MARQ_FOR_ use, and `result`, in the model. Releases `result`, and
 * leaves it as the context's JSON too. */
marq_status training_record(const Training *training, const marq_settings *settings, unsigned use,
                            Model *model, json_t *result);
/* The same for this run's own model. Unless `scored`, it first makes do without the scores. */
marq_status training_conclude(Training *training, bool scored);
/* Not collective. Completes `model`, a shallow copy of the run's own with an arena of its own, as
 * if the run had been cancelled with this outcome. */
marq_status training_sketch(const Training *training, const Outcome *so_far, Model *model,
                            Error *error);
/* As a model's result records it. */
marq_stop result_stop(const json_t *result);
/* Takes over the model, outcome and scores of the finished run in the checkpoint. */
marq_status training_recall(Training *training);

/* The MARQ_FOR_ use of its options. */
static inline unsigned training_use(const Training *training) {
    return training->settings.map ? MARQ_FOR_SOM : MARQ_FOR_TRAIN;
}

static inline double deadline_after(double seconds) {
    return seconds > 0 ? clock_seconds() + seconds : 0;
}

static inline bool is_past(double deadline) {
    return deadline > 0 && clock_seconds() >= deadline;
}

#endif
