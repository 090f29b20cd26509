/* The factor is the lower triangle's blocks, a panel of rows after another, so that each update
 * reads two runs of memory. An identity pads the last panel.
 *
 * Threads take tasks from a counter, in an order in which a task needs only earlier ones, and wait
 * for just the results that they are about to read. There is no barrier, the next columns start
 * while one is being finished, and any number of threads makes progress. */
#include "kernels/cpu/cholesky.h"

#include <string.h>

#include "kernels/cpu/tasks.h"
#include "kernels/cpu/unpack.h"

enum {
    RUN = UPDATE_COLUMNS / PANEL,
    SOLVE_WORK = 8 /* of reading an entry of the factor twice, in multiply-adds */
};

static int64_t panel_count(const Fit *fit) {
    return pieces(system_order(fit), PANEL);
}

static int64_t block_at(int64_t row, int64_t column) {
    return (triangle(row) + column) * BLOCK;
}

int64_t cholesky_size(const Fit *fit) {
    return block_at(panel_count(fit), 0);
}

static Split factor_split(const Fit *fit, int threads) {
    int64_t panels = panel_count(fit);
    return split_work(threads, pow((double)(panels * PANEL), 3) / 6, panels * panels / 16);
}

static Split solve_split(const Fit *fit, int threads) {
    return split_work(threads, SOLVE_WORK * (double)cholesky_size(fit), panel_count(fit) / 6);
}

/* The scratch holds a counter for each panel, or the vector being solved for. */
Needs cholesky_needs(const Fit *fit, int threads) {
    return (Needs){(int)larger(factor_split(fit, threads).parts, solve_split(fit, threads).parts),
                   panel_count(fit) * PANEL};
}

/* A task finishes a square. */
typedef struct {
    Squares squares;
    const Crew *crew;
    const Kernels *kernels;
    const Fit *fit;
    const PairBlock *blocks;
    double *factor;
    Counter *finished; /* blocks of each panel */
    atomic_bool failed;
} Factoring;

/* Takes columns of blocks `first` up to `end` out of one block. */
static void update(Factoring *job, int64_t row, int64_t column, int64_t first, int64_t end) {
    counter_await(&job->finished[row], end);
    counter_await(&job->finished[column], end);
    job->kernels->block_update(
        job->factor + block_at(row, column), job->factor + block_at(row, first),
        job->factor + block_at(column, first), (int)(end - first) * PANEL, true);
}

static void finish(Factoring *job, int64_t row, int64_t column) {
    double *block = job->factor + block_at(row, column);
    if (row > column) {
        counter_await(&job->finished[column], column + 1);
        job->kernels->block_divide(block, job->factor + block_at(column, column));
    } else if (!job->kernels->block_factor(block)) {
        job->failed = true;
    }
    counter_announce(&job->finished[row], column + 1);
}

static void factor_square(Factoring *job, Square square) {
    for (int64_t i = square.top; i < square.bottom; i++)
        for (int64_t j = square.left; j < square_end(square, i); j++)
            unpack_block(job->fit, job->blocks, i, j, job->factor + block_at(i, j));
    for (int64_t k = 0; k < square.left; k += RUN)
        for (int64_t i = square.top; i < square.bottom; i++)
            for (int64_t j = square.left; j < square_end(square, i); j++)
                update(job, i, j, k, smaller(k + RUN, square.left));
    for (int64_t i = square.top; i < square.bottom; i++) {
        for (int64_t j = square.left; j < square_end(square, i); j++) {
            if (j > square.left)
                update(job, i, j, square.left, j);
            finish(job, i, j);
        }
    }
}

/* After a failure the tasks already taken run to their end, so nobody waits for ever. */
static void factor_part(void *shared, int part) {
    (void)part;
    Factoring *job = shared;
    for (Square square; !job->failed && squares_take(&job->squares, &square);) {
        factor_square(job, square);
        if (crew_gives_up(job->crew))
            job->failed = true;
    }
}

bool cholesky_factor(const Crew *crew, const Fit *fit, const PairBlock *blocks, double *factor) {
    Split split = factor_split(fit, crew->threads);
    Factoring job = {.crew = crew,
                     .kernels = crew->kernels,
                     .fit = fit,
                     .blocks = blocks,
                     .factor = factor,
                     .finished = (Counter *)crew->scratch};
    squares_init(&job.squares, panel_count(fit), split.parts);
    for (int64_t i = 0; i < panel_count(fit); i++)
        atomic_init(&job.finished[i].count, 0);
    crew_run(crew, split, factor_part, &job);
    return !job.failed;
}

/* A task finishes one panel of the vector: first each on the way down, then each on the way up.
 * Multiplying by a reciprocal keeps the division out of the chain from one entry to the next. */
typedef struct {
    Counter tasks, finished;
    const Kernels *kernels;
    const double *factor;
    double *vector;
    int64_t panels;
} Solving;

static void solve_down(Solving *job, int64_t row) {
    double known[PANEL] = {0};
    for (int64_t j = 0; j < row; j++) {
        counter_await(&job->finished, j + 1);
        Product product = {.matrix = job->vector + j * PANEL,
                           .across = 1,
                           .outputs = 1,
                           .inputs = PANEL,
                           .in = job->factor + block_at(row, j),
                           .out = known,
                           .add = true};
        job->kernels->multiply(&product, PANEL, PANEL);
    }
    const double *block = job->factor + block_at(row, row);
    double *x = job->vector + row * PANEL;
    for (int j = 0; j < PANEL; j++) {
        double value = x[j] = (x[j] - known[j]) * (1 / block[j * PANEL + j]);
        for (int i = j + 1; i < PANEL; i++)
            known[i] += block[j * PANEL + i] * value;
    }
}

static void solve_up(Solving *job, int64_t column) {
    double known[PANEL] = {0};
    counter_await(&job->finished, job->panels);
    for (int64_t i = job->panels - 1; i > column; i--) {
        counter_await(&job->finished, 2 * job->panels - i);
        job->kernels->dots(&(Dots){known, PANEL, job->vector + i * PANEL,
                                   job->factor + block_at(i, column), 1, PANEL, PANEL, PANEL});
    }
    const double *block = job->factor + block_at(column, column);
    double *x = job->vector + column * PANEL;
    for (int i = PANEL - 1; i >= 0; i--) {
        double value = x[i] = (x[i] - known[i]) * (1 / block[i * PANEL + i]);
        for (int j = i - 1; j >= 0; j--)
            known[j] += block[j * PANEL + i] * value;
    }
}

static void solve_part(void *shared, int part) {
    (void)part;
    Solving *job = shared;
    for (int64_t task = 0; (task = counter_take(&job->tasks)) < 2 * job->panels;) {
        if (task < job->panels)
            solve_down(job, task);
        else
            solve_up(job, 2 * job->panels - 1 - task);
        counter_announce(&job->finished, task + 1);
    }
}

void cholesky_solve(const Crew *crew, const Fit *fit, const double *factor) {
    int64_t order = system_order(fit);
    Solving job = {.kernels = crew->kernels,
                   .factor = factor,
                   .vector = crew->scratch,
                   .panels = panel_count(fit)};
    memset(job.vector, 0, (size_t)job.panels * PANEL * sizeof(double));
    if (!fit->state->unsolved) {
        for (int64_t i = 0; i < order; i++)
            job.vector[i] = system_right_side(fit, i);
        crew_run(crew, solve_split(fit, crew->threads), solve_part, &job);
    }
    for (int64_t i = 0; i < order; i++)
        system_solved(fit, i, job.vector[i]);
}
