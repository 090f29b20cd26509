/* A thread's 4 x 4 patch of a result, and its way to and from memory. */
#ifndef MARQ_CUDA_DENSE_PATCH_CUH
#define MARQ_CUDA_DENSE_PATCH_CUH

#include <type_traits>

#include "kernels/cuda/dense/job.cuh"
#include "kernels/cuda/team.cuh"

#define FOR_PATCH(i) _Pragma("unroll") for (int i = 0; i < PATCH; i++)
#define METHOD __device__ __forceinline__

/* The type of the sums, for operands of this type. */
template <typename Cell> using RealOf = std::conditional_t<sizeof(Cell) == 8, double, float>;

template <typename Cell> struct alignas(sizeof(Cell) == 2 ? 8 : 16) Four { Cell at[PATCH]; };

template <> struct alignas(8) Four<uint16_t> { unsigned pairs[PATCH / 2]; };

template <typename Cell> struct Patch { Four<Cell> row[PATCH]; };

/* Where a patch begins. */
struct Corner {
    int row, column;
};

DEVICE Corner lane_corner(int row, int column) {
    int lane = (int)(threadIdx.x % 32);
    return Corner{row + lane / 8 * PATCH, column + lane % 8 * PATCH};
}

DEVICE Corner corner_in_tile(int tile_row, int tile_column) {
    int warp = (int)(threadIdx.x / 32);
    return lane_corner(SIDE * tile_row + warp / 2 * WARP_ROWS,
                       SIDE * tile_column + warp % 2 * WARP_COLUMNS);
}

DEVICE bool is_inside(const Job &job, Corner corner) {
    return corner.row < job.rows && corner.column < job.columns;
}

/* A matrix has fewer than 2^32 pieces. */
template <typename Cell> DEVICE Four<Cell> &four_at(const Matrix &matrix, int row, int column) {
    unsigned offset = column * (unsigned)sizeof(Cell);
    unsigned piece = offset / LINE_BYTES * matrix.line_step + row * matrix.row_step +
                     (offset % LINE_BYTES / 16 ^ (row & matrix.swizzle));
    char *cells = matrix.data + offset % 16 + 16 * (uint64_t)piece;
    __builtin_assume(__isGlobal(cells));
    return *(Four<Cell> *)cells;
}

template <typename Cell> DEVICE Patch<Cell> load_patch(const Matrix &matrix, Corner corner) {
    Patch<Cell> patch;
    FOR_PATCH (r)
        patch.row[r] = four_at<Cell>(matrix, corner.row + r, corner.column);
    return patch;
}

/* Unpacking is apart from loading, so that a load can stay in flight. */
template <typename Real> DEVICE Four<Real> unpack(Four<Real> four) {
    return four;
}

DEVICE Four<float> unpack(Four<uint16_t> four) {
    return Four<float>{
        {__uint_as_float(four.pairs[0] << 16), __uint_as_float(four.pairs[0] & 0xffff0000),
         __uint_as_float(four.pairs[1] << 16), __uint_as_float(four.pairs[1] & 0xffff0000)}};
}

DEVICE double rounded(Format, double value) {
    return value;
}

DEVICE float rounded(Format format, float value) {
    return round_operand(value, format.dropped);
}

DEVICE unsigned upper_halves(float first, float second) {
    return __byte_perm(__float_as_uint(first), __float_as_uint(second), 0x7632);
}

template <typename Cell, typename Real> DEVICE Four<Cell> pack(Real a, Real b, Real c, Real d) {
    if constexpr (sizeof(Cell) == 2)
        return Four<Cell>{{upper_halves(a, b), upper_halves(c, d)}};
    else
        return Four<Cell>{{a, b, c, d}};
}

template <typename Cell, typename Real>
DEVICE void store_patch(Format format, const Operand &operand, Corner corner,
                        const Patch<Real> &patch) {
    Real v[PATCH][PATCH];
    FOR_PATCH (r)
        FOR_PATCH (c)
            v[r][c] = rounded(format, patch.row[r].at[c]);
    if (operand.along.data) {
        FOR_PATCH (r)
            four_at<Cell>(operand.along, corner.row + r, corner.column) =
                pack<Cell>(v[r][0], v[r][1], v[r][2], v[r][3]);
    }
    if (sizeof(Real) == sizeof(float) && operand.across.data) {
        FOR_PATCH (c)
            four_at<Cell>(operand.across, corner.column + c, corner.row) =
                pack<Cell>(v[0][c], v[1][c], v[2][c], v[3][c]);
    }
}

/* Row r of the patch in one of a job's unrounded arrays. */
template <typename Real>
DEVICE Four<Real> &unrounded(const Job &job, void *array, Corner corner, int r) {
    __builtin_assume(__isGlobal(array));
    return ((Four<Real> *)array)[(unsigned)(corner.row + r) * (job.stride / (unsigned)PATCH) +
                                 corner.column / (unsigned)PATCH];
}

template <typename Real>
DEVICE Patch<Real> load_unrounded(const Job &job, void *array, Corner corner) {
    Patch<Real> patch;
    FOR_PATCH (r)
        patch.row[r] = unrounded<Real>(job, array, corner, r);
    return patch;
}

template <typename Real>
DEVICE void store_unrounded(const Job &job, void *array, Corner corner, const Patch<Real> &patch) {
    FOR_PATCH (r)
        unrounded<Real>(job, array, corner, r) = patch.row[r];
}

#endif
