/* Chooses the rows of a report's figures, and says on the page which they are. */
#include <inttypes.h>

#include "api/report_likeness.h"

typedef struct {
    Reporting *reporting;
    Figures figures;
    Intake main, test; /* the second is for a test file */
} Reader;

#define REMARK(reporting, ...)                                                                     \
    report_remark(reporting, arena_format(&(reporting)->arena, __VA_ARGS__))

static const char *name_of(const Intake *intake) {
    return intake->data.path ? intake->stream.sheet.table.path : "the caller’s arrays";
}

static void accept(Reader *reader, Intake *intake) {
    Report *report = &reader->reporting->report;
    intake->accepted = true;
    if (intake == &reader->main)
        report->weighted = intake->stream.coder.weight != NULL;
    for (int kind = 0; kind < ROW_KINDS; kind++) {
        const Survey *survey = &reader->figures.surveys[kind];
        if (!intake_covers(intake, kind) || survey->count == 0)
            continue;
        report->plotted[kind] = true;
        report->scores[kind] = survey->scores;
    }
}

static marq_status accept_as_given(Reader *reader, Intake *intake) {
    intake->kind = GIVEN_ROWS;
    TRY(intake_survey(intake));
    if (reader->figures.surveys[GIVEN_ROWS].count == 0)
        return BAD_INPUT(&reader->reporting->context->error,
                         "%s: no row has a target and a weight above 0", name_of(intake));
    accept(reader, intake);
    return MARQ_OK;
}

static marq_status accept_training(Reader *reader, Likeness likeness) {
    Reporting *reporting = reader->reporting;
    Intake *intake = &reader->main;
    REMARK(reporting, "The figures use %s, which holds the same rows as when the model was made.",
           name_of(intake));
    if (reporting->model->member_count)
        REMARK(reporting, "Each member was fitted to a part of the training rows.");
    if (likeness == ROWS_SAME)
        return accept(reader, intake), MARQ_OK;
    REMARK(reporting, "Which of them were held out is not known, so all count as given rows.");
    return accept_as_given(reader, intake);
}

static void remark_loss(Reporting *reporting, RowKind kind, Likeness likeness) {
    static const char *const FATES[] = {
        [ROWS_ABSENT] = "was not found",
        [ROWS_UNREADABLE] = "has changed since, or cannot be read",
        [ROWS_DIFFER] = "has changed since",
        [ROWS_UNCERTAIN] = "may have changed since, and the model records nothing to check it by"};
    const char *path = recorded_path(reporting, kind);
    const char *text =
        path && strcmp(path, "-") != 0
            ? arena_format(&reporting->arena, "The %s file, %s, %s",
                           kind == TEST_ROWS ? "test" : "training", path, FATES[likeness])
            : arena_format(&reporting->arena, "The %s rows came from no named file",
                           kind == TEST_ROWS ? "test" : "training");
    REMARK(reporting, "%s.", text);
    context_note(reporting->context, "t%s, so the report leaves its rows out", text + 1);
}

static marq_status find_test_file(Reader *reader) {
    Reporting *reporting = reader->reporting;
    Likeness likeness = ROWS_ABSENT;
    if (!recorded_path(reporting, TEST_ROWS))
        return MARQ_OK;
    TRY(likeness_find(reporting, &reader->test, TEST_ROWS, &likeness));
    if (likeness < ROWS_UNDEALT)
        return remark_loss(reporting, TEST_ROWS, likeness), MARQ_OK;
    REMARK(reporting, "The test rows are those of %s.", name_of(&reader->test));
    accept(reader, &reader->test);
    return MARQ_OK;
}

static marq_status find_files(Reader *reader) {
    Likeness likeness = ROWS_ABSENT;
    TRY(likeness_find(reader->reporting, &reader->main, TRAINING_ROWS, &likeness));
    if (likeness < ROWS_UNDEALT)
        remark_loss(reader->reporting, TRAINING_ROWS, likeness);
    else
        TRY(accept_training(reader, likeness));
    return find_test_file(reader);
}

static marq_status open_given(Reader *reader) {
    reader->main.data = *reader->reporting->data;
    return intake_open(&reader->main, &reader->reporting->settings);
}

static marq_status take_given(Reader *reader) {
    Reporting *reporting = reader->reporting;
    Intake *intake = &reader->main;
    Likeness likeness = ROWS_DIFFER, as_test = ROWS_DIFFER;
    TRY(open_given(reader));
    int own_weights = intake->stream.sheet.weight_column;
    TRY(likeness_judge(reporting, intake, TRAINING_ROWS, &likeness));
    if (likeness >= ROWS_UNDEALT) {
        TRY(accept_training(reader, likeness));
        return find_test_file(reader);
    }
    if (recorded_path(reporting, TEST_ROWS))
        TRY(likeness_judge(reporting, intake, TEST_ROWS, &as_test));
    if (as_test >= ROWS_UNDEALT) {
        REMARK(reporting, "The figures use %s, which holds the model’s test rows.",
               name_of(intake));
        return accept(reader, intake), MARQ_OK;
    }
    REMARK(reporting,
           "The figures use the given rows, those of %s. %s, so it is not known whether training "
           "saw any of them.",
           name_of(intake),
           likeness == ROWS_DIFFER ? "That is not the training data as it was read then"
                                   : "The model records nothing to recognise its data by");
    TRY(intake_weigh(intake, own_weights));
    return accept_as_given(reader, intake);
}

static void plan_course(Reader *reader) {
    Report *report = &reader->reporting->report;
    const Intake *intake = reader->main.accepted ? &reader->main : &reader->test;
    report->course_rows = intake->stream.sheet.table.rows;
    if (reader->main.accepted)
        reader->test.offset = report->course_rows;
    for (int64_t row = report->course_rows; row-- > 0 && model_is_series(report->model);) {
        uint8_t kind = 0;
        intake_name_kinds(intake, row, 1, &kind);
        report->course_starts[kind] = row;
    }
}

static void remark_unused(Reader *reader, int64_t used) {
    int64_t rows = 0;
    for (const Intake *intake = &reader->main; intake <= &reader->test; intake++)
        rows += intake->accepted ? intake->stream.sheet.table.rows : 0;
    if (used < rows)
        REMARK(reader->reporting,
               "Rows without a target%s or a weight are in no figure: %" PRId64 " of %" PRId64 ".",
               model_is_series(reader->figures.model) ? ", a past" : "", rows - used, rows);
}

static marq_status gather(Reader *reader, int64_t count) {
    Figures *figures = &reader->figures;
    Error *error = &reader->reporting->context->error;
    remark_unused(reader, count);
    plan_course(reader);
    if (figures_gatherer(figures))
        figures_gatherer(figures)->plan(figures);
    else
        REMARK(reader->reporting, "Without a target, there are no predictions or errors to plot.");
    sample_open(figures, count);
    TRY(arena_check(figures->arena, error));
    if (reader->main.accepted)
        TRY(intake_gather(&reader->main));
    if (reader->test.accepted)
        TRY(intake_gather(&reader->test));
    return sample_measure(figures, error);
}

static marq_status read_for_network(Reader *reader) {
    Reporting *reporting = reader->reporting;
    const Model *model = reporting->model;
    TRY(reporting->data ? take_given(reader) : find_files(reader));
    int64_t count = 0;
    FOR_PLOTTED (&reporting->report, kind)
        count += reader->figures.surveys[kind].count;
    if (count > 0)
        return gather(reader, count);
    REMARK(reporting,
           "So this page leaves out %sthe input sensitivities, which need rows. Give marq report a "
           "data file after the model to have them.",
           model->target_count == 0 ? ""
           : model_classes(model)   ? "the confusion matrix, the histogram of errors and "
                                    : "predicted against actual, the histogram of errors and ");
    return MARQ_OK;
}

static marq_status read_for_map(Reader *reader) {
    Reporting *reporting = reader->reporting;
    Report *report = &reporting->report;
    report_remark(reporting,
                  reporting->model->unfinished
                      ? "The training rows’ hits and labels are counted only when a run ends."
                      : "The map’s own file holds all that is shown of the training rows.");
    if (!reporting->data)
        return MARQ_OK;
    double *hits = TAKE(&reporting->arena, double, lattice_nodes(reporting->model->map.lattice));
    TRY(arena_check(&reporting->arena, &reporting->context->error));
    TRY(open_given(reader));
    TRY(intake_find_winners(&reader->main, hits, &report->scores[GIVEN_ROWS]));
    if (report->scores[GIVEN_ROWS].rows == 0)
        return BAD_INPUT(&reporting->context->error, "%s: no row has a value and a weight above 0",
                         name_of(&reader->main));
    REMARK(reporting, "The given rows are those of %s.", name_of(&reader->main));
    report->given_hits = hits;
    report->plotted[GIVEN_ROWS] = true;
    return MARQ_OK;
}

marq_status report_use_rows(Reporting *reporting) {
    Reader reader = {reporting,
                     .figures = {reporting->model, &reporting->report, &reporting->arena}};
    reader.main = reader.test =
        (Intake){&reader.figures, .stream = {reporting->context, .model = reporting->source}};
    marq_status status =
        model_is_map(reporting->model) ? read_for_map(&reader) : read_for_network(&reader);
    intake_close(&reader.main);
    intake_close(&reader.test);
    return status;
}
