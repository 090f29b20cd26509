/* From a patch of sums to the operands of later products. A thread runs this code once, with few
 * warps to hide its latency, so each choice is made for the whole patch and not for each cell. */
#ifndef MARQ_CUDA_DENSE_FINISH_CUH
#define MARQ_CUDA_DENSE_FINISH_CUH

#include "kernels/cuda/dense/patch.cuh"

/* One lane adds to a sum that is the warp's own, so the order is fixed. */
DEVICE void add_over_warp(double *sum, double value) {
    add_if(threadIdx.x % 32 == 0, sum, warp_sum(value, 32));
}

template <marq_activation KIND, typename Real>
DEVICE void activate_as(Activation f, Patch<Real> &patch) {
    f.kind = KIND;
    FOR_PATCH (r)
        FOR_PATCH (c)
            patch.row[r].at[c] = cell_activate(f, patch.row[r].at[c]);
}

template <typename Real> DEVICE void activate_patch(Activation f, Patch<Real> &patch) {
    if (f.kind == MARQ_RELU)
        activate_as<MARQ_RELU>(f, patch);
    else if (f.kind == MARQ_TANH)
        activate_as<MARQ_TANH>(f, patch);
    else if (f.kind == MARQ_LOGISTIC)
        activate_as<MARQ_LOGISTIC>(f, patch);
    else if (f.kind == MARQ_BIPOLAR)
        activate_as<MARQ_BIPOLAR>(f, patch);
}

/* JOB_CELLS. `fetch` asks for all that does not depend on the sums, while they are being made. */
template <typename Cell> struct CellsFinish {
    using Real = RealOf<Cell>;
    Patch<Cell> other;
    Four<Real> weights;
    uint32_t keys[PATCH];

    METHOD void fetch(const Step &step, const Job &job, Corner corner) {
        weights = *(const Four<Real> *)((const Real *)step.slot_weights + corner.row);
        if (job.other.data)
            other = load_patch<Cell>(job.other, corner);
        if (job.formula.drops || job.formula.draws) {
            FOR_PATCH (r)
                keys[r] = draw_key(&step.dealer, &job.stage, step.moment->step, corner.row + r);
        }
    }

    /* The rest of the formula, once the patch is activated. With OPTIONS all that the kind allows
     * are worked out, since one that is not wanted changes nothing. Returns the squares. */
    template <StageKind KIND, bool OPTIONS>
    METHOD Real apply(const Job &job, Corner corner, Patch<Real> &cells, Patch<Real> &drawn) const {
        Formula formula = job.formula;
        formula.kind = KIND;
        formula.activation.kind = MARQ_LINEAR;
        formula.drops = OPTIONS && KIND != STAGE_REBUILD;
        formula.draws = OPTIONS && KIND == STAGE_ACTIVATE;
        formula.compares = formula.draws || KIND == STAGE_REBUILD;
        formula.weighs &= formula.draws;
        Real total = 0;
        FOR_PATCH (c) {
            Real squares = 0;
            FOR_PATCH (r)
                cells.row[r].at[c] = cell_finish(&formula, cells.row[r].at[c],
                                                 unpack(other.row[r]).at[c], weights.at[r], keys[r],
                                                 corner.column + c, &drawn.row[r].at[c], &squares);
            total += corner.column + c < job.columns - 1 ? squares : 0;
        }
        return total;
    }

    /* Sets the extra column and the padding. */
    METHOD void store(const Step &step, const Job &job, Corner corner, Patch<Real> &cells,
                      Patch<Real> &drawn) const {
        int extra = job.columns - 1 - corner.column;
        if (extra < PATCH) {
            FOR_PATCH (r) {
                Real value = cell_extra(&job.formula, weights.at[r]);
                FOR_PATCH (c) {
                    cells.row[r].at[c] = c < extra ? cells.row[r].at[c] : c == extra ? value : 0;
                    drawn.row[r].at[c] = c < extra ? drawn.row[r].at[c] : (Real)(c == extra);
                }
            }
        }
        store_patch<Cell>(step.format, job.out, corner, cells);
    }

    /* For STAGE_GATHER and STAGE_DERIVE, whose one option is dropout. */
    template <StageKind KIND>
    METHOD void finish_as(const Step &step, const Job &job, Corner corner,
                          Patch<Real> cells) const {
        Patch<Real> unused = {};
        if (job.formula.drops)
            apply<KIND, true>(job, corner, cells, unused);
        else
            apply<KIND, false>(job, corner, cells, unused);
        store(step, job, corner, cells, unused);
    }

    METHOD Real finish_activated(const Step &step, const Job &job, Corner corner,
                                 Patch<Real> cells) const {
        const Formula &f = job.formula;
        Patch<Real> drawn = {};
        Real squares = 0;
        activate_patch(f.activation, cells);
        if (f.kind == STAGE_REBUILD)
            squares = apply<STAGE_REBUILD, false>(job, corner, cells, drawn);
        else if (f.drops | f.draws | f.weighs | f.compares)
            squares = apply<STAGE_ACTIVATE, true>(job, corner, cells, drawn);
        store(step, job, corner, cells, drawn);
        if (f.draws)
            store_patch<Cell>(step.format, job.drawn, corner, drawn);
        return squares;
    }

    /* The whole warp calls it. */
    METHOD void finish(const Step &step, const Job &job, Corner corner,
                       const Patch<Real> &sums) const {
        Real squares = 0;
        if (is_inside(job, corner) && job.formula.kind == STAGE_DERIVE)
            finish_as<STAGE_DERIVE>(step, job, corner, sums);
        else if (is_inside(job, corner))
            squares = finish_activated(step, job, corner, sums);
        if (job.formula.compares)
            add_over_warp(&step.scores[blockIdx.x * TILE_WARPS + threadIdx.x / 32].loss, squares);
    }
};

/* The other kinds of job, likewise. */
template <typename Cell> struct LinkFinish {
    using Real = RealOf<Cell>;
    Patch<Real> weights, velocity;

    METHOD void fetch(const Step &, const Job &job, Corner corner) {
        if (job.kind == JOB_SUMS || !is_inside(job, corner))
            return;
        weights = load_unrounded<Real>(job, job.parts[LINK_WEIGHTS], corner);
        velocity = load_unrounded<Real>(job, job.parts[LINK_VELOCITY], corner);
    }

    template <bool ADAM>
    METHOD void update(Stride stride, const Job &job, Corner corner, const Patch<Real> &sums) {
        stride.adam = ADAM;
        Patch<Real> squares = {};
        if (ADAM)
            squares = load_unrounded<Real>(job, job.parts[LINK_SQUARES], corner);
        FOR_PATCH (r)
            FOR_PATCH (c)
                weights.row[r].at[c] = cell_update(&stride, sums.row[r].at[c], weights.row[r].at[c],
                                                   &velocity.row[r].at[c], &squares.row[r].at[c]);
        store_unrounded(job, job.parts[LINK_WEIGHTS], corner, weights);
        store_unrounded(job, job.parts[LINK_VELOCITY], corner, velocity);
        if (ADAM)
            store_unrounded(job, job.parts[LINK_SQUARES], corner, squares);
    }

    METHOD void finish(const Step &step, const Job &job, Corner corner, const Patch<Real> &sums) {
        if (!is_inside(job, corner))
            return;
        if (job.kind == JOB_SUMS)
            return store_unrounded(job, job.sums, corner, sums);
        if (job.kind == JOB_UPDATE && job.adam)
            update<true>(step.moment->stride, job, corner, sums);
        else if (job.kind == JOB_UPDATE)
            update<false>(step.moment->stride, job, corner, sums);
        store_patch<Cell>(step.format, job.out, corner, weights);
    }
};

/* The last of the launch's jobs that begins at or before this block. */
DEVICE const Job &job_of_block(const Launch &launch) {
    int j = 0;
#pragma unroll
    for (int later = 1; later < MOST_JOBS; later++)
        j += (later < launch.count) & (launch.jobs[later].first_block <= (int)blockIdx.x);
    return launch.jobs[j];
}

/* A warp gathers one piece of a batch. The rows are read once an epoch, so they are not cached. */
template <typename Cell> DEVICE void gather_piece(const Gather &gather, unsigned piece) {
    const Job &job = gather.job;
    const Rows &rows = gather.step.dealer.rows;
    unsigned across = (job.columns + WARP_COLUMNS - 1) / (unsigned)WARP_COLUMNS;
    Corner corner =
        lane_corner((int)(piece / across) * WARP_ROWS, (int)(piece % across) * WARP_COLUMNS);
    int width = job.columns - 1;
    Four<int64_t> from = *(const Four<int64_t> *)(gather.step.slot_rows + corner.row);
    Patch<double> raw;
    FOR_PATCH (r) {
        const double *row = rows.inputs + corner.column + from.at[r] * width;
        FOR_PATCH (c)
            raw.row[r].at[c] =
                (from.at[r] >= 0) & (corner.column + c < width) ? load_once(row + c) : 0;
    }
    CellsFinish<Cell> cells = {};
    cells.fetch(gather.step, job, corner);
    if (rows.raw) {
        FOR_PATCH (c) {
            RawColumn column = rows.raw[min(corner.column + c, width - 1)];
            FOR_PATCH (r)
                raw.row[r].at[c] = from.at[r] >= 0 ? scale_raw(column, raw.row[r].at[c]) : 0;
        }
    }
    Patch<RealOf<Cell>> inputs;
    FOR_PATCH (r)
        FOR_PATCH (c)
            inputs.row[r].at[c] = (RealOf<Cell>)raw.row[r].at[c];
    cells.template finish_as<STAGE_GATHER>(gather.step, job, corner, inputs);
}

/* The gather's blocks are the launch's from `first_block` on. */
template <typename Cell> DEVICE void gather_pieces(const Gather &gather, unsigned first_block) {
    unsigned warps = blockDim.x / 32;
#pragma unroll 1
    for (unsigned piece =
             gather.first_piece + (blockIdx.x - first_block) * warps + threadIdx.x / 32;
         piece < gather.end_piece; piece += (gridDim.x - first_block) * warps)
        gather_piece<Cell>(gather, piece);
}

#endif
