/* Products that sum over rows. Both operands are read as they lie, a vector of rows at a time, so
 * nothing is transposed and no width is padded. */
#ifndef MARQ_KERNELS_CPU_VECTOR_DOTS_H
#define MARQ_KERNELS_CPU_VECTOR_DOTS_H

#include "kernels/cpu/vector/lanes.h"

/* The sums of neighbouring lanes: a's in the even lanes, b's in the odd ones. */
INLINE Vector add_neighbours(Vector a, Vector b) {
#if LANES == 8
    return (Vector){a[0], b[0], a[2], b[2], a[4], b[4], a[6], b[6]} +
           (Vector){a[1], b[1], a[3], b[3], a[5], b[5], a[7], b[7]};
#elif LANES == 4
    return (Vector){a[0], b[0], a[2], b[2]} + (Vector){a[1], b[1], a[3], b[3]};
#else
    return (Vector){a[0], b[0]} + (Vector){a[1], b[1]};
#endif
}

typedef double Quad __attribute__((vector_size(32), aligned(8), may_alias));

/* sum[i] += the total of vectors[i]'s lanes, for i < count. There are four vectors. */
INLINE void add_totals(double *sum, const Vector *vectors, int count) {
    Vector a = add_neighbours(vectors[0], vectors[1]);
    Vector b = add_neighbours(vectors[2], vectors[3]);
#if LANES == 8
    Vector c = (Vector){a[0], a[1], b[0], b[1], a[4], a[5], b[4], b[5]} +
               (Vector){a[2], a[3], b[2], b[3], a[6], a[7], b[6], b[7]};
    Quad totals = (Quad){c[0], c[1], c[2], c[3]} + (Quad){c[4], c[5], c[6], c[7]};
#elif LANES == 4
    Quad totals = (Quad){a[0], a[1], b[0], b[1]} + (Quad){a[2], a[3], b[2], b[3]};
#else
    Quad totals = {a[0], a[1], b[0], b[1]};
#endif
    if (count == 4) {
        *(Quad *)sum += totals;
        return;
    }
    UNROLLED (int i = 0; i < count; i++)
        sum[i] += totals[i];
}

enum { DOT_LEFT = REGISTERS == 32 ? 6 : 3, DOT_RIGHT = 4 };

/* `lefts` features from `j` against `rights` from `i`. Both counts are constants. */
INLINE void dots_patch(const Dots *dots, int j, int i, int lefts, int rights) {
    int64_t stride = dots->stride;
    const double *left = dots->left + j * stride;
    const double *right = dots->right + i * stride;
    double *sum = dots->sum + j * dots->sum_stride + i;
    Vector sums[DOT_LEFT][DOT_RIGHT];
    UNROLLED (int a = 0; a < lefts; a++) {
        __builtin_prefetch(sum + a * dots->sum_stride + rights - 1, 1);
        UNROLLED (int b = 0; b < DOT_RIGHT; b++)
            sums[a][b] = (Vector){0};
    }
    for (int r = 0; r < dots->rows; r += LANES, left += LANES, right += LANES) {
        /* The shorter side changes fastest, because only it fits the spare registers. */
        UNROLLED (int at = 0; at < lefts * rights; at++) {
            int a = lefts > rights ? at / rights : at % lefts;
            int b = lefts > rights ? at % rights : at / lefts;
            sums[a][b] += load(left + a * stride) * load(right + b * stride);
        }
    }
    UNROLLED (int a = 0; a < lefts; a++)
        add_totals(sum + a * dots->sum_stride, sums[a], rights);
}

INLINE void dots_strip(const Dots *dots, int j, int lefts) {
    int i = 0;
    for (; i + DOT_RIGHT <= dots->right_count; i += DOT_RIGHT)
        dots_patch(dots, j, i, lefts, DOT_RIGHT);
    if (dots->right_count - i == 3)
        dots_patch(dots, j, i, lefts, 3);
    else if (dots->right_count - i == 2)
        dots_patch(dots, j, i, lefts, 2);
    else if (dots->right_count - i == 1)
        dots_patch(dots, j, i, lefts, 1);
}

/* So many numbers of the right features stay in the first cache while all the left ones pass. */
enum { CACHED_RIGHTS = 2048 };

static void add_dots(const Dots *shared) {
    Dots dots = *shared;
    int most = DOT_RIGHT * (int)larger(4, CACHED_RIGHTS / DOT_RIGHT / larger(dots.rows, 1));
    for (int rest = dots.right_count; rest > 0; rest -= dots.right_count) {
        dots.right_count = rest < most + DOT_RIGHT ? rest : most;
        int j = 0;
        for (; j + DOT_LEFT <= dots.left_count; j += DOT_LEFT)
            dots_strip(&dots, j, DOT_LEFT);
        for (; j + 2 <= dots.left_count; j += 2)
            dots_strip(&dots, j, 2);
        if (j < dots.left_count)
            dots_strip(&dots, j, 1);
        dots.sum += dots.right_count;
        dots.right += (int64_t)dots.right_count * dots.stride;
    }
}

INLINE void form_pair(const PairRun *run, double *out, Pair pair, int terms) {
    for (int r = 0; r < run->rows; r += 4 * LANES) {
        const double *left = run->from + (int64_t)pair.left * run->stride + r;
        const double *right = run->from + (int64_t)pair.right * run->stride + r;
        Vector sums[4];
        UNROLLED (int v = 0; v < 4; v++)
            sums[v] = load(left + v * LANES) * load(right + v * LANES);
        for (int64_t t = 1, at = run->term_step; t < terms; t++, at += run->term_step)
            UNROLLED (int v = 0; v < 4; v++)
                sums[v] += load(left + at + v * LANES) * load(right + at + v * LANES);
        UNROLLED (int v = 0; v < 4; v++)
            store(out + r + v * LANES, sums[v]);
    }
}

INLINE Pair pair_after(const PairSide *side, Pair pair) {
    int length = side->symmetric ? pair.left - side->left + 1 : side->right_count;
    if (pair.right + 1 < side->right + length)
        return (Pair){pair.left, pair.right + 1};
    return (Pair){pair.left + 1, side->right};
}

static void form_pairs(const PairRun *shared) {
    PairRun run = *shared;
    Pair pair = pair_at(run.side, run.first);
    for (int p = 0; p < run.count; p++, pair = pair_after(run.side, pair)) {
        if (run.terms == 1)
            form_pair(&run, run.out + p * run.stride, pair, 1);
        else
            form_pair(&run, run.out + p * run.stride, pair, run.terms);
    }
}

#endif
