/* From settings in which nothing is left to choose to a trainer's job. */
#include "api/pretraining.h"
#include "api/stack.h"
#include "api/training.h"

/* A falling rate does its best work at the end, so by default nothing cuts it short. */
static int64_t patience_for(const marq_settings *settings) {
    if (settings->patience != MARQ_AUTO)
        return settings->patience;
    return settings->schedule == MARQ_CONSTANT_RATE ? larger(20, settings->iterations / 10)
                                                    : INT64_MAX;
}

static Minibatch make_minibatch(const marq_settings *settings) {
    Minibatch options = {.precision = settings->precision,
                         .batch = settings->batch,
                         .schedule = settings->schedule,
                         .momentum = settings->momentum,
                         .decay = settings->weight_decay,
                         .dropout = {settings->input_dropout, settings->dropout},
                         .contrast.rate = settings->cd_rate,
                         .autoencoder.rate = settings->autoencoder_rate,
                         .contrast_steps = (int)settings->cd_steps,
                         .warm = settings->init != NULL,
                         .unlabelled = pretraining_alone(settings)};
    Error unused; /* the text has been checked */
    pretraining_read(settings->pretrain, &options, &unused);
    return options;
}

static Rules make_rules(const marq_settings *settings) {
    Rules rules = rules_default(settings->method);
    rules.rate = settings->rate;
    rules.conjugacy = settings->conjugacy;
    rules.damping_rule = settings->damping_rule;
    rules.first_damping = settings->damping;
    rules.max_damping = settings->max_damping;
    rules.trained_start = settings->init && !model_is_stack(&settings->init->core) &&
                          !pretraining_stages(settings->pretrain);
    rules.geodesic = settings->geodesic;
    rules.prior = settings->regularization;
    rules.iterations = settings->iterations;
    rules.patience = patience_for(settings);
    rules.measure = settings->measure;
    rules.goal = settings->goal;
    rules.min_gradient = settings->min_gradient;
    rules.inner_tolerance = settings->inner_tolerance;
    rules.seed = (uint64_t)settings->seed;
    return rules;
}

Job training_job(const Model *model, const marq_settings *settings, Rows train, Rows validation) {
    return (Job){.network = &model->network,
                 .train = train,
                 .validation = validation,
                 .centre = model->output_scaling.centre,
                 .spread = model->output_scaling.spread,
                 .rules = make_rules(settings),
                 .weights = model->weights,
                 .minibatch = make_minibatch(settings)};
}
