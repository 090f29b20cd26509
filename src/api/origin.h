/* What a run was made from, as JSON, and how that differs from what is asked for now. A model and a
 * search's folder each keep it, so that --resume goes on only with the same run. */
#ifndef MARQ_API_ORIGIN_H
#define MARQ_API_ORIGIN_H

#include "api/sets.h"

/* In the place of origin_start, for a starting model that the run's own checkpoints replace. */
#define ORIGIN_IN_PLACE "in place"

/* The options of one MARQ_FOR_ use that the result depends on. */
json_t *origin_settings(const marq_settings *settings, unsigned use);
/* The count and the hash of each set's rows. */
json_t *origin_rows(const RowSet sets[SET_COUNT]);
/* A hash of a starting model's weights or codes. */
json_t *origin_start(const Model *model);

/* Each fails with the first difference, such as "--seed is 1 there, and 2 here". An option that
 * `held` lacks came with a later release, and so had its default. */
marq_status origin_compare_settings(const json_t *held, json_t *given, Error *difference);
marq_status origin_compare_rows(const json_t *held, const json_t *given, Error *difference);
marq_status origin_compare_columns(const Model *held, const Model *given, Error *difference);

#endif
