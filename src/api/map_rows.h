/* What a map predicts for a row: its winner's label if there are labels, that node's x and y, its
 * number, and the distance to it. */
#ifndef MARQ_API_MAP_ROWS_H
#define MARQ_API_MAP_ROWS_H

#include "api/sets.h"
#include "som/score.h"

int map_prediction_width(const Model *model);
/* Names the prediction's columns. */
void map_headings(const Model *model, Column *columns);
/* Writes one prediction, and returns its end. */
double *map_put_match(const Map *map, Match match, double *cells);
/* A row without a cell gets NaN, and so does the label of a node that has none. */
marq_status map_predict(Finder *finder, const RowSet *set, double *predictions, Error *error);
/* The winner in row `n` of the predictions, or -1. */
int map_predicted_node(const Model *model, const double *predictions, int64_t n);

#endif
