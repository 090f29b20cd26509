/* Reads a finished search's folder for its report. */
#include <string.h>
#include <unistd.h>

#include "api/columns.h"
#include "api/report.h"
#include "api/sets.h"
#include "api/settings.h"
#include "core/names.h"
#include "io/study_folder.h"
#include "search/ranking.h"

static bool holds_text(void *user, const char *name, int position, int columns, bool named) {
    (void)user, (void)position, (void)columns, (void)named;
    return strcmp(name, "status") == 0 || strcmp(name, "final_set") == 0 ||
           (option_find(name) && option_find(name)->uses & MARQ_VARIES);
}

/* Opens one of the folder's tables for `read`. */
static marq_status with_table(Reporting *reporting, const char *name,
                              marq_status (*read)(Reporting *, Source *, void *), void *user) {
    const char *path = arena_format(&reporting->arena, "%s/%s", reporting->folder, name);
    SourceOptions options = {',', '.', HEADER_YES, .is_category = holds_text,
                             .threads = settings_threads(reporting->context, &reporting->settings)};
    Source *table = NULL;
    TRY(source_open(path, &options, &table, &reporting->context->error));
    marq_status status = read(reporting, table, user);
    source_close(table);
    return status;
}

static marq_status refuse(const Reporting *reporting, const Source *table) {
    return BAD_INPUT(&reporting->context->error,
                     "%s is not as the search wrote it; repeat the search's command with --resume "
                     "to write it again",
                     table->path);
}

static const char *cell_text(const Source *table, int column, const double *cells) {
    const Column *texts = &table->columns[column];
    return texts->kind != COLUMN_CATEGORY || isnan(cells[column])
               ? ""
               : texts->categories[(int)cells[column]];
}

/* results.csv has two counts, the options, the status, and then these. */
enum { FIRST_OPTION = 2 };
enum { WEIGHTS = 1, ROUND, TRAIN, HELD_OUT = TRAIN + 2, SECOND = HELD_OUT + 2, END = SECOND + 2 };

static SearchEntry read_entry(const Source *table, const double *cells, int status, Arena *arena) {
    const double *at = cells + status;
    SearchEntry entry = {TAKE(arena, const char *, status - FIRST_OPTION),
                         arena_format(arena, "%s", cell_text(table, status, cells)),
                         strcmp(cell_text(table, status, cells), "complete") == 0,
                         at[WEIGHTS],
                         {at[TRAIN], at[TRAIN + 1]},
                         {at[HELD_OUT], at[HELD_OUT + 1]},
                         {at[SECOND], at[SECOND + 1]}};
    for (int c = FIRST_OPTION; entry.options && c < status; c++)
        entry.options[c - FIRST_OPTION] = arena_text(arena, cell_text(table, c, cells));
    return entry;
}

/* Dropped and failed candidates cannot be the smallest. */
static Standing standing_of(const SearchEntry *entry) {
    bool counted = entry->weights >= 0 && entry->weights <= INT32_MAX;
    return (Standing){.weights = counted ? (int)entry->weights : INT32_MAX,
                      .failed = !entry->complete,
                      .held_out = {entry->held_out[0], entry->held_out[1]}};
}

static marq_status read_results(Reporting *reporting, Source *table, void *unused) {
    (void)unused;
    Arena *arena = &reporting->arena;
    SearchFigures *search = &reporting->report.search;
    int status = columns_find(table, "status", 0), width = table->column_count;
    if (status <= FIRST_OPTION || status + END > width || table->rows < 1 ||
        table->rows > INT32_MAX)
        return refuse(reporting, table);
    *search = (SearchFigures){(int)table->rows, TAKE(arena, SearchEntry, table->rows),
                              .option_count = status - FIRST_OPTION,
                              .option_names = TAKE(arena, const char *, status)};
    double *cells = TAKE(arena, double, table->rows *width);
    Standing *standings = TAKE(arena, Standing, table->rows);
    TRY(arena_check(arena, &reporting->context->error));
    TRY(source_read(table, 0, table->rows, cells, &reporting->context->error));
    for (int i = 0; i < search->option_count; i++)
        search->option_names[i] = arena_text(arena, table->columns[FIRST_OPTION + i].name);
    for (int n = 0; n < search->count; n++) {
        search->entries[n] = read_entry(table, cells + (int64_t)n * width, status, arena);
        standings[n] = standing_of(&search->entries[n]);
    }
    search->folds = (int)recall_count(json_object_get(reporting->study, "settings"), "folds");
    search->smallest = smallest_within_error(standings, search->count, search->folds);
    return arena_check(arena, &reporting->context->error);
}

static marq_status read_description(Reporting *reporting) {
    StudyFolder folder = {0};
    const char *text = NULL;
    marq_status status =
        folder_survey(&folder, reporting->folder, &text, &reporting->context->error);
    reporting->study = text ? json_loads(text, 0, NULL) : NULL;
    folder_close(&folder);
    return status;
}

static marq_status check_output(Reporting *reporting) {
    const char *files[] = {"study.json", "results.csv", "folds.csv", "scores.csv",
                           "fits.csv",   "weights.bin", "best.h5",   "ensemble.h5"};
    enum { FILE_COUNT = sizeof files / sizeof *files };
    for (int i = 0; i < FILE_COUNT; i++)
        files[i] = arena_format(&reporting->arena, "%s/%s", reporting->folder, files[i]);
    return marq_check_output(reporting->context, reporting->path, files, FILE_COUNT);
}

marq_status report_read_search(Reporting *reporting) {
    const char *path = reporting->model_path, *name = path ? basename(path) : "";
    /* Another run may have written a model of that name into the folder. */
    if (strcmp(name, reporting->model->member_count ? "ensemble.h5" : "best.h5") != 0 ||
        (reporting->origin && !report_from_search(reporting)))
        return MARQ_OK;
    const char *folder =
        name == path ? "." : arena_format(&reporting->arena, "%.*s", (int)(name - path - 1), path);
    const char *description = arena_format(&reporting->arena, "%s/study.json", folder);
    if (access(description, F_OK) != 0)
        return MARQ_OK;
    reporting->folder = folder;
    TRY(check_output(reporting));
    TRY(read_description(reporting));
    return with_table(reporting, "results.csv", read_results, NULL);
}

typedef struct {
    uint8_t *sets;
    int64_t rows;
} Listing;

static marq_status read_final_sets(Reporting *reporting, Source *table, void *user) {
    enum { SET_COLUMN = 2, WIDTH = 3 };
    const char *const names[SET_COUNT + 1] = {SET_NAMES[0], SET_NAMES[1], SET_NAMES[2]};
    Error *error = &reporting->context->error;
    Listing *listing = user;
    int64_t block = block_rows(WIDTH);
    if (table->column_count != WIDTH)
        return refuse(reporting, table);
    *listing = (Listing){TAKE(&reporting->arena, uint8_t, table->rows), table->rows};
    double *cells = TAKE(&reporting->arena, double, block *WIDTH);
    TRY(arena_check(&reporting->arena, error));
    for (int64_t row = 0; row < table->rows; row++) {
        if (row % block == 0)
            TRY(source_read(table, row, smaller(block, table->rows - row), cells, error));
        int set = name_index(names, cell_text(table, SET_COLUMN, cells + row % block * WIDTH));
        if (set < 0)
            return refuse(reporting, table);
        listing->sets[row] = (uint8_t)set;
    }
    return MARQ_OK;
}

marq_status report_read_sets(Reporting *reporting, uint8_t **sets, int64_t *rows) {
    Listing listing = {0};
    TRY(with_table(reporting, "folds.csv", read_final_sets, &listing));
    *sets = listing.sets;
    *rows = listing.rows;
    return MARQ_OK;
}
