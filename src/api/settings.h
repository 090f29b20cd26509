/* Settings as the rest of the API uses them. */
#ifndef MARQ_API_SETTINGS_H
#define MARQ_API_SETTINGS_H

#include "api/context.h"
#include "api/options.h"
#include "io/number.h"

/* Copies `given`, or the defaults for NULL, and checks every value. */
marq_status settings_take(const marq_settings *given, marq_settings *settings, Error *error);

/* Takes over what settings->init fixes, and refuses what contradicts it. Text goes in `arena`. */
marq_status settings_inherit(marq_settings *settings, Arena *arena, Error *error);

/* Takes over the codes for a missing cell that the model was trained with, unless some are given.
 */
marq_status settings_recall_missing(marq_settings *settings, const Model *model, Arena *arena,
                                    Error *error);

/* As marq_set does, with text going in `arena`. */
marq_status settings_set(marq_settings *settings, const Option *option, const char *text,
                         Arena *arena, Error *error);
bool settings_is_default(const marq_settings *settings, const Option *option);
/* Whether the target is given as "none". */
bool settings_decline_target(const marq_settings *settings);
void settings_reset(marq_settings *settings, const Option *option);
/* The value as a user would give it, in `numeral` if need be. NULL if there is none, or if the
 * method does not use it; a method of MARQ_AUTO uses all. */
const char *settings_text(const marq_settings *settings, const Option *option,
                          char numeral[NUMBER_SIZE]);
/* "--hidden 8 --damping 0.1", for the options that are keys of `names`. */
void settings_spell(const marq_settings *settings, const json_t *names, char *text, size_t size);

/* The options for one MARQ_FOR_ use, by name. One that is automatic or off is null. */
json_t *settings_json(const marq_settings *settings, unsigned use);

int settings_threads(const marq_context *context, const marq_settings *settings);
const char *settings_scratch(const marq_settings *settings);

#endif
