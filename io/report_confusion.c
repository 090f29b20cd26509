/* A report's confusion matrices. */
#include "io/plot_field.h"
#include "io/plot_matrix.h"
#include "io/report_parts.h"

static void draw_counts(Page *page, const Report *report, int kind) {
    int count = report->confusion.side;
    const double *cells = report->confusion.cells[kind];
    const char **names = report->model->targets->categories;
    double *shares = TAKE(&page->arena, double, count *count);
    for (int r = 0; shares && r < count; r++) {
        double total = 0;
        for (int c = 0; c < count; c++)
            total += cells[r * count + c];
        for (int c = 0; c < count; c++)
            shares[r * count + c] = cells[r * count + c] / total;
    }
    if (shares)
        plot_matrix(page, &(Matrix){count, count, names, names, ROW_KIND_NAMES[kind], "True",
                                    "Predicted", cells, shares, true});
}

static void draw_picture(Page *page, const Report *report, int kind) {
    Axis across = axis_whole((Range){-0.5, model_classes(report->model) - 0.5}, 5);
    Plot plot = {page,
                 PAGE_WIDTH / (report_kinds(report) == 1 ? 1.6 : 2),
                 0,
                 ROW_KIND_NAMES[kind],
                 "Predicted class",
                 "True class",
                 across,
                 across,
                 .square = true,
                 .downwards = true};
    plot_open(&plot);
    field_density(page, report->confusion.cells[kind], report->confusion.side, plot.box);
    panel_close(page);
}

static void put_class(Page *page, const Report *report, int class) {
    html(page, "<td class=\"text\">");
    html_shortened(page, report->model->targets->categories[class], 30);
    html(page, "</td>");
}

static void write_worst(Page *page, const Report *report, const WorstClass *worst) {
    double total = 0, most = 0;
    int rival = 0;
    for (int k = 0; k < model_classes(report->model); k++) {
        total += worst->predicted[k];
        if (k != worst->class && worst->predicted[k] > most)
            most = worst->predicted[rival = k];
    }
    html(page, "<tr>");
    put_class(page, report, worst->class);
    html(page, "<td>%g</td><td>%g</td>", total, total - worst->predicted[worst->class]);
    put_class(page, report, rival);
    html(page, "<td>%g</td></tr>\n", most);
}

static void write_worst_classes(Page *page, const Report *report) {
    html_table_open(page, "mistakes", "The classes with the most mistakes");
    html(page, "Over all rows of the figure above.");
    html_table_head(page, (const char *[]){"True class", "Rows", "Mistakes", "Most often taken for",
                                           "Times", NULL});
    for (int i = 0; i < report->confusion.worst_count; i++)
        write_worst(page, report, &report->confusion.worst[i]);
    html_table_close(page);
}

void report_confusion(Page *page, const Report *report) {
    const Confusion *confusion = &report->confusion;
    int classes = model_classes(report->model);
    figure_open(page, "confusion");
    FOR_PLOTTED (report, kind)
        (classes > FEW_CLASSES ? draw_picture : draw_counts)(page, report, kind);
    figure_caption(page, "Confusion matrix");
    report_name_target(page, report);
    if (classes <= FEW_CLASSES)
        html(page, "A cell counts rows, and is shaded by their share of the true class.");
    else
        html(page, "Classes are numbered from 0 in the model’s order, and a cell is shaded by the "
                   "logarithm of its count of rows.");
    if (confusion->side < classes)
        html(page, " Up to %d neighbouring classes share a cell.",
             (int)pieces(classes, confusion->side));
    figure_close(page);
    if (confusion->worst_count)
        write_worst_classes(page, report);
}
