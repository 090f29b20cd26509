/* Copies the columns that training would use into an HDF5 dataset, a block of rows at a time. */
#include "api/convert.h"

#include <libgen.h>
#include <string.h>

#include "api/columns.h"
#include "api/settings.h"
#include "api/text.h"
#include "api/variables.h"
#include "io/table_writer.h"

typedef struct {
    const marq_data *data;
    const marq_settings *settings;
    const char *path;
} Request;

typedef struct {
    marq_context *context;
    Sheet *sheet;
    Source dataset; /* what is written */
    int *places;    /* of its columns in the sheet */
    TableWriter *writer;
    double *block;
    int64_t count; /* of rows in the block */
} Converter;

static marq_status add_columns(Converter *converter, const int *places, int count, bool targets) {
    const Sheet *sheet = converter->sheet;
    Source *dataset = &converter->dataset;
    for (int i = 0; i < count; i++) {
        Column *column = &dataset->columns[dataset->column_count];
        *column = sheet->table.columns[places[i]];
        if (column->kind == COLUMN_MIXED)
            return BAD_INPUT(&converter->context->error, "%s", column->problem);
        column->is_target = targets;
        column->classes |= sheet->is_declared[places[i]];
        column->origin = columns_origin(&sheet->table, places[i]);
        converter->places[dataset->column_count++] = places[i];
    }
    return MARQ_OK;
}

/* A format that can mark a target and has marked none is for maps and pretraining. */
static bool lacks_targets(const Source *table, const marq_settings *settings) {
    if (settings->target)
        return settings_decline_target(settings);
    bool can_mark = table->marks_targets || table->columns->is_key;
    return can_mark && !columns_marked(table);
}

static marq_status describe_dataset(Converter *converter, Placement placement, int inputs,
                                    int task) {
    Sheet *sheet = converter->sheet;
    const Source *table = &sheet->table;
    Source *dataset = &converter->dataset;
    *dataset = *table;
    dataset->origin_columns = columns_in_origin(table);
    dataset->origin_targets = columns_marked_in_origin(table);
    dataset->column_count = 0;
    int64_t width = inputs + placement.target_count;
    dataset->columns = TAKE(&sheet->arena, Column, width);
    converter->places = TAKE(&sheet->arena, int, width);
    converter->block = TAKE(&sheet->arena, double, sheet->block *width);
    TRY(arena_check(&sheet->arena, &converter->context->error));
    TRY(add_columns(converter, placement.inputs, inputs, false));
    TRY(add_columns(converter, placement.targets, placement.target_count, true));
    for (int c = inputs; task != MARQ_AUTO && c < dataset->column_count; c++)
        dataset->columns[c].classes = task == MARQ_CLASSIFY;
    return MARQ_OK;
}

static marq_status copy_row(void *user, int64_t row, const double *cells) {
    Converter *converter = user;
    Error *error = &converter->context->error;
    int width = converter->dataset.column_count;
    double *copy = converter->block + converter->count++ * width;
    for (int c = 0; c < width; c++) {
        copy[c] = cells[converter->places[c]];
        if (isinf(copy[c]))
            return sheet_refuse(converter->sheet, row, converter->places[c], error,
                                "the value is infinite");
    }
    int64_t count = converter->count;
    if (count < converter->sheet->block && row + 1 < converter->dataset.rows)
        return MARQ_OK;
    converter->count = 0;
    return table_write(converter->writer, converter->block, count, error);
}

static marq_status copy_rows(Converter *converter, const char *path) {
    Error *error = &converter->context->error;
    Sheet *sheet = converter->sheet;
    TRY(table_open_like(path, &converter->dataset, &converter->writer, error));
    return table_close(converter->writer,
                       sheet_scan_rows(sheet, 0, sheet->table.rows, copy_row, converter, error),
                       error);
}

marq_status convert_sheet(marq_context *context, Sheet *sheet, Placement placement, int inputs,
                          int task, const char *path) {
    Converter converter = {context, .sheet = sheet};
    TRY(describe_dataset(&converter, placement, inputs, task));
    return copy_rows(&converter, path);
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
static marq_status run(Converter *converter, const Request *request) {
    marq_context *context = converter->context;
    Error *error = &context->error;
    Sheet *sheet = converter->sheet;
    marq_settings settings;
    TRY(settings_take(request->settings, &settings, error));
    settings.weights = settings.group = NULL;
    if (!request->data->path || !table_is_hdf5(request->path))
        return BAD_INPUT(error,
                         "convert reads a file, and writes one whose name ends in .h5 or .hdf5");
    char *folder = arena_text(&sheet->arena, request->path);
    TRY(arena_check(&sheet->arena, error));
    Reading reading = {settings.task == MARQ_CLASSIFY, .spill_folder = dirname(folder)};
    TRY(sheet_open(context, request->data, &settings, reading, sheet));
    Placement placement;
    int inputs = 0;
    TRY(variables_place(context, &settings, sheet, lacks_targets(&sheet->table, &settings),
                        &placement, &inputs));
    TRY(describe_dataset(converter, placement, inputs, settings.task));
    TRY(copy_rows(converter, request->path));
    return context_publish(context, result_json(&converter->dataset, request->path));
}

static marq_status convert(marq_context *context, const void *request) {
    Sheet sheet = {0};
    Converter converter = {context, .sheet = &sheet};
    marq_status status = run(&converter, request);
    sheet_close(&sheet);
    return status;
}

marq_status marq_convert(marq_context *context, const marq_data *data,
                         const marq_settings *settings, const char *path) {
    return context_on_first_rank(context, convert, &(Request){data, settings, path});
}
