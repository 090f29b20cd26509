/* One block of any chore. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DENSE_BLOCKS_H
#define MARQ_KERNELS_CPU_VECTOR_DENSE_BLOCKS_H

#include "kernels/cpu/vector/dense_links.h"
#include "kernels/cpu/vector/dense_rows.h"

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

static void gather_rows(const Chore *chore, int64_t step, Block block) {
    deal_slots(chore, step, block);
    for (int row = 0; row < block.rows; row++)
        read_inputs(chore, block.top + row);
    for (int left = 0; left < chore->columns; left += SIDE)
        finish_block(chore, step, block_in(&chore->out, block_at(chore, block.top, left)));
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
