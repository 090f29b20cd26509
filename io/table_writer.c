#include "io/table_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/portable.h"
#include "io/dataset_layout.h"
#include "io/number.h"

enum { WRITTEN_AHEAD = 1 << 18 }; /* bytes */
/* Readers pass over a row with nothing in it, so it ends with this. */
static const char EMPTY_ROW[] = "\"\"\n";

/* A column's categories as they are written. */
struct Spellings {
    int count;
    const char **cells;
};

struct TableWriter {
    Arena arena;
    Output output;
    DatasetWriter *dataset; /* or else it writes CSV */
    TableFormat format;
    Bytes rows;
};

/* A sign alone, or before a plain number, is no formula. */
static bool could_be_formula(const char *text) {
    double value = 0;
    const char *first = text + strspn(text, " \t\r\n");
    if (*text == '\t' || *text == '\r')
        return true;
    return *first && strchr("=+-@", *first) && !(strchr("+-", *first) && !first[1]) &&
           !number_parse(text, strlen(text), '.', &value);
}

/* With a delimiter or a terminator. */
static size_t cell_room(const char *text) {
    return 2 * strlen(text) + 4;
}

/* Returns the end. Semicolons and tabs are quoted too, for spreadsheets that split on them, and so
 * is a cell that would start a comment. */
static char *put_text(const char *text, char *to) {
    bool quoted = strpbrk(text, "\",;|\t\r\n ") || *text == '#' || *text == '%';
    if (quoted)
        *to++ = '"';
    if (could_be_formula(text))
        *to++ = '\'';
    for (; *text; text++) {
        if (*text == '"')
            *to++ = '"';
        *to++ = *text;
    }
    if (quoted)
        *to++ = '"';
    return to;
}

const char *table_cell(Arena *arena, const char *text) {
    char *cell = TAKE(arena, char, (int64_t)cell_room(text));
    if (cell)
        put_text(text, cell);
    return cell;
}

marq_status table_format(const char *path, const Column *columns, int column_count, Arena *arena,
                         TableFormat *format, Error *error) {
    *format = (TableFormat){table_is_hdf5(path), column_count, .row_room = sizeof EMPTY_ROW};
    if (format->binary)
        return MARQ_OK;
    while (format->text_count < column_count &&
           columns[format->text_count].kind == COLUMN_IDENTIFIER)
        format->text_count++;
    format->spellings = TAKE(arena, struct Spellings, column_count);
    for (int j = 0; j < column_count; j++) {
        const char **cells = TAKE(arena, const char *, columns[j].category_count);
        TRY(arena_check(arena, error));
        size_t room = NUMBER_SIZE;
        for (int k = 0; k < columns[j].category_count; k++) {
            cells[k] = table_cell(arena, columns[j].categories[k]);
            room = (size_t)larger((int64_t)room, (int64_t)cell_room(columns[j].categories[k]));
        }
        format->spellings[j] = (struct Spellings){columns[j].category_count, cells};
        format->row_room += room;
    }
    return arena_check(arena, error);
}

static marq_status add_text(const char *text, char after, Bytes *bytes, Error *error) {
    TRY(bytes_reserve(bytes, cell_room(text), error));
    char *end = put_text(text, bytes->data + bytes->size);
    *end++ = after;
    bytes->size = (size_t)(end - bytes->data);
    return MARQ_OK;
}

static marq_status add_cells(const TableFormat *format, const double *cells, Bytes *bytes,
                             Error *error) {
    TRY(bytes_reserve(bytes, format->row_room, error));
    char *start = bytes->data + bytes->size, *to = start;
    for (int j = format->text_count; j < format->column_count; j++, *to++ = ',') {
        struct Spellings spellings = format->spellings[j];
        double value = *cells++;
        if (isnan(value))
            continue;
        if (spellings.count && !(value >= 0 && value < spellings.count))
            return FAILURE(error, "column %d of the table has no such category", j + 1);
        to = spellings.count ? stpcpy(to, spellings.cells[(int)value])
                             : to + number_format(value, to);
    }
    if (to - start == format->column_count && !format->text_count)
        to = stpcpy(to - 1, EMPTY_ROW);
    to[-1] = '\n';
    bytes->size += (size_t)(to - start);
    return MARQ_OK;
}

marq_status table_encode(const TableFormat *format, const char *const *texts, const double *cells,
                         int64_t count, Bytes *bytes, Error *error) {
    int64_t width = format->column_count - format->text_count;
    if (format->binary)
        return bytes_add(bytes, cells, count * width * sizeof *cells, error);
    for (int64_t i = 0; i < count; i++) {
        for (int j = 0; texts && j < format->text_count; j++)
            TRY(add_text(*texts++, ',', bytes, error));
        TRY(add_cells(format, cells + i * width, bytes, error));
    }
    return MARQ_OK;
}

marq_status table_put(TableWriter *writer, const Bytes *rows, Error *error) {
    FILE *stream = writer->output.stream;
    if (writer->dataset)
        return dataset_append(writer->dataset, (const double *)rows->data,
                              (int64_t)(rows->size / sizeof(double)) / writer->format.column_count,
                              error);
    if (rows->size > 0 && fwrite(rows->data, 1, rows->size, stream) < rows->size)
        return output_failure(&writer->output, errno, error);
    /* The disk then works alongside, and leaves the final sync little to wait for. */
    if (writer->output.temporary && rows->size >= WRITTEN_AHEAD)
        (void)sync_file_range(fileno(stream), 0, 0, SYNC_FILE_RANGE_WRITE);
    return MARQ_OK;
}

marq_status table_write(TableWriter *writer, const double *cells, int64_t count, Error *error) {
    if (writer->dataset)
        return dataset_append(writer->dataset, cells, count, error);
    writer->rows.size = 0;
    TRY(table_encode(&writer->format, NULL, cells, count, &writer->rows, error));
    return table_put(writer, &writer->rows, error);
}

static marq_status start(TableWriter *writer, const char *path, const Source *table, Error *error) {
    int count = table->column_count;
    TRY(table_format(path, table->columns, count, &writer->arena, &writer->format, error));
    TRY(output_open(&writer->output, path, error));
    if (writer->format.binary)
        return dataset_create(&writer->output, table, &writer->arena, &writer->dataset, error);
    for (int j = 0; j < count; j++)
        TRY(add_text(table->columns[j].name, j + 1 < count ? ',' : '\n', &writer->rows, error));
    return table_put(writer, &writer->rows, error);
}

bool table_is_hdf5(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (strcasecmp(dot, ".h5") == 0 || strcasecmp(dot, ".hdf5") == 0);
}

marq_status table_open_like(const char *path, const Source *table, TableWriter **writer,
                            Error *error) {
    *writer = NULL;
    if (table->column_count < 1)
        return BAD_INPUT(error, "there are no columns to write to %s", path);
    TableWriter *made = calloc(1, sizeof *made);
    if (!made)
        return FAILURE(error, "cannot write %s: out of memory", path);
    marq_status status = start(made, path, table, error);
    if (status != MARQ_OK)
        return table_close(made, status, error);
    *writer = made;
    return MARQ_OK;
}

marq_status table_open(const char *path, const Column *columns, int column_count,
                       TableWriter **writer, Error *error) {
    Source table = {.column_count = column_count, .columns = (Column *)columns};
    return table_open_like(path, &table, writer, error);
}

marq_status table_show(TableWriter *writer, Error *error) {
    return writer->dataset ? MARQ_OK : output_show(&writer->output, error);
}

marq_status table_close(TableWriter *writer, marq_status status, Error *error) {
    if (!writer)
        return status;
    if (writer->dataset)
        status = dataset_close(writer->dataset, status, error);
    if (status == MARQ_OK)
        status = output_commit(&writer->output, error);
    output_discard(&writer->output);
    arena_free(&writer->arena);
    bytes_free(&writer->rows);
    free(writer);
    return status;
}
