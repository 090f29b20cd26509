/* From the settings and the variables to a map. Settings are a map's if `map` is set. */
#ifndef MARQ_API_MAP_DESIGN_H
#define MARQ_API_MAP_DESIGN_H

#include <jansson.h>

#include "som/som.h"

/* Makes the settings a map's, with what a starting map fixes. That must come before the defaults.
 */
marq_status map_begin(marq_settings *settings, const marq_data *data, Arena *arena, Error *error);
/* Refuses what is for networks, or beyond a map, before any time is spent on the data. */
marq_status map_check(const marq_settings *settings, Error *error);
/* Fills in the defaults that do not depend on the data or on a starting model. */
void map_settle(marq_settings *settings);
/* Makes the task MARQ_CLASSIFY if labels were asked for in any way. */
void map_choose_task(marq_settings *settings, const marq_data *data);
/* A copy of the starting map keeps its target, unless the settings ask for none. */
void map_inherit_task(marq_settings *settings, const marq_data *data, Model *model);

/* Settles the scaling, and sets the model's count of inputs. */
marq_status map_ends(marq_settings *settings, Model *model, Error *error);
/* Settles the rest for so many rows, and sets the model's lattice. */
marq_status map_lay_out(marq_settings *settings, double rows, Model *model, Error *error);

SomJob map_job(Model *model, const marq_settings *settings, Rows rows);

/* Adds the map's sizes, and its target if it has one, to a JSON object. */
void map_describe(const Model *model, json_t *object);

#endif
