/* What each operation does with one tile. See tile.h for what must be defined first.
 *
 * A back end calls pass_prepare once for a tile's memory, and then for each batch pass_load and
 * one of the passes that follow it here, or pass_linearise and one of those that follow that. */
#ifndef MARQ_KERNELS_PASS_H
#define MARQ_KERNELS_PASS_H

#include "core/random.h"
#include "kernels/backend.h"
#include "kernels/loss.h"
#include "kernels/sweep.h"

TEAM OutputStage tile_stage(const Tile *tile, const Network *network) {
    return output_stage(network, tile->stride, ABREAST);
}

TEAM void pass_prepare(const Tile *tile, const Network *network) {
    for (int l = 0; l < network->depth; l++) {
        double *ones = layer_values(tile, &network->layer[l]) - tile->stride;
        FOR_ROWS (r, tile) {
            ones[r] = 1;
        }
    }
}

TEAM void scale_features(const Tile *tile, double *cells, const RawColumn *raw, int width,
                         Batch batch) {
    FOR_GRID (i, r, tile, width) {
        double *cell = &cells[i * tile->stride + r];
        *cell = r < batch.count ? scale_raw(raw[i], *cell) : 0;
    }
}

/* Brings the batch in. Padding rows get a weight of 0. */
TEAM void pass_rows(const Tile *tile, const Network *network, const Rows *rows, Batch batch) {
    team_sync();
    team_load(tile, tile->inputs, network->inputs, rows->inputs, batch);
    if (rows->targets)
        team_load(tile, tile->residual, network->outputs, rows->targets, batch);
    FOR_ROWS (r, tile) {
        tile->weight[r] = r >= batch.count ? 0 : rows->weights ? rows->weights[batch.first + r] : 1;
    }
    team_sync();
    if (rows->raw) {
        scale_features(tile, tile->inputs, rows->raw, network->inputs, batch);
        scale_features(tile, tile->residual, rows->raw + network->inputs, network->outputs, batch);
        team_sync();
    }
}

/* Likewise, and takes it to the last layer's sums. */
TEAM void pass_load(const Tile *tile, const Network *network, const double *weights,
                    const Rows *rows, Batch batch) {
    pass_rows(tile, network, rows, batch);
    sweep_forward(tile, network, weights);
}

/* Writes the batch's rows of the row-major `outputs`. */
TEAM void pass_predict(const Tile *tile, const Network *network, Batch batch, double *outputs) {
    OutputStage stage = tile_stage(tile, network);
    FOR_RUNS (r, tile) {
        output_activate(stage, tile->outputs + r);
    }
    FOR_ROWS (r, tile) {
        for (int k = 0; k < stage.count && r < batch.count; k++)
            outputs[(batch.first + r) * stage.count + k] = tile->outputs[k * stage.stride + r];
    }
}

/* Adds this member's rows to its own `sum`. */
TEAM void pass_score(const Tile *tile, const Fit *fit, Score *sum) {
    OutputStage stage = tile_stage(tile, &fit->network);
    Score total = *sum;
    FOR_RUNS (r, tile) {
        Abreast loss, error;
        output_score(fit, stage, tile->outputs + r, tile->residual + r, loss, error);
        add_scores(stage, tile->weight + r, loss, error, &total);
    }
    *sum = total;
}

/* After pass_score at `trial`: sum += J'r there. */
TEAM void pass_descend(const Tile *tile, const Fit *fit, double *sum) {
    OutputStage stage = tile_stage(tile, &fit->network);
    Derivative derivative = derivative_of(stage.activation);
    double *vector = output_deltas(tile, &fit->network);
    if (stage.count > 1)
        team_sync();
    FOR_GRID (k, r, tile, stage.count) {
        int at = k * stage.stride + r;
        vector[at] = output_descent(stage, derivative, tile->weight[r], tile->outputs[at],
                                    tile->residual[at]);
    }
    team_sync();
    sweep_backward(tile, &fit->network, fit->trial);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* r and L, once the last layer's sums have become the outputs, as they have after pass_score. */
TEAM void pass_residuals(const Tile *tile, const Fit *fit, const Rows *rows) {
    OutputStage stage = tile_stage(tile, &fit->network);
    FOR_RUNS (r, tile) {
        Abreast root_weight;
        FOR_ABREAST (i, stage)
            root_weight[i] = rows->weights ? sqrt(tile->weight[r + i]) : tile->weight[r + i];
        output_linearise(stage, root_weight, tile->outputs + r, tile->residual + r, tile->root + r);
    }
}

TEAM void linearise_sums(const Tile *tile, const Fit *fit, const Rows *rows) {
    OutputStage stage = tile_stage(tile, &fit->network);
    FOR_RUNS (r, tile) {
        output_activate(stage, tile->outputs + r);
    }
    pass_residuals(tile, fit, rows);
}

/* pass_load at the fit's weights, and then r and L. */
TEAM void pass_linearise(const Tile *tile, const Fit *fit, const Rows *rows, Batch batch) {
    pass_load(tile, &fit->network, fit->weights, rows, batch);
    linearise_sums(tile, fit, rows);
}

/* The last layer's deltas hold a vector v for each row, written by that row's member. Makes all
 * deltas those of J'v. */
TEAM void pull_back(const Tile *tile, const Fit *fit) {
    OutputStage stage = tile_stage(tile, &fit->network);
    double *vector = output_deltas(tile, &fit->network);
    FOR_RUNS (r, tile) {
        output_pull(stage, tile->outputs + r, tile->root + r, vector + r);
    }
    team_sync();
    sweep_backward(tile, &fit->network, fit->weights);
}

/* Leaves J direction in the last layer's deltas. */
TEAM void push_forward(const Tile *tile, const Fit *fit, const double *direction) {
    OutputStage stage = tile_stage(tile, &fit->network);
    double *vector = output_deltas(tile, &fit->network);
    sweep_tangent(tile, &fit->network, fit->weights, direction);
    FOR_RUNS (r, tile) {
        output_push(stage, tile->outputs + r, tile->root + r, vector + r);
    }
}

/* Makes the vector for pull_back pick output `which`. */
TEAM void pick_output(const Tile *tile, const Fit *fit, int which) {
    double *vector = output_deltas(tile, &fit->network);
    for (int k = 0; k < fit->network.outputs; k++) {
        FOR_ROWS (r, tile) {
            vector[k * tile->stride + r] = k == which;
        }
    }
}

/* Likewise for every `apart`th output from `first`, each with a random sign. */
TEAM void pick_signs(const Tile *tile, const Fit *fit, Batch batch, int first, int apart) {
    double *vector = output_deltas(tile, &fit->network);
    FOR_ROWS (r, tile) {
        uint64_t signs = 0;
        for (int k = 0; k < fit->network.outputs; k++)
            vector[k * tile->stride + r] = 0;
        for (int k = first, n = 0; k < fit->network.outputs; k += apart, n++, signs >>= 1) {
            Random stream = {fit->rules.seed, RANDOM_PROBE, (uint32_t)k};
            if (n % 64 == 0)
                signs = random_bits(stream, (uint64_t)(fit->train.first + batch.first + r));
            vector[k * tile->stride + r] = signs & 1 ? 1 : -1;
        }
    }
}

/* The squares of the deltas of sweep_count sweeps add up to those of all outputs. */
TEAM void pull_sweep(const Tile *tile, const Fit *fit, Batch batch, int sweep) {
    if (fit->network.outputs > MOST_SWEEPS)
        pick_signs(tile, fit, batch, sweep, MOST_SWEEPS);
    else
        pick_output(tile, fit, sweep);
    pull_back(tile, fit);
}

/* sum += J'(random signs). They are the same at every iteration, so that br can settle. */
TEAM void pass_probe(const Tile *tile, const Fit *fit, Batch batch, double *sum) {
    pick_signs(tile, fit, batch, 0, 1);
    pull_back(tile, fit);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* sum += J'r */
TEAM void pass_gradient(const Tile *tile, const Fit *fit, double *sum) {
    double *vector = output_deltas(tile, &fit->network);
    for (int k = 0; k < fit->network.outputs; k++) {
        FOR_ROWS (r, tile) {
            vector[k * tile->stride + r] = tile->residual[k * tile->stride + r];
        }
    }
    pull_back(tile, fit);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* sum += J'J direction */
TEAM void pass_product(const Tile *tile, const Fit *fit, double *sum) {
    push_forward(tile, fit, fit->direction);
    pull_back(tile, fit);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* sum += J' multipliers */
TEAM void pass_dual_step(const Tile *tile, const Fit *fit, Batch batch, double *sum) {
    int outputs = fit->network.outputs;
    double *vector = output_deltas(tile, &fit->network);
    for (int k = 0; k < outputs; k++) {
        FOR_ROWS (r, tile) {
            vector[k * tile->stride + r] =
                r < batch.count ? fit->multipliers[(batch.first + r) * outputs + k] : 0;
        }
    }
    pull_back(tile, fit);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* Writes the batch's part of the fit's `residual` and `weights_tangent`. */
TEAM void pass_dual_sides(const Tile *tile, const Fit *fit, Batch batch) {
    int outputs = fit->network.outputs;
    const double *vector = output_deltas(tile, &fit->network);
    push_forward(tile, fit, fit->weights);
    for (int k = 0; k < outputs; k++) {
        FOR_ROWS (r, tile) {
            if (r < batch.count) {
                int64_t entry = (batch.first + r) * outputs + k;
                fit->residual[entry] = tile->residual[k * tile->stride + r];
                fit->weights_tangent[entry] = vector[k * tile->stride + r];
            }
        }
    }
}

/* Leaves the change of the last layer's sums, from the weights to the trial, in `probed`. */
TEAM void probe_sums(const Tile *tile, const Fit *fit, const Rows *rows, Batch batch) {
    for (int at_trial = 1; at_trial >= 0; at_trial--) {
        pass_load(tile, &fit->network, at_trial ? fit->trial : fit->weights, rows, batch);
        for (int k = 0; k < fit->network.outputs * tile->stride; k += tile->stride) {
            FOR_ROWS (r, tile) {
                double sum = tile->outputs[k + r];
                tile->probed[k + r] = at_trial ? sum : tile->probed[k + r] - sum;
            }
        }
    }
}

/* Loads the batch itself. sum += J'b, or for the dual system writes the batch's part of b. */
TEAM void pass_bend(const Tile *tile, const Fit *fit, const Rows *rows, Batch batch, double *sum) {
    OutputStage stage = tile_stage(tile, &fit->network);
    double *vector = output_deltas(tile, &fit->network);
    probe_sums(tile, fit, rows, batch);
    linearise_sums(tile, fit, rows);
    sweep_tangent(tile, &fit->network, fit->weights, fit->plain_step);
    FOR_ROWS (r, tile) {
        for (int at = r; at < stage.count * stage.stride; at += stage.stride)
            vector[at] = (vector[at] - tile->probed[at] * (1 / BEND_PROBE)) * (1 / BEND_PROBE);
    }
    FOR_RUNS (r, tile) {
        output_push(stage, tile->outputs + r, tile->root + r, vector + r);
    }
    FOR_ROWS (r, tile) {
        for (int k = 0; k < stage.count && r < batch.count && fit->system == SYSTEM_DUAL; k++)
            fit->bend[(batch.first + r) * stage.count + k] = vector[k * stage.stride + r];
    }
    if (fit->system == SYSTEM_DUAL)
        return;
    pull_back(tile, fit);
    sweep_outer(tile, &fit->network, tile->deltas, sum);
}

/* Hands the rows' factors to the back end. Those of padding rows make rows of J that are 0. */
TEAM void pass_factors(const Tile *tile, const Fit *fit, const Factors *factors) {
    const Network *network = &fit->network;
    team_emit(tile, factors, 0, tile->inputs, network->all_inputs);
    for (int k = 0; k < network->outputs; k++) {
        int first = network->all_inputs + k * factor_stride(network);
        pick_output(tile, fit, k);
        pull_back(tile, fit);
        team_emit(tile, factors, first, tile->deltas, network->all_outputs);
        team_emit(tile, factors, first + network->all_outputs, tile->residual + k * tile->stride,
                  1);
        team_sync();
    }
}

/* sum += the diagonal of J'J. Spoils the tile's inputs. */
TEAM void pass_diagonal(const Tile *tile, const Fit *fit, Batch batch, double *sum) {
    const Network *network = &fit->network;
    for (int k = 0; k < sweep_count(network); k++) {
        pull_sweep(tile, fit, batch, k);
        FOR_CELLS (at, tile, network->all_outputs) {
            tile->squares[at] = (k ? tile->squares[at] : 0) + tile->deltas[at] * tile->deltas[at];
        }
        team_sync();
    }
    FOR_CELLS (at, tile, network->all_inputs) {
        tile->inputs[at] *= tile->inputs[at];
    }
    team_sync();
    sweep_outer(tile, network, tile->squares, sum);
}

/* Leaves each row's squared norm in J in `norms`. */
TEAM void measure_rows(const Tile *tile, const Fit *fit, Batch batch) {
    const Network *network = &fit->network;
    FOR_ROWS (r, tile) {
        tile->norms[r] = 0;
    }
    for (int k = 0; k < sweep_count(network); k++) {
        pull_sweep(tile, fit, batch, k);
        for (int l = 0; l < network->depth; l++) {
            const Layer *layer = &network->layer[l];
            team_norms(tile, tile->norms, layer_deltas(tile, layer), layer->outputs,
                       layer_inputs(tile, layer), layer->inputs + 1);
        }
        team_sync();
    }
}

/* A row's weight in the sample, or 0 if it is not drawn. Its chance follows its norm, but a fifth
 * of the draws are uniform, so that a few huge rows cannot starve the sample. */
TEAM double sample_weight(const Fit *fit, int64_t row, double norm, double weight) {
    const FitState *state = fit->state;
    if (!(state->assumed_norms > 0 && norm > 0))
        return 0;
    double chance = fit->sample_size * (0.8 * norm / state->assumed_norms + 0.2 / fit->all_rows);
    Random stream = {fit->rules.seed, RANDOM_SAMPLE, (uint32_t)state->iterations};
    if (chance >= 1)
        return weight;
    return random_uniform(stream, (uint64_t)(fit->train.first + row)) < chance ? weight / chance
                                                                               : 0;
}

/* sum += J'r, and this member's rows' norms are added to its own `norms`. Leaves each row's
 * sample_weight in the tile's `norms`, written by that row's member. */
TEAM void pass_survey(const Tile *tile, const Fit *fit, Batch batch, double *sum, double *norms) {
    measure_rows(tile, fit, batch);
    double total = *norms;
    FOR_ROWS (r, tile) {
        total += tile->norms[r];
        tile->norms[r] = sample_weight(fit, batch.first + r, tile->norms[r], tile->weight[r]);
    }
    *norms = total;
    pass_gradient(tile, fit, sum);
}

/* Loads the batch, and does an operation that sums over the rows at the fit's weights. */
TEAM void pass_summed(const Tile *tile, const Fit *fit, Operation operation, const Rows *rows,
                      Batch batch, double *sum, double *norms) {
    if (operation != OP_BEND)
        pass_linearise(tile, fit, rows, batch);
    if (operation == OP_BEND)
        pass_bend(tile, fit, rows, batch, sum);
    else if (operation == OP_GRADIENT)
        pass_gradient(tile, fit, sum);
    else if (operation == OP_PRODUCT)
        pass_product(tile, fit, sum);
    else if (operation == OP_DIAGONAL)
        pass_diagonal(tile, fit, batch, sum);
    else if (operation == OP_PROBE)
        pass_probe(tile, fit, batch, sum);
    else
        pass_survey(tile, fit, batch, sum, norms);
}

#endif
