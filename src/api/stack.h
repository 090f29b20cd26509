/* A stack is a model with no targets and no output layer: its outputs are the features of its last
 * hidden layer. It is trained as a network with one more layer, which is then cut off. */
#ifndef MARQ_API_STACK_H
#define MARQ_API_STACK_H

#include "api/coder.h"

static inline bool model_is_stack(const Model *model) {
    return model->target_count == 0 && model->network.depth > 0;
}

/* Leaves the first `layers` layers of a plain network, as a stack. No array of the model's changes,
 * and new ones go in `arena`. */
marq_status stack_cut(Model *model, int64_t layers, Arena *arena, Error *error);

/* Gives a new model, whose columns have just been chosen, the stack's inputs instead. */
marq_status stack_lend_inputs(const Model *stack, const Source *table, Model *model,
                              Placement *placement, Error *error);
/* Gives it the stack's weights and scaling of the inputs, once it has its own. */
marq_status stack_lend_fit(const Model *stack, Model *model, Error *error);

#endif
