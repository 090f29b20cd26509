#include "api/methods.h"

#include "api/map_design.h"
#include "api/pretraining.h"
#include "api/settings.h"
#include "api/text.h"
#include "core/names.h"
#include "train/lessons.h"

static const double DEFAULT_MOMENTUM = 0.9;

unsigned methods_used(const marq_settings *settings) {
    if (settings->map)
        return settings->mode == MARQ_ONLINE ? ONLINE_MAP : BATCH_MAP;
    unsigned method = settings->method == MARQ_AUTO ? ~(unsigned)MAPS : METHOD(settings->method);
    return (pretraining_alone(settings) ? 0 : method) | pretraining_stages(settings->pretrain);
}

static marq_status refuse(const char *name, const char *value, unsigned users, unsigned methods,
                          Error *error) {
    if (methods & MAPS)
        return BAD_INPUT(error, "--%s is for --mode online, and not for batch", name);
    if (!(users & ~MAPS))
        return BAD_INPUT(error, "--%s is for maps, and needs --map", name);
    if (!(users & ~PRETRAINING))
        return BAD_INPUT(error, "--%s needs --pretrain with the stage %s:EPOCHS", name,
                         users == CD_STAGE ? "cd" : "autoencoder");
    char lists[2][96];
    for (int i = 0; i < 2; i++) {
        const char *names[METHODS + 1] = {0};
        for (int method = 0, count = 0; method < METHODS; method++)
            if ((i ? methods : users) & METHOD(method))
                names[count++] = METHOD_NAMES[method];
        words_join(names, lists[i], sizeof lists[i]);
    }
    return BAD_INPUT(error, "--%s%s%s is for --method %s, and not for %s", name, *value ? " " : "",
                     value, lists[0], lists[1]);
}

marq_status methods_check(const marq_settings *settings, unsigned methods, Error *error) {
    TRY(settings->map ? map_check(settings, error) : pretraining_check(settings, error));
    for (const Option *option = OPTIONS; option->name; option++)
        if (!option_serves(option, methods) && !settings_is_default(settings, option))
            return refuse(option->name, "", option->methods, methods, error);
    if (settings->precision > MARQ_FLOAT64 && !(methods & (MINIBATCH_METHODS | MAPS)) &&
        !pretraining_alone(settings))
        return refuse("precision", PRECISION_NAMES[settings->precision], MINIBATCH_METHODS, methods,
                      error);
    return MARQ_OK;
}

void methods_settle(marq_settings *settings) {
    unsigned method = methods_used(settings);
    for (const Option *option = OPTIONS; option->name; option++)
        if (!option_serves(option, method))
            settings_reset(settings, option);
    if (settings->map) {
        map_settle(settings);
        return;
    }
    Rules rules = rules_default(settings->method);
    if (settings->iterations == MARQ_AUTO)
        settings->iterations = rules.iterations;
    if (settings->patience == MARQ_AUTO)
        settings->patience = rules.patience;
    if (settings->regularization == MARQ_AUTO)
        settings->regularization = rules.prior;
    if (settings->rate == 0)
        settings->rate = rules.rate;
    if (settings->validation == MARQ_AUTO &&
        (settings->method == MARQ_BR || pretraining_alone(settings)))
        settings->validation = 0;
    if (!(method & MINIBATCH_METHODS) && !pretraining_alone(settings))
        settings->precision = MARQ_FLOAT64;
    if (method & MINIBATCH_METHODS && settings->schedule == MARQ_AUTO)
        settings->schedule = MARQ_COSINE_RATE;
    if (method & MINIBATCH_METHODS && settings->momentum == MARQ_AUTO)
        settings->momentum = DEFAULT_MOMENTUM;
    if (method & CD_STAGE && settings->cd_steps == 0)
        settings->cd_steps = 1;
}

void methods_size(marq_settings *settings, int64_t rows) {
    unsigned method = methods_used(settings);
    if (method & (MINIBATCH_METHODS | PRETRAINING) && settings->batch == 0)
        settings->batch = default_batch(rows);
    if (method & MINIBATCH_METHODS && settings->iterations == MARQ_AUTO)
        settings->iterations = default_epochs(rows, settings->batch);
}

bool methods_vary(const json_t *options) {
    return json_is_array(json_object_get(options, "method")) ||
           json_is_array(json_object_get(options, "mode")) ||
           json_is_array(json_object_get(options, "pretrain"));
}
