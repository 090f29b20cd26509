/* A thread block's rectangle of a float64 matrix product. Both operands pass through shared memory,
 * in stages of a few terms of the sums, and the result is left there. */
#ifndef MARQ_CUDA_LAYERED_BLOCK_PRODUCT_CUH
#define MARQ_CUDA_LAYERED_BLOCK_PRODUCT_CUH

#include "kernels/cuda/instructions.cuh"

constexpr int PRODUCT_THREADS = 128, STAGES = 3;
constexpr int PADDING = 4; /* keeps the tensor cores' loads free of bank conflicts */

/* In a stage, whichever way it lies. */
constexpr int operand_size(int lines, int terms) {
    return lines * terms + PADDING * (lines > terms ? lines : terms);
}

/* A rectangle of SIDE x SIDE warps, each with 16 TALL x 8 WIDE sums. A stage has TERMS of their
 * terms. Where one warp covers it, the four share out the terms instead. */
template <int SIDE_, int TALL_, int WIDE_, int TERMS_> struct Rectangle {
    static constexpr int SIDE = SIDE_, TALL = TALL_, WIDE = WIDE_, TERMS = TERMS_;
    static constexpr int SHARES = PRODUCT_THREADS / 32 / (SIDE * SIDE);
    static constexpr int HEIGHT = 16 * SIDE * TALL, WIDTH = 8 * SIDE * WIDE;
    static constexpr int LEFT_SIZE = operand_size(HEIGHT, TERMS);
    static constexpr int STAGE_SIZE = LEFT_SIZE + operand_size(WIDTH, TERMS);
    static constexpr int RESULT_STRIDE = HEIGHT + 2; /* it is stored by columns */
    static constexpr int RESULT_SIZE = WIDTH * RESULT_STRIDE;
    static constexpr size_t BYTES = sizeof(double) * STAGES * STAGE_SIZE;
    static_assert(SHARES * RESULT_SIZE <= STAGES * STAGE_SIZE);
    static_assert(BYTES <= 64 << 10, "the least that a card has");
};

/* An operand has a line, of one number for each term, for each row or column of the result. Either
 * a line's terms or a term's lines are neighbours in memory, in pairs if UNIT is 2. */
template <bool BY_LINES, int UNIT> struct Operand {
    const double *first;
    int stride;
    int lines;

    template <typename Shape, int LINES> static constexpr int RUN = BY_LINES ? Shape::TERMS : LINES;

    /* Starts on the next stage. What is beyond the operand becomes 0. */
    template <typename Shape, int LINES>
    __device__ __forceinline__ void fetch(double *stage, int terms) {
        constexpr int run = RUN<Shape, LINES>, apart = PRODUCT_THREADS * UNIT / run;
        int inner = (int)threadIdx.x * UNIT % run, outer = (int)threadIdx.x * UNIT / run;
        int end = inner >= (BY_LINES ? terms : lines) ? 0 : BY_LINES ? lines : terms;
#pragma unroll
        for (int i = 0; i < LINES * Shape::TERMS / run; i += apart) {
            bool wanted = outer + i < end;
            const double *from = first + (wanted ? (outer + i) * stride + inner : 0);
            double *to = stage + (outer + i) * (run + PADDING) + inner;
            __builtin_assume(__isShared(to));
            if (UNIT == 2)
                start_wide_copy((double2 *)to, (const double2 *)from, wanted);
            else
                start_copy(to, from, wanted);
        }
        first += BY_LINES ? Shape::TERMS : Shape::TERMS * stride;
    }

    /* A lane's two of the eight terms from `term`. */
    template <typename Shape, int LINES>
    DEVICE double2 pair(const double *stage, int line, int term) {
        constexpr int step = RUN<Shape, LINES> + PADDING;
        line += (int)(threadIdx.x % 32 / 4);
        term += (int)(threadIdx.x % 4);
        const double *cell = stage + (BY_LINES ? line * step + term : term * step + line);
        return double2{cell[0], cell[BY_LINES ? 4 : 4 * step]};
    }
};

template <typename Shape, typename Left, typename Right> struct BlockProduct {
    static constexpr int RIGHT = Shape::LEFT_SIZE, STEP = 8 * Shape::SHARES;
    Left left;
    Right right;
    int row, column; /* the warp's first */
    int share;
    double sums[Shape::TALL][Shape::WIDE][4];

    __device__ __forceinline__ void fetch(double *stage, int terms) {
        if (terms > 0) {
            left.template fetch<Shape, Shape::HEIGHT>(stage, terms);
            right.template fetch<Shape, Shape::WIDTH>(stage + RIGHT, terms);
        }
        close_copy_batch();
    }

    template <int WIDE, int TERMS> __device__ __forceinline__ void add(const double *stage) {
#pragma unroll
        for (int first = 0; first < TERMS; first += STEP) {
            int term = first + 8 * share;
            double2 across[WIDE];
#pragma unroll
            for (int j = 0; j < WIDE; j++)
                across[j] =
                    Right::template pair<Shape, Shape::WIDTH>(stage + RIGHT, column + 8 * j, term);
#pragma unroll
            for (int i = 0; i < Shape::TALL; i++) {
                double2 upper =
                    Left::template pair<Shape, Shape::HEIGHT>(stage, row + 16 * i, term);
                double2 lower =
                    Left::template pair<Shape, Shape::HEIGHT>(stage, row + 16 * i + 8, term);
#pragma unroll
                for (int j = 0; j < WIDE; j++)
                    warp_multiply(sums[i][j], upper, lower, across[j]);
            }
        }
    }

    /* A bias makes many products one column or one term longer than a round number. */
    __device__ __forceinline__ void add_stage(const double *stage, int terms) {
        if (row >= left.lines || column >= right.lines)
            return;
        if (column + 8 >= right.lines)
            add<1, Shape::TERMS>(stage);
        else if (terms <= STEP)
            add<Shape::WIDE, STEP>(stage);
        else
            add<Shape::WIDE, Shape::TERMS>(stage);
    }

    __device__ __forceinline__ void store(double *result) const {
        result += share * Shape::RESULT_SIZE +
                  (column + 2 * (threadIdx.x % 4)) * Shape::RESULT_STRIDE + row +
                  threadIdx.x % 32 / 4;
#pragma unroll
        for (int cell = 0; cell < 4 * Shape::TALL * Shape::WIDE; cell++) {
            int i = cell / 4 / Shape::WIDE, j = cell / 4 % Shape::WIDE, c = cell % 4;
            result[(8 * j + c % 2) * Shape::RESULT_STRIDE + 16 * i + c / 2 * 8] = sums[i][j][c];
        }
    }
};

/* The operands begin at the rectangle's first row and column. */
template <typename Shape, typename Left, typename Right>
DEVICE const double *block_product(Left left, Right right, int terms) {
    double *memory = dynamic_shared_memory();
    constexpr int SIDE = Shape::SIDE;
    int warp = (int)(threadIdx.x / 32);
    BlockProduct<Shape, Left, Right> product = {left,
                                                right,
                                                warp % SIDE * 16 * Shape::TALL,
                                                warp / SIDE % SIDE * 8 * Shape::WIDE,
                                                Shape::SHARES > 1 ? warp : 0,
                                                {}};
    product.fetch(memory, terms);
    product.fetch(memory + Shape::STAGE_SIZE, terms - Shape::TERMS);
#pragma unroll 1
    for (int stage = 0; terms > 0; terms -= Shape::TERMS, stage = (stage + 1) % STAGES) {
        finish_older_copies();
        __syncthreads();
        product.fetch(memory + (stage + 2) % STAGES * Shape::STAGE_SIZE, terms - 2 * Shape::TERMS);
        product.add_stage(memory + stage * Shape::STAGE_SIZE, terms);
    }
    __syncthreads();
    product.store(memory);
    __syncthreads();
    if (Shape::SHARES > 1) {
        for (int i = (int)threadIdx.x; i < Shape::RESULT_SIZE; i += PRODUCT_THREADS)
            for (int share = 1; share < Shape::SHARES; share++)
                memory[i] += memory[share * Shape::RESULT_SIZE + i];
        __syncthreads();
    }
    return memory;
}

#endif
