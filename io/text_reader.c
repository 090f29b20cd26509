/* Reads delimited text in one pass, block by block, and keeps a double for each cell. */
#include "io/text_reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/number.h"
#include "io/text_column.h"

enum { BATCH_CELLS = 1 << 18, FEWEST_IN_BATCH = 32, PARALLEL_CELLS = 1 << 14 };

typedef struct {
    int64_t count, first_line;
} Skipped;

typedef struct {
    Source *source;
    Arena scratch;
    TextWindow *window;
    Dialect dialect;
    Layout layout;
    TextColumn *columns;
    int threads;

    Record *batch; /* rows that are found but not yet parsed */
    int batch_count, batch_room;
    double *values;
    double *parsed; /* the batch before, which is stashed while this one is parsed */
    int parsed_count;
    uint32_t *offsets; /* of each cell of the batch within its record */

    Skipped titles, comments, empty;
    bool ends_with_total;     /* by the first cell of the last row */
    int64_t empty_among_rows; /* those after the last row are of no interest */
    bool keeps_empty_rows;
    Skipped waiting; /* lines of delimiters alone, which become rows if another row follows */
    bool in_gap;  /* a line that could be a row of missing cells was skipped since the last row */
    int64_t gaps; /* how many rows came after such a line */
} Parser;

static marq_status stash_parsed(const Parser *parser, Error *error) {
    int64_t size = parser->layout.width * (int64_t)sizeof(double);
    return stash_add(&parser->source->reader->stashes[STASH_CELLS], parser->parsed,
                     parser->parsed_count * size, error);
}

/* Returns the first ragged row of the batch, or batch_count. */
static int parse_batch(const Parser *parser, marq_status *stashed, Error *error) {
    int count = parser->batch_count, ragged = count;
    int64_t width = parser->layout.width;
    const char *end = text_start(parser->window).end;
#pragma omp parallel num_threads(parser->threads) if (count * width > PARALLEL_CELLS)
    {
#pragma omp single nowait
        *stashed = stash_parsed(parser, error);
#pragma omp for schedule(dynamic, count / 64 + 1) reduction(min : ragged) nowait
        for (int i = 0; i < count; i++)
            if (!read_row(&parser->batch[i], &parser->dialect, end, (int)width,
                          parser->values + i * width, parser->offsets + i * width))
                ragged = i < ragged ? i : ragged;
    }
    return ragged;
}

/* A column's first values decide whether its text is kept: once a whole batch has had numbers
 * alone, a word can only be a stray one. */
static void choose_coded_columns(Parser *parser, const double *values) {
    int64_t width = parser->layout.width;
    for (int j = 0; j < width; j++) {
        TextColumn *column = &parser->columns[j];
        for (int i = 0; i < parser->batch_count && !column->numbers && !column->coded; i++)
            column->coded = isinf(values[i * width + j]);
    }
}

static Cell cell_from(const Parser *parser, const Record *record, uint32_t offset) {
    Cells cells = cells_of(record, parser->dialect.delimiter);
    Cell cell = {.text = ""};
    cells.at = cells.at ? cells.at + offset : NULL;
    (void)next_cell(&cells, &cell);
    return cell;
}

static marq_status keep_text(Parser *parser, Cell cell, Error *error) {
    Stash *stashes = parser->source->reader->stashes;
    char *text = malloc(cell.length + 1), *mark = NULL;
    double value = 0;
    if (!text)
        return FAILURE(error, "out of memory while reading %s", parser->source->path);
    (void)cell_copy(cell, text, cell.length + 1);
    if (parser->dialect.decimal == ',' && (mark = strchr(text, ',')) &&
        number_parse(cell.text, cell.length, ',', &value))
        *mark = '.';
    marq_status status = stash_add(&stashes[STASH_TEXTS], text, (int64_t)strlen(text), error);
    free(text);
    TRY(status);
    return stash_add(&stashes[STASH_ENDS], &stashes[STASH_TEXTS].size, sizeof(int64_t), error);
}

static marq_status keep_texts(Parser *parser, Error *error) {
    const Source *source = parser->source;
    const uint32_t *offset = parser->offsets;
    for (int i = 0; source->reader->text_count && i < parser->batch_count; i++)
        for (int j = 0; j < source->column_count; j++, offset++)
            if (source->columns[j].text_place)
                TRY(keep_text(parser, cell_from(parser, &parser->batch[i], *offset), error));
    return MARQ_OK;
}

static void survey_row(Parser *parser, const Record *record, double *values,
                       const uint32_t *offsets) {
    for (int j = 0; j < parser->layout.width; j++) {
        TextColumn *column = &parser->columns[j];
        if (isfinite(values[j]) && !column->coded) {
            column->numbers++;
        } else if (!isnan(values[j])) {
            column_add(column, &parser->source->reader->arena,
                       cell_from(parser, record, offsets[j]), parser->dialect.decimal, record->line,
                       &values[j]);
        }
    }
}

static bool says_total(const Record *record, char delimiter) {
    Cells cells = cells_of(record, delimiter);
    Cell cell;
    char text[16];
    return next_cell(&cells, &cell) && cell_copy(cell, text, sizeof text) &&
           (strcasestr(text, "total") || strncasecmp(text, "sum", 3) == 0);
}

static marq_status store_batch(void *user, Error *error) {
    Parser *parser = user;
    Source *source = parser->source;
    int64_t width = parser->layout.width;
    if (parser->batch_count == 0)
        return MARQ_OK;
    double *values = parser->values;
    marq_status stashed = MARQ_OK;
    int ragged = parse_batch(parser, &stashed, error);
    TRY(stashed);
    if (ragged < parser->batch_count)
        return ragged_row(source->path, &parser->batch[ragged], parser->dialect.delimiter, width,
                          error);
    choose_coded_columns(parser, values);
    for (int i = 0; i < parser->batch_count; i++) {
        TRY(text_add_row(source, parser->batch[i].line, error));
        survey_row(parser, &parser->batch[i], values + i * width, parser->offsets + i * width);
    }
    parser->values = parser->parsed;
    parser->parsed = values;
    parser->parsed_count = parser->batch_count;
    TRY(keep_texts(parser, error));
    parser->ends_with_total =
        says_total(&parser->batch[parser->batch_count - 1], parser->dialect.delimiter);
    parser->batch_count = 0;
    return arena_check(&source->reader->arena, error);
}

static void skip(Skipped *skipped, const Record *record) {
    if (skipped->count++ == 0)
        skipped->first_line = record->line;
}

static marq_status add_row(Parser *parser, Record record, Error *error) {
    parser->batch[parser->batch_count++] = record;
    return parser->batch_count == parser->batch_room ? store_batch(parser, error) : MARQ_OK;
}

static marq_status add_record(void *user, RecordKind kind, const Record *record, Error *error) {
    Parser *parser = user;
    if (kind != RECORD_CELLS) {
        bool delimited = count_cells(record, parser->dialect.delimiter) > 1;
        Skipped *empty = parser->keeps_empty_rows && delimited ? &parser->waiting : &parser->empty;
        parser->in_gap |= kind == RECORD_EMPTY && empty == &parser->empty &&
                          (delimited || parser->layout.width == 1);
        skip(kind == RECORD_EMPTY ? empty : &parser->comments, record);
        return MARQ_OK;
    }
    parser->gaps += parser->in_gap && parser->source->rows + parser->batch_count > 0;
    parser->in_gap = false;
    parser->empty_among_rows = parser->empty.count;
    for (; parser->waiting.count > 0; parser->waiting.count--)
        TRY(add_row(parser, (Record){.line = parser->waiting.first_line++}, error));
    return add_row(parser, *record, error);
}

static void count_titles(Parser *parser) {
    const Layout *layout = &parser->layout;
    Cursor cursor = text_start(parser->window);
    int64_t end = layout->named ? layout->header.line : layout->rows.line;
    Record record;
    while (cursor.line < end)
        if (next_record(&cursor, parser->dialect.delimiter, &record) != RECORD_EMPTY)
            skip(&parser->titles, &record);
}

static void read_names(Parser *parser) {
    Source *source = parser->source;
    Cells cells = cells_of(&parser->layout.header, parser->dialect.delimiter);
    Cell cell;
    char name[MAX_WORD + 8]; /* so that a name beyond the limit stays beyond it when cut */
    for (int j = parser->layout.indexed; j < source->column_count && next_cell(&cells, &cell);
         j++) {
        (void)cell_copy(cell, name, sizeof name);
        source->columns[j].name = arena_text(&source->reader->arena, name);
    }
    /* The second is what pandas calls an index that it has read back and written again. */
    const char *first = source->columns[0].name;
    parser->columns[0].index =
        source->column_count > 1 && (!first || !*first || strcmp(first, "Unnamed: 0") == 0);
}

static marq_status make_columns(Parser *parser, const SourceOptions *options, Error *error) {
    Source *source = parser->source;
    int width = parser->layout.width;
    parser->batch_room = BATCH_CELLS / (width + 3) + FEWEST_IN_BATCH;
    parser->batch = TAKE(&parser->scratch, Record, parser->batch_room);
    parser->offsets = TAKE(&parser->scratch, uint32_t, (int64_t)parser->batch_room * width);
    parser->values = TAKE(&parser->scratch, double, (int64_t)parser->batch_room *width);
    parser->parsed = TAKE(&parser->scratch, double, (int64_t)parser->batch_room *width);
    parser->columns = TAKE(&parser->scratch, TextColumn, width);
    TRY(arena_check(&parser->scratch, error));
    TRY(source_add_columns(source, width, error));
    source->named = parser->layout.named;
    if (source->named)
        read_names(parser);
    TRY(source_settle_names(source, error));
    for (int j = 0; j < width; j++)
        parser->columns[j].coded = parser->columns[j].forced =
            options->is_category &&
            options->is_category(options->user, source->columns[j].name, j, width, source->named);
    for (int j = 0; options->keeps_text && j < width; j++)
        if (options->keeps_text(options->user, source->columns[j].name, j))
            source->columns[j].text_place = ++source->reader->text_count;
    return MARQ_OK;
}

static void note_skipped(Source *source, Skipped skipped, const char *one, const char *many) {
    if (skipped.count)
        source_note(source,
                    source_text(source, "%s: skipped %" PRId64 " %s %s line %" PRId64, source->path,
                                skipped.count, skipped.count == 1 ? one : many,
                                skipped.count == 1 ? "at" : "from", skipped.first_line));
}

static void describe(Parser *parser, const SourceOptions *options) {
    Source *source = parser->source;
    source->description = source_text(
        source, "%s%s text with %s%s header", parser->window->input->packed ? "gzipped " : "",
        delimiter_name(parser->dialect.delimiter),
        parser->dialect.decimal == ',' ? "decimal commas and " : "", source->named ? "a" : "no");
    parser->empty.count = parser->empty_among_rows;
    note_skipped(source, parser->titles, "line above the table,", "lines above the table,");
    note_skipped(source, parser->comments, "comment", "comments,");
    note_skipped(source, parser->empty, "empty row", "empty rows,");
    note_skipped(source, parser->waiting, "empty row below the table,",
                 "empty rows below the table,");
    if (parser->layout.trimmed && !source->named)
        source_note(
            source,
            source_text(source,
                        "%s: the empty cells at the end of every row are not taken as columns",
                        source->path));
    if (parser->layout.numbered && options->header == HEADER_GUESS)
        source_note(source, source_text(source,
                                        "%s: took the numbers on line %" PRId64
                                        " for a header; --no-header makes them a row",
                                        source->path, parser->layout.header.line));
}

/* Whether some column's last number is the sum of the others, to a spreadsheet's rounding. */
static marq_status ends_with_sum(Parser *parser, bool *found, Error *error) {
    Source *source = parser->source;
    double *row = parser->values, *sums = TAKE(&parser->scratch, double, source->column_count);
    int64_t *terms = TAKE(&parser->scratch, int64_t, source->column_count);
    TRY(arena_check(&parser->scratch, error));
    for (int64_t i = 0; i < source->rows; i++) {
        TRY(source_read_stored(source, i, 1, row, error));
        for (int j = 0; j < source->column_count; j++) {
            *found |= i + 1 == source->rows && !parser->columns[j].coded && terms[j] > 1 &&
                      fabs(sums[j] - row[j]) < 1e-3 * fabs(row[j]);
            sums[j] += isfinite(row[j]) ? row[j] : 0;
            terms[j] += isfinite(row[j]) && row[j] != 0;
        }
    }
    return MARQ_OK;
}

/* A spreadsheet's row of sums would be a wild sample. Its label alone is no proof. */
static marq_status check_rows(Parser *parser, Error *error) {
    const Source *source = parser->source;
    bool totals = false;
    if (source->rows == 0 && source->named)
        return BAD_INPUT(error, "%s has a header but no rows (if it is a row, give --no-header)",
                         source->path);
    if (source->rows == 0)
        return BAD_INPUT(error, "%s has no rows", source->path);
    if (parser->ends_with_total)
        TRY(ends_with_sum(parser, &totals, error));
    if (totals)
        return BAD_INPUT(
            error,
            "%s, line %" PRId64
            ": this row holds the totals of the others: remove it, or start it with '# '",
            source->path, text_line(source, source->rows - 1));
    return MARQ_OK;
}

/* Leaves the places of each column's categories as the reader's state. */
static marq_status parse(Parser *parser, const SourceOptions *options, Error *error) {
    Source *source = parser->source;
    if (parser->layout.guessed)
        count_titles(parser);
    if (parser->layout.guessed && parser->keeps_empty_rows && !parser->layout.named &&
        parser->titles.count == 0)
        parser->layout.rows = text_start(parser->window);
    TRY(make_columns(parser, options, error));
    TRY(text_walk(parser->window, parser->layout.rows, parser->dialect.delimiter,
                  (Walker){add_record, store_batch, parser}, error));
    TRY(stash_parsed(parser, error));
    TRY(check_rows(parser, error));
    describe(parser, options);
    if (parser->gaps > 0 && parser->gaps < source->rows - 1) /* or else it is double-spaced */
        source->order = ORDER_GAPPED;
    int **places = TAKE(&source->reader->arena, int *, source->column_count);
    for (int j = 0; places && j < source->column_count; j++)
        places[j] = column_finish(&parser->columns[j], source, j);
    source->reader->state = (void *)places;
    return text_check_codes(source, &parser->dialect, error);
}

marq_status text_table_open(Source *source, Opening *opening, Dialect marks, Layout layout,
                            Error *error) {
    const SourceOptions *options = opening->options;
    Parser parser = {.source = source,
                     .window = &opening->window,
                     .dialect = text_dialect(source, options),
                     .layout = layout,
                     .keeps_empty_rows = options->keeps_empty_rows,
                     .threads = options->threads > 0 ? options->threads : 1};
    parser.dialect.delimiter = marks.delimiter;
    parser.dialect.decimal = marks.decimal;
    marq_status status = parse(&parser, options, error);
    arena_free(&parser.scratch);
    return status;
}

marq_status text_table_read(Source *source, int64_t first, int64_t count, double *cells,
                            Error *error) {
    int **places = (int **)source->reader->state;
    int64_t width = source->column_count;
    TRY(source_read_stored(source, first, count, cells, error));
    for (int j = 0; j < width; j++) {
        const Column *column = &source->columns[j];
        for (int64_t i = j; column->kind != COLUMN_NUMBER && !column->is_key && i < count * width;
             i += width)
            if (!isnan(cells[i]))
                cells[i] = places[j] ? places[j][(int)cells[i]] : 0;
    }
    return MARQ_OK;
}

static marq_status open_text(Source *source, Opening *opening, Error *error) {
    Sample *sample = TAKE(&source->reader->arena, Sample, 1);
    TRY(arena_check(&source->reader->arena, error));
    sample->path = source->path;
    sample->text = text_start(&opening->window);
    Dialect dialect = text_dialect(source, opening->options);
    Layout layout;
    TRY(guess_dialect(sample, opening->options, &dialect, error));
    TRY(guess_layout(sample, opening->options, &dialect, &layout, error));
    return text_table_open(source, opening, dialect, layout, error);
}

const Format TEXT_FORMAT = {.open = open_text, .read = text_table_read, .line = text_line};
