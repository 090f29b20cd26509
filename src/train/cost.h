/* The cost model: formulas in a job's shape and a device's nominal rates. */
#ifndef MARQ_TRAIN_COST_H
#define MARQ_TRAIN_COST_H

#include "kernels/backend.h"

/* How many rows the sampled preconditioner is built from. It depends on the shape alone, so that
 * every device and any number of ranks draw the same sample. */
double cost_sample_size(const Network *network, double rows);

/* How many products cost as much as the rest of an iteration with that sample. Likewise. */
int cost_spare_products(const Network *network, double rows);

/* Seconds for an iteration on `rows` training rows shared among `ranks`. For SYSTEM_DIAGONAL
 * it is an upper bound. */
double cost_iteration(const Rates *rates, const Network *network, marq_method method, System system,
                      double rows, int ranks);

#endif
