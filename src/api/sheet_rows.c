/* Reads the rows of a sheet that is open. */
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "api/sheet.h"

/* A weight follows the last column. */
static void join_arrays(const Sheet *sheet, RowBlock *block) {
    const marq_data *data = sheet->data;
    double *cell = sheet->joined;
    int64_t first = block->first - sheet->first;
    for (int64_t row = first; row < first + block->count; row++) {
        for (int i = 0; i < data->input_count; i++)
            *cell++ = data->inputs[row * data->input_count + i];
        for (int k = 0; k < data->target_count; k++)
            *cell++ = data->targets[row * data->target_count + k];
        *cell++ = data->weights ? data->weights[row] : 1;
    }
    block->cells = sheet->joined;
    block->stride = sheet->table.column_count + 1;
}

static void join_labels(const Sheet *sheet, RowBlock *block) {
    int labels = sheet->labels->column_count;
    double *cell = sheet->joined;
    for (int64_t n = 0; n < block->count; n++) {
        cell = mempcpy(cell, block->cells + n * block->stride, sheet->first_label * sizeof *cell);
        for (int c = 0; c < labels; c++)
            if (sheet->is_label[c])
                *cell++ = sheet->label_cells[n * labels + c];
    }
    block->cells = sheet->joined;
    block->stride = sheet->table.column_count;
}

static marq_status read_labels(Sheet *sheet, int64_t first, int64_t count, Error *error) {
    Source *labels = sheet->labels;
    if (!sheet->partners)
        return source_read(labels, first, count, sheet->label_cells, error);
    for (int64_t n = 0; n < count; n++)
        TRY(source_read(labels, sheet->partners[first + n], 1,
                        sheet->label_cells + n * labels->column_count, error));
    return MARQ_OK;
}

static marq_status read_block(Sheet *sheet, RowBlock *block, Error *error) {
    if (!sheet->source) {
        join_arrays(sheet, block);
        return MARQ_OK;
    }
    TRY(source_read(sheet->source, block->first, block->count, sheet->cells, error));
    block->cells = sheet->cells;
    block->stride = sheet->source->column_count;
    if (!sheet->labels)
        return MARQ_OK;
    TRY(read_labels(sheet, block->first, block->count, error));
    join_labels(sheet, block);
    return MARQ_OK;
}

marq_status sheet_scan_blocks(Sheet *sheet, int64_t first, int64_t rows, VisitBlock *visit,
                              void *user, Error *error) {
    for (int64_t end = first + rows; first < end; first += sheet->block) {
        RowBlock block = {.first = first, .count = smaller(sheet->block, end - first)};
        TRY(read_block(sheet, &block, error));
        TRY(visit(user, block));
    }
    return MARQ_OK;
}

typedef struct {
    Visit *visit;
    void *user;
} Visitor;

static marq_status visit_rows(void *user, RowBlock block) {
    const Visitor *visitor = user;
    for (int64_t n = 0; n < block.count; n++)
        TRY(visitor->visit(visitor->user, block.first + n, block.cells + n * block.stride));
    return MARQ_OK;
}

marq_status sheet_scan_rows(Sheet *sheet, int64_t first, int64_t rows, Visit *visit, void *user,
                            Error *error) {
    return sheet_scan_blocks(sheet, first, rows, visit_rows, &(Visitor){visit, user}, error);
}

marq_status sheet_scan(Sheet *sheet, Visit *visit, void *user, Error *error) {
    return sheet_scan_rows(sheet, sheet->first, sheet->count, visit, user, error);
}

marq_status sheet_refuse(const Sheet *sheet, int64_t row, int column, Error *error,
                         const char *format, ...) {
    char place[sizeof error->message], cause[sizeof error->message];
    const Column *columns = sheet->table.columns;
    if (!sheet->source)
        (void)snprintf(place, sizeof place, "the arrays, row %" PRId64, row);
    else if (sheet->labels && columns[column].is_target)
        source_locate(sheet->labels, sheet->partners ? sheet->partners[row] : row, place,
                      sizeof place);
    else
        source_locate(sheet->source, row, place, sizeof place);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return BAD_INPUT(error, "%s, column '%s': %s", place,
                     column < sheet->table.column_count ? columns[column].name : "weights", cause);
}
