#include "api/report_likeness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/columns.h"
#include "api/model.h"

/* Devices round differently. */
static const double TOLERANCE = 1e-8;

const char *recorded_path(const Reporting *reporting, RowKind kind) {
    return recall_text(reporting->recorded, kind == TEST_ROWS ? "test" : "data");
}

static double recorded_share(const Reporting *reporting, const char *name) {
    double share = recall_number(reporting->recorded, name);
    return share >= 0 && share < 1 ? share : 0;
}

/* An ensemble's members each had validation rows of their own. */
static marq_status deal(Reporting *reporting, Intake *intake) {
    bool ensemble = reporting->model->member_count > 0;
    int64_t rows = intake->stream.sheet.table.rows, listed = 0;
    intake->split = split_make(rows, ensemble ? 0 : recorded_share(reporting, "validation"),
                               recorded_share(reporting, "test"),
                               (uint64_t)recall_count(reporting->recorded, "seed"));
    intake->split.in_time = model_is_series(reporting->model);
    intake->test_apart = intake->split.sizes[SET_TEST] == 0;
    if (!reporting->folder)
        return MARQ_OK;
    uint8_t *sets = NULL;
    /* Without the folder's list, the scores will tell whether the split serves. */
    if (report_read_sets(reporting, &sets, &listed) == MARQ_FAILED)
        return MARQ_FAILED;
    for (int64_t row = 0; ensemble && row < listed; row++)
        sets[row] = sets[row] == SET_TEST ? SET_TEST : SET_TRAIN;
    intake->listed = listed == rows ? sets : NULL;
    return MARQ_OK;
}

/* As in training, a test file is weighted if it has the training file's column of weights. */
static marq_status weigh(const Reporting *reporting, Intake *intake) {
    const char *name = recall_text(reporting->recorded, "weights");
    Error absent;
    int column = -1;
    if (!name || columns_choose_one(&intake->stream.sheet.table, "weights", name, &column, &absent))
        return MARQ_OK;
    return intake_weigh(intake, column);
}

/* Compares the scores of the survey with those that the model recorded, if it recorded any. */
static Likeness compare_scores(const Reporting *reporting, const Intake *intake) {
    Likeness likeness = ROWS_UNCERTAIN;
    for (int kind = 0; kind < ROW_KINDS; kind++) {
        const marq_scores *then = &reporting->report.scores[kind];
        const marq_scores *now = &intake->figures->surveys[kind].scores;
        if (!intake_covers(intake, kind) || then->rows == 0 || isnan(then->loss))
            continue;
        double root = sqrt(then->loss);
        if (now->rows != then->rows || !(fabs(sqrt(now->loss) - root) <= TOLERANCE * (1 + root)))
            return ROWS_DIFFER;
        likeness = kind == (int)intake->kind ? ROWS_SAME : likeness;
    }
    return likeness;
}

/* A file's hash is the sum of its sets'. */
static bool recorded_hash(const Reporting *reporting, const Intake *intake, uint64_t *sum) {
    const json_t *sets = json_object_get(reporting->origin, "rows");
    for (int kind = 0; kind < GIVEN_ROWS; kind++) {
        const char *hash = recall_text(json_object_get(sets, RESULT_KEYS[kind]), "hash");
        *sum += hash && intake_covers(intake, kind) ? strtoull(hash, NULL, 16) : 0;
    }
    return sets != NULL;
}

/* Models of earlier releases have no hash, and only their scores can tell. */
static Likeness judge(const Reporting *reporting, const Intake *intake) {
    Likeness by_scores = compare_scores(reporting, intake);
    uint64_t hash = 0;
    if (!recorded_hash(reporting, intake, &hash))
        return by_scores;
    if (hash != intake->hash)
        return ROWS_DIFFER;
    return by_scores == ROWS_DIFFER ? ROWS_UNDEALT : ROWS_SAME;
}

marq_status likeness_judge(Reporting *reporting, Intake *intake, RowKind kind, Likeness *likeness) {
    int64_t rows = kind == TEST_ROWS ? reporting->report.scores[TEST_ROWS].rows
                                     : recall_count(reporting->result, "rows");
    *likeness = ROWS_DIFFER;
    if (rows && rows != intake->stream.sheet.table.rows)
        return MARQ_OK;
    intake->kind = kind;
    if (kind == TRAINING_ROWS)
        TRY(deal(reporting, intake));
    TRY(weigh(reporting, intake));
    TRY(intake_survey(intake));
    *likeness = judge(reporting, intake);
    return MARQ_OK;
}

enum { PLACES = 4 };

/* A file's name may have been relative to another folder, or it may have moved with the model. */
static const char *place_of(Reporting *reporting, const char *path, int place) {
    const char *model = reporting->model_path;
    if (!path || place == 0 || !model)
        return path;
    return arena_format(&reporting->arena, "%.*s%s%s", (int)(basename(model) - model), model,
                        place == 3 ? "../" : "", place == 2 ? basename(path) : path);
}

/* Only plain files, because reading anything else could wait for ever; and each of them once. */
static bool is_new_file(const char *path, struct stat *tried, int *count) {
    struct stat *file = &tried[*count];
    if (strcmp(path, "-") == 0 || stat(path, file) != 0 || !S_ISREG(file->st_mode))
        return false;
    for (int i = 0; i < *count; i++)
        if (same_inode(&tried[i], file))
            return false;
    return ++*count;
}

static marq_status open_as_then(Reporting *reporting, Intake *intake) {
    Error *error = &reporting->context->error;
    marq_settings settings = reporting->settings;
    settings.weights = NULL;
    TRY(recall_reading(&settings, reporting->recorded, &reporting->arena, error));
    if (intake->data.labels)
        TRY(recall_option(&settings, reporting->recorded, "target", &reporting->arena, error));
    return intake_open(intake, &settings);
}

/* The notes on this file were given in training. */
static marq_status try_file(Reporting *reporting, Intake *intake, RowKind kind,
                            Likeness *likeness) {
    marq_context *context = reporting->context;
    TRY(check_output_spares(context, reporting->path, NULL, &intake->data));
    void (*note)(void *, const char *) = context->note;
    context->note = NULL;
    marq_status status = open_as_then(reporting, intake);
    if (status == MARQ_OK)
        status = likeness_judge(reporting, intake, kind, likeness);
    context->note = note;
    if (status != MARQ_BAD_INPUT)
        return status;
    *likeness = ROWS_UNREADABLE;
    return MARQ_OK;
}

marq_status likeness_find(Reporting *reporting, Intake *intake, RowKind kind, Likeness *likeness) {
    const char *path = recorded_path(reporting, kind);
    const char *labels =
        recall_text(reporting->recorded, kind == TEST_ROWS ? "test-labels" : "labels");
    struct stat tried[PLACES], tried_labels;
    *likeness = ROWS_ABSENT;
    for (int place = 0, count = 0; path && place < PLACES && *likeness < ROWS_UNDEALT; place++) {
        marq_data data = {place_of(reporting, path, place),
                          .labels = place_of(reporting, labels, place)};
        if ((labels && !is_new_file(data.labels, &tried_labels, &(int){0})) ||
            !is_new_file(data.path, tried, &count))
            continue;
        intake_close(intake);
        intake->data = data;
        TRY(try_file(reporting, intake, kind, likeness));
    }
    return MARQ_OK;
}
