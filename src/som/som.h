/* Training a Kohonen map. Every function here that takes a Comm is collective. */
#ifndef MARQ_SOM_SOM_H
#define MARQ_SOM_SOM_H

#include "core/model.h"
#include "core/rows.h"
#include "kernels/backend.h"
#include "mpi/comm.h"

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
    /* The epochs that are done, and online the steps of the next. With the codes, these are the
     * whole state: a job that has stopped goes on from SOM_GIVEN as if it never had. */
    int64_t epoch, step;
    double memory; /* the most bytes for a rank; 0 for what the device has free */

    double time_limit; /* seconds; 0 for none */
    /* Called on every rank at the start and after each epoch. The loss is the mean distance from
     * rows to their winners in that epoch. If it returns true on any rank, all stop. */
    bool (*observe)(void *user, const marq_iteration *iteration);
    /* The same, and also between chunks of online steps. Either may be NULL. */
    bool (*attend)(void *user);
    void *user;

    marq_stop stop;
    double loss;    /* of the last epoch */
    double seconds; /* the epochs alone */
    double bytes;   /* of the device's memory */
} SomJob;

/* An online epoch that was cut short has moved the codes, and so it counts. */
static inline int64_t som_iterations(const SomJob *job) {
    return job->epoch + (job->step > 0);
}

/* The cost model's estimate of the whole job, start-up included. */
double som_estimate(Comm *comm, const Rates *rates, bool on_host, const SomJob *job);

/* Refuses a map that is too large for the memory, with the sizes. It needs only the model's
 * lattice, variables and count of inputs. */
marq_status som_check_size(Comm *comm, Backend *backend, SomJob *job, Error *error);

/* `comm` must be attached to the back end's device. The status is agreed, unless comm_abandoned
 * says otherwise. */
marq_status som_train(Comm *comm, Backend *backend, SomJob *job, Error *error);

#endif
