#include "train/cost.h"

#include "kernels/pairs.h"

static const double TRIALS = 1.25;          /* for an iteration */
static const double SAMPLED_PRODUCTS = 2.5; /* for a step; twice that with spare ones */

/* One row's pass through the network, with `sweeps` multiply-adds for each weight. */
static double row_seconds(const Rates *rates, const Network *network, double sweeps) {
    return sweeps * network->weights / rates->pass_rate +
           network->all_outputs / rates->activation_rate;
}

/* The multiply-adds of one row's pair products, with the forming of their operands. */
static double pair_work(const Network *network) {
    double neurons = network->all_outputs;
    double inputs = network->all_inputs;
    return (double)pair_entries(network) +
           4 * (network->outputs * neurons * neurons + inputs * inputs);
}

static double factor_seconds(const Rates *rates, double order) {
    return order * rates->column_seconds + order * order * order / 6 / rates->factor_rate;
}

static double normal_matrix_seconds(const Rates *rates, const Network *network, double rows) {
    return rows * (row_seconds(rates, network, 1 + network->outputs) +
                   pair_work(network) / rates->matrix_rate);
}

/* One row's part in a product J'(Jv), in the multiply-adds of pair_work. */
static double product_work(const Network *network) {
    return 10.0 * network->weights + 80.0 * network->all_outputs;
}

double cost_sample_size(const Network *network, double rows) {
    /* A row adds a rank for each output, though not independent ones. */
    double least = 5.0 * network->weights / sqrt(network->outputs);
    /* A larger sample saves products, so it may cost as much as half of one. At 200 rows a weight a
     * single product leaves under 1% of the gain, and more rows save nothing. */
    double cheap = 0.5 * rows * product_work(network) / pair_work(network);
    return fmax(least, fmin(cheap, 200.0 * network->weights));
}

int cost_spare_products(const Network *network, double rows) {
    double order = network->weights;
    double preconditioner = fmin(rows, cost_sample_size(network, rows)) * pair_work(network) +
                            order * order * order / 6;
    /* The survey and the trial together cost a little more than a product. */
    return (int)fmin(100, 1.2 + preconditioner / (rows * product_work(network)));
}

static double normal_seconds(const Rates *rates, const Network *network, double rows) {
    return normal_matrix_seconds(rates, network, rows) + 3 * rates->launch_seconds +
           TRIALS * factor_seconds(rates, network->weights);
}

/* Every rank works on all the rows. */
static double dual_seconds(const Rates *rates, const Network *network, double all_rows) {
    double order = all_rows * network->outputs;
    double features = network->all_inputs + network->all_outputs;
    return all_rows * row_seconds(rates, network, 9 + network->outputs) +
           order * order / 2 * features / rates->matrix_rate + 6 * rates->launch_seconds +
           TRIALS * factor_seconds(rates, order);
}

/* The host looks in after each product, which costs several launches. */
static double products_seconds(const Rates *rates, const Network *network, double rows,
                               double products) {
    return rows * row_seconds(rates, network, 3 + network->outputs) + 12 * rates->launch_seconds +
           TRIALS * products * (rows * row_seconds(rates, network, 5) + 8 * rates->launch_seconds);
}

static double sampled_seconds(const Rates *rates, const Network *network, double all_rows,
                              int ranks) {
    double sample = fmin(all_rows, cost_sample_size(network, all_rows));
    double order = network->weights;
    /* Two substitutions, bound by memory and not by arithmetic. */
    double solve = 0.3 * order * rates->column_seconds + 4 * order * order / rates->pass_rate;
    double products =
        fmax(SAMPLED_PRODUCTS, fmin(2 * SAMPLED_PRODUCTS, cost_spare_products(network, all_rows)));
    return normal_seconds(rates, network, sample / ranks) + TRIALS * products * solve +
           products_seconds(rates, network, all_rows / ranks, products);
}

/* A step usually takes tens of products. For squared error such steps are cruder on noise-free
 * data, so there the diagonal is chosen only where it wins even at its dearest. */
static double diagonal_products(const Network *network) {
    return network->loss == MARQ_CROSS_ENTROPY ? 30 : MOST_PRODUCTS;
}

static double damped_seconds(const Rates *rates, const Network *network, System system, double rows,
                             int ranks) {
    double share = rows / ranks;
    double trials = TRIALS * (share * row_seconds(rates, network, 1) + 2 * rates->launch_seconds);
    switch (system) {
    case SYSTEM_NORMAL:
        return trials + normal_seconds(rates, network, share);
    case SYSTEM_DUAL:
        return trials + dual_seconds(rates, network, rows);
    case SYSTEM_SAMPLED:
        return trials + sampled_seconds(rates, network, rows, ranks);
    default:
        return trials + products_seconds(rates, network, share, diagonal_products(network));
    }
}

/* Finding gamma takes a second factor, and its inverse, which costs as much again. */
static double weighing_seconds(const Rates *rates, const Network *network, System system,
                               double rows, int ranks) {
    if (system == SYSTEM_DIAGONAL)
        return products_seconds(rates, network, rows / ranks, MOST_PRODUCTS);
    double order = system == SYSTEM_DUAL ? rows * network->outputs : network->weights;
    return 2 * factor_seconds(rates, order) + 3 * rates->launch_seconds;
}

double cost_iteration(const Rates *rates, const Network *network, marq_method method, System system,
                      double rows, int ranks) {
    if (system != SYSTEM_NONE)
        return damped_seconds(rates, network, system, rows, ranks) +
               (method == MARQ_BR ? weighing_seconds(rates, network, system, rows, ranks) : 0);
    double rounds = method == MARQ_CG ? 2.5 : method == MARQ_SCG ? 2 : 1;
    return rounds * (rows / ranks * row_seconds(rates, network, 3) + 3 * rates->launch_seconds);
}
