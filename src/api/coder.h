/* Turns a sheet's cells into a model's inputs and targets. */
#ifndef MARQ_API_CODER_H
#define MARQ_API_CODER_H

#include "api/series.h"
#include "api/sheet.h"

/* Which of a sheet's columns hold a model's variables. */
typedef struct {
    int *inputs; /* for each input variable */
    /* For each target variable, or for each class where the classes are one-hot columns. */
    int *targets;
    int target_count; /* 0 if the targets are not read */
} Placement;

typedef struct Binding Binding;

typedef struct {
    const Model *model;
    Sheet *sheet;
    Error *error;
    int input_count, target_count;
    Binding *inputs, *targets, *weight;
    Series series;
    bool feeds_back; /* the caller puts predictions in the place of missing targets */
} Coder;

/* The coder lives as long as the sheet. It reads the model's variables and the network's counts
 * of inputs and outputs. */
marq_status coder_open(const Model *model, Sheet *sheet, Placement placement, Coder *coder,
                       Error *error);

/* Codes one row, without scaling. What is missing becomes NaN. With lags, rows must come in order;
 * without, threads may code rows through copies of the coder that have their own `error`. */
marq_status coder_row(const Coder *coder, int64_t row, const double *cells, double *inputs,
                      double *targets, double *weight);

/* Collective: notes how many of the cells coded so far were missing, and how many rows lack a
 * past. */
void coder_note_missing(marq_context *context, const Coder *coder);

#endif
