/* A classifier's figures: the confusion matrix, each class's recall, and the errors. */
#include "api/report_figures.h"
#include "core/ranked.h"

enum { MOST_LINES = 26, NAMED_OF_MANY = 20, ERROR_BINS = 20 };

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

/* Of too many, those with the most mistakes come first. */
static int *rank_classes(Figures *figures) {
    Report *report = figures->report;
    int classes = model_classes(figures->model);
    double *mistakes = TAKE(figures->arena, double, classes);
    report->merit_count = classes > MOST_LINES ? classes : 0;
    FOR_PLOTTED (report, kind) {
        double *merits = report->merits[kind] = TAKE(figures->arena, double, report->merit_count);
        for (int k = 0; mistakes && merits && k < report->merit_count; k++) {
            const struct ClassSurvey *class = &figures->surveys[kind].classes[k];
            merits[k] = class->right / class->mass;
            mistakes[k] += class->mass - class->right;
        }
    }
    return ranked_indices(mistakes, classes, figures->arena);
}

static void plan_confusion(Figures *figures, Confusion *confusion) {
    int classes = model_classes(figures->model);
    const int *ranked = rank_classes(figures);
    confusion->merged = classes > MOST_LINES;
    confusion->count = confusion->merged ? NAMED_OF_MANY + 1 : classes;
    confusion->names = TAKE(figures->arena, const char *, confusion->count);
    figures->places = TAKE(figures->arena, int, classes);
    if (!ranked || !confusion->names || !figures->places)
        return;
    for (int i = 0; i < classes; i++) {
        int place = figures->places[ranked[i]] = (int)smaller(i, confusion->count - 1);
        confusion->names[place] = figures->model->targets->categories[ranked[i]];
    }
    if (confusion->merged)
        confusion->names[NAMED_OF_MANY] = "others";
}

static void plan(Figures *figures) {
    Report *report = figures->report;
    Confusion *confusion = &report->confusion;
    plan_confusion(figures, confusion);
    report->target_count = 1;
    report->targets = TAKE(figures->arena, TargetFigures, 1);
    if (!report->targets)
        return;
    *report->targets = (TargetFigures){figures->model->targets->name,
                                       .errors = axis_rounded((Range){0, 1}, 5), ERROR_BINS};
    FOR_PLOTTED (report, kind) {
        report->targets->sets[kind].bins = TAKE(figures->arena, double, ERROR_BINS);
        confusion->cells[kind] = TAKE(figures->arena, double, confusion->count * confusion->count);
    }
}

static void add_row(Figures *figures, const Sighting *row) {
    Report *report = figures->report;
    int outputs = figures->model->network.outputs, truth = winning_class(row->targets, outputs);
    int line = figures->places[truth],
        column = figures->places[winning_class(row->outputs, outputs)];
    report->confusion.cells[row->kind][line * report->confusion.count + column] += row->weight;
    /* The one output of a two-class model is the second class's. */
    double error =
        outputs > 1 || truth == 1 ? 1 - row->outputs[outputs > 1 ? truth : 0] : row->outputs[0];
    agreement_add_error(&report->targets->sets[row->kind], report->targets, error, row->weight);
}

const Gatherer CLASS_GATHERER = {open_survey, survey_row, plan, add_row};
