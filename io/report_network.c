/* A report's figures of a network on rows. */
#include <stdlib.h>

#include "io/plot_field.h"
#include "io/report_parts.h"

static void draw_agreement(Page *page, const Report *report, const TargetFigures *target,
                           int kind) {
    const Agreement *set = &target->sets[kind];
    bool alone = report->target_count == 1;
    int panels = report->target_count * report_kinds(report);
    int across = panels <= 2 || report_kinds(report) == 2 ? 2 : 3;
    Plot plot = {page,
                 PAGE_WIDTH / (across == 2 ? 2.4 : 3.0),
                 0,
                 alone ? ROW_KIND_NAMES[kind] : target->name,
                 "Actual",
                 "Predicted",
                 target->values,
                 target->values,
                 .square = true};
    plot_open(&plot);
    if (set->density)
        field_density(page, set->density, DENSITY_SIDE, plot.box);
    else
        plot_cloud(&plot, (Points){set->actual, set->predicted, set->count}, kind);
    plot_rule(&plot, "guide", plot.x.low, plot.x.low, plot.x.high, plot.x.high);
    Box box = plot.box;
    html(page, "<text x=\"%f\" y=\"%f\">R² %#g</text><text x=\"%f\" y=\"%f\">RMSE %#g</text>\n",
         box.x + 7, box.y + 13, set->r2, box.x + 7, box.y + 27, set->rmse);
    if (!alone)
        html(page, "<text class=\"end aside\" x=\"%f\" y=\"%f\">%s</text>\n", box.x + box.width,
             box.y + box.height - 6, ROW_KIND_NAMES[kind]);
    panel_close(page);
}

static void write_agreements(Page *page, const Report *report) {
    bool dense = false;
    figure_open(page, "agreement");
    for (int k = 0; k < report->target_count; k++)
        FOR_PLOTTED (report, kind) {
            draw_agreement(page, report, &report->targets[k], kind);
            dense |= report->targets[k].sets[kind].density != NULL;
        }
    figure_caption(page, "Predicted against actual");
    if (report->model->target_count == 1)
        report_name_target(page, report);
    if (report->target_count < report->model->target_count)
        html(page, "These are the %d targets of %d with the lowest R². ", report->target_count,
             report->model->target_count);
    html(page, "A perfect prediction lies on the dashed line.");
    if (dense)
        html(page, " With many rows, each cell that holds any is shaded by the logarithm of their "
                   "count.");
    figure_close(page);
}

static void draw_errors(Page *page, const Report *report, const TargetFigures *target) {
    bool classes = model_classes(report->model) > 0;
    int bins = target->bin_count;
    double *shares = TAKE(&page->arena, double, ROW_KINDS *bins);
    if (!shares)
        return;
    Range range = classes ? EMPTY_RANGE : (Range){0, 0};
    FOR_PLOTTED (report, kind)
        for (int i = 0; i < bins; i++) {
            const Agreement *set = &target->sets[kind];
            shares[kind * bins + i] = set->mass > 0 ? 100 * set->bins[i] / set->mass : 0;
            range_add(&range, set->bins[i] > 0 ? shares[kind * bins + i] : NAN);
        }
    /* Most of a good classifier's rows are in the first bar. */
    range.low = range.high > 10 * range.low ? range.low / 2 : 0;
    int across = (int)smaller(report->target_count, report->target_count == 4 ? 2 : 3);
    Plot plot = {page,
                 PAGE_WIDTH / (across == 1 ? 1.5 : across),
                 across == 3 ? 170 : 220,
                 across == 1 ? NULL : target->name,
                 classes ? "1 − output for the true class" : "Predicted − actual",
                 "Share of rows (%)",
                 target->errors,
                 .y = axis_wide(range, 6, 10)};
    plot_open(&plot);
    FOR_PLOTTED (report, kind)
        plot_steps(&plot, shares + kind * bins, bins, kind);
    panel_close(page);
}

static void write_errors(Page *page, const Report *report) {
    double beyond = 0;
    figure_open(page, "errors");
    report_legend(page, report);
    for (int k = 0; k < report->target_count; k++) {
        draw_errors(page, report, &report->targets[k]);
        FOR_PLOTTED (report, kind)
            beyond += report->targets[k].sets[kind].beyond;
    }
    figure_caption(page, "Histogram of errors");
    html(page, "%s",
         model_classes(report->model)
             ? "Rows near 0 are confidently right, and rows near 1 confidently "
               "wrong."
             : "Errors are in the target’s own units.");
    if (beyond > 0)
        html(page, " Outliers beyond the axis, which are in no bar: %g.", beyond);
    figure_close(page);
}

static void draw_course(Page *page, const Report *report, const TargetFigures *target) {
    double rows = (double)report->course_rows, x[2 * COURSE_STEPS], y[2 * COURSE_STEPS];
    Plot plot = {page,
                 PAGE_WIDTH,
                 200,
                 NULL,
                 "Row",
                 target->name,
                 axis_whole((Range){1, rows}, 10),
                 .y = target->values};
    plot_open(&plot);
    for (int line = 0; line < 2; line++) {
        for (int i = 0; i < 2 * COURSE_STEPS; i++) {
            int step = i / 2;
            x[i] = 1 + ceil(step * rows / COURSE_STEPS);
            y[i] = i % 2 ? target->course[line][step].high : target->course[line][step].low;
        }
        plot_line(&plot, (Points){x, y, 2 * COURSE_STEPS}, line);
    }
    for (int kind = VALIDATION_ROWS; kind <= TEST_ROWS; kind++) {
        double start = (double)report->course_starts[kind] + 1;
        if (start == 1)
            continue;
        plot_rule(&plot, "guide", start, plot.y.low, start, plot.y.high);
        double end = kind == TEST_ROWS || !report->course_starts[TEST_ROWS]
                         ? rows
                         : (double)report->course_starts[TEST_ROWS];
        html(page, "<text class=\"aside column\" x=\"%f\" y=\"4\">%s</text>\n",
             plot_x(&plot, (start + end) / 2), kind == TEST_ROWS ? "test" : "validation");
    }
    panel_close(page);
}

static void write_courses(Page *page, const Report *report) {
    figure_open(page, "course");
    legend_open(page);
    legend_key(page, KEY_LINE, 0, "Actual");
    legend_key(page, KEY_LINE, 1, "Predicted");
    legend_close(page);
    for (int k = 0; k < report->target_count; k++)
        draw_course(page, report, &report->targets[k]);
    figure_caption(page, "The series");
    html(page, "Each prediction is one step ahead, from the true past.");
    figure_close(page);
}

static int compare_rising(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns how many are known. */
static int sort_merits(const Report *report, int kind, double *sorted) {
    int count = 0;
    for (int k = 0; k < report->merit_count; k++)
        if (!isnan(report->merits[kind][k]))
            sorted[count++] = fmax(report->merits[kind][k], -1);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_rising);
    return count;
}

static void write_merits(Page *page, const Report *report) {
    bool classes = model_classes(report->model) > 0;
    int all = report->merit_count, counts[ROW_KINDS] = {0};
    double *ranks = TAKE(&page->arena, double, (1 + ROW_KINDS) * (int64_t)all);
    if (!ranks || all == 0)
        return;
    double *sorted = ranks + all;
    Range range = {1, 1};
    for (int k = 0; k < all; k++)
        ranks[k] = k + 1;
    FOR_PLOTTED (report, kind) {
        counts[kind] = sort_merits(report, kind, sorted + kind * all);
        range_add(&range, sorted[kind * all]);
    }
    figure_open(page, "merits");
    report_legend(page, report);
    Plot plot = {page,
                 PAGE_WIDTH / 1.5,
                 220,
                 NULL,
                 classes ? "Classes, worst first" : "Targets, worst first",
                 classes ? "Recall" : "R²",
                 axis_whole((Range){1, all}, 8),
                 .y = axis_rounded(range, 5)};
    plot_open(&plot);
    FOR_PLOTTED (report, kind)
        plot_line(&plot, (Points){ranks, sorted + kind * all, counts[kind]}, kind);
    panel_close(page);
    figure_caption(page, classes ? "Recall of every class" : "R² of every target");
    html(page, "Each line is sorted by itself. %s",
         classes ? "Recall is the share of a class’s rows that are predicted right."
                 : "A value below −1 is drawn at −1.");
    figure_close(page);
}

void report_regression(Page *page, const Report *report) {
    write_agreements(page, report);
    write_merits(page, report);
    write_errors(page, report);
    if (report->targets->course[0])
        write_courses(page, report);
}

void report_classification(Page *page, const Report *report) {
    report_confusion(page, report);
    write_merits(page, report);
    write_errors(page, report);
}
