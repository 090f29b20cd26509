/* Using a trained map: winners for rows, its errors, and what its file says of each node. Rows are
 * in raw units, and their one target is the number of a class. All of it works a chunk at a time.
 */
#ifndef MARQ_SOM_SCORE_H
#define MARQ_SOM_SCORE_H

#include "core/rows.h"
#include "mpi/comm.h"
#include "som/replica.h"

typedef struct {
    int node;        /* -1 for a row with no cell, or no weight */
    int second;      /* the nearest of the others, if it was asked for */
    double distance; /* scaled, over the cells that the row has */
} Match;

/* Starts as {0}. */
typedef struct {
    Replica replica;
    Match *matches; /* of the last chunk */
    int64_t *list;
    uint64_t *keys[2];

    /* Totals of the rows that have been added, weighted but for the first. */
    struct {
        double rows, mass, distance, torn, labelled, right;
    } sums;
    double *hits, *votes; /* for each node, and each node and class; or NULL */
} Finder;

/* Of the device's memory, for so many rows. */
double finder_bytes(Backend *backend, const Model *model, int64_t rows);
/* Its chunks have replica.map.capacity rows. Close it after a failure too. */
marq_status finder_open(Finder *finder, Backend *backend, const Model *model, int64_t rows,
                        Error *error);
void finder_close(Finder *finder);

/* Sets `matches` for one chunk: `count` of the rows, from `first`. */
marq_status finder_match(Finder *finder, const Rows *rows, int64_t first, int64_t count,
                         bool seconds, Error *error);
/* Adds any number of rows to the totals. */
marq_status finder_add(Finder *finder, const Rows *rows, Error *error);
/* Collective. */
marq_scores finder_scores(Comm *comm, Finder *finder);

/* Collective. The scores of some rows. */
marq_status som_score(Comm *comm, Backend *backend, const Model *model, const Rows *rows,
                      marq_scores *scores, Error *error);
/* Collective. The same for the training rows, from which it also gives the model its U-matrix, its
 * hits and, if it has a target, its labels. */
marq_status som_describe(Comm *comm, Backend *backend, Model *model, const Rows *rows,
                         marq_scores *scores, Error *error);

#endif
