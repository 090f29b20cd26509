/* The output layer. It is usually far narrower than a tile, and softmax needs whole rows, so a
 * block takes four slots through the product, the loss and the way back without the tensor cores.
 * Its threads multiply, but for a last warp for each slot, which judges that slot. */
#include "kernels/cuda/dense/finish.cuh"

constexpr int MOST_WARPS = 8;
constexpr int OUTPUTS_AT_ONCE = 32 / PATCH;
constexpr int STATIC_SHARED = 5 << 10;      /* bytes */
constexpr int MOST_STAGED_BYTES = 43 << 10; /* with the outputs; more would crowd out a product */

DEVICE int multipliers() {
    return (int)blockDim.x - 32 * PATCH;
}

/* The two kinds of warp reach it at different places. */
DEVICE void sync_block() {
    asm volatile("barrier.sync 0;" ::: "memory");
}

/* One output, for the block's slots. */
template <typename Real> struct Output {
    Four<Real> sums, values, deltas;
    Four<double> targets;
};

/* The link's rows, from shared memory if they fit there. */
template <typename Cell> struct LinkRows {
    const Head &head;
    Four<Cell> *staged;

    /* An odd stride keeps the lanes in different banks. */
    METHOD int place(int k, int column) const {
        return column / PATCH * (head.stage.count | 1) + k;
    }

    /* The last update was at least two kernels ago, so this need not wait for the one before. */
    METHOD void stage() const {
        for (int column = PATCH * (int)threadIdx.x; column < head.inputs;
             column += PATCH * (int)blockDim.x) {
#pragma unroll 5
            for (int k = 0; k < head.stage.count; k++)
                staged[place(k, column)] = four_at<Cell>(head.link, k, column);
        }
        __syncthreads();
    }

    METHOD Four<Cell> at(int k, int column) const {
        return head.staged_bytes ? staged[place(k, column)] : four_at<Cell>(head.link, k, column);
    }
};

/* Lane i gets the warp's total of values[i]. Each round halves what a lane holds. */
template <typename Real> DEVICE Real transposed_sum(Real (&values)[32]) {
#pragma unroll
    for (int half = 16; half > 0; half /= 2) {
        bool upper = threadIdx.x & half;
#pragma unroll
        for (int i = 0; i < 16; i++)
            if (i < half)
                values[i] = (upper ? values[i + half] : values[i]) +
                            __shfl_xor_sync(WHOLE_WARP, upper ? values[i] : values[i + half], half);
    }
    return values[0];
}

/* The warp's part in the sums for the outputs from `first`. */
template <typename Cell> DEVICE RealOf<Cell> multiply_some(LinkRows<Cell> link, int first) {
    const Head &head = link.head;
    RealOf<Cell> sums[32] = {};
#pragma unroll 1
    for (int column = PATCH * (int)threadIdx.x; column < head.inputs;
         column += PATCH * multipliers()) {
        Patch<Cell> in = load_patch<Cell>(head.in, Corner{PATCH * (int)blockIdx.x, column});
#pragma unroll
        for (int k = 0; k < OUTPUTS_AT_ONCE; k++) {
            auto weights = unpack(link.at(min(first + k, head.stage.count - 1), column));
            FOR_PATCH (r)
                FOR_PATCH (c)
                    sums[PATCH * k + r] += unpack(in.row[r]).at[c] * weights.at[c];
        }
    }
    return transposed_sum(sums);
}

template <typename Cell, typename Real>
DEVICE void multiply_slots(LinkRows<Cell> link, Output<Real> *outputs) {
    const Head &head = link.head;
    __shared__ Real partial[2][MOST_WARPS][32];
#pragma unroll 1
    for (int round = 0; round * OUTPUTS_AT_ONCE < head.stage.count; round++) {
        int first = round * OUTPUTS_AT_ONCE;
        partial[round % 2][threadIdx.x / 32][threadIdx.x % 32] = multiply_some(link, first);
        sync_threads_among(multipliers());
        if (threadIdx.x < 32 && first + threadIdx.x / PATCH < head.stage.count) {
            Real sum = 0;
#pragma unroll
            for (int warp = 0; warp < MOST_WARPS; warp++)
                sum += 32 * warp < multipliers() ? partial[round % 2][warp][threadIdx.x] : 0;
            outputs[first + threadIdx.x / PATCH].sums.at[threadIdx.x % PATCH] = sum;
        }
    }
}

template <typename Real> DEVICE void take_sums(const Head &head, Output<Real> *outputs) {
    int64_t stride = padded(head.stage.count + 1);
    const Real *sums = (const Real *)head.sums + PATCH * stride * blockIdx.x;
    for (int k = (int)threadIdx.x; k < head.stage.count; k += multipliers())
        FOR_PATCH (r)
            outputs[k].sums.at[r] = sums[r * stride + k];
}

template <typename Real, typename Join> DEVICE Real over_warp(Real value, Join join) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        value = join(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
    return value;
}

#define FOR_OUTPUTS(k)                                                                             \
    _Pragma("unroll 1") for (int k = (int)(threadIdx.x % 32); k < head.stage.count; k += 32)

/* loss.h's output stage, for a warp that shares a row's outputs among its lanes. */
template <typename Real> struct Judge {
    const Head &head;
    Output<Real> *outputs;
    int r;
    Real weight;
    Real top, total; /* softmax's greatest sum, and its denominator */

    METHOD bool is_softmax() const {
        return head.stage.activation.kind == MARQ_SOFTMAX;
    }

    METHOD void fetch_targets(int64_t row) const {
        const Rows &rows = head.step.dealer.rows;
        FOR_OUTPUTS (k) {
            prefetch(head.spread + k);
            double target = row < 0 ? 0 : rows.targets[row * head.stage.count + k];
            outputs[k].targets.at[r] =
                rows.raw ? scale_raw(rows.raw[head.first_target + k], target) : target;
        }
    }

    template <typename Read> METHOD auto greatest(Read read) const {
        decltype(read(0)) best = -INFINITY;
        FOR_OUTPUTS (k)
            best = fmax(best, read(k));
        return over_warp(best, [](auto a, auto b) { return fmax(a, b); });
    }

    /* The first of equals. */
    template <typename Read> METHOD int greatest_output(Read read) const {
        auto best = greatest(read);
        int at = INT32_MAX;
        FOR_OUTPUTS (k)
            at = read(k) == best ? min(at, k) : at;
        return over_warp(at, [](int a, int b) { return min(a, b); });
    }

    METHOD void descend() {
        if (is_softmax()) {
            top = greatest([&](int k) { return outputs[k].sums.at[r]; });
            FOR_OUTPUTS (k)
                total += outputs[k].values.at[r] = exp(outputs[k].sums.at[r] - top);
            total = over_warp(total, [](Real a, Real b) { return a + b; });
        }
        FOR_OUTPUTS (k) {
            Output<Real> &output = outputs[k];
            Real value = is_softmax() ? output.values.at[r] / total
                                      : cell_activate(head.stage.activation, output.sums.at[r]);
            output.values.at[r] = value;
            output.deltas.at[r] =
                rounded(head.step.format, (Real)output_descent(head.stage, head.derivative, weight,
                                                               value, output.targets.at[r]));
        }
    }

    /* The lane's part. */
    METHOD Score score() const {
        Fit fit;
        fit.rules.measure = head.measure;
        fit.centre = head.centre;
        fit.spread = head.spread;
        Score score = {0, 0};
        FOR_OUTPUTS (k) {
            Real sum = outputs[k].sums.at[r];
            double target = outputs[k].targets.at[r];
            double value = outputs[k].values.at[r];
            score_output(&fit, head.stage, k, &value, &target, &score.loss, &score.error);
            if (is_softmax())
                score.loss += isnan(target) ? 0 : 2 * target * (top - sum + log(total));
            else if (head.stage.loss == MARQ_CROSS_ENTROPY)
                score.loss += 2 * logistic_entropy(head.stage.activation.slope * sum, target);
        }
        if (head.measure == MARQ_MISCLASSIFIED)
            score.error = is_wrong(&fit) && threadIdx.x % 32 == 0;
        return score;
    }

    METHOD bool is_wrong(const Fit *fit) const {
        double value = outputs->values.at[r];
        double target = outputs->targets.at[r];
        OutputStage single = head.stage;
        single.count = 1;
        if (head.stage.count == 1 || isnan(target)) {
            double wrong = 0;
            find_misclassified(fit, single, &value, &target, &wrong);
            return wrong > 0;
        }
        return greatest_output([&](int k) { return outputs[k].values.at[r]; }) !=
               greatest_output([&](int k) { return (float)outputs[k].targets.at[r]; });
    }
};

template <typename Cell, typename Real>
DEVICE void judge_slot(const Head &head, Output<Real> *outputs) {
    int r = ((int)threadIdx.x - multipliers()) / 32;
    int slot = PATCH * (int)blockIdx.x + r;
    Judge<Real> judge = {head, outputs, r, ((const Real *)head.step.slot_weights)[slot], 0, 0};
    judge.fetch_targets(head.step.slot_rows[slot]);
    sync_block();
    judge.descend();
    sync_block();
    if (!(judge.weight > 0))
        return;
    Score score = judge.score();
    add_over_warp(&head.step.scores[slot].loss, judge.weight * score.loss);
    add_over_warp(&head.step.scores[slot].error, judge.weight * score.error);
}

/* The last threads do it, since they are the likeliest to have nothing to derive. */
template <typename Cell, typename Real>
DEVICE void store_deltas(const Head &head, const Output<Real> *outputs) {
#pragma unroll 1
    for (int k = PATCH * (multipliers() - 1 - (int)threadIdx.x); k < head.stage.count;
         k += PATCH * multipliers()) {
        Patch<Real> patch;
        FOR_PATCH (c) {
            Four<Real> slots = k + c < head.stage.count ? outputs[k + c].deltas : Four<Real>{};
            FOR_PATCH (r)
                patch.row[r].at[c] = slots.at[r];
        }
        store_patch<Cell>(head.step.format, head.deltas, Corner{PATCH * (int)blockIdx.x, k}, patch);
    }
}

template <typename Cell, typename Real>
DEVICE void derive_slots(LinkRows<Cell> link, const Output<Real> *outputs) {
    const Head &head = link.head;
#pragma unroll 1
    for (int column = PATCH * (int)threadIdx.x; column < head.inputs;
         column += PATCH * multipliers()) {
        Corner corner = {PATCH * (int)blockIdx.x, column};
        CellsFinish<Cell> cells = {};
        cells.fetch(head.step, head.derive, corner);
        Patch<Real> sums = {};
#pragma unroll 2
        for (int k = 0; k < head.stage.count; k++) {
            Four<Real> weights = unpack(link.at(k, column));
            Four<Real> slots = outputs[k].deltas;
            FOR_PATCH (r)
                FOR_PATCH (c)
                    sums.row[r].at[c] += slots.at[r] * weights.at[c];
        }
        cells.template finish_as<STAGE_DERIVE>(head.step, head.derive, corner, sums);
    }
}

/* The bound leaves registers for a block of the product before, so that this starts beside it. */
template <typename Cell>
static __global__ void
__launch_bounds__(32 * (MOST_WARPS + PATCH + (sizeof(Cell) == 8 ? 0 : TILE_WARPS)))
    head_kernel(const __grid_constant__ Head head) {
    using Own = Output<RealOf<Cell>>;
    LinkRows<Cell> link = {head, (Four<Cell> *)dynamic_shared_memory()};
    Own *shared = (Own *)((char *)link.staged + head.staged_bytes);
    Own *outputs =
        head.scratch ? (Own *)head.scratch + (int64_t)blockIdx.x * head.stage.count : shared;
    if (head.staged_bytes)
        link.stage();
    follow_previous_kernel();
    if (__shfl_sync(WHOLE_WARP, (int)threadIdx.x, 0) >= multipliers())
        return judge_slot<Cell>(head, outputs);
    if (head.sums)
        take_sums(head, outputs);
    else
        multiply_slots(link, shared);
    sync_block();
    sync_block();
    if (head.derives)
        derive_slots(link, shared);
    store_deltas<Cell>(head, outputs);
}

static auto kernel_for(Format format) {
    return with_cell(format.bytes, [](auto cell) { return &head_kernel<decltype(cell)>; });
}

void load_loss(Gpu *gpu, Format format) {
    check(gpu, cudaFuncSetAttribute(kernel_for(format), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    (int)gpu->block_shared - STATIC_SHARED));
}

int64_t head_scratch(const Gpu *gpu, int outputs, int slots) {
    size_t bytes = sizeof(Output<double>) * outputs;
    return bytes + STATIC_SHARED > gpu->block_shared
               ? pieces(slots, PATCH) * (int64_t)(bytes / sizeof(double))
               : 0;
}

void run_head(Gpu *gpu, Head *head) {
    int warps =
        (int)smaller(MOST_WARPS, pieces(head->sums ? head->stage.count : head->inputs, 32 * PATCH));
    size_t shared = head->scratch ? 0 : sizeof(Output<double>) * head->stage.count;
    size_t link = 16 * pieces((head->stage.count | 1) * pieces(head->inputs, PATCH) * PATCH *
                                  head->step.format.bytes,
                              16);
    head->staged_bytes = !head->sums && shared + link <= MOST_STAGED_BYTES ? (int)link : 0;
    launch(gpu, kernel_for(head->step.format),
           Grid{pieces(head->step.dealer.slots, PATCH), 1, 32 * (warps + PATCH),
                shared + head->staged_bytes},
           *head);
}
