/* From rows, as they are stored, to the features that products take. */
#ifndef MARQ_KERNELS_CPU_VECTOR_TRANSPOSE_H
#define MARQ_KERNELS_CPU_VECTOR_TRANSPOSE_H

#include "kernels/cpu/vector/lanes.h"

#if LANES == 8
#define EACH_LANE(F) F(0), F(1), F(2), F(3), F(4), F(5), F(6), F(7)
#elif LANES == 4
#define EACH_LANE(F) F(0), F(1), F(2), F(3)
#else
#define EACH_LANE(F) F(0), F(1)
#endif
#define UPPER_LANE(lane) ((lane)&step ? b[(lane) ^ step] : a[lane])
#define LOWER_LANE(lane) ((lane)&step ? b[lane] : a[(lane) ^ step])

/* Swaps the corners of squares of 2, then of 4, and so on. */
INLINE void transpose(Vector *square) {
    UNROLLED (int step = 1; step < LANES; step *= 2)
        UNROLLED (int r = 0; r < LANES; r++) {
            if (r & step)
                continue;
            Vector a = square[r], b = square[r + step];
            square[r] = (Vector){EACH_LANE(UPPER_LANE)};
            square[r + step] = (Vector){EACH_LANE(LOWER_LANE)};
        }
}

/* cells[i stride + r] = rows[r][i], for LINE rows, so that whole cache lines are written. */
INLINE void transpose_rows(const double *const *rows, int width, double *cells, int64_t stride) {
    for (int i = 0; width < LANES && i < width; i++)
        UNROLLED (int r = 0; r < LINE; r++)
            cells[i * stride + r] = rows[r][i];
    /* The last square may overlap the one before. */
    for (int next = 0; width >= LANES && next < width; next += LANES) {
        int i = (int)smaller(next, width - LANES);
        UNROLLED (int top = 0; top < LINE; top += LANES) {
            Vector square[LANES];
            UNROLLED (int r = 0; r < LANES; r++)
                square[r] = load(rows[top + r] + i);
            transpose(square);
            UNROLLED (int f = 0; f < LANES; f++)
                store(cells + (i + f) * stride + top, square[f]);
        }
    }
}

#endif
