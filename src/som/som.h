/* Training a Kohonen map. Every function here that takes a Comm is collective. */
#ifndef MARQ_SOM_SOM_H
#define MARQ_SOM_SOM_H

#include "core/model.h"
#include "core/rows.h"
#include "train/train.h"

typedef struct {
    bool online, bubble, linear, shuffled;
    double radius, final_radius; /* in nodes: a Gaussian's deviation, or a bubble's reach */
    double rate, final_rate;     /* online */
    int64_t epochs;
    uint64_t seed;
} SomRules;

/* Where the codes come from. SOM_GIVEN takes the model's. */
typedef enum { SOM_COMPONENTS, SOM_ROWS, SOM_GIVEN } SomStart;

typedef struct {
    /* Its lattice, scaling and fill values, which are the means, are read. Its codes are set, on
     * every rank. */
    Model *model;
    Rows rows; /* this rank's, in raw units whatever `raw` says; NaN is a missing cell. */
    SomRules rules;
    SomStart start;
    double memory; /* the most bytes for a rank; 0 for what the device has free */

    /* It sees the start and each epoch, whose loss is the mean distance from rows to their winners
     * in that epoch. */
    Watch watch;

    int64_t epoch, step; /* the epochs that are done, and online the steps of the next */
    Outcome outcome;
    double bytes;     /* of the device's memory */
    int64_t leg_rows; /* as in Streaming */
} SomJob;

/* The cost model's estimate of the whole job, start-up included. */
double som_estimate(Comm *comm, const Rates *rates, bool on_host, const SomJob *job);

/* Refuses a map that is too large for the memory, with the sizes. It needs only the model's
 * lattice, variables and count of inputs. */
marq_status som_check_size(Comm *comm, Backend *backend, SomJob *job, Error *error);

/* `comm` must be attached to the back end's device. The status is agreed, unless comm_abandoned
 * says otherwise. */
marq_status som_train(Comm *comm, Backend *backend, SomJob *job, Error *error);

#endif
