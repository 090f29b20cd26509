/* A report's learning curves. */
#include "io/report_parts.h"

/* Less of a fall than this reads better on a linear axis. */
static const double LOGARITHMIC_RATIO = 8;
/* A lone point makes no line, so short histories have marks too. */
enum { FEW_ITERATIONS = 6 };

typedef struct {
    const char *name;
    bool of_error; /* or else of the loss */
    bool rooted;
} Curve;

static double value_at(const marq_iteration *at, Curve curve, int kind) {
    double values[2][2] = {{at->loss, at->validation_loss}, {at->error, at->validation_error}};
    double value = values[curve.of_error][kind == VALIDATION_ROWS];
    return curve.rooted ? sqrt(value) : value;
}

static bool validated(const Model *model) {
    return !isnan(model->history[model->history_count - 1].validation_loss);
}

static bool marks_best(const Report *report) {
    return validated(report->model) && report->best_iteration > 0;
}

static void draw_curves(Page *page, const Report *report, Curve curve, double width) {
    const Model *model = report->model;
    int64_t count = model->history_count;
    double *x = TAKE(&page->arena, double, 3 * count);
    if (!x)
        return;
    double *y[] = {[TRAINING_ROWS] = x + count, [VALIDATION_ROWS] = x + 2 * count};
    Range steps = EMPTY_RANGE, range = EMPTY_RANGE;
    for (int64_t n = 0; n < count; n++) {
        range_add(&steps, x[n] = (double)model->history[n].iteration);
        for (int kind = TRAINING_ROWS; kind <= VALIDATION_ROWS; kind++) {
            y[kind][n] = value_at(&model->history[n], curve, kind);
            range_add(&range, y[kind][n]);
        }
    }
    bool epochs = model_is_map(model) || model->target_count == 0;
    Plot plot = {page,
                 width,
                 230,
                 NULL,
                 epochs ? "Epoch" : "Iteration",
                 curve.name,
                 axis_whole(steps, 7),
                 .y = axis_wide(range, 6, LOGARITHMIC_RATIO)};
    plot_open(&plot);
    double best = (double)report->best_iteration;
    if (marks_best(report))
        plot_rule(&plot, "guide", best, plot.y.low, best, plot.y.high);
    for (int kind = TRAINING_ROWS; kind <= (int)validated(model); kind++) {
        plot_line(&plot, (Points){x, y[kind], count}, kind);
        for (int64_t n = 0; count <= FEW_ITERATIONS && n < count; n++)
            plot_mark(&plot, x[n], y[kind][n], kind, false);
    }
    panel_close(page);
}

static void draw_supervised(Page *page, const Report *report) {
    static const Curve ERRORS[] = {
        [MARQ_MEAN_SQUARED] = {"RMSE", true, .rooted = true},
        [MARQ_MEAN_RELATIVE] = {"Mean relative error", .of_error = true},
        [MARQ_MISCLASSIFIED] = {"Share misclassified", .of_error = true}};
    bool squared = report->model->network.loss == MARQ_SQUARED_ERROR;
    if (validated(report->model)) {
        legend_open(page);
        for (int kind = TRAINING_ROWS; kind <= VALIDATION_ROWS; kind++)
            legend_key(page, KEY_LINE, kind, ROW_KIND_NAMES[kind]);
        legend_close(page);
    }
    draw_curves(page, report, (Curve){.name = "Loss"}, PAGE_WIDTH / 2.0);
    draw_curves(page, report, ERRORS[report->measure], PAGE_WIDTH / 2.0);
    figure_caption(page, "Learning curves");
    html(page, "The loss is the mean %s.",
         squared ? "squared error of the scaled targets" : "cross-entropy");
    if (marks_best(report))
        html(page, " The model has the weights of iteration %" PRId64 ", at the vertical line.",
             report->best_iteration);
}

void report_history(Page *page, const Report *report) {
    const Model *model = report->model;
    if (model->history_count == 0) {
        html(page, "<p>There are no learning curves, because %s.</p>\n",
             model->member_count ? "an ensemble keeps no history of its fits"
                                 : "the model’s file holds no iterations");
        return;
    }
    bool map = model_is_map(model);
    figure_open(page, "history");
    if (model->target_count && !map) {
        draw_supervised(page, report);
    } else {
        draw_curves(page, report, (Curve){.name = map ? "Mean distance" : "Reconstruction error"},
                    PAGE_WIDTH * 2 / 3.0);
        figure_caption(page, "Learning curve");
        html(page, "%s",
             map ? "The mean scaled distance from rows to their winners during each epoch."
                 : "The mean square of what the reconstructions missed, through each stage and "
                   "layer of pretraining in turn.");
    }
    figure_close(page);
}
