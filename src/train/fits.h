/* A set of jobs placed on a back end: what a method works on. */
#ifndef MARQ_TRAIN_FITS_H
#define MARQ_TRAIN_FITS_H

#include "train/store.h"
#include "train/train.h"

typedef struct {
    Comm *comm;
    Backend *backend;
    int count;
    Fit *fits;              /* in host memory; their pointers are the device's */
    FitSet *set;            /* NULL for a method that keeps `states` on the host */
    const FitState *states; /* as of the last fits_look */
    Store store;            /* unused in a pool, whose sets share one */

    /* Collective, or NULL: the stop that the host asks for now, or MARQ_RUNNING. */
    marq_stop (*ask_host)(void *host);
    void *host;
    marq_stop halt; /* its first answer that was a stop */
} Fits;

/* Collective. The count of these rows over all ranks. */
int64_t rows_of_all(Comm *comm, const Rows *rows);

/* A fit's system, network, rules and counts, with no memory. `all_rows` are the training rows of
 * all ranks. */
void fit_describe(Fit *fit, const Job *job, const Plan *plan, int64_t all_rows);
/* What fits_open takes from the device for this fit, but for the rank's own rows. */
double fit_bytes(const Backend *backend, const Fit *fit);

/* The two steps from a job to a fit. The first is collective, with an agreed status, and puts the
 * rows on the device. The second gives the fit its own memory and its starting weights. */
marq_status fit_prepare(Comm *comm, Store *store, const Job *job, const Plan *plan, Fit *fit,
                        Error *error);
marq_status fit_place(Supply *supply, const double *start, Fit *fit, Error *error);

/* Collective, and its status is agreed. Call fits_close whatever it is. */
marq_status fits_open(Fits *fits, Comm *comm, Backend *backend, const Job *jobs, int count,
                      const Plan *plan, Error *error);
void fits_close(Fits *fits);

void fits_run(const Fits *fits, Operation operation);
/* Waits for the device, and refreshes `states`. */
marq_status fits_look(Fits *fits, Error *error);
/* Returns `status`. A failure abandons the job, since the other ranks may be in any collective. */
marq_status fits_or_abandon(const Fits *fits, marq_status status);
/* Collective. Whether the host wants to stop; for a round that may take long, after a look. */
bool fits_halted(Fits *fits);
/* Whether the operation applied to fit `f`, or to any, at the last look. */
bool fit_due(const Fits *fits, int f, Operation operation);
bool fits_due(const Fits *fits, Operation operation);

/* Method.exchange, for the full-batch methods. */
void fits_exchange(Fits *fits, Snapshot *snapshot);

/* Downloads the weights that fit `f` keeps. */
marq_status fit_fetch(const Fits *fits, int f, double *weights, Error *error);
/* As of the last look, with `stop` for a fit that still runs. Fails if the fit could not start. It
 * leaves alone what the fit does not know: the time, the rate and the pretraining. */
marq_status fit_outcome(const Fits *fits, int f, marq_stop stop, Outcome *outcome, Error *error);

#endif
