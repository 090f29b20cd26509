#include "kernels/cuda/layered/products.cuh"

#include "kernels/activation.h"
#include "kernels/cuda/layered/block_product.cuh"

/* A thread finishes so many pairs of cells together, so that their latencies overlap. */
constexpr int TOGETHER = 4;

template <typename Change> DEVICE void change_all(double2 (&cells)[TOGETHER], Change change) {
#pragma unroll
    for (int i = 0; i < TOGETHER; i++)
        cells[i] = change(cells[i], i);
}

template <marq_activation KIND> DEVICE void activate_all(double2 (&cells)[TOGETHER], Activation f) {
    if (f.kind != KIND)
        return;
    f.kind = KIND;
    change_all(cells, [=](double2 z, int) { return double2{activate(f, z.x), activate(f, z.y)}; });
}

DEVICE void finish(const Product &product, double2 (&cells)[TOGETHER], const int (&at)[TOGETHER]) {
    if (product.add)
        change_all(cells, [&](double2 sum, int i) {
            double2 before = *(const double2 *)(product.out + at[i]);
            return double2{before.x + sum.x, before.y + sum.y};
        });
    if (product.finish == FINISH_DERIVE) {
        Derivative d = derivative_of(product.activation);
        change_all(cells, [&](double2 sum, int i) {
            double2 y = *(const double2 *)(product.values + at[i]);
            return double2{sum.x * derivative_at(d, y.x), sum.y * derivative_at(d, y.y)};
        });
    } else if (product.finish == FINISH_ACTIVATE) {
        activate_all<MARQ_TANH>(cells, product.activation);
        activate_all<MARQ_LOGISTIC>(cells, product.activation);
        activate_all<MARQ_BIPOLAR>(cells, product.activation);
        activate_all<MARQ_RELU>(cells, product.activation);
    }
}

/* Blocks that share rows of the result are neighbours, and so meet in the cache. */
template <typename Shape> DEVICE int2 corner(int columns) {
    unsigned across = (columns + Shape::WIDTH - 1) / Shape::WIDTH;
    return int2{(int)(blockIdx.x / across * Shape::HEIGHT),
                (int)(blockIdx.x % across * Shape::WIDTH)};
}

template <typename Shape, bool FORWARD>
static __global__ void __launch_bounds__(PRODUCT_THREADS, 3)
    product_kernel(const __grid_constant__ Product product, int rows, int stride) {
    constexpr int PAIRS = Shape::HEIGHT / 2, APART = PRODUCT_THREADS / PAIRS;
    auto [row, feature] = corner<Shape>(product.outputs);
    int features = min(Shape::WIDTH, product.outputs - feature);
    follow_previous_kernel();
    const double *sums =
        block_product<Shape>(Operand<false, 2>{product.in + row, stride, rows - row},
                             Operand<FORWARD, 1>{product.matrix + feature * product.down,
                                                 FORWARD ? product.down : product.across, features},
                             product.inputs);
    int r = 2 * (int)(threadIdx.x % PAIRS);
#pragma unroll 1
    for (int first = (int)(threadIdx.x / PAIRS); first < features && row + r < rows;
         first += TOGETHER * APART) {
        double2 cells[TOGETHER];
        int at[TOGETHER];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            int j = first + i * APART < features ? first + i * APART : first;
            cells[i] = *(const double2 *)(sums + j * Shape::RESULT_STRIDE + r);
            at[i] = (feature + j) * stride + row + r;
        }
        finish(product, cells, at);
#pragma unroll
        for (int i = 0; i < TOGETHER; i++)
            if (first + i * APART < features)
                *(double2 *)(product.out + at[i]) = cells[i];
    }
}

template <typename Shape>
static __global__ void __launch_bounds__(PRODUCT_THREADS, 3)
    outer_kernel(Outer outer, int rows, int stride) {
    auto [j, i] = corner<Shape>(outer.n);
    int first = (int)share_start(rows / 32, (int)blockIdx.y, outer.parts) * 32;
    int end = (int)share_start(rows / 32, (int)blockIdx.y + 1, outer.parts) * 32;
    int lines = min(Shape::HEIGHT, outer.m - j);
    follow_previous_kernel();
    const double *sums = block_product<Shape>(
        Operand<true, 2>{outer.left + j * stride + first, stride, lines},
        Operand<true, 2>{outer.right + i * stride + first, stride, outer.n - i}, end - first);
    int column = (int)(threadIdx.x % Shape::WIDTH);
    double *to = outer.sum + (int64_t)blockIdx.y * outer.apart + j * outer.n + i + column;
    for (int line = (int)(threadIdx.x / Shape::WIDTH); line < lines;
         line += PRODUCT_THREADS / Shape::WIDTH)
        add_if(i + column < outer.n, to + line * outer.n,
               sums[column * Shape::RESULT_STRIDE + line]);
}

struct Form {
    int height, width;
    size_t bytes;
    void (*product[2])(Product, int rows, int stride); /* backward and forward */
    void (*outer)(Outer, int rows, int stride);
};

template <typename Shape> static constexpr Form form_of() {
    return Form{Shape::HEIGHT,
                Shape::WIDTH,
                Shape::BYTES,
                {product_kernel<Shape, false>, product_kernel<Shape, true>},
                outer_kernel<Shape>};
}

constexpr Form SMALL = form_of<Rectangle<1, 2, 32>>(), MEDIUM = form_of<Rectangle<2, 2, 16>>(),
               LARGE = form_of<Rectangle<2, 4, 16>>();

static int64_t blocks_of(const Form *form, int rows, int columns) {
    return pieces(rows, form->height) * pieces(columns, form->width);
}

/* Large rectangles load less for their arithmetic, but may be too few, or reach far beyond the
 * last column. */
static const Form *quickest(const Gpu *gpu, int rows, int columns, int parts) {
    int64_t large = blocks_of(&LARGE, rows, columns) * parts;
    int64_t medium = blocks_of(&MEDIUM, rows, columns) * parts;
    if (2 * large >= 5L * gpu->processors && 7 * large <= 4 * medium)
        return &LARGE;
    return medium >= gpu->processors && rows > SMALL.height ? &MEDIUM : &SMALL;
}

void load_products(Gpu *gpu) {
    for (const Form *form : {&SMALL, &MEDIUM, &LARGE})
        for (const void *kernel :
             {(void *)form->product[0], (void *)form->product[1], (void *)form->outer})
            check(gpu, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            (int)form->bytes));
}

void launch_product(Gpu *gpu, const Tile *tile, const Product *product) {
    const Form *form = quickest(gpu, tile->rows, product->outputs, 1);
    Grid grid = {blocks_of(form, tile->rows, product->outputs), 1, PRODUCT_THREADS, form->bytes};
    launch(gpu, form->product[product->across == 1], grid, *product, tile->rows, tile->stride);
}

void launch_outer(Gpu *gpu, const Tile *tile, const Outer *outer) {
    const Form *form = quickest(gpu, outer->m, outer->n, outer->parts);
    Grid grid = {blocks_of(form, outer->m, outer->n), outer->parts, PRODUCT_THREADS, form->bytes};
    launch(gpu, form->outer, grid, *outer, tile->rows, tile->stride);
}
