#include "api/methods.h"

#include "api/settings.h"
#include "api/text.h"
#include "core/names.h"
#include "train/train.h"

static marq_status refuse(const char *name, const char *value, unsigned users, unsigned methods,
                          Error *error) {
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
    for (const Option *option = OPTIONS; option->name; option++)
        if (!option_serves(option, methods) && !settings_is_default(settings, option))
            return refuse(option->name, "", option->methods, methods, error);
    if (settings->precision > MARQ_FLOAT64 && !(methods & MINIBATCH_METHODS))
        return refuse("precision", PRECISION_NAMES[settings->precision], MINIBATCH_METHODS, methods,
                      error);
    return MARQ_OK;
}

void methods_settle(marq_settings *settings) {
    unsigned method = METHOD(settings->method);
    for (const Option *option = OPTIONS; option->name; option++)
        if (!option_serves(option, method))
            settings_reset(settings, option);
    Rules rules = rules_default(settings->method);
    if (settings->iterations == MARQ_AUTO)
        settings->iterations = rules.iterations;
    if (settings->patience == MARQ_AUTO)
        settings->patience = rules.patience;
    if (settings->regularization == MARQ_AUTO)
        settings->regularization = rules.prior;
    if (settings->rate == 0)
        settings->rate = rules.rate;
    if (settings->validation == MARQ_AUTO && settings->method == MARQ_BR)
        settings->validation = 0;
    if (!(method & MINIBATCH_METHODS))
        settings->precision = MARQ_FLOAT64;
    else if (settings->precision == MARQ_AUTO)
        settings->precision = MARQ_TF32;
}
