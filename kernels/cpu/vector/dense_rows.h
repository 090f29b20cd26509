/* The stages that read the data, for a block's slots. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H

#include "kernels/cpu/vector/dense_product.h"

/* The shuffle_at of each slot's stratum. One at a time, that long chain of multiplies and the
 * branch after it take longer than a small network's whole step, so all slots go through it
 * together. */
static void find_places(const Dealer *dealer, int64_t step, Block block, int64_t *places) {
    uint64_t keys[SIDE], walked[SIDE];
    int owners[SIDE];
    for (int i = 0; i < block.rows; i++) {
        keys[i] = stratum_order(dealer, step / dealer->epoch_steps, block.top + i).key;
        walked[i] = (uint64_t)(step % dealer->epoch_steps);
        owners[i] = i;
    }
    Shuffle order = stratum_order(dealer, 0, 0);
    for (int count = block.rows, again = 0; count > 0; count = again, again = 0) {
        for (int i = 0; i < count; i++) {
            order.key = keys[i];
            walked[i] = shuffle_once(&order, walked[i]);
        }
        for (int i = 0; i < count; i++) {
            places[owners[i]] = (int64_t)walked[i];
            keys[again] = keys[i];
            walked[again] = walked[i];
            owners[again] = owners[i];
            again += walked[i] >= (uint64_t)order.count;
        }
    }
}

static void deal_slots(const Chore *chore, int64_t step, Block block) {
    Dealer dealer = *chore->dealer;
    const Rows *rows = &dealer.rows;
    const Network *network = &chore->program->fit->network;
    int64_t places[SIDE];
    if (dealer.strata)
        find_places(&dealer, step, block, places);
    for (int slot = block.top; slot < block.top + block.rows; slot++) {
        int64_t row = dealer.strata ? stratum_row(&dealer, slot, places[slot - block.top])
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
    OutputStage stage = output_stage(&fit->network, 1);
    const double *stored = rows->targets + stored_row(rows, chore->slots[slot].row) * stage.count;
    for (int k = 0; k < stage.count; k++) {
        outputs[k] = *cell_at(&chore->sums, slot, k);
        targets[k] =
            rows->raw ? scale_raw(rows->raw[fit->network.inputs + k], stored[k]) : stored[k];
    }
    return output_score(fit, stage, outputs, targets);
}

static void write_descent(const Chore *chore, int slot, const double *outputs,
                          const double *targets) {
    OutputStage stage = output_stage(&chore->program->fit->network, 1);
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
