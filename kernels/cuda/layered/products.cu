#include "kernels/cuda/layered/products.cuh"

#include "kernels/activation.h"
#include "kernels/cuda/layered/block_product.cuh"

/* A thread finishes so many pairs of cells together, so that their latencies overlap. */
constexpr int AT_ONCE = 4;

template <typename Change> DEVICE void change_all(double2 (&cells)[AT_ONCE], Change change) {
#pragma unroll
    for (int i = 0; i < AT_ONCE; i++)
        cells[i] = change(cells[i], i);
}

template <marq_activation KIND> DEVICE void activate_all(double2 (&cells)[AT_ONCE], Activation f) {
    if (f.kind != KIND)
        return;
    f.kind = KIND;
    change_all(cells, [=](double2 z, int) { return double2{activate(f, z.x), activate(f, z.y)}; });
}

DEVICE void finish(const Product &product, double2 (&cells)[AT_ONCE], const int (&at)[AT_ONCE]) {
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
template <typename Shape> DEVICE int2 corner(unsigned block, int columns) {
    unsigned across = (columns + Shape::WIDTH - 1) / Shape::WIDTH;
    return int2{(int)(block / across * Shape::HEIGHT), (int)(block % across * Shape::WIDTH)};
}

template <typename Shape, bool FORWARD>
static __global__ void __launch_bounds__(PRODUCT_THREADS, 3)
    product_kernel(const __grid_constant__ Product product, Gate gate, int rows, int stride) {
    constexpr int PAIRS = Shape::HEIGHT / 2, APART = PRODUCT_THREADS / PAIRS;
    auto [row, feature] = corner<Shape>(blockIdx.x, product.outputs);
    int features = min(Shape::WIDTH, product.outputs - feature);
    follow_previous_kernel();
    if (!gate.is_open())
        return;
    const double *sums =
        block_product<Shape>(Operand<false, 2>{product.in + row, stride, rows - row},
                             Operand<FORWARD, 1>{product.matrix + feature * product.down,
                                                 FORWARD ? product.down : product.across, features},
                             product.inputs);
    int r = 2 * (int)(threadIdx.x % PAIRS);
#pragma unroll 1
    for (int first = (int)(threadIdx.x / PAIRS); first < features && row + r < rows;
         first += AT_ONCE * APART) {
        double2 cells[AT_ONCE];
        int at[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            int j = first + i * APART < features ? first + i * APART : first;
            cells[i] = *(const double2 *)(sums + j * Shape::RESULT_STRIDE + r);
            at[i] = (feature + j) * stride + row + r;
        }
        finish(product, cells, at);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            if (first + i * APART < features)
                *(double2 *)(product.out + at[i]) = cells[i];
    }
}

/* Several layers' outer products, in one launch. */
struct Outers {
    static constexpr int MOST = 8;
    Outer outer[MOST];
};

template <typename Shape>
static __global__ void __launch_bounds__(PRODUCT_THREADS, 3)
    outer_kernel(const __grid_constant__ Outers outers, Delivery delivery, int rows, int stride) {
    int which = 0;
    while (blockIdx.x >= outers.outer[which].end)
        which++;
    const Outer &outer = outers.outer[which];
    auto [j, i] = corner<Shape>(blockIdx.x - (which ? outers.outer[which - 1].end : 0), outer.n);
    int first = (int)share_start(rows / 32, (int)blockIdx.y, (int)gridDim.y) * 32;
    int end = (int)share_start(rows / 32, (int)blockIdx.y + 1, (int)gridDim.y) * 32;
    int lines = min(Shape::HEIGHT, outer.m - j);
    follow_previous_kernel();
    prefetch(delivery.gate.state);
    const double *sums = block_product<Shape>(
        Operand<true, 2>{outer.left + j * stride + first, stride, lines},
        Operand<true, 2>{outer.right + i * stride + first, stride, outer.n - i}, end - first);
    int column = (int)(threadIdx.x % Shape::WIDTH);
    if (i + column >= outer.n || !(delivery.parts || delivery.gate.is_open()))
        return;
    double *to = outer.sum + (int64_t)blockIdx.y * delivery.apart + j * outer.n + i + column;
    for (int line = (int)(threadIdx.x / Shape::WIDTH); line < lines;
         line += PRODUCT_THREADS / Shape::WIDTH) {
        double sum = sums[column * Shape::RESULT_STRIDE + line];
        add_if(delivery.parts, to + line * outer.n, sum);
        if (!delivery.parts)
            to[line * outer.n] = sum;
    }
}

struct Form {
    int height, width;
    size_t bytes;
    void (*product[2])(Product, Gate, int rows, int stride); /* backward and forward */
    void (*outer)(Outers, Delivery, int rows, int stride);
};

template <typename Shape> static constexpr Form form_of() {
    return Form{Shape::HEIGHT,
                Shape::WIDTH,
                Shape::BYTES,
                {product_kernel<Shape, false>, product_kernel<Shape, true>},
                outer_kernel<Shape>};
}

constexpr Form TINY = form_of<Rectangle<1, 1, 2, 64>>(), SMALL = form_of<Rectangle<2, 1, 2, 32>>(),
               MEDIUM = form_of<Rectangle<2, 2, 2, 16>>(),
               LARGE = form_of<Rectangle<2, 2, 4, 16>>();

static int64_t blocks_of(const Form *form, int rows, int columns) {
    return pieces(rows, form->height) * pieces(columns, form->width);
}

/* Large rectangles load less for their arithmetic, but may be too few, or reach far beyond the
 * last column. */
template <typename Count> static const Form *quickest(const Gpu *gpu, Count blocks) {
    if (2 * blocks(&TINY) <= 3L * gpu->processors)
        return &TINY;
    int64_t large = blocks(&LARGE), medium = blocks(&MEDIUM);
    if (2 * large >= 5L * gpu->processors && 7 * large <= 4 * medium)
        return &LARGE;
    return medium >= gpu->processors && 7 * medium <= 6 * blocks(&SMALL) ? &MEDIUM : &SMALL;
}

static Grid grid_of(const Gpu *gpu, const Form *form, int64_t blocks, int parts) {
    bool lasts = form != &TINY && 2 * blocks * parts > gpu->processors;
    return Grid{blocks, parts, PRODUCT_THREADS, form->bytes, lasts ? SPREAD : OVERLAPPING};
}

/* A part's sums cost as much to add up as a few hundred of its rows, so there are more than a few
 * only to fill the GPU. */
int outer_parts(const Gpu *gpu, const Network *network, int rows) {
    int64_t blocks = 0;
    for (int l = 0; l < network->depth; l++)
        blocks += blocks_of(&MEDIUM, network->layer[l].outputs, network->layer[l].inputs + 1);
    int64_t filling = smaller(rows / 256, 2L * gpu->processors / larger(1, blocks));
    return (int)larger(1, larger(filling, smaller(rows / 1024, 64)));
}

void load_products(Gpu *gpu) {
    for (const Form *form : {&TINY, &SMALL, &MEDIUM, &LARGE})
        for (const void *kernel :
             {(void *)form->product[0], (void *)form->product[1], (void *)form->outer})
            check(gpu, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            (int)form->bytes));
}

void launch_product(Gpu *gpu, const Tile *tile, const Product *product, Gate gate) {
    const Form *form =
        quickest(gpu, [=](const Form *f) { return blocks_of(f, tile->rows, product->outputs); });
    Grid grid = grid_of(gpu, form, blocks_of(form, tile->rows, product->outputs), 1);
    launch(gpu, form->product[product->across == 1], grid, *product, gate, tile->rows,
           tile->stride);
}

void launch_outers(Gpu *gpu, const Tile *tile, const Outer *outers, int count, Delivery delivery) {
    int parts = (int)larger(delivery.parts, 1);
    for (; count > 0; count -= Outers::MOST, outers += Outers::MOST) {
        Outers some = {};
        auto lay_out = [&](const Form *form) {
            int end = 0;
            for (int i = 0; i < smaller(count, Outers::MOST); i++) {
                some.outer[i] = outers[i];
                some.outer[i].end = end += (int)blocks_of(form, outers[i].m, outers[i].n);
            }
            return end;
        };
        const Form *form =
            quickest(gpu, [&](const Form *f) { return (int64_t)lay_out(f) * parts; });
        Grid grid = grid_of(gpu, form, lay_out(form), parts);
        launch(gpu, form->outer, grid, some, delivery, tile->rows, tile->stride);
    }
}
