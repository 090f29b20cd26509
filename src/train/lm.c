/* Levenberg-Marquardt. A round linearises the fits that have moved, solves for a step, tries it
 * and lets the device judge it (kernels/rules.h). After a rejection the next round skips the
 * linearisation, and so retries on the same matrix with more damping. For br, a new linearisation
 * is also weighed (kernels/evidence.h). */
#include "kernels/pairs.h"
#include "train/method.h"

/* Runs an operation, and adds its result up over the ranks. */
static void run_summed(const Fits *fits, Operation operation) {
    fits_run(fits, operation);
    for (int f = 0; f < fits->count; f++) {
        const Fit *fit = &fits->fits[f];
        if (!fit_due(fits, f, operation))
            continue;
        if (operation == OP_SCORE)
            comm_device_sum(fits->comm, (double *)fit->scores, sizeof(Scores) / sizeof(double));
        else if (operation == OP_PRODUCT || operation == OP_PROBE)
            comm_device_sum(fits->comm, operation == OP_PROBE ? fit->probe : fit->product,
                            fit->network.weights);
        else if (operation == OP_GRADIENT || operation == OP_SURVEY)
            comm_device_sum(fits->comm, fit->gradient,
                            fit->network.weights + (operation == OP_SURVEY));
        else
            comm_device_sum(fits->comm, fit->matrix, matrix_entries(fit));
    }
}

/* Ranks on different hardware round differently, so rank 0's steps and decisions hold for all. */
static void share_steps(const Fits *fits) {
    for (int f = 0; f < fits->count; f++) {
        const Fit *fit = &fits->fits[f];
        comm_device_broadcast(fits->comm, fit->step, 2 * sizeof(double) * fit->network.weights);
    }
}

static void run_decided(const Fits *fits, Operation rule) {
    fits_run(fits, rule);
    for (int f = 0; f < fits->count; f++) {
        const Fit *fit = &fits->fits[f];
        size_t vector = sizeof(double) * fit->network.weights;
        comm_device_broadcast(fits->comm, fit->state, sizeof(FitState));
        if (rule == OP_INNER_AIM)
            comm_device_broadcast(fits->comm, fit->direction, vector);
        else if (rule != OP_REESTIMATE)
            comm_device_broadcast(fits->comm, fit->weights, 2 * vector);
    }
}

static marq_status survey(Fits *fits, Error *error) {
    while (fits_due(fits, OP_SURVEY)) {
        run_summed(fits, OP_SURVEY);
        fits_run(fits, OP_REVIEW_SURVEY);
        TRY(fits_look(fits, error));
        /* Ranks that have given up would disagree on whether to go on. */
        if (fits_halted(fits) && fits->halt == MARQ_STOP_CANCELLED)
            break;
    }
    return MARQ_OK;
}

static marq_status linearise(Fits *fits, Error *error) {
    System system = fits->fits->system;
    if (system == SYSTEM_SAMPLED)
        TRY(survey(fits, error));
    if (system == SYSTEM_DUAL) {
        fits_run(fits, OP_DUAL_MATRIX);
    } else if (system == SYSTEM_DIAGONAL) {
        run_summed(fits, OP_GRADIENT);
        run_summed(fits, OP_DIAGONAL);
    } else {
        run_summed(fits, OP_NORMAL_MATRIX);
    }
    return MARQ_OK;
}

/* Preconditioned conjugate gradients on the full system. `first_solve` applies a factored
 * preconditioner for the first time. If the host halts them, the solution so far stands. */
static marq_status refine(Fits *fits, Operation begin, Operation first_solve, Error *error) {
    bool factored = fits->fits->system == SYSTEM_SAMPLED;
    fits_run(fits, begin);
    if (factored)
        fits_run(fits, first_solve);
    for (;;) {
        run_decided(fits, OP_INNER_AIM);
        TRY(fits_look(fits, error));
        if (!fits_due(fits, OP_PRODUCT) || fits_halted(fits))
            return MARQ_OK;
        run_summed(fits, OP_PRODUCT);
        fits_run(fits, OP_INNER_ADVANCE);
        if (factored)
            fits_run(fits, OP_SOLVE);
    }
}

/* Not whether any is weighing, which a round that is queued blind cannot know. */
static bool any_bayesian(const Fits *fits) {
    for (int f = 0; f < fits->count; f++)
        if (fits->fits[f].rules.method == MARQ_BR && fit_due(fits, f, OP_JUDGE))
            return true;
    return false;
}

static marq_status weigh(Fits *fits, Error *error) {
    if (is_factored(fits->fits)) {
        fits_run(fits, OP_FACTOR_UNDAMPED);
        fits_run(fits, OP_TRACE);
    } else {
        run_summed(fits, OP_PROBE);
        TRY(refine(fits, OP_PROBE_BEGIN, OP_SOLVE, error));
    }
    run_decided(fits, OP_REESTIMATE);
    return MARQ_OK;
}

static bool is_direct(const Fits *fits) {
    return fits->fits->system == SYSTEM_NORMAL || fits->fits->system == SYSTEM_DUAL;
}

/* With a new factor, or with the last one for a new right-hand side. */
static marq_status solve(Fits *fits, bool anew, Error *error) {
    Operation first_solve = anew ? OP_FACTOR_SOLVE : OP_SOLVE;
    if (!is_direct(fits))
        return refine(fits, anew ? OP_INNER_BEGIN : OP_INNER_RESTART, first_solve, error);
    fits_run(fits, first_solve);
    if (fits->fits->system == SYSTEM_DUAL)
        fits_run(fits, OP_DUAL_STEP);
    return MARQ_OK;
}

static bool bends(const Fits *fits, int f) {
    return fits->fits[f].rules.geodesic && fit_due(fits, f, OP_BEND_BEGIN);
}

static bool any_bends(const Fits *fits) {
    for (int f = 0; f < fits->count; f++)
        if (bends(fits, f))
            return true;
    return false;
}

/* Geodesic acceleration (Transtrum and Sethna): a second solve with the same factor. */
static marq_status bend_steps(Fits *fits, Error *error) {
    System system = fits->fits->system;
    fits_run(fits, OP_BEND_BEGIN);
    fits_run(fits, OP_BEND);
    for (int f = 0; f < fits->count && system != SYSTEM_DUAL; f++)
        if (bends(fits, f))
            comm_device_sum(fits->comm, fits->fits[f].bend, fits->fits[f].network.weights);
    TRY(solve(fits, false, error));
    fits_run(fits, OP_BEND_END);
    share_steps(fits);
    return MARQ_OK;
}

static void lm_begin(Fits *fits) {
    run_summed(fits, OP_SCORE);
    run_decided(fits, OP_BEGIN);
}

static marq_status lm_round(Fits *fits, Error *error) {
    if (is_direct(fits) || fits_due(fits, OP_GRADIENT))
        TRY(linearise(fits, error));
    if (any_bayesian(fits))
        TRY(weigh(fits, error));
    TRY(solve(fits, true, error));
    share_steps(fits);
    if (any_bends(fits) && fits->halt == MARQ_RUNNING)
        TRY(bend_steps(fits, error));
    /* At the time limit, a step that is only partly solved is still worth its trial. */
    if (fits->halt == MARQ_STOP_CANCELLED)
        return MARQ_OK;
    run_summed(fits, OP_SCORE);
    run_decided(fits, OP_JUDGE);
    return MARQ_OK;
}

static bool lm_runs_blind(const Fits *fits) {
    return comm_size(fits->comm) == 1 && is_direct(fits);
}

static bool lm_asks_host(const Fits *fits) {
    return !is_direct(fits);
}

const Method LEVENBERG_MARQUARDT = {lm_begin,      lm_round,           lm_runs_blind,
                                    fits_exchange, LONG_ROUND_SECONDS, .asks_host = lm_asks_host};
