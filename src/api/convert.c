/* Copies the columns that training would use into an HDF5 dataset, a block of rows at a time. Large
 * text is written while it is first read, by a guess at its columns, and again if that was wrong.
 */
#include "api/convert.h"

#include <libgen.h>

#include "api/columns.h"
#include "api/model.h"
#include "api/settings.h"
#include "api/text.h"
#include "api/variables.h"
#include "io/pending.h"
#include "io/table_writer.h"
#include "io/words.h"

typedef struct {
    const marq_data *data;
    const marq_settings *settings;
    const char *path;
} Request;

typedef struct {
    Sheet *sheet;
    Error *error;
    Source dataset; /* what is written */
    int *places;    /* of its columns in the sheet */
    bool in_place;  /* they are all its columns, in order */
    TableWriter *writer;
    double *block;
    int64_t written;
} Copy;

static marq_status add_columns(Copy *copy, const int *places, int count, bool targets) {
    const Sheet *sheet = copy->sheet;
    Source *dataset = &copy->dataset;
    for (int i = 0; i < count; i++) {
        Column *column = &dataset->columns[dataset->column_count];
        *column = sheet->table.columns[places[i]];
        if (column->kind == COLUMN_MIXED)
            return BAD_INPUT(copy->error, "%s", column->problem);
        column->is_target = targets;
        column->classes |= sheet->is_declared[places[i]];
        column->origin = columns_origin(&sheet->table, places[i]);
        copy->in_place &= places[i] == dataset->column_count;
        copy->places[dataset->column_count++] = places[i];
    }
    return MARQ_OK;
}

static marq_status describe_dataset(Copy *copy, Placement placement, int inputs, int task) {
    Sheet *sheet = copy->sheet;
    const Source *table = &sheet->table;
    Source *dataset = &copy->dataset;
    *dataset = *table;
    dataset->origin_columns = columns_in_origin(table);
    dataset->origin_targets = columns_marked_in_origin(table);
    dataset->column_count = 0;
    int64_t width = inputs + placement.target_count;
    dataset->columns = TAKE(&sheet->arena, Column, width);
    copy->places = TAKE(&sheet->arena, int, width);
    copy->block = TAKE(&sheet->arena, double, width * sheet->block);
    TRY(arena_check(&sheet->arena, copy->error));
    copy->in_place = true;
    TRY(add_columns(copy, placement.inputs, inputs, false));
    TRY(add_columns(copy, placement.targets, placement.target_count, true));
    for (int c = inputs; task != MARQ_AUTO && c < dataset->column_count; c++)
        dataset->columns[c].classes = task == MARQ_CLASSIFY;
    return MARQ_OK;
}

static marq_status check_finite(const Copy *copy, RowBlock block) {
    int width = copy->dataset.column_count;
    for (int64_t i = 0; i < block.count * width; i++)
        if (isinf(block.cells[i]))
            return sheet_refuse(copy->sheet, block.first + i / width, copy->places[i % width],
                                copy->error, "the value is infinite");
    return MARQ_OK;
}

static RowBlock pick_columns(const Copy *copy, RowBlock block) {
    int width = copy->dataset.column_count;
    if (copy->in_place && block.stride == width)
        return block;
    for (int64_t n = 0; n < block.count; n++)
        for (int c = 0; c < width; c++)
            copy->block[n * width + c] = block.cells[n * block.stride + copy->places[c]];
    return (RowBlock){block.first, block.count, width, copy->block};
}

static marq_status copy_block(void *user, RowBlock block) {
    Copy *copy = user;
    block = pick_columns(copy, block);
    TRY(check_finite(copy, block));
    return table_write(copy->writer, block.cells, block.count, copy->error);
}

static marq_status copy_rows(Copy *copy, const char *path) {
    TRY(table_open_like(path, &copy->dataset, &copy->writer, copy->error));
    marq_status status =
        sheet_scan_blocks(copy->sheet, 0, copy->dataset.rows, copy_block, copy, copy->error);
    return table_close(copy->writer, status, copy->error);
}

marq_status convert_sheet(marq_context *context, Sheet *sheet, Placement placement, int inputs,
                          int task, const char *path) {
    Copy copy = {sheet, .error = &context->error};
    TRY(describe_dataset(&copy, placement, inputs, task));
    return copy_rows(&copy, path);
}

/* A format that can mark a target and has marked none is for maps and pretraining. */
static bool lacks_targets(const Source *table, const marq_settings *settings) {
    if (settings->target)
        return settings_decline_target(settings);
    bool can_mark = table->marks_targets || table->columns->is_key;
    return can_mark && !columns_marked(table);
}

static marq_status choose_columns(marq_context *context, const marq_settings *settings,
                                  Copy *copy) {
    Placement placement;
    int inputs = 0;
    TRY(variables_place(context, settings, copy->sheet,
                        lacks_targets(&copy->sheet->table, settings), &placement, &inputs));
    return describe_dataset(copy, placement, inputs, settings->task);
}

/* Text has no infinities in the columns that are copied. */
static marq_status pour_rows(void *user, const double *cells, int64_t count, Error *error) {
    Copy *copy = user;
    int64_t stride = copy->sheet->table.column_count, most = copy->sheet->block;
    for (int64_t n = 0; n < count; n += most) {
        RowBlock block =
            pick_columns(copy, (RowBlock){n, smaller(most, count - n), stride, cells + n * stride});
        TRY(table_write(copy->writer, block.cells, block.count, error));
    }
    copy->written += count;
    return MARQ_OK;
}

/* Finishes the pending source. The draft gets a writer only if the guess can be converted. */
static marq_status write_draft(marq_context *context, const marq_settings *settings,
                               const char *path, Copy *draft) {
    Sheet *sheet = draft->sheet;
    Source guess;
    TRY(pending_guess(sheet->source, &guess, draft->error));
    sheet->table = guess;
    marq_context silent = *context;
    silent.note = NULL;
    if (choose_columns(&silent, settings, draft) == MARQ_OK) {
        TRY(table_open_like(path, &draft->dataset, &draft->writer, draft->error));
        TRY(pending_pour(sheet->source, &guess, pour_rows, draft, draft->error));
    } else {
        TRY(pending_finish(sheet->source, draft->error));
    }
    sheet_settle(context, sheet);
    return MARQ_OK;
}

static bool same_column(const Column *a, const Column *b) {
    return a->origin == b->origin && a->kind == b->kind && a->is_target == b->is_target &&
           a->category_count == b->category_count &&
           words_equal(a->categories, b->categories, a->category_count);
}

static bool draft_holds(const Copy *draft, const Source *dataset) {
    bool same = draft->writer && draft->written == dataset->rows &&
                draft->dataset.order == dataset->order &&
                draft->dataset.column_count == dataset->column_count;
    for (int c = 0; same && c < dataset->column_count; c++)
        same = same_column(&draft->dataset.columns[c], &dataset->columns[c]);
    return same;
}

static marq_status write_dataset(marq_context *context, const marq_settings *settings,
                                 const char *path, Copy *copy) {
    Copy draft = *copy;
    marq_status status =
        copy->sheet->source->pending ? write_draft(context, settings, path, &draft) : MARQ_OK;
    if (status == MARQ_OK)
        status = choose_columns(context, settings, copy);
    if (status != MARQ_OK || draft_holds(&draft, &copy->dataset))
        return table_close(draft.writer, status, copy->error);
    (void)table_close(draft.writer, MARQ_FAILED, copy->error);
    return copy_rows(copy, path);
}

static json_t *result_json(const Source *dataset, const char *path) {
    json_t *result = json_object(), *targets = json_array();
    for (int c = 0; c < dataset->column_count; c++)
        if (dataset->columns[c].is_target)
            json_array_append_new(targets, json_string(dataset->columns[c].name));
    put_count(result, "rows", dataset->rows);
    put_count(result, "inputs", dataset->column_count - (int64_t)json_array_size(targets));
    json_object_set_new(result, "targets", targets);
    put_text(result, "output", path);
    return result;
}

/* Rows wait beside the output, because /tmp is often small, or is memory. */
static marq_status run(marq_context *context, const Request *request, Sheet *sheet) {
    Error *error = &context->error;
    marq_settings settings;
    TRY(settings_take(request->settings, &settings, error));
    settings.weights = settings.group = NULL;
    if (!request->data->path || !table_is_hdf5(request->path))
        return BAD_INPUT(error,
                         "convert reads a file, and writes one whose name ends in .h5 or .hdf5");
    char *folder = arena_text(&sheet->arena, request->path);
    TRY(arena_check(&sheet->arena, error));
    Reading reading = {settings.task == MARQ_CLASSIFY, .defers = true,
                       .spill_folder = settings.scratch ? settings.scratch : dirname(folder)};
    TRY(sheet_open(context, request->data, &settings, reading, sheet));
    Copy copy = {sheet, .error = error};
    TRY(write_dataset(context, &settings, request->path, &copy));
    return context_publish(context, result_json(&copy.dataset, request->path));
}

static marq_status convert(marq_context *context, const void *request) {
    Sheet sheet = {0};
    marq_status status = run(context, request, &sheet);
    sheet_close(&sheet);
    return status;
}

marq_status marq_convert(marq_context *context, const marq_data *data,
                         const marq_settings *settings, const char *path) {
    TRY(check_output_spares(context, path, NULL, data));
    return context_on_first_rank(context, convert, &(Request){data, settings, path});
}
