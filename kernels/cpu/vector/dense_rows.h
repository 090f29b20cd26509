/* The stages that read the data, for a block's slots. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_ROWS_H

#include "kernels/cpu/vector/dense_product.h"

_Static_assert((int)SIDE <= (int)MOST_SHUFFLED, "a block's rows are shuffled together");

/* As windowed_at, for each slot of the block. Placing a block can take eight walks, so the few of
 * a window are placed once and remembered. */
static void shuffle_by_windows(const Chore *chore, int64_t step, Block block, const uint64_t *keys,
                               int64_t *places) {
    int64_t steps = chore->dealer->epoch_steps, rows = chore->dealer->window_rows;
    int64_t window = step % steps / rows, within = step % steps % rows, stamp = step - within + 1;
    uint64_t window_keys[SIDE] = {0};
    for (int i = 0; i < block.rows; i++) {
        window_keys[i] = window_order(steps, rows, keys[i], window).key;
        places[i] = within;
    }
    shuffle_places(window_order(steps, rows, 0, window), window_keys, block.rows, places);
    for (int i = 0; i < block.rows; i++) {
        PlacedBlock *placed = &chore->placed[((block.top + i) * rows + places[i]) / BLOCK_ROWS];
        if (placed->stamp != stamp)
            *placed =
                (PlacedBlock){windowed_at(steps, rows, keys[i], step % steps) / BLOCK_ROWS, stamp};
        places[i] = placed->block * BLOCK_ROWS + places[i] % BLOCK_ROWS;
    }
}

/* Each slot's place in its stratum. */
static void find_places(const Chore *chore, int64_t step, Block block, int64_t *places) {
    const Dealer *dealer = chore->dealer;
    int64_t epoch = step / dealer->epoch_steps, turn = step % dealer->epoch_steps;
    uint64_t keys[SIDE];
    for (int i = 0; i < block.rows; i++) {
        keys[i] = stratum_order(dealer, epoch, block.top + i).key;
        places[i] = turn;
    }
    if (dealer->window_rows)
        shuffle_by_windows(chore, step, block, keys, places);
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
        find_places(chore, step, block, places);
    for (int slot = block.top; slot < block.top + block.rows; slot++) {
        int64_t row = shuffles ? stratum_row(&dealer, slot, places[slot - block.top])
                               : dealt_row(&dealer, step, slot);
        chore->slots[slot].row = row;
        if (row >= 0 && rows->index)
            __builtin_prefetch(rows->index + row);
    }
    /* A loop of its own lets the misses of the index overlap. */
    for (Slot *slot = chore->slots + block.top; slot < chore->slots + block.top + block.rows;
         slot++) {
        slot->weight = slot->row < 0 ? 0 : rows->weights ? rows->weights[slot->row] : 1;
        if (slot->row < 0)
            continue;
        int64_t row = stored_row(rows, slot->row);
        __builtin_prefetch(rows->inputs + row * network->inputs);
        __builtin_prefetch(rows->inputs + (row + 1) * network->inputs - 1);
        if (rows->targets)
            __builtin_prefetch(rows->targets + row * network->outputs);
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

/* Lays the slot out as loss.h wants it. One with no weight has no targets. */
INLINE void read_outputs(const Chore *chore, OutputStage stage, int slot, double *outputs,
                         double *targets) {
    const Rows *rows = &chore->dealer->rows;
    for (int first = 0; first < stage.count; first += SIDE) {
        const Real *sums = cell_at(&chore->sums, slot, first);
        for (int k = 0; k < smaller(SIDE, stage.count - first); k++)
            outputs[(first + k) * ABREAST] = sums[k];
    }
    if (!(chore->slots[slot].weight > 0)) {
        for (int k = 0; k < stage.count; k++)
            targets[k * ABREAST] = NAN;
        return;
    }
    const double *stored = rows->targets + stored_row(rows, chore->slots[slot].row) * stage.count;
    const RawColumn *raw = rows->raw ? rows->raw + chore->program->fit->network.inputs : NULL;
    for (int k = 0; k < stage.count; k++)
        targets[k * ABREAST] = raw ? scale_raw(raw[k], stored[k]) : stored[k];
}

/* For the slots from `top`. Spoils `outputs`. */
INLINE void write_descent(const Chore *chore, OutputStage stage, int top, const Abreast weights,
                          double *outputs, const double *targets) {
    Derivative derivative = derivative_of(stage.activation);
    int dropped = dropped_bits(chore->program->precision);
    FOR_OFFSETS (k, stage) {
#pragma omp simd
        FOR_ABREAST (i, stage)
            outputs[k + i] = as_operand(
                (Real)output_descent(stage, derivative, weights[i], outputs[k + i], targets[k + i]),
                dropped);
    }
    FOR_ABREAST (i, stage) {
        for (int first = 0; first < stage.count; first += SIDE) {
            Real *to = cell_at(&chore->out, top + i, first);
            for (int k = 0; k < smaller(SIDE, stage.count - first); k++)
                to[k] = (Real)outputs[(first + k) * ABREAST + i];
        }
        *cell_at(&chore->out, top + i, stage.count) = 0;
    }
}

INLINE void judge_slots(const Chore *chore, int top, int count, double *outputs, Score *total) {
    const Fit *fit = chore->program->fit;
    OutputStage stage = output_stage(&fit->network, ABREAST, count);
    double *targets = outputs + (int64_t)stage.count * ABREAST;
    Abreast weights, loss, error;
    FOR_ABREAST (i, stage) {
        weights[i] = chore->slots[top + i].weight;
        read_outputs(chore, stage, top + i, outputs + i, targets + i);
    }
    output_score(fit, stage, outputs, targets, loss, error);
    add_scores(stage, weights, loss, error, total);
    if (chore->out.cells)
        write_descent(chore, stage, top, weights, outputs, targets);
}

static Score judge_rows(const Chore *chore, Block block, double *scratch) {
    Score total = {0, 0};
    for (int top = block.top, end = top + block.rows; top < end; top += ABREAST)
        judge_slots(chore, top, (int)smaller(ABREAST, end - top), scratch, &total);
    return total;
}

#endif
