/* Problems placed on a back end as a set of fits. All that a back end may write starts as NaN,
 * between gaps that it must leave alone, and is reached only through the Device. */
#ifndef MARQ_TESTS_BACKEND_RIG_H
#define MARQ_TESTS_BACKEND_RIG_H

#include "kernels/backend.h"
#include "problem.h"

enum { MOST_FITS = 6, MOST_GAPS = 20 };

/* A fit's writable memory. */
typedef struct {
    double *start;
    int64_t length;
    int64_t gaps[MOST_GAPS];
    int gap_count;
} Region;

/* Fill in the first group of fields, and open it. */
typedef struct {
    Backend *backend;
    System system;
    Problem *problem; /* the first of `count` */
    int count;        /* 0 means 1 */
    marq_measure measure;
    marq_method method;
    int64_t sample_capacity; /* 0 means all rows */

    Fit fits[MOST_FITS];
    Region regions[MOST_FITS];
    FitSet *set;
} Rig;

/* Every fit is running, has moved and is refining. Its damping suits its matrix, and a survey
 * draws about a third of its rows. */
void rig_open(Rig *rig);
/* Checks the gaps. */
void rig_close(Rig *rig);

/* Looks first, since a back end may act on the last look, and fails on the device's errors. */
void rig_run(Rig *rig, Operation operation);
FitState rig_state(Rig *rig, int fit);
void rig_set_state(Rig *rig, int fit, const FitState *state);

/* A copy in the device's memory. Only the rig's `backend` need be set. */
Rows rig_place_rows(Rig *rig, const Network *network, Rows rows);
/* The copy belongs to the first problem. */
double *rig_fetch(Rig *rig, const void *from, int64_t count);
void rig_store(Rig *rig, double *to, const double *host, int64_t count);
/* A copy of a fit's whole region. */
double *rig_snapshot(Rig *rig, int fit);

#endif
