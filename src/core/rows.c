#include "core/rows.h"

#include <stdlib.h>

enum { PART_CELLS = 1 << 18, PART_SUMS = 1 << 20, LEGS_AHEAD = 16 };

static void copy_row(const double *from, const RawColumn *raw, int width, double *to) {
    for (int i = 0; i < width; i++)
        to[i] = raw ? scale_raw(raw[i], from[i]) : from[i];
}

void rows_copy(const Rows *rows, int input_count, int output_count, int64_t first, int64_t count,
               double *inputs, double *targets) {
    for (int64_t n = 0; n < count; n++) {
        int64_t row = stored_row(rows, first + n);
        if (inputs)
            copy_row(rows->inputs + row * input_count, rows->raw, input_count,
                     inputs + n * input_count);
        if (targets)
            copy_row(rows->targets + row * output_count, rows->raw ? rows->raw + input_count : NULL,
                     output_count, targets + n * output_count);
        rows_pass(rows, first + n);
    }
}

typedef void Advice(const Pager *, const void *array, int64_t first, int64_t end);

static void advise(const Rows *rows, int64_t first, int64_t end, Advice *advice) {
    end = smaller(end, rows->count);
    if (!rows->pager || first >= end)
        return;
    advice(rows->pager, rows->inputs, stored_row(rows, first), stored_row(rows, end - 1) + 1);
    advice(rows->pager, rows->targets, stored_row(rows, first), stored_row(rows, end - 1) + 1);
    advice(rows->pager, rows->weights, first, end);
}

void rows_leave(const Rows *rows, int64_t first, int64_t end) {
    advise(rows, first, end, pager_leave);
}

void rows_move_on(const Rows *rows, int64_t first, int64_t end) {
    rows_leave(rows, first, end);
    if (rows->pager) {
        int64_t ahead = larger(end - first, LEGS_AHEAD * rows->pager->leg_rows);
        advise(rows, first + ahead, end + ahead, pager_expect);
    }
}

int rows_parts(int64_t count, int width) {
    int64_t cells = larger(width, 1);
    return (int)larger(
        1, smaller(smaller(count * cells / PART_CELLS, MOST_ROW_PARTS), PART_SUMS / cells));
}

static void work_on_part(const Rows *rows, RowWork task, int part, int parts) {
    int64_t end = task.first + share_start(task.count, part + 1, parts);
    int64_t leg = rows->pager ? rows->pager->leg_rows : task.count;
    for (int64_t n = task.first + share_start(task.count, part, parts); n < end; n += leg) {
        task.work(task.job, part, n, smaller(n + leg, end));
        rows_leave(rows, n, smaller(n + leg, end));
    }
}

void rows_share(const Rows *rows, RowWork task) {
    int parts = rows_parts(task.count, task.width);
#pragma omp parallel for schedule(dynamic) num_threads(larger(task.threads, 1)) if (parts > 1)
    for (int part = 0; part < parts; part++)
        work_on_part(rows, task, part, parts);
}

static int compare_picks(const void *a, const void *b) {
    int64_t x = ((const Pick *)a)->row, y = ((const Pick *)b)->row;
    return (x > y) - (x < y);
}

void rows_gather(const Rows *rows, Pick *picks, int64_t count, Gathered to) {
    if (rows->pager)
        qsort(picks, count, sizeof *picks, compare_picks);
    if (to.weights && rows->weights)
        pager_gather(rows->pager, rows->weights, 1, picks, count, to.weights);
    for (Pick *pick = picks; pick < picks + count; pick++) {
        if (to.weights && !rows->weights)
            to.weights[pick->place] = 1;
        pick->row = stored_row(rows, pick->row);
    }
    if (to.inputs)
        pager_gather(rows->pager, rows->inputs, to.input_count, picks, count, to.inputs);
    if (to.targets)
        pager_gather(rows->pager, rows->targets, to.output_count, picks, count, to.targets);
}
