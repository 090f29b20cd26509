/* The damped solve in one launch. Each tile of the factor, and each tile's worth of the two
 * substitutions, is a task for one block, which waits only for the tasks whose results it needs.
 * Blocks draw tasks from a counter, in an order where those come first, so whatever a block waits
 * for is already running.
 *
 * Small solves are bound by the chain of dependent tasks. So a tile's block also factors the
 * diagonal tile above it, rather than wait for another block to. */
#include "kernels/cuda/cholesky.cuh"
#include "kernels/cuda/team.cuh"

constexpr int SOLVE_THREADS = 128;
/* The order from which cuSOLVER is faster. */
constexpr int LIBRARY_ORDER = 5700;

/* A panel is the diagonal tile with the block's own below it, column-major. */
constexpr int PANEL_ROWS = 2 * TILE;
constexpr int PANEL_STRIDE = PANEL_ROWS + 4;
constexpr int STRIP = 8; /* columns factored at once */

/* A warp holds 16 rows of a panel. */
using PanelPart = double[TILE / 8][4];

template <typename Visit> DEVICE void for_panel_cells(PanelPart &part, Visit visit) {
#pragma unroll
    for (int cell = 0; cell < 4 * TILE / 8; cell++)
        visit(threadIdx.x / 32 * 16 + cell % 4 / 2 * 8 + threadIdx.x % 32 / 4,
              cell / 4 * 8 + 2 * (threadIdx.x % 4) + cell % 2, part[cell / 4][cell % 4], cell);
}

/* Subtracts the product of `depth` columns with their rows on the diagonal, from column 8 `from`.
 */
DEVICE void subtract_columns(PanelPart &part, const double *columns, int depth, int from) {
    const double *lane = columns + threadIdx.x % 4 * PANEL_STRIDE + threadIdx.x % 32 / 4;
#pragma unroll
    for (int k = 0; k < depth; k += 4) {
        const double *column = lane + k * PANEL_STRIDE;
        double upper = -column[threadIdx.x / 32 * 16];
        double lower = -column[threadIdx.x / 32 * 16 + 8];
#pragma unroll
        for (int n = 0; n < TILE / 8; n++)
            if (n >= from)
                warp_multiply(part[n], upper, lower, column[8 * n]);
    }
}

/* False if the fit wants no factor. For a diagonal task the lower tile is the identity, which the
 * factorisation then inverts. */
DEVICE bool load_panel(const Work *work, Operation operation, int i, int j, PanelPart &part) {
    __shared__ Line lines[PANEL_ROWS];
    if (int r = threadIdx.x; r < PANEL_ROWS)
        lines[r] = matrix_line(work, (r < TILE ? j : i) * TILE + r % TILE);
    __syncthreads();
    const double *entries[sizeof part / sizeof(double)];
    for_panel_cells(part, [&](int row, int column, double &, int cell) {
        entries[cell] =
            i == j && row >= TILE ? nullptr : matrix_entry(work, lines[row], lines[column]);
    });
    follow_previous_kernel();
    double shift = system_shift(work->fit.state);
    for_panel_cells(part, [&](int row, int column, double &value, int cell) {
        value = damped_entry(entries[cell], (i == j ? row % TILE : row) == column, shift);
    });
    return operation_applies(operation, work->fit.state);
}

DEVICE void await_tile(const SolvePlan *plan, int i, int j, unsigned stamp) {
    while (load_acquire(&plan->done[triangle(i) + j]) != stamp) {
    }
}

/* Subtracts the finished tiles of column k. */
DEVICE void update_panel(const SolvePlan *plan, int i, int j, int k, unsigned stamp, double *panel,
                         PanelPart &part) {
    int row = 2 * (threadIdx.x % 32);
    int source = row < TILE ? j : i;
    const double *tile = factor_tile(plan, source, k) + row % TILE;
    await_tile(plan, source, k, stamp);
    double2 values[TILE / 4];
#pragma unroll
    for (int c = 0; c < TILE / 4; c++) {
        const double *from = tile + (threadIdx.x / 32 + 4 * c) * factor_side(plan);
        values[c] = i == j && row >= TILE ? double2{0, 0} : __ldcg((const double2 *)from);
    }
    __syncthreads();
#pragma unroll
    for (int c = 0; c < TILE / 4; c++)
        *(double2 *)&panel[(threadIdx.x / 32 + 4 * c) * PANEL_STRIDE + row] = values[c];
    __syncthreads();
    subtract_columns(part, panel, TILE, 0);
}

/* A thread solves one row of a strip. Each factors the strip's diagonal square for itself, which
 * is quicker than passing it round. */
DEVICE void solve_strip_row(double *strip, int first, int row) {
    double square[STRIP][STRIP];
    double own[STRIP];
#pragma unroll
    for (int c = 0; c < STRIP; c++) {
        own[c] = strip[c * PANEL_STRIDE + row];
#pragma unroll
        for (int r = c; r < STRIP; r++)
            square[r][c] = strip[c * PANEL_STRIDE + first + r];
    }
#pragma unroll
    for (int c = 0; c < STRIP; c++) {
        double scale = reciprocal_root(square[c][c]);
        own[c] *= scale;
        strip[c * PANEL_STRIDE + row] = own[c];
#pragma unroll
        for (int r = c + 1; r < STRIP; r++) {
            square[r][c] *= scale;
            own[r] -= own[c] * square[r][c];
#pragma unroll
            for (int later = c + 1; later <= r; later++)
                square[r][later] -= square[r][c] * square[later][c];
        }
    }
}

/* Leaves the factored panel's lower tile in `panel`. Columns from `columns` on are padding. */
DEVICE void factor_panel(double *panel, PanelPart &part, int columns) {
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < TILE; first += STRIP) {
        for_panel_cells(part, [&](int row, int column, double value, int) {
            if (column / STRIP == first / STRIP)
                panel[column * PANEL_STRIDE + row] = value;
        });
        if (first >= columns)
            continue;
        double *strip = panel + first * PANEL_STRIDE;
        __syncthreads();
        if (int row = threadIdx.x; row >= first + STRIP && row < PANEL_ROWS)
            solve_strip_row(strip, first, row);
        __syncthreads();
        subtract_columns(part, strip, STRIP, first / STRIP + 1);
    }
    __syncthreads();
}

DEVICE void factor_task(const Work *work, Operation operation, int i, int j, unsigned stamp) {
    __shared__ double2 memory[TILE * PANEL_STRIDE / 2];
    double *panel = (double *)memory;
    SolvePlan plan = work->solve;
    PanelPart part;
    if (!load_panel(work, operation, i, j, part))
        return;
    for (int k = 0; k < j; k++)
        update_panel(&plan, i, j, k, stamp, panel, part);
    factor_panel(panel, part, (int)system_order(&work->fit) - j * TILE);
    double *tile = factor_tile(&plan, i, j);
    int row = 2 * (threadIdx.x % 16);
#pragma unroll
    for (int c = threadIdx.x / 16; c < TILE; c += SOLVE_THREADS / 16)
        *(double2 *)&tile[row + c * factor_side(&plan)] =
            *(const double2 *)&panel[c * PANEL_STRIDE + TILE + row];
    __syncthreads();
    if (team_leads())
        store_release(&plan.done[triangle(i) + j], stamp);
}

/* Substitution passes each number on with the launch's stamp in both halves of its letter, so a
 * reader needs one trip to memory and no fence. */
DEVICE void post(ulonglong2 *letter, double value, unsigned stamp) {
    unsigned long long bits = __double_as_longlong(value);
    store_words(letter, ulonglong2{bits << 32 | stamp, bits >> 32 << 32 | stamp});
}

DEVICE double receive(const ulonglong2 *letter, unsigned stamp) {
    ulonglong2 words;
    do
        words = load_words(letter);
    while ((unsigned)words.x != stamp || (unsigned)words.y != stamp);
    return __longlong_as_double(words.y >> 32 << 32 | words.x >> 32);
}

/* In a tile times a vector, four threads share an entry of the result. */
using TileShare = double[TILE / 4];

DEVICE void load_share(const SolvePlan *plan, int i, int j, bool transposed, TileShare &share) {
    const double *tile = factor_tile(plan, i, j);
#pragma unroll
    for (int s = 0; s < TILE / 4; s++) {
        int out = threadIdx.x / 4;
        int in = threadIdx.x % 4 + 4 * s;
        share[s] = __ldcg(
            tile + (transposed ? in + out * factor_side(plan) : out + in * factor_side(plan)));
    }
}

/* Each lane brings one entry of the vector. */
DEVICE double multiply_share(const TileShare &share, double entry) {
    double sums[2] = {0, 0};
#pragma unroll
    for (int s = 0; s < TILE / 4; s++)
        sums[s % 2] += share[s] * __shfl_sync(WHOLE_WARP, entry, threadIdx.x % 4 + 4 * s);
    return sums[0] + sums[1];
}

/* Returns entry threadIdx.x / 4 of tile j of L^-1 b, or going backward of L'^-1 L^-1 b. `fresh`
 * says that the factor's tiles are still being made. */
DEVICE double substitute(const Work *work, int j, bool backward, bool fresh, unsigned stamp) {
    __shared__ double remainder[TILE];
    SolvePlan plan = work->solve;
    ulonglong2 *mail = plan.mail + (backward ? factor_side(&plan) : 0);
    int index = j * TILE + threadIdx.x / 4;
    TileShare inverse;
    if (backward || !fresh) {
        if (fresh)
            await_tile(&plan, j, j, stamp);
        load_share(&plan, j, j, !backward, inverse);
    }
    double right = 0;
    if (backward)
        right = receive(&plan.mail[index], stamp);
    else if (index < system_order(&work->fit))
        right = system_right_side(&work->fit, index);
    double sum = 0;
    for (int k = backward ? plan.tiles - 1 : 0; k != j; k += backward ? -1 : 1) {
        TileShare share;
        if (fresh)
            await_tile(&plan, max(j, k), min(j, k), stamp);
        load_share(&plan, max(j, k), min(j, k), backward, share);
        sum += multiply_share(share, receive(&mail[k * TILE + threadIdx.x % 32], stamp));
    }
    if (!backward && fresh) {
        await_tile(&plan, j, j, stamp);
        load_share(&plan, j, j, true, inverse);
    }
    sum = warp_sum(sum, 4);
    if (threadIdx.x % 4 == 0)
        remainder[threadIdx.x / 4] = right - sum;
    __syncthreads();
    double value = warp_sum(multiply_share(inverse, remainder[threadIdx.x % 32]), 4);
    if (threadIdx.x % 4 == 0)
        post(&mail[index], value, stamp);
    return value;
}

PORTABLE int factor_tasks(const SolvePlan *plan, Operation operation) {
    return operation_factors(operation) && !plan->by_library ? (int)triangle(plan->tiles) : 0;
}

static __global__ void __launch_bounds__(SOLVE_THREADS, 3)
    solve_kernel(Works works, Operation operation) {
    __shared__ unsigned long long ticket;
    /* Blocks start roughly in order. Dealt round the fits, they find what they need already done.
     */
    uint64_t block = (uint64_t)blockIdx.y * gridDim.x + blockIdx.x;
    const Work *work = fetch_work(works, gridDim.y > 1 ? block % gridDim.y : 0);
    const Fit *fit = &work->fit;
    int tiles = work->solve.tiles;
    int factoring = factor_tasks(&work->solve, operation);
    int tasks = factoring + 2 * tiles;
    if (block >= (uint64_t)tasks * gridDim.y)
        return;
    /* Tickets run on from launch to launch, and so number the launches too. */
    if (team_leads())
        ticket = atomicAdd(&work->solve.tickets[factoring > 0], 1ULL);
    __syncthreads();
    unsigned stamp = 2 * (unsigned)(ticket / tasks + 1) + (factoring > 0);
    int task = (int)(ticket % tasks);
    if (task < factoring) {
        /* Column by column: counted from the end, that is a triangle's rows. */
        int left = factoring - 1 - task;
        int from_end = triangle_row(left);
        factor_task(work, operation, tiles - 1 - (int)(left - triangle(from_end)),
                    tiles - 1 - from_end, stamp);
        return;
    }
    if (!await_turn(work, operation))
        return;
    bool backward = task >= factoring + tiles;
    int j = backward ? tasks - 1 - task : task - factoring;
    double value = substitute(work, j, backward, factoring > 0, stamp);
    int index = j * TILE + threadIdx.x / 4;
    if (backward && threadIdx.x % 4 == 0 && index < system_order(fit))
        system_solved(fit, index, value);
    /* A NaN anywhere in the factor reaches the last entry to be solved. */
    if (backward && index == 0 && team_leads() && operation_factors(operation))
        fit->state->unsolved = isnan(value);
}

void load_solve(Gpu *gpu) {
    load_kernel(gpu, solve_kernel);
}

void plan_solve(Gpu *gpu, Supply *supply, Work *work) {
    SolvePlan *plan = &work->solve;
    plan->tiles = (int)pieces(system_order(&work->fit), TILE);
    plan->factor = supply_vector(supply, factor_side(plan) * factor_side(plan));
    plan->tickets = take<unsigned long long>(supply, 2);
    plan->mail = take<ulonglong2>(supply, 2 * factor_side(plan));
    plan->by_library = system_order(&work->fit) >= LIBRARY_ORDER;
    if (plan->by_library)
        plan_library_factor(gpu, supply, work);
    else
        plan->done = take<unsigned>(supply, triangle(plan->tiles));
}

void run_solve(FitSet *set, Operation operation) {
    for (int f = 0; f < set->count && operation_factors(operation); f++)
        if (set->host[f].solve.by_library && operation_applies(operation, &set->states[f]))
            factor_by_library(set, f);
    int64_t tasks = greatest(set, [=](const Work *work) {
        return factor_tasks(&work->solve, operation) + 2 * work->solve.tiles;
    });
    launch_set(set, solve_kernel, tasks, SOLVE_THREADS, operation);
}
