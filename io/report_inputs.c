/* A report's figure of how much a network's outputs depend on each input. */
#include "io/plot_matrix.h"
#include "io/report_parts.h"

enum { BAR_PITCH = 18, AXIS_HEIGHT = 48 };

static void draw_bars(Page *page, const Sensitivities *inputs) {
    /* The longest bar leaves room for its number. */
    Range range = {0, inputs->values[0] > 0 ? 1.18 * inputs->values[0] : 1};
    Plot plot = {page,
                 PAGE_WIDTH * 0.8,
                 BAR_PITCH * (inputs->count + 0.4) + AXIS_HEIGHT,
                 .x_name = "Sensitivity",
                 .x = axis_exact(range, 7),
                 .y = {-0.7, .high = inputs->count - 0.3},
                 .downwards = true,
                 .rows = inputs->names};
    plot_open(&plot);
    for (int i = 0; i < inputs->count; i++) {
        double end = plot_x(&plot, fmin(inputs->values[i], plot.x.high)), y = plot_y(&plot, i);
        html(page,
             "<rect class=\"bar s0\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"12\"/>"
             "<text class=\"aside\" x=\"%f\" y=\"%f\">%#g</text>\n",
             plot.box.x, y - 6, end - plot.box.x, end + 4, y + 3.5, inputs->values[i]);
    }
    panel_close(page);
}

static void draw_by_target(Page *page, const Report *report) {
    const Sensitivities *inputs = &report->sensitivities;
    int columns = report->target_count, cells = inputs->count * columns;
    const char **names = TAKE(&page->arena, const char *, columns);
    double *shares = TAKE(&page->arena, double, cells);
    if (!names || !shares)
        return;
    Range range = {0, 0};
    for (int k = 0; k < columns; k++)
        names[k] = report->targets[k].name;
    for (int i = 0; i < cells; i++)
        range_add(&range, inputs->by_target[i]);
    for (int i = 0; i < cells; i++)
        shares[i] = inputs->by_target[i] / range.high;
    plot_matrix(page, &(Matrix){inputs->count, columns, inputs->names, names, "For each target",
                                "Input", "Target", inputs->by_target, shares, false});
}

static const char *units(const Report *report) {
    if (report->model->target_count == 0)
        return "The bars are root mean squares over the features too.";
    if (model_classes(report->model))
        return model_classes(report->model) == 2
                   ? "The output is that of a class."
                   : "The outputs are the classes’, and their squares are summed.";
    return report->model->target_count == 1
               ? "It is in the target’s own units."
               : "It is in standard deviations of each target, and the bars are root mean squares "
                 "over the targets.";
}

void report_sensitivities(Page *page, const Report *report) {
    const Sensitivities *inputs = &report->sensitivities;
    figure_open(page, "sensitivities");
    draw_bars(page, inputs);
    if (inputs->by_target)
        draw_by_target(page, report);
    figure_caption(page, "Input sensitivities");
    html(page,
         "The root mean square, over %" PRId64 " rows, of the output’s derivative by an input, "
         "times that input’s standard deviation. %s",
         inputs->rows, units(report));
    if (inputs->has_categories)
        html(page, " For an input of categories, it is the output’s change when a row takes "
                   "another row’s category, over √2.");
    if (inputs->count < inputs->all)
        html(page, " These are the highest %d of %d inputs.", inputs->count, inputs->all);
    figure_close(page);
}
