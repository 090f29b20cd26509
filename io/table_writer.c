#include "io/table_writer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/dataset_layout.h"
#include "io/number.h"

/* A column's categories as they are written. */
typedef struct {
    int count;
    const char **cells;
} Spellings;

struct TableWriter {
    Arena arena;
    Output output;
    DatasetWriter *dataset; /* or else it writes CSV */
    int column_count;
    int text_count; /* of the first columns */
    Spellings *spellings;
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

/* Semicolons and tabs are quoted too, for spreadsheets that split on them, and so is a cell that
 * would start a comment. */
const char *table_cell(Arena *arena, const char *text) {
    char *cell = TAKE(arena, char, 2 * (int64_t)strlen(text) + 4), *to = cell;
    if (!cell)
        return NULL;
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
        *to = '"';
    return cell;
}

static marq_status start_csv(TableWriter *writer, const Column *columns, Error *error) {
    Arena *arena = &writer->arena;
    writer->spellings = TAKE(arena, Spellings, writer->column_count);
    for (int j = 0; j < writer->column_count; j++) {
        const char *name = table_cell(arena, columns[j].name);
        const char **cells = TAKE(arena, const char *, columns[j].category_count);
        TRY(arena_check(arena, error));
        for (int k = 0; k < columns[j].category_count; k++)
            cells[k] = table_cell(arena, columns[j].categories[k]);
        writer->spellings[j] = (Spellings){.count = columns[j].category_count, .cells = cells};
        (void)fprintf(writer->output.stream, "%s%c", name,
                      j + 1 < writer->column_count ? ',' : '\n');
    }
    return arena_check(arena, error);
}

bool table_is_hdf5(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (strcasecmp(dot, ".h5") == 0 || strcasecmp(dot, ".hdf5") == 0);
}

marq_status table_open_like(const char *path, const Source *table, TableWriter **writer,
                            Error *error) {
    const Column *columns = table->columns;
    int column_count = table->column_count;
    *writer = NULL;
    if (column_count < 1)
        return BAD_INPUT(error, "there are no columns to write to %s", path);
    TableWriter *made = calloc(1, sizeof *made);
    if (!made)
        return FAILURE(error, "cannot write %s: out of memory", path);
    made->column_count = column_count;
    while (made->text_count < column_count && columns[made->text_count].kind == COLUMN_IDENTIFIER)
        made->text_count++;
    marq_status status = output_open(&made->output, path, error);
    if (status == MARQ_OK)
        status = table_is_hdf5(path)
                     ? dataset_create(&made->output, table, &made->arena, &made->dataset, error)
                     : start_csv(made, columns, error);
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

/* NULL for an index that is no category's. */
static const char *spell(const Spellings *spellings, double value, char number[NUMBER_SIZE]) {
    if (isnan(value))
        return "";
    if (spellings->count)
        return value >= 0 && value < spellings->count ? spellings->cells[(int)value] : NULL;
    (void)number_format(value, number);
    return number;
}

static marq_status write_row(TableWriter *writer, const double *cells, Error *error) {
    FILE *stream = writer->output.stream;
    bool empty = writer->text_count == 0;
    for (int j = writer->text_count; j < writer->column_count; j++) {
        char number[NUMBER_SIZE];
        const char *cell = spell(&writer->spellings[j], *cells++, number);
        if (!cell)
            return FAILURE(error, "column %d of %s has no such category", j + 1,
                           writer->output.path);
        empty &= !*cell;
        (void)fputs_unlocked(cell, stream);
        if (j + 1 < writer->column_count)
            (void)putc_unlocked(',', stream);
    }
    /* Readers pass over a row with nothing in it. */
    (void)fputs_unlocked(empty ? "\"\"\n" : "\n", stream);
    return ferror_unlocked(stream) ? output_failure(&writer->output, errno, error) : MARQ_OK;
}

marq_status table_write(TableWriter *writer, const double *cells, int64_t count, Error *error) {
    if (writer->dataset)
        return dataset_append(writer->dataset, cells, count, error);
    marq_status status = MARQ_OK;
    flockfile(writer->output.stream);
    for (int64_t i = 0; i < count && status == MARQ_OK; i++)
        status = write_row(writer, cells + i * writer->column_count, error);
    funlockfile(writer->output.stream);
    return status;
}

static marq_status write_texts(TableWriter *writer, const char *const *texts, Error *error) {
    Arena arena = {0};
    for (int j = 0; j < writer->text_count; j++) {
        const char *cell = table_cell(&arena, texts[j]);
        (void)fprintf(writer->output.stream, "%s,", cell ? cell : "");
    }
    marq_status status = arena_check(&arena, error);
    arena_free(&arena);
    return status;
}

marq_status table_write_led(TableWriter *writer, const char *const *texts, const double *cells,
                            int64_t count, Error *error) {
    if (writer->text_count == 0)
        return table_write(writer, cells, count, error);
    for (int64_t i = 0; i < count; i++) {
        TRY(write_texts(writer, texts + i * writer->text_count, error));
        TRY(table_write(writer, cells + i * (writer->column_count - writer->text_count), 1, error));
    }
    return MARQ_OK;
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
    free(writer);
    return status;
}
