/* How well a model fits some rows: the one reckoning behind both training's figures and eval's. */
#ifndef MARQ_API_SCORES_H
#define MARQ_API_SCORES_H

#include "api/predictor.h"
#include "core/bytes.h"

typedef struct {
    const Model *model;
    Predictor predictor;
    struct Totals *totals;
    struct OutputSums *sums;
} Tally;

/* Without a back end, it can only be given outputs or sums. */
marq_status tally_open(Tally *tally, const Model *model, Backend *backend, Arena *arena,
                       Error *error);
/* Adds rows that are scaled for a plain network. */
marq_status tally_add(Tally *tally, const RowSet *set, Error *error);
/* Adds coded rows in raw units, for any model, and leaves them as they are. */
marq_status tally_add_raw(Tally *tally, const RowSet *set, Error *error);
/* Adds rows as training sees them, for a plain network. */
marq_status tally_add_listed(Tally *tally, const Rows *rows, Error *error);
/* Adds rows whose outputs are known, as a predictor's mean. */
void tally_add_outputs(Tally *tally, const RowSet *block, const double *scaled_targets,
                       const double *outputs);
/* Moves a tally's sums into empty bytes, and adds those to another's. */
marq_status tally_hand_over(Tally *tally, Bytes *bytes, Error *error);
void tally_take_over(Tally *tally, const Bytes *bytes);
/* Collective. */
marq_scores tally_finish(Comm *comm, Tally *tally);
/* After that, one output's `rmse` and `r2`. */
marq_scores tally_of_output(const Tally *tally, int k);

json_t *scores_json(const marq_scores *scores, bool classes);

/* The class that a row of a classifier's outputs, or of its coded targets, stands for. */
int winning_class(const double *outputs, int count);

/* Every figure is NaN. */
marq_scores scores_unknown(int64_t rows);

#endif
