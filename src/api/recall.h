/* Reads the JSON records that a model or a search keeps of its run. */
#ifndef MARQ_API_RECALL_H
#define MARQ_API_RECALL_H

#include "api/settings.h"

/* A member of that type, or else NULL, NaN or 0. */
const char *recall_text(const json_t *object, const char *key);
double recall_number(const json_t *object, const char *key);
int64_t recall_count(const json_t *object, const char *key);
/* The reverse of scores_json. */
marq_scores recall_scores(const json_t *object);
/* A recorded value as a user would give it, in `numeral` if need be; NULL for none. */
const char *recall_value(const json_t *value, char numeral[NUMBER_SIZE]);

/* Takes over one option, unless the settings have a value for it. Text goes in `arena`. */
marq_status recall_option(marq_settings *settings, const json_t *recorded, const char *name,
                          Arena *arena, Error *error);
/* The same for all that say how a file is read. */
marq_status recall_reading(marq_settings *settings, const json_t *recorded, Arena *arena,
                           Error *error);

#endif
