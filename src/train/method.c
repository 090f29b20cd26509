/* The one list of methods, with the defaults that differ between them. */
#include "train/method.h"

static const struct {
    const Method *method;
    int64_t iterations, patience;
    double prior, rate;
} TABLE[METHODS] = {
    [MARQ_LM] = {&LEVENBERG_MARQUARDT, 1000, 50, 0.5},
    [MARQ_BR] = {&LEVENBERG_MARQUARDT, 1000, 50},
    [MARQ_CG] = {&GRADIENT_DESCENT, 2000, 200, 0.5},
    [MARQ_SCG] = {&GRADIENT_DESCENT, 5000, 300, 0.5},
    [MARQ_RPROP] = {&GRADIENT_DESCENT, 5000, 300, 0.5, 0.1},
    [MARQ_QUICKPROP] = {&GRADIENT_DESCENT, 5000, 300, 0.5, 0.2},
    [MARQ_SGD] = {&EPOCHS, MARQ_AUTO, MARQ_AUTO},
    [MARQ_ADAM] = {&EPOCHS, MARQ_AUTO, MARQ_AUTO},
};

const Method *method_of(const Job *job) {
    return TABLE[job->rules.method].method;
}

Rules rules_default(marq_method method) {
    return (Rules){.method = method,
                   .rate = TABLE[method].rate,
                   .damping_rule = MARQ_NIELSEN,
                   .max_damping = 1e15,
                   .prior = TABLE[method].prior,
                   .iterations = TABLE[method].iterations,
                   .patience = TABLE[method].patience,
                   .measure = MARQ_MEAN_SQUARED,
                   .goal = -1,
                   .min_gradient = 1e-12,
                   .inner_tolerance = 0.01,
                   .inner_iterations = MOST_PRODUCTS};
}
