/* One call of marq_train or marq_som, or a search's final fit, which goes through prepare.c and
 * then train.c or map_train.c. */
#ifndef MARQ_API_TRAINING_H
#define MARQ_API_TRAINING_H

#include "api/sets.h"
#include "train/train.h"

typedef struct {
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
} Training;

/* These are collective, and come in this order. The first chooses the columns and leaves the sheet
 * open, the second reads the sets, and the last fits, scores and records the model. */
marq_status training_open(Training *training, Placement *placement, Split *split);
marq_status training_load(Training *training, Placement placement, Split split);
marq_status training_finish(Training *training);
void training_close(Training *training);

/* What training_finish does for a map, and the parts that the two share. */
marq_status training_finish_map(Training *training);
Watch training_watch(Training *training);
void training_note_transport(Training *training);
void training_describe_hardware(const Training *training, json_t *record);

/* Collective. The training rows' total weight, which must be fit to train on. */
marq_status training_weigh(const Training *training, double *mass);
/* Collective. Goes from coded rows to scaled rows and a model with its starting weights. */
marq_status training_prepare(Training *training);

Job training_job(const Model *model, const marq_settings *settings, Rows train, Rows validation);

/* Stores the settings for one MARQ_FOR_ use, and `result`, in the model. Releases `result`, and
 * leaves it as the context's JSON too. */
marq_status training_record(const Training *training, const marq_settings *settings, unsigned use,
                            Model *model, json_t *result);

#endif
