/* Time series: a network's inputs for one row are made of that row and earlier ones. */
#ifndef MARQ_API_SERIES_H
#define MARQ_API_SERIES_H

#include "core/model.h"
#include "io/source.h"

/* Sets the model's lags from --lags and --input-lags. */
marq_status series_choose_lags(const marq_settings *settings, Model *model, Error *error);

/* The latest rows, coded. */
typedef struct {
    const Model *model;
    int inputs, outputs; /* of a row */
    int64_t depth;       /* the largest lag: so many rows at the start lack a past */
    int64_t slots;
    double *rows; /* NULL if the model has no lags */
} Series;

/* Leaves a lack of memory in the arena. */
Series series_open(const Model *model, int64_t rows, Arena *arena);
/* Refuses a table that cannot be this series. */
marq_status series_check(const Series *series, const Source *table, Error *error);

/* Where a row's own inputs and targets are kept, until `depth` later rows have come. */
double *series_inputs(const Series *series, int64_t row);
double *series_targets(const Series *series, int64_t row);

/* Gives the network's inputs and targets for the latest row; all NaN if it lacks a past. */
void series_gather(const Series *series, int64_t row, double *inputs, double *targets);

#endif
