/* What the settings owe to their method: its defaults, and which options it takes. */
#ifndef MARQ_API_METHODS_H
#define MARQ_API_METHODS_H

#include <jansson.h>

#include "core/status.h"

/* The METHOD bits of the settings' method and of their pretraining. */
unsigned methods_used(const marq_settings *settings);

/* Refuses an option that was given, and that none of `methods`, a set of METHOD bits, uses. */
marq_status methods_check(const marq_settings *settings, unsigned methods, Error *error);

/* Drops the options that settings->method does not use, and fills in its defaults. */
void methods_settle(marq_settings *settings);
/* Then those that are sized to the count of training rows. A minibatch rate is left to the fit. */
void methods_size(marq_settings *settings, int64_t rows);

/* Whether a search's options, which have a list for each that varies, mix methods. Each of those
 * has its own defaults. */
bool methods_vary(const json_t *options);

#endif
