#ifndef MARQ_API_MODEL_H
#define MARQ_API_MODEL_H

#include <sys/stat.h>

#include "api/context.h"

/* NULL, with the arena refusing, if memory runs out. */
Variable *variables_copy(Arena *arena, const Variable *from, int count);

/* Copies the network, weights, variables and scaling into a model that is otherwise empty. */
marq_status model_copy(const Model *from, Model *to, Error *error);

/* Makes an ensemble, in a model that is otherwise empty, from copies of 1 to MAX_MEMBERS plain
 * models. Only the first needs variables; of the others it reads the network, weights, scalings and
 * fill values. The caller then sets `settings` and `result`. */
marq_status model_ensemble(const Model *const *members, int count, Model *to, Error *error);

/* Adds the network's sizes and the model's task to a JSON object. */
void model_describe(const Model *model, json_t *object);
json_t *model_target_names(const Model *model);

/* Whether the path is for marq_load, and not data: a model file, or any folder. */
bool names_model(const char *path);

/* Two files that do not exist yet are the same if they have one name in one folder. */
bool same_file(const char *path, const char *other);

static inline bool same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* marq_check_output, with the files of a model and of some data, either of which may be NULL. */
marq_status check_output_spares(marq_context *context, const char *path, const marq_model *model,
                                const marq_data *data);

/* The widths of the hidden layers. */
json_t *hidden_json(const Network *network);

#endif
