/* What the settings owe to their method: its defaults, and which options it takes. */
#ifndef MARQ_API_METHODS_H
#define MARQ_API_METHODS_H

#include "core/status.h"

/* Refuses an option that was given, and that none of `methods`, a set of METHOD bits, uses. */
marq_status methods_check(const marq_settings *settings, unsigned methods, Error *error);

/* Drops the options that settings->method does not use, and fills in its defaults. */
void methods_settle(marq_settings *settings);

#endif
