/* A regression's figures: predicted against actual, the errors, and a series' course. */
#include "api/report_figures.h"
#include "core/ranked.h"

enum {
    MOST_TARGETS = 12,
    /* In one scatter plot, and for one kind of rows in all. More rows are counted in cells. */
    MOST_POINTS = 2500,
    MOST_POINTS_IN_ALL = 8000,
    OCTAVES = 64,
    FIRST_OCTAVE = -48
};

struct TargetSurvey {
    Range values, errors;
    int64_t count;
    int64_t octaves[OCTAVES]; /* the counts of scaled errors, by the power of two above them */
};

static void open_survey(Figures *figures, Survey *survey) {
    int outputs = figures->model->network.outputs;
    survey->targets = TAKE(figures->arena, struct TargetSurvey, outputs);
    for (int k = 0; survey->targets && k < outputs; k++)
        survey->targets[k].values = survey->targets[k].errors = EMPTY_RANGE;
}

static void survey_row(Figures *figures, const Sighting *row) {
    const Model *model = figures->model;
    for (int k = 0; k < model->network.outputs; k++) {
        struct TargetSurvey *target = &figures->surveys[row->kind].targets[k];
        double error = row->outputs[k] - row->targets[k];
        if (isnan(row->targets[k]))
            continue;
        range_add(&target->values, row->targets[k]);
        range_add(&target->values, row->outputs[k]);
        range_add(&target->errors, error);
        target->count++;
        double octave = logb(error / model->output_scaling.spread[k]) + 1 - FIRST_OCTAVE;
        target->octaves[(int)fmax(0, fmin(octave, OCTAVES - 1))]++;
    }
}

/* A few outliers would squeeze all other errors into one bar, so the axis then ends without them.
 */
static Range usual_errors(const struct TargetSurvey *all, double spread) {
    int octave = OCTAVES - 1;
    int64_t few = larger(all->count / 100, smaller(all->count / 20, 5));
    for (int64_t beyond = 0; octave > 0 && (beyond += all->octaves[octave]) <= few;)
        octave--;
    double limit = ldexp(spread, octave + FIRST_OCTAVE);
    Range range = all->errors;
    range_add(&range, 0);
    if (octave == 0 || octave == OCTAVES - 1 || fmax(-range.low, range.high) < 4 * limit)
        return range;
    return (Range){fmax(range.low, -2 * limit), fmin(range.high, 2 * limit)};
}

static struct TargetSurvey survey_of_all(const Figures *figures, int output) {
    struct TargetSurvey all = {EMPTY_RANGE, .errors = EMPTY_RANGE};
    FOR_PLOTTED (figures->report, kind) {
        const struct TargetSurvey *part = &figures->surveys[kind].targets[output];
        range_join(&all.values, part->values);
        range_join(&all.errors, part->errors);
        all.count += part->count;
        for (int i = 0; i < OCTAVES; i++)
            all.octaves[i] += part->octaves[i];
    }
    return all;
}

static Agreement plan_agreement(Figures *figures, const Survey *survey, int output, int bins) {
    marq_scores scores = tally_of_output(&survey->tally, output);
    Agreement set = {scores.rmse, scores.r2, .bins = TAKE(figures->arena, double, bins)};
    int64_t count = survey->targets[output].count;
    if (count > smaller(MOST_POINTS, MOST_POINTS_IN_ALL / figures->report->target_count)) {
        set.density = TAKE(figures->arena, double, DENSITY_SIDE *DENSITY_SIDE);
    } else {
        set.room = count;
        set.actual = TAKE(figures->arena, double, count);
        set.predicted = TAKE(figures->arena, double, count);
    }
    return set;
}

static Range *empty_course(Arena *arena) {
    Range *course = TAKE(arena, Range, COURSE_STEPS);
    for (int i = 0; course && i < COURSE_STEPS; i++)
        course[i] = EMPTY_RANGE;
    return course;
}

static void plan_target(Figures *figures, int output, TargetFigures *target) {
    const Model *model = figures->model;
    struct TargetSurvey all = survey_of_all(figures, output);
    Range errors = usual_errors(&all, model->output_scaling.spread[output]);
    double margin = all.values.high / 50 - all.values.low / 50;
    range_join(&all.values, (Range){all.values.low - margin, all.values.high + margin});
    *target =
        (TargetFigures){model->targets[output].name, axis_exact(all.values, 6),
                        .errors = axis_rounded(errors, figures->report->target_count > 2 ? 6 : 9)};
    int steps = (int)lround((target->errors.high - target->errors.low) / target->errors.step);
    target->bin_count = steps * (all.count < 500 ? 2 : all.count < 20000 ? 4 : 10);
    FOR_PLOTTED (figures->report, kind)
        target->sets[kind] =
            plan_agreement(figures, &figures->surveys[kind], output, target->bin_count);
    for (int line = 0; line < 2 && model_is_series(model); line++)
        target->course[line] = empty_course(figures->arena);
}

/* Of too many, those that fit worst on the rows that training saw least of. */
static int *choose_targets(Figures *figures) {
    Report *report = figures->report;
    int outputs = figures->model->network.outputs;
    double *badness = TAKE(figures->arena, double, outputs);
    report->merit_count = outputs > MOST_TARGETS ? outputs : 0;
    FOR_PLOTTED (report, kind) {
        double *merits = report->merits[kind] = TAKE(figures->arena, double, report->merit_count);
        for (int k = 0; badness && merits && k < report->merit_count; k++)
            badness[k] = -(merits[k] = tally_of_output(&figures->surveys[kind].tally, k).r2);
    }
    return ranked_indices(badness, outputs, figures->arena);
}

static void plan(Figures *figures) {
    Report *report = figures->report;
    report->target_count = (int)smaller(figures->model->network.outputs, MOST_TARGETS);
    report->targets = TAKE(figures->arena, TargetFigures, report->target_count);
    figures->shown = choose_targets(figures);
    for (int i = 0; report->targets && figures->shown && i < report->target_count; i++)
        plan_target(figures, figures->shown[i], &report->targets[i]);
}

static void add_point(Agreement *set, const Axis *axis, double actual, double predicted,
                      double weight) {
    int x = axis_bin(axis, DENSITY_SIDE, actual), y = axis_bin(axis, DENSITY_SIDE, predicted);
    if (set->density && x >= 0 && y >= 0)
        set->density[(DENSITY_SIDE - 1 - y) * DENSITY_SIDE + x] += weight;
    if (set->count < set->room) {
        set->actual[set->count] = actual;
        set->predicted[set->count++] = predicted;
    }
}

static void add_row(Figures *figures, const Sighting *row) {
    const Report *report = figures->report;
    for (int i = 0; i < report->target_count; i++) {
        TargetFigures *target = &report->targets[i];
        double actual = row->targets[figures->shown[i]],
               predicted = row->outputs[figures->shown[i]];
        if (isnan(actual))
            continue;
        add_point(&target->sets[row->kind], &target->values, actual, predicted, row->weight);
        agreement_add_error(&target->sets[row->kind], target, predicted - actual, row->weight);
        if (!target->course[0] || row->place >= report->course_rows)
            continue;
        int64_t step = row->place * COURSE_STEPS / report->course_rows;
        range_add(&target->course[0][step], actual);
        range_add(&target->course[1][step], predicted);
    }
}

const Gatherer TARGET_GATHERER = {open_survey, survey_row, plan, add_row};
