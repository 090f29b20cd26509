/* One block of any chore. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_BLOCKS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_BLOCKS_H

#include "kernels/cpu/vector/dense_links.h"

INLINE void activate_cells(Activation f, marq_activation kind, Real *cells, int count) {
    f.kind = kind;
#pragma omp simd
    for (int i = 0; i < count; i++)
        cells[i] = cell_activate(f, cells[i]);
}

/* The block's rows have no gaps between them. */
static void activate_block(Activation f, Block block) {
    int count = block.rows * block.columns;
    if (f.kind == MARQ_TANH)
        activate_cells(f, MARQ_TANH, block.cells, count);
    else if (f.kind == MARQ_LOGISTIC)
        activate_cells(f, MARQ_LOGISTIC, block.cells, count);
    else if (f.kind == MARQ_BIPOLAR)
        activate_cells(f, MARQ_BIPOLAR, block.cells, count);
    else if (f.kind == MARQ_RELU)
        activate_cells(f, MARQ_RELU, block.cells, count);
}

typedef struct {
    Real out, drawn, square;
} Cell;

INLINE Cell finish_cell(const Formula *f, Real z, Real other, Real weight, uint32_t key, int column,
                        int width) {
    Cell cell = {0, 0, 0};
    cell.out = cell_finish(f, z, other, weight, key, column, &cell.drawn, &cell.square);
    Real extra = column == width;
    cell.out = column < width ? cell.out : extra * cell_extra(f, weight);
    cell.drawn = column < width ? cell.drawn : extra;
    cell.square = column < width ? cell.square : 0;
    return cell;
}

/* Returns the sum of the squares. What the stage lacks, z stands in for. */
INLINE double finish_cells(const Chore *chore, int64_t step, Block z, Formula f) {
    Block out = chore->out.cells ? block_in(&chore->out, z) : z;
    Block other = chore->other.cells ? block_in(&chore->other, z) : z;
    Block drawn = chore->drawn.cells ? block_in(&chore->drawn, z) : z;
    int dropped = dropped_bits(chore->program->precision);
    int width = chore->columns - 1;
    Real squares[STRIP] = {0};
    for (int row = 0; row < z.rows; row++) {
        Real weight = (Real)chore->slots[z.top + row].weight;
        uint32_t key =
            f.drops || f.draws ? draw_key(chore->dealer, chore->stage, step, z.top + row) : 0;
        for (int first = 0; first < z.columns; first += STRIP) {
#pragma omp simd
            for (int lane = 0; lane < STRIP; lane++) {
                int64_t c = (int64_t)first + lane;
                Cell cell =
                    finish_cell(&f, z.cells[row * z.pitch + c], other.cells[row * other.pitch + c],
                                weight, key, z.left + first + lane, width);
                out.cells[row * out.pitch + c] = as_operand(cell.out, dropped);
                if (f.draws)
                    drawn.cells[row * drawn.pitch + c] = cell.drawn;
                if (f.compares)
                    squares[lane] += cell.square;
            }
        }
    }
    double sum = 0;
    for (int lane = 0; lane < STRIP && f.compares; lane++)
        sum += squares[lane];
    return sum;
}

INLINE Formula plain_formula(Formula f, StageKind kind, bool drops) {
    f.kind = kind;
    f.drops = drops;
    f.draws = f.weighs = f.compares = false;
    return f;
}

/* Pretraining's formulas share one loop, which always draws and compares. */
static double finish_fully(const Chore *chore, int64_t step, Block z, Formula f) {
    bool compares = f.compares;
    f.activation.kind = MARQ_LINEAR;
    f.draws = f.compares = true;
    double squares = 0;
    if (f.kind == STAGE_REBUILD) {
        f.draws = f.drops = false;
        squares = finish_cells(chore, step, z, f);
    } else if (f.weighs) {
        f.kind = STAGE_ACTIVATE;
        f.drops = false;
        squares = finish_cells(chore, step, z, f);
    } else {
        f.kind = STAGE_ACTIVATE;
        f.drops = true;
        squares = finish_cells(chore, step, z, f);
    }
    return compares ? squares : 0;
}

/* Constant flags for each call take the choices out of the loops. The activation has a loop of its
 * own, or their combinations would be too many. A gather's formula is a linear activation's. */
static double finish_block(const Chore *chore, int64_t step, Block z) {
    Formula f = formula_of(chore->stage);
    if (f.kind == STAGE_DERIVE)
        return f.drops ? finish_cells(chore, step, z, plain_formula(f, STAGE_DERIVE, true))
                       : finish_cells(chore, step, z, plain_formula(f, STAGE_DERIVE, false));
    if (f.kind != STAGE_GATHER)
        activate_block(f.activation, z);
    if (f.draws || f.weighs || f.compares)
        return finish_fully(chore, step, z, f);
    f.activation.kind = MARQ_LINEAR;
    return f.drops ? finish_cells(chore, step, z, plain_formula(f, STAGE_ACTIVATE, true))
                   : finish_cells(chore, step, z, plain_formula(f, STAGE_ACTIVATE, false));
}

static void deal_slots(const Chore *chore, int64_t step, Block block) {
    const Rows *rows = &chore->dealer->rows;
    const Network *network = &chore->program->fit->network;
    for (int slot = block.top; slot < block.top + block.rows; slot++) {
        int64_t row = dealt_row(chore->dealer, step, slot);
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

INLINE Block block_at(const Chore *chore, int top, int left) {
    int columns = (int)round_up(smaller(SIDE, chore->columns - left), STRIP);
    return (Block){top, left, (int)smaller(SIDE, chore->rows - top), columns, NULL, columns};
}

static void gather_rows(const Chore *chore, int64_t step, Block block) {
    deal_slots(chore, step, block);
    for (int row = 0; row < block.rows; row++)
        read_inputs(chore, block.top + row);
    for (int left = 0; left < chore->columns; left += SIDE)
        finish_block(chore, step, block_in(&chore->out, block_at(chore, block.top, left)));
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

static Score do_block(const Chore *chore, const Moment *moment, int top, int left,
                      double *scratch) {
    _Alignas(64) Real cells[SIDE * SIDE];
    Block block = block_at(chore, top, left);
    block.cells = cells;
    if (chore->sums.cells)
        block = block_in(&chore->sums, block);
    if (chore->term_count)
        sum_block(chore, block);
    if (chore->kind == CHORE_LOSS)
        return judge_rows(chore, block, scratch);
    if (chore->kind == CHORE_FINISH)
        return (Score){finish_block(chore, moment->step, block), 0};
    if (chore->kind == CHORE_GATHER)
        gather_rows(chore, moment->step, block);
    if (chore->kind == CHORE_UPDATE)
        update_block(chore->link, &moment->stride, block);
    if (chore->kind == CHORE_UPDATE || chore->kind == CHORE_COPY)
        copy_block(chore->link, block, dropped_bits(chore->program->precision));
    return (Score){0, 0};
}

#endif
