/* The methods that use only gradients: cg, scg, rprop and quickprop. They differ in their rules
 * alone (kernels/update.h). A round is one pass and one rule, and an iteration one round or a few.
 */
#include "train/method.h"

static void gradient_begin(Fits *fits) {
    fits_run(fits, OP_EVALUATE);
    for (int f = 0; f < fits->count; f++) {
        const Fit *fit = &fits->fits[f];
        comm_device_sum(fits->comm, fit->gradient, fit->network.weights + SCORE_ENTRIES);
    }
    fits_run(fits, OP_UPDATE);
    /* Ranks on different hardware round differently, so rank 0's trial and decisions hold for all.
     */
    for (int f = 0; f < fits->count; f++) {
        const Fit *fit = &fits->fits[f];
        comm_device_broadcast(fits->comm, fit->state,
                              sizeof(FitState) + sizeof(double) * fit->network.weights);
    }
}

static marq_status gradient_round(Fits *fits, Error *error) {
    (void)error;
    gradient_begin(fits);
    return MARQ_OK;
}

static bool gradient_runs_blind(const Fits *fits) {
    return comm_size(fits->comm) == 1;
}

const Method GRADIENT_DESCENT = {gradient_begin, gradient_round, gradient_runs_blind, fits_exchange,
                                 .long_seconds = LONG_ROUND_SECONDS};
