#include "api/saved_rows.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/columns.h"
#include "api/convert.h"
#include "api/model.h"
#include "api/recall.h"
#include "api/settings.h"
#include "api/training.h"
#include "io/study_folder.h"
#include "mpi/ledger.h"

#define STREAM "stream"
#define MISSING "missing"

/* Text is large if it has this many cells for each second between checkpoints. Parsing it again
 * would then cost a few percent of an interval. */
static const double CELLS_PER_SECOND = 4e6, LEAST_CELLS = 1e5;
enum { SILENT_MILLISECONDS = 1000 };

/* By the time of the last change, since archives and copies set that of modification at will. */
static void add_stamp(const char *path, char source[SOURCE_SIZE]) {
    struct stat about = {0};
    size_t used = strlen(source);
    if (strcmp(path, "-") != 0 && stat(path, &about) != 0)
        (void)snprintf(source + used, SOURCE_SIZE - used, MISSING ";");
    else if (!S_ISREG(about.st_mode))
        (void)snprintf(source + used, SOURCE_SIZE - used, STREAM ";");
    else
        (void)snprintf(source + used, SOURCE_SIZE - used, "%lld bytes at %lld.%09ld;",
                       (long long)about.st_size, (long long)about.st_ctim.tv_sec,
                       about.st_ctim.tv_nsec);
}

static const char *input_name(const marq_data *data) {
    return strcmp(data->path, "-") ? data->path : "standard input";
}

/* The open descriptor that a path stands for, as does a shell's <(command); or -1. */
static int descriptor_of(const char *path) {
    if (strcmp(path, "-") == 0)
        return STDIN_FILENO;
    struct stat named, held;
    if (stat(path, &named) != 0)
        return -1;
    for (int file = 0; file < FD_SETSIZE; file++)
        if (fstat(file, &held) == 0 && same_inode(&held, &named))
            return file;
    return -1;
}

/* Rows that are piped in again are read, since they may be others. Only the first byte or the end
 * of the pipe tells, however slow its writer is. */
static bool is_piped_again(const marq_context *context, const marq_data *data) {
    struct pollfd pipe = {.fd = descriptor_of(data->path), .events = POLLIN};
    if (marq_ranks(context) > 1 || pipe.fd < 0 || isatty(pipe.fd))
        return false;
    if (poll(&pipe, 1, SILENT_MILLISECONDS) == 0)
        context_note(context, "waiting for %s; if it ends without a row, the saved rows are used",
                     input_name(data));
    while (poll(&pipe, 1, -1) < 0 && errno == EINTR)
        continue;
    int waiting = 0;
    return ioctl(pipe.fd, FIONREAD, &waiting) == 0 && waiting > 0;
}

/* A dataset must have inputs, so a series without any is saved as if its targets were those. */
static void find_series(const char *path, SavedRows *saved) {
    Source *source = NULL;
    Error later; /* when it is read */
    if (source_open(path, &(SourceOptions){.threads = 1}, &source, &later) != MARQ_OK)
        return;
    if (!columns_marked(source))
        (void)snprintf(saved->series, NUMBER_SIZE, "1:%d", source->column_count);
    source_close(source);
}

static void survey(const Training *training, const char *held, bool finished, SavedRows *saved) {
    const marq_data *data = training->data;
    add_stamp(data->path, saved->source);
    if (data->labels)
        add_stamp(data->labels, saved->source);
    /* A finished run has no copy, and a test file can be compared only along with the data. */
    bool usable = finished ? !training->settings.test_data || strstr(saved->source, STREAM)
                           : access(saved->data.path, F_OK) == 0;
    bool unchanged = held && usable && strcmp(held, saved->source) == 0 &&
                     !is_piped_again(training->context, data);
    saved->stand_in = unchanged || (held && usable && strstr(saved->source, MISSING));
    /* The input may turn out to be that of a new run, which the old copy must not pass for. */
    saved->wanted |= training->checkpoint.replaces && !saved->stand_in;
    if (held && !saved->wanted)
        (void)snprintf(saved->source, SOURCE_SIZE, "%s", held);
}

marq_status saved_rows_open(Training *training, const char *path, const json_t *origin,
                            bool finished) {
    marq_context *context = training->context;
    SavedRows *saved = &training->saved;
    AGREE(context, arena_check(&training->arena, &context->error));
    if (!training->data->path)
        return MARQ_OK;
    const char *held = recall_text(origin, "source");
    *saved = (SavedRows){.data.path = path, .wanted = !origin, .exist = held != NULL};
    if (marq_rank(context) == 0)
        survey(training, held, finished, saved);
    if (saved->stand_in && !finished)
        find_series(path, saved);
    comm_broadcast(context->comm, saved, sizeof *saved);
    saved->data.path = path;
    if (saved->stand_in && !finished)
        context_note(context, "reading the rows that were saved in %s, and not %s", path,
                     input_name(training->data));
    else if (saved->stand_in)
        context_note(context, "%s is not read again, so no rows are compared with the run's",
                     input_name(training->data));
    return MARQ_OK;
}

/* The columns of weights and of groups come first, in that order. */
const marq_data *saved_rows_redirect(const SavedRows *saved, const marq_data *data,
                                     marq_settings *settings) {
    static const char *const APPLIED[] = {"ignore",       "categories", "delimiter", "decimal",
                                          "header",       "encoding",   "missing",   "inputs-path",
                                          "targets-path", NULL};
    if (!saved->stand_in)
        return data;
    for (const char *const *name = APPLIED; *name; name++)
        settings_reset(settings, option_find(*name));
    if (!settings_decline_target(settings))
        settings->target = *saved->series && !settings->map ? saved->series : NULL;
    if (settings->group)
        settings->group = settings->weights ? "2:2" : "1:1";
    if (settings->weights)
        settings->weights = "1:1";
    return &saved->data;
}

static marq_status copy_rows(Training *training, Placement placement) {
    Error *error = &training->context->error;
    Sheet *sheet = &training->sheet;
    int count = 0, group = -1, inputs = training->model->input_count;
    int *places = TAKE(&sheet->arena, int, inputs + 2);
    TRY(arena_check(&sheet->arena, error));
    TRY(columns_choose_one(&sheet->table, "group", training->settings.group, &group, error));
    if (sheet->weight_column >= 0)
        places[count++] = sheet->weight_column;
    if (group >= 0)
        places[count++] = group;
    memcpy(places + count, placement.inputs, inputs * sizeof *places);
    placement.inputs = places;
    count += inputs;
    if (count == 0) {
        count = placement.target_count;
        placement = (Placement){.inputs = placement.targets};
    }
    const char *folder = training->saved.folder;
    /* Another search has taken the folder meanwhile, so this one is about to be refused. */
    if (folder && folder_is_visible(folder))
        return MARQ_OK;
    if (folder)
        (void)mkdir(folder, 0777); /* if it fails, so does the copy */
    return convert_sheet(training->context, sheet, placement, count, MARQ_AUTO,
                         training->saved.data.path);
}

static bool calls_for_a_copy(const Training *training) {
    const Source *table = &training->sheet.table;
    double large = fmax(LEAST_CELLS, CELLS_PER_SECOND * training->settings.checkpoint_every);
    return strstr(training->saved.source, STREAM) ||
           (!table->binary && (double)table->rows * table->column_count >= large);
}

marq_status saved_rows_write(Training *training, Placement placement) {
    marq_context *context = training->context;
    SavedRows *saved = &training->saved;
    if (!saved->wanted)
        return MARQ_OK;
    /* Every group of a search comes here. */
    bool writes = comm_rank(context->job) == 0;
    if (!calls_for_a_copy(training)) {
        if (writes)
            saved_rows_remove(saved);
        saved->exist = false;
        return MARQ_OK;
    }
    /* The others may rightly wait for long, until the layout is announced. */
    ledger_watch(context->comm, false);
    marq_status status = writes ? copy_rows(training, placement) : MARQ_OK;
    comm_rest(context->comm);
    saved->exist = true;
    return context_agree(context, status);
}

void saved_rows_remove(const SavedRows *saved) {
    if (saved->exist)
        (void)unlink(saved->data.path);
}
