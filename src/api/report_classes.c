/* A classifier's figures: the confusion matrix, each class's recall, and the errors. */
#include "api/report_figures.h"
#include "core/ranked.h"

enum { MOST_SIDE = 200, MOST_WORST = 12, ERROR_BINS = 20 };

struct ClassSurvey {
    double mass, right;
};

static void open_survey(Figures *figures, Survey *survey) {
    survey->classes = TAKE(figures->arena, struct ClassSurvey, model_classes(figures->model));
}

static void survey_row(Figures *figures, const Sighting *row) {
    int outputs = figures->model->network.outputs, truth = winning_class(row->targets, outputs);
    struct ClassSurvey *class = &figures->surveys[row->kind].classes[truth];
    class->mass += row->weight;
    class->right += winning_class(row->outputs, outputs) == truth ? row->weight : 0;
}

/* Gives the report each class's recall, and returns each one's mistakes. */
static double *count_mistakes(Figures *figures, int classes) {
    Report *report = figures->report;
    double *mistakes = TAKE(figures->arena, double, classes);
    report->merit_count = classes;
    FOR_PLOTTED (report, kind) {
        double *merits = report->merits[kind] = TAKE(figures->arena, double, classes);
        for (int k = 0; mistakes && merits && k < classes; k++) {
            const struct ClassSurvey *class = &figures->surveys[kind].classes[k];
            merits[k] = class->right / class->mass;
            mistakes[k] += class->mass - class->right;
        }
    }
    return mistakes;
}

static void choose_worst(Figures *figures, int classes, Confusion *confusion) {
    const double *mistakes = count_mistakes(figures, classes);
    const int *ranked = ranked_indices(mistakes, classes, figures->arena);
    confusion->worst = TAKE(figures->arena, WorstClass, MOST_WORST);
    for (int i = 0; ranked && confusion->worst && i < MOST_WORST && mistakes[ranked[i]] > 0; i++)
        confusion->worst[confusion->worst_count++] =
            (WorstClass){ranked[i], TAKE(figures->arena, double, classes)};
}

static void plan(Figures *figures) {
    Report *report = figures->report;
    Confusion *confusion = &report->confusion;
    int classes = model_classes(figures->model);
    confusion->side = (int)smaller(classes, MOST_SIDE);
    if (classes > FEW_CLASSES)
        choose_worst(figures, classes, confusion);
    report->target_count = 1;
    report->targets = TAKE(figures->arena, TargetFigures, 1);
    if (!report->targets)
        return;
    *report->targets = (TargetFigures){figures->model->targets->name,
                                       .errors = axis_rounded((Range){0, 1}, 5), ERROR_BINS};
    FOR_PLOTTED (report, kind) {
        report->targets->sets[kind].bins = TAKE(figures->arena, double, ERROR_BINS);
        confusion->cells[kind] = TAKE(figures->arena, double, confusion->side * confusion->side);
    }
}

static void add_prediction(Confusion *confusion, int classes, const Sighting *row, int truth,
                           int predicted) {
    int64_t side = confusion->side;
    confusion->cells[row->kind][truth * side / classes * side + predicted * side / classes] +=
        row->weight;
    for (int i = 0; i < confusion->worst_count; i++)
        if (confusion->worst[i].class == truth)
            confusion->worst[i].predicted[predicted] += row->weight;
}

static void add_row(Figures *figures, const Sighting *row) {
    Report *report = figures->report;
    int outputs = figures->model->network.outputs, truth = winning_class(row->targets, outputs);
    add_prediction(&report->confusion, (int)larger(outputs, 2), row, truth,
                   winning_class(row->outputs, outputs));
    /* The one output of a two-class model is the second class's. */
    double error =
        outputs > 1 || truth == 1 ? 1 - row->outputs[outputs > 1 ? truth : 0] : row->outputs[0];
    agreement_add_error(&report->targets->sets[row->kind], report->targets, error, row->weight);
}

const Gatherer CLASS_GATHERER = {open_survey, survey_row, plan, add_row};
