/* trace (L L')^-1 is the sum of the squares of L'^-1, whose rows do not depend on each other. A
 * panel of them is found just as a panel of the factor itself is, from one of the identity. */
#include <string.h>

#include "kernels/cpu/cholesky.h"
#include "kernels/cpu/tasks.h"

_Static_assert((int)TRACE_ROWS == (int)PANEL, "a panel gives one part of the trace");

enum { RUN = UPDATE_COLUMNS / PANEL, MOST_TOGETHER = 4 };

typedef struct {
    Counter tasks;
    const Crew *crew;
    const Fit *fit;
    const double *factor;
    int64_t panels;
} Tracing;

/* A task takes several panels through a factor that is too large for the cache. */
static int64_t panels_together(int64_t panels) {
    return smaller(pieces(panels, 32), MOST_TOGETHER);
}

static Split trace_split(int64_t panels, int threads) {
    return split_work(threads, pow((double)(panels * PANEL), 3) / 6,
                      panels / panels_together(panels) / 3);
}

Needs trace_needs(const Fit *fit, int threads) {
    int64_t panels = trace_parts(fit);
    int parts = trace_split(panels, threads).parts;
    return (Needs){parts, parts * panels_together(panels) * panels * BLOCK};
}

static double block_squares(const Kernels *kernels, const double *block) {
    double sum = 0;
    kernels->dots(&(Dots){&sum, 1, block, block, 1, 1, BLOCK, BLOCK});
    return sum;
}

/* Finishes one block in each of the panels from `first` to `end`, which are held in `rows`. */
static void invert_column(const Tracing *job, int64_t first, int64_t end, int64_t column,
                          double *rows) {
    const Kernels *kernels = job->crew->kernels;
    const double *factor = job->factor + triangle(column) * BLOCK;
    int64_t length = job->panels * BLOCK;
    for (int64_t k = first; k < column; k += RUN)
        for (double *row = rows; row < rows + (end - first) * length; row += length)
            kernels->block_update(row + column * BLOCK, row + k * BLOCK, factor + k * BLOCK,
                                  (int)smaller(RUN, column - k) * PANEL, true);
    for (int64_t panel = first; panel < end; panel++) {
        double *block = rows + (panel - first) * length + column * BLOCK;
        kernels->block_divide(block, factor + column * BLOCK);
        job->fit->traces[panel].inverse += block_squares(kernels, block);
    }
}

static void invert_panels(const Tracing *job, int64_t first, int64_t end, double *rows) {
    int64_t length = job->panels * BLOCK;
    memset(rows, 0, (size_t)((end - first) * length) * sizeof *rows);
    memset(job->fit->traces + first, 0, (size_t)(end - first) * sizeof(Traces));
    for (int64_t i = first * PANEL; i < smaller(end * PANEL, system_order(job->fit)); i++) {
        int64_t in_row = i * PANEL + i % PANEL;
        rows[(i / PANEL - first) * length + in_row] = 1;
        job->fit->traces[i / PANEL].logarithm +=
            2 * log(job->factor[triangle(i / PANEL) * BLOCK + in_row]);
    }
    for (int64_t column = first; column < job->panels && !crew_gives_up(job->crew); column++)
        invert_column(job, first, end, column, rows);
}

static void trace_part(void *shared, int part) {
    Tracing *job = shared;
    int64_t together = panels_together(job->panels);
    double *rows = job->crew->scratch + part * together * job->panels * BLOCK;
    for (int64_t first = 0; (first = together * counter_take(&job->tasks)) < job->panels;)
        invert_panels(job, first, smaller(first + together, job->panels), rows);
}

void cholesky_trace(const Crew *crew, const Fit *fit, const double *factor) {
    Tracing job = {.crew = crew, .fit = fit, .factor = factor, .panels = trace_parts(fit)};
    if (!fit->state->unsolved)
        crew_run(crew, trace_split(job.panels, crew->threads), trace_part, &job);
}
