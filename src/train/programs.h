/* The steps of the minibatch methods, as programs for dense.h's engines.
 *
 * Each builder fills in a program's links, batches and stages, in the arena's memory, and leaves
 * the rest of it alone. Link l is layer l. ROUTINE_VALIDATE, which scores as training does
 * and moves nothing, is built if its dealer has slots. */
#ifndef MARQ_TRAIN_PROGRAMS_H
#define MARQ_TRAIN_PROGRAMS_H

#include "core/arena.h"
#include "kernels/dense.h"

/* The chance that a value is dropped. */
typedef struct {
    double inputs, hidden;
} Dropout;

marq_status program_backpropagation(Program *program, const Network *network, Dropout dropout,
                                    Arena *arena, Error *error);

/* CD-k for one layer, on the values of those below it. The machine's hidden units are logistic,
 * whatever the layer's activation, and `visible` gives the means of its visible ones. It scores the
 * squared error of the first reconstruction. */
marq_status program_contrast(Program *program, const Network *network, int layer,
                             Activation visible, int k, Arena *arena, Error *error);

/* The first `layers` layers, and the same backwards. It descends the loss that matches `visible`:
 * half the squared error if that is linear, and else the cross-entropy. It scores squared error. */
marq_status program_autoencoder(Program *program, const Network *network, int layers,
                                Activation visible, Arena *arena, Error *error);

/* Deals this rank's part of `all_rows` into global batches of at most `batch`. */
Dealer dealer_shuffled(Rows rows, int64_t all_rows, int64_t batch, uint64_t seed);
/* Goes once through the rank's rows in `epoch_steps` even steps of at most `most_slots`. */
Dealer dealer_in_order(Rows rows, int64_t most_slots);

/* Between a layer's place in a network's weights and a link, whose last row these leave alone. */
void link_from_weights(const Layer *layer, const double *weights, double *link);
void link_to_weights(const Layer *layer, const double *link, double *weights);

#endif
