#include "api/sheet.h"

#include <inttypes.h>
#include <string.h>

#include "api/columns.h"
#include "api/keys.h"
#include "api/settings.h"
#include "api/survey.h"
#include "io/output.h"

enum { BLOCK_CELLS = 1 << 17 };
/* For the rows of a file that can be read only once: with --memory or a folder of their own, and
 * otherwise. */
enum { FRUGAL_BYTES = 1 << 24, AMPLE_BYTES = 1 << 29 };

int64_t block_rows(int64_t width) {
    return larger(1, BLOCK_CELLS / larger(1, width));
}

static marq_status read_marks(const marq_settings *settings, SourceOptions *options, Error *error) {
    const char *delimiter = settings->delimiter, *decimal = settings->decimal;
    if (delimiter && (strcmp(delimiter, "tab") == 0 || strcmp(delimiter, "\\t") == 0))
        delimiter = "\t";
    if (delimiter && strcmp(delimiter, "space") == 0)
        delimiter = " ";
    if (delimiter && strlen(delimiter) != 1)
        return BAD_INPUT(error, "--delimiter takes one character, tab or space, not '%s'",
                         delimiter);
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return BAD_INPUT(error, "--decimal takes a point or a comma, not '%s'", decimal);
    options->delimiter = *(delimiter ? delimiter : "");
    options->decimal = *(decimal ? decimal : "");
    return MARQ_OK;
}

static marq_status read_codes(const char *list, Arena *arena, SourceOptions *options,
                              Error *error) {
    if (!list)
        return MARQ_OK;
    const char **codes = TAKE(arena, const char *, (int64_t)strlen(list) + 1);
    char *rest = arena_text(arena, list);
    TRY(arena_check(arena, error));
    while (rest)
        codes[options->missing_count++] = strsep(&rest, ",");
    options->missing = codes;
    return MARQ_OK;
}

/* What the reader asks about each column of one file. */
typedef struct {
    const marq_settings *settings;
    Reading reading;
    const char *declared, *kept; /* lists of columns */
} Question;

static bool is_category(void *user, const char *name, int position, int columns, bool named) {
    const Question *question = user;
    const marq_settings *settings = question->settings;
    if (question->reading.is_category)
        return question->reading.is_category(question->reading.user, name, position, columns,
                                             named);
    if (columns_mention(question->declared, name, position))
        return true;
    if (columns_only(question->reading.text, name, position))
        return true;
    if (!question->reading.classes)
        return false;
    if (settings->target)
        return columns_only(settings->target, name, position);
    return position == columns - 1 && !columns_only(settings->weights, name, position);
}

static bool keeps_text(void *user, const char *name, int position) {
    return columns_mention(((const Question *)user)->kept, name, position);
}

marq_status sheet_check_shared(marq_context *context, const char *path) {
    if (marq_ranks(context) > 1 && path_is_stream(path))
        return BAD_INPUT(&context->error,
                         "%s: several ranks cannot all read standard input or a pipe; save the "
                         "data to a file, or use one rank",
                         path);
    return MARQ_OK;
}

static marq_status start_file(marq_context *context, const char *path, Question question,
                              Arena *arena, Source **source) {
    const marq_settings *settings = question.settings;
    const char *folder = question.reading.spill_folder;
    TRY(sheet_check_shared(context, path));
    SourceOptions options = {.encoding = settings->encoding,
                             .inputs_path = settings->inputs_path,
                             .targets_path = settings->targets_path,
                             .keeps_empty_rows = question.reading.keeps_empty_rows,
                             .is_category = is_category,
                             .keeps_text = keeps_text,
                             .user = &question,
                             .wanted = question.reading.wanted,
                             .wanted_count = question.reading.wanted_count,
                             .spill_folder = folder ? folder : settings_scratch(settings),
                             .memory = folder || settings->memory > 0 ? FRUGAL_BYTES : AMPLE_BYTES,
                             .defers = true,
                             .threads = settings_threads(context, settings)};
    if (settings->header != MARQ_AUTO)
        options.header = settings->header ? HEADER_YES : HEADER_NO;
    TRY(read_marks(settings, &options, &context->error));
    TRY(read_codes(settings->missing, arena, &options, &context->error));
    return source_open(path, &options, source, &context->error);
}

static void pass_notes_on(const marq_context *context, const Source *source) {
    for (int i = 0; i < source->note_count; i++)
        context_note(context, "%s", source->notes[i]);
}

void sheet_settle(const marq_context *context, Sheet *sheet) {
    if (!sheet->source->pending)
        pass_notes_on(context, sheet->source);
    sheet->table = *sheet->source;
    sheet->table.reader = NULL;
}

static marq_status choose_labels(Sheet *sheet, const char *list, Error *error) {
    const Source *labels = sheet->labels;
    if (labels->rows != sheet->source->rows)
        return BAD_INPUT(error, "%s has %" PRId64 " rows, but %s has %" PRId64, labels->path,
                         labels->rows, sheet->source->path, sheet->source->rows);
    if (list)
        return columns_choose(labels, "target", list, sheet->is_label, error);
    bool marked = labels->columns[labels->column_count - 1].is_target;
    for (int c = 0; c < labels->column_count; c++) {
        const Column *column = &labels->columns[c];
        bool filler =
            column->unused || column->kind == COLUMN_IDENTIFIER || column->kind == COLUMN_EMPTY;
        sheet->is_label[c] = marked ? column->is_target : !filler || labels->column_count == 1;
    }
    return MARQ_OK;
}

static marq_status join_labels(Sheet *sheet, const char *list, Error *error) {
    const Source *labels = sheet->labels;
    Source *table = &sheet->table;
    sheet->is_label = TAKE(&sheet->arena, bool, labels->column_count);
    Column *columns = TAKE(&sheet->arena, Column, table->column_count + labels->column_count);
    TRY(arena_check(&sheet->arena, error));
    TRY(choose_labels(sheet, list, error));
    /* The data's own targets give way, and must not become inputs. */
    while (table->column_count > 0 && table->columns[table->column_count - 1].is_target)
        table->column_count--;
    table->columns = memcpy(columns, table->columns, table->column_count * sizeof *columns);
    table->origin_columns = 0;
    sheet->first_label = table->column_count;
    for (int c = 0; c < labels->column_count; c++) {
        if (!sheet->is_label[c])
            continue;
        Column *column = &columns[table->column_count++];
        *column = labels->columns[c];
        /* Made-up names would repeat between the two files. */
        if (!labels->named)
            column->name = arena_format(&sheet->arena, "label_%s", column->name);
        column->is_target = true;
    }
    if (table->column_count == sheet->first_label)
        return BAD_INPUT(error, "%s: no column can be a target; name one with --target",
                         labels->path);
    return arena_check(&sheet->arena, error);
}

/* Collective, but for its last steps. */
static marq_status open_files(marq_context *context, const marq_settings *settings, Reading reading,
                              Sheet *sheet) {
    const marq_data *data = sheet->data;
    Question question = {settings, reading, settings->categories, settings->keep};
    question.reading.classes &= !data->labels;
    AGREE(context, start_file(context, data->path, question, &sheet->arena, &sheet->source));
    if (!reading.defers || data->labels)
        TRY(survey_together(context, sheet->source));
    sheet_settle(context, sheet);
    if (!data->labels)
        return MARQ_OK;
    question =
        (Question){settings, .reading = {reading.classes, .spill_folder = reading.spill_folder}};
    AGREE(context, start_file(context, data->labels, question, &sheet->arena, &sheet->labels));
    TRY(survey_together(context, sheet->labels));
    pass_notes_on(context, sheet->labels);
    TRY(join_labels(sheet, settings->target, &context->error));
    return keys_pair(sheet->source, sheet->labels, &sheet->arena, &sheet->partners,
                     &context->error);
}

/* The columns are the inputs, then the targets. */
static marq_status open_arrays(Sheet *sheet, Error *error) {
    const marq_data *data = sheet->data;
    if (data->rows < 0 || data->input_count < 1 || data->input_count > MAX_WIDTH ||
        data->target_count < 0 || data->target_count > MAX_WIDTH ||
        (data->rows > 0 && (!data->inputs || (data->target_count > 0 && !data->targets))))
        return BAD_INPUT(error, "the data needs a path, or arrays and their sizes");
    int count = data->input_count + data->target_count;
    Column *columns = TAKE(&sheet->arena, Column, count);
    char *names = TAKE(&sheet->arena, char, (int64_t)count *NUMBER_SIZE);
    TRY(arena_check(&sheet->arena, error));
    for (int c = 0; c < count; c++, names += NUMBER_SIZE) {
        bool target = c >= data->input_count;
        (void)snprintf(names, NUMBER_SIZE, "%c%d", target ? 'y' : 'x',
                       c + 1 - (target ? data->input_count : 0));
        columns[c] = (Column){.name = names, .is_target = target};
    }
    sheet->table = (Source){.path = "the arrays", .column_count = count, .columns = columns};
    return MARQ_OK;
}

static marq_status take_buffers(Sheet *sheet, Error *error) {
    int columns = (sheet->source ? sheet->source : &sheet->table)->column_count;
    int labels = sheet->labels ? sheet->labels->column_count : 0;
    sheet->block = block_rows(columns + labels);
    sheet->cells = TAKE(&sheet->arena, double, sheet->block *columns);
    sheet->label_cells = TAKE(&sheet->arena, double, sheet->block *labels);
    sheet->joined = TAKE(&sheet->arena, double, sheet->block *(columns + labels + 1));
    return arena_check(&sheet->arena, error);
}

static void note_idle_options(const marq_context *context, const marq_settings *settings,
                              const Sheet *sheet) {
    const Source *source = sheet->source;
    if (!source || (sheet->labels && sheet->labels->binary != source->binary))
        return;
    if (source->binary && (settings->delimiter || settings->decimal || settings->encoding ||
                           settings->header != MARQ_AUTO))
        context_note(context, "%s is not text, so the options for reading text do not apply",
                     source->path);
    if (!source->binary && (settings->inputs_path || settings->targets_path))
        context_note(context, "%s is text, so --inputs-path and --targets-path do not apply",
                     source->path);
}

static marq_status open_here(marq_context *context, const marq_settings *settings, Reading reading,
                             Sheet *sheet) {
    TRY(sheet->data->path ? open_files(context, settings, reading, sheet)
                          : open_arrays(sheet, &context->error));
    TRY(columns_choose_one(&sheet->table, "weights", settings->weights, &sheet->weight_column,
                           &context->error));
    note_idle_options(context, settings, sheet);
    sheet->is_declared = TAKE(&sheet->arena, bool, sheet->table.column_count);
    TRY(take_buffers(sheet, &context->error));
    return columns_choose(&sheet->table, "categories", settings->categories, sheet->is_declared,
                          &context->error);
}

static marq_status share_rows(marq_context *context, Sheet *sheet) {
    Source *table = &sheet->table;
    TRY(survey_compare(context, table));
    if (sheet->source) {
        int rank = marq_rank(context), ranks = marq_ranks(context);
        sheet->first = share_start(table->rows, rank, ranks);
        sheet->count = share_start(table->rows, rank + 1, ranks) - sheet->first;
        return MARQ_OK;
    }
    sheet->count = sheet->data->rows;
    comm_offsets(context->comm, sheet->count, &sheet->first, &table->rows);
    if (comm_any(context->comm, sheet->data->weights != NULL))
        sheet->weight_column = table->column_count;
    return MARQ_OK;
}

marq_status sheet_open(marq_context *context, const marq_data *data, const marq_settings *settings,
                       Reading reading, Sheet *sheet) {
    sheet->data = data;
    AGREE(context, open_here(context, settings, reading, sheet));
    return share_rows(context, sheet);
}

void sheet_close(Sheet *sheet) {
    source_close(sheet->source);
    source_close(sheet->labels);
    arena_free(&sheet->arena);
    *sheet = (Sheet){0};
}
