/* What a finished study hands over: JSON and tables. */
#include <string.h>

#include "api/model.h"
#include "api/settings.h"
#include "api/study.h"
#include "api/text.h"
#include "core/names.h"
#include "io/table_writer.h"
#include "search/folds.h"

static json_t *summary_json(Summary summary) {
    json_t *object = json_object();
    put_number(object, "mean", summary.mean);
    put_number(object, "std", summary.deviation);
    return object;
}

static const char *status_word(const Study *study, const Standing *standing) {
    if (standing->failed)
        return "failed";
    return standing->round < study->rounds - 1 ? "dropped" : "complete";
}

static json_t *candidate_json(const Study *study, int place) {
    const Standing *standing = &study->standings[place];
    json_t *object = json_object();
    put_count(object, "rank", place + 1);
    put_count(object, "candidate", standing->candidate + 1);
    put_text(object, "status", status_word(study, standing));
    put_count(object, "round", standing->round + 1);
    put_count(object, "weights", standing->weights);
    json_object_set_new(
        object, "settings",
        settings_json(&study->candidates.settings[standing->candidate], MARQ_VARIES));
    json_object_set_new(object, "train", summary_json(standing->train));
    json_object_set_new(object, "held_out", summary_json(standing->held_out));
    json_object_set_new(object, study_of_maps(study) ? "topographic_error" : "held_out_loss",
                        summary_json(standing->held_out_loss));
    return object;
}

static void put_ranking(const Study *study, json_t *object) {
    int count = study->candidates.count;
    json_t *candidates = json_array(), *varied = json_array();
    for (int place = 0; place < count; place++)
        json_array_append_new(candidates, candidate_json(study, place));
    for (const Option *option = OPTIONS; option->name; option++)
        if (json_object_get(study->candidates.varied, option->name))
            json_array_append_new(varied, json_string(option->name));
    int smallest = smallest_within_error(study->standings, count, (int)study->settings.folds);
    json_object_set_new(object, "varied", varied);
    json_object_set(object, "best", json_array_get(candidates, 0));
    json_object_set(object, "smallest", json_array_get(candidates, (size_t)smallest));
    json_object_set_new(object, "candidates", candidates);
}

json_t *study_json(const Study *study) {
    const marq_settings *settings = &study->settings;
    json_t *object = json_object();
    put_count(object, "rows", study->training.rows);
    json_object_set_new(object, "targets", model_target_names(study->training.model));
    put_count(object, "folds", settings->folds);
    put_text(object, "split", SPLIT_NAMES[settings->split]);
    put_count(object, "restarts", settings->restarts);
    put_count(object, "rounds", study->rounds);
    put_text(object, "error",
             study_of_maps(study)                   ? "quantization"
             : model_classes(study->training.model) ? "misclassified"
                                                    : "rmse");
    put_text(object, "device", DEVICE_NAMES[settings->device]);
    put_count(object, "ranks", comm_size(study->comm));
    put_count(object, "threads", settings_threads(study->context, settings));
    put_count(object, "fits", study->fits);
    put_count(object, "failed_fits", study->failed);
    put_count(object, "resumed_fits", study->resumed);
    put_count(object, "iterations", study->iterations);
    put_number(object, "train_seconds", study->seconds);
    json_object_set(object, "ensemble", study->ensemble);
    if (!study->halted)
        put_ranking(study, object);
    return object;
}

/* A table whose rows come one at a time. */
typedef struct {
    const char *name;
    const Column *columns;
    int column_count;
    int64_t rows;
    void (*fill)(const Study *, int64_t row, double *cells, void *user);
    void *user;
} Table;

static marq_status write_table(Study *study, Table table) {
    Error *error = &study->context->error;
    const char *path = folder_file(&study->folder, table.name);
    double *cells = TAKE(&study->folder.arena, double, table.column_count);
    TRY(arena_check(&study->folder.arena, error));
    TableWriter *writer = NULL;
    TRY(table_open(path, table.columns, table.column_count, &writer, error));
    marq_status status = MARQ_OK;
    for (int64_t row = 0; row < table.rows && status == MARQ_OK; row++) {
        table.fill(study, row, cells, table.user);
        status = table_write(writer, cells, 1, error);
    }
    return table_close(writer, status, error);
}

static const Column FIGURES[] = {{.name = "weights"},
                                 {.name = "round"},
                                 {.name = "train_mean"},
                                 {.name = "train_std"},
                                 {.name = "held_out_mean"},
                                 {.name = "held_out_std"},
                                 {.name = "held_out_loss_mean"},
                                 {.name = "held_out_loss_std"}};
enum { LEADING = 2, FIGURE_COUNT = sizeof FIGURES / sizeof *FIGURES };

/* A column of text has a category for each row. */
static void fill_result(const Study *study, int64_t row, double *cells, void *text_columns) {
    const Standing *at = &study->standings[row];
    double figures[FIGURE_COUNT] = {at->weights,
                                    at->round + 1,
                                    at->train.mean,
                                    at->train.deviation,
                                    at->held_out.mean,
                                    at->held_out.deviation,
                                    at->held_out_loss.mean,
                                    at->held_out_loss.deviation};
    *cells++ = (double)row + 1;
    *cells++ = at->candidate + 1;
    for (int c = 0; c < *(int *)text_columns; c++)
        *cells++ = (double)row;
    memcpy(cells, figures, sizeof figures);
}

/* Of an option, or with none, of the candidates' status. */
static Column text_column(Study *study, const Option *option) {
    int count = study->candidates.count;
    const char **texts = TAKE(&study->arena, const char *, count);
    for (int place = 0; texts && place < count; place++) {
        const Standing *standing = &study->standings[place];
        char numeral[NUMBER_SIZE];
        const char *text = option ? settings_text(&study->candidates.settings[standing->candidate],
                                                  option, numeral)
                                  : status_word(study, standing);
        texts[place] = text == numeral ? arena_text(&study->arena, text) : text ? text : "";
    }
    return (Column){option ? option->name : "status", .category_count = count, .categories = texts};
}

static marq_status write_results(Study *study) {
    json_t *varied = study->candidates.varied;
    Column *columns =
        TAKE(&study->arena, Column, LEADING + (int64_t)json_object_size(varied) + 2 + FIGURE_COUNT);
    TRY(arena_check(&study->arena, &study->context->error));
    columns[0].name = "rank";
    columns[1].name = "candidate";
    int texts = 0;
    for (const Option *option = OPTIONS; option->name; option++)
        if (strcmp(option->name, study_of_maps(study) ? "map" : "hidden") == 0 ||
            json_object_get(varied, option->name))
            columns[LEADING + texts++] = text_column(study, option);
    columns[LEADING + texts++] = text_column(study, NULL);
    memcpy(columns + LEADING + texts, FIGURES, sizeof FIGURES);
    if (study_of_maps(study)) {
        columns[LEADING + texts + FIGURE_COUNT - 2].name = "topographic_error_mean";
        columns[LEADING + texts + FIGURE_COUNT - 1].name = "topographic_error_std";
    }
    TRY(arena_check(&study->arena, &study->context->error));
    return write_table(study, (Table){"results.csv", columns, LEADING + texts + FIGURE_COUNT,
                                      study->candidates.count, fill_result, &texts});
}

static void fill_score(const Study *study, int64_t row, double *cells, void *unused) {
    (void)unused;
    const FoldScore *score = &study->scores[row];
    int64_t candidate = row / study->settings.folds, fold = row % study->settings.folds;
    const RowSet *sets = study->designs[candidate].frames[fold].fold->sets;
    double figures[] = {(double)candidate + 1,
                        (double)fold + 1,
                        score->restart < 0 ? NAN : score->restart + 1.0,
                        (double)sets[SET_TRAIN].total,
                        (double)sets[SET_VALIDATION].total,
                        (double)sets[SET_TEST].total,
                        score->train,
                        score->held_out,
                        score->held_out_loss};
    memcpy(cells, figures, sizeof figures);
}

static void fill_fold(const Study *study, int64_t row, double *cells, void *table_row) {
    SetName set = study->final_set[row];
    int fold = set == SET_TEST ? NO_FOLD : study->fold_of[(*(int64_t *)table_row)++];
    cells[0] = (double)row + 1;
    cells[1] = fold < 0 ? NAN : fold + 1.0;
    cells[2] = set;
}

marq_status study_write_tables(Study *study) {
    const char *second = study_of_maps(study) ? "topographic_error" : "held_out_loss";
    const Column scores[] = {{.name = "candidate"},
                             {.name = "fold"},
                             {.name = "restart"},
                             {.name = "train_rows"},
                             {.name = "validation_rows"},
                             {.name = "held_out_rows"},
                             {.name = "train"},
                             {.name = "held_out"},
                             {.name = second}};
    static const Column FOLDS[] = {
        {.name = "row"},
        {.name = "fold"},
        {.name = "final_set", .category_count = SET_COUNT, .categories = (const char **)SET_NAMES}};
    int64_t table_row = 0;
    TRY(write_table(study, (Table){"folds.csv", FOLDS, sizeof FOLDS / sizeof *FOLDS,
                                   study->training.rows, fill_fold, &table_row}));
    TRY(write_table(study,
                    (Table){"scores.csv", scores, sizeof scores / sizeof *scores,
                            study->candidates.count * study->settings.folds, fill_score, NULL}));
    return write_results(study);
}
