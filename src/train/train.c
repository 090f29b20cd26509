/* A job's stages: its lessons, and then a full-batch method. */
#include "train/method.h"
#include "train/minibatch.h"

static marq_status run_full_batch(Fits *fits, const Job *job, const Plan *plan, const Watch *watch,
                                  Outcome *outcome, Error *error) {
    outcome->rate = job->rules.rate;
    TRY(loop_run(fits, method_of(job), plan->iteration_seconds, watch, outcome, error));
    TRY(comm_agree(fits->comm, fit_fetch(fits, 0, job->weights, error), error));
    comm_broadcast(fits->comm, job->weights, sizeof(double) * job->network->weights);
    return MARQ_OK;
}

marq_status train_run(Comm *comm, Backend *backend, const Job *job, const Plan *plan,
                      const Watch *watch, Outcome *outcome, Error *error) {
    *outcome = (Outcome){0};
    if (minibatch_needed(job))
        TRY(minibatch_run(comm, backend, job, plan, watch, outcome, error));
    if (outcome->stop != MARQ_RUNNING)
        return MARQ_OK;
    Fits fits;
    marq_status status = fits_open(&fits, comm, backend, job, 1, plan, error);
    if (status == MARQ_OK)
        status = run_full_batch(&fits, job, plan, watch, outcome, error);
    fits_close(&fits);
    return status;
}
