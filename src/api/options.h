/* The one table of options, which parsing, checking, help and a model's record all read. */
#ifndef MARQ_API_OPTIONS_H
#define MARQ_API_OPTIONS_H

#include <stddef.h>

#include "marq.h"

typedef enum {
    OPTION_TEXT,
    OPTION_LIST,   /* text, to which a repeated option adds */
    OPTION_CHOICE, /* int */
    OPTION_COUNT,  /* int64_t */
    OPTION_NUMBER, /* double */
    OPTION_BYTES,  /* double, with a suffix such as M or G */
    OPTION_SECONDS /* double, which may be given as Slurm's [[DAYS-]HOURS:]MINUTES:SECONDS */
} OptionKind;

typedef enum { NOT_NEGATIVE, POSITIVE, SHARE } OptionRange;

#define METHOD(method) (1U << (method))

enum {
    DAMPED_METHODS = METHOD(MARQ_LM) | METHOD(MARQ_BR),
    GRADIENT_METHODS =
        METHOD(MARQ_CG) | METHOD(MARQ_SCG) | METHOD(MARQ_RPROP) | METHOD(MARQ_QUICKPROP),
    MINIBATCH_METHODS = METHOD(MARQ_SGD) | METHOD(MARQ_ADAM),
    /* The stages of pretraining count as methods here. */
    CD_STAGE = METHOD(MARQ_ADAM + 1),
    AUTOENCODER_STAGE = METHOD(MARQ_ADAM + 2),
    PRETRAINING = CD_STAGE | AUTOENCODER_STAGE,
    /* So do the modes of a map. */
    BATCH_MAP = METHOD(MARQ_ADAM + 3),
    ONLINE_MAP = METHOD(MARQ_ADAM + 4),
    MAPS = BATCH_MAP | ONLINE_MAP
};

typedef struct {
    const char *group; /* where a new one begins */
    const char *name, *value, *help;
    unsigned uses;
    OptionKind kind;
    size_t offset; /* in marq_settings */
    const char *const *choices;
    OptionRange range; /* a default outside it stands for "automatic" or "none" */
    bool inherited;    /* a starting model fixes it */
    unsigned methods;  /* the METHOD bits of those that use it; 0 for all */
    bool incidental;   /* it changes a result only by rounding, so a resumed run may have another */
} Option;

static inline bool option_is_for_networks(const Option *option) {
    return (option->uses & (MARQ_FOR_TRAIN | MARQ_FOR_SOM)) == MARQ_FOR_TRAIN;
}

/* Whether any of `methods` uses the option. */
static inline bool option_serves(const Option *option, unsigned methods) {
    if (methods & MAPS && option_is_for_networks(option))
        return false;
    return option->methods == 0 || (option->methods & methods);
}

/* Ends with an option that has no name. */
extern const Option OPTIONS[];

/* NULL if there is none of that name. */
const Option *option_find(const char *name);

extern const char *const TASK_NAMES[];
extern const char *const SPLIT_NAMES[];

#endif
