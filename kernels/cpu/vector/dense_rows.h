/* The stages that read the data, for a block's slots. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H

#include "kernels/cpu/vector/dense_product.h"

_Static_assert((int)SIDE <= (int)MOST_SHUFFLED, "a block's rows are shuffled together");

/* As windowed_at, for places that are all the same at first. */
static void shuffle_by_windows(const Dealer *dealer, const uint64_t *keys, int all,
                               int64_t *places) {
    int64_t steps = dealer->epoch_steps, rows = dealer->window_rows, blocks[SIDE];
    int64_t window = places[0] / rows, within = places[0] % rows;
    uint64_t window_keys[SIDE] = {0};
    for (int i = 0; i < all; i++) {
        window_keys[i] = window_order(steps, rows, keys[i], window).key;
        places[i] = within;
    }
    shuffle_places(window_order(steps, rows, 0, window), window_keys, all, places);
    for (int i = 0; i < all; i++)
        blocks[i] = (window * rows + places[i]) / BLOCK_ROWS;
    shuffle_places(block_order(steps, 0), keys, all, blocks);
    for (int i = 0; i < all; i++)
        places[i] = blocks[i] * BLOCK_ROWS + places[i] % BLOCK_ROWS;
}

/* Each slot's place in its stratum. */
static void find_places(const Dealer *dealer, int64_t step, Block block, int64_t *places) {
    uint64_t keys[SIDE];
    for (int i = 0; i < block.rows; i++) {
        keys[i] = stratum_order(dealer, step / dealer->epoch_steps, block.top + i).key;
        places[i] = step % dealer->epoch_steps;
    }
    if (dealer->window_rows)
        shuffle_by_windows(dealer, keys, block.rows, places);
    else
        shuffle_places(stratum_order(dealer, 0, 0), keys, block.rows, places);
}

static void deal_slots(const Chore *chore, int64_t step, Block block) {
    Dealer dealer = *chore->dealer;
    const Rows *rows = &dealer.rows;
    const Network *network = &chore->program->fit->network;
    int64_t places[SIDE] = {0};
    bool shuffles = dealer.strata && !dealer.ring_steps;
    if (shuffles)
        find_places(&dealer, step, block, places);
    for (int slot = block.top; slot < block.top + block.rows; slot++) {
        int64_t row = shuffles ? stratum_row(&dealer, slot, places[slot - block.top])
                               : dealt_row(&dealer, step, slot);
        chore->slots[slot] = (Slot){row, row < 0 ? 0 : rows->weights ? rows->weights[row] : 1};
        if (row < 0)
            continue;
        __builtin_prefetch(rows->inputs + stored_row(rows, row) * network->inputs);
        if (rows->targets)
            __builtin_prefetch(rows->targets + stored_row(rows, row) * network->outputs);
    }
}

static void read_inputs(const Chore *chore, int slot) {
    const Rows *rows = &chore->dealer->rows;
    int64_t row = chore->slots[slot].row;
    int width = chore->columns - 1;
    for (int first = 0; first < width; first += SIDE) {
        Real *to = cell_at(&chore->out, slot, first);
        int count = (int)smaller(SIDE, width - first);
        if (row < 0) {
            memset(to, 0, count * sizeof *to);
            continue;
        }
        const double *from = rows->inputs + stored_row(rows, row) * width + first;
        for (int i = 0; i < count; i++)
            to[i] = (Real)(rows->raw ? scale_raw(rows->raw[first + i], from[i]) : from[i]);
    }
}

/* The row's score before its weight. Leaves its outputs and targets. */
static Score judge_row(const Chore *chore, int slot, double *outputs, double *targets) {
    const Fit *fit = chore->program->fit;
    const Rows *rows = &chore->dealer->rows;
    OutputStage stage = output_stage(&fit->network, 1, 1);
    const double *stored = rows->targets + stored_row(rows, chore->slots[slot].row) * stage.count;
    for (int k = 0; k < stage.count; k++) {
        outputs[k] = *cell_at(&chore->sums, slot, k);
        targets[k] =
            rows->raw ? scale_raw(rows->raw[fit->network.inputs + k], stored[k]) : stored[k];
    }
    Score score;
    output_score(fit, stage, outputs, targets, &score.loss, &score.error);
    return score;
}

static void write_descent(const Chore *chore, int slot, const double *outputs,
                          const double *targets) {
    OutputStage stage = output_stage(&chore->program->fit->network, 1, 1);
    Derivative derivative = derivative_of(stage.activation);
    double weight = chore->slots[slot].weight;
    int dropped = dropped_bits(chore->program->precision);
    for (int k = 0; k < stage.count; k++)
        *cell_at(&chore->out, slot, k) = as_operand(
            (Real)output_descent(stage, derivative, weight, outputs[k], targets[k]), dropped);
    *cell_at(&chore->out, slot, stage.count) = 0;
}

static Score judge_rows(const Chore *chore, Block block, double *scratch) {
    double *targets = scratch + chore->program->fit->network.outputs;
    Score total = {0, 0};
    for (int slot = block.top; slot < block.top + block.rows; slot++) {
        double weight = chore->slots[slot].weight;
        Score score = weight > 0 ? judge_row(chore, slot, scratch, targets) : (Score){0, 0};
        total.loss += weight * score.loss;
        total.error += weight * score.error;
        if (chore->out.cells)
            write_descent(chore, slot, scratch, targets);
    }
    return total;
}

#endif
