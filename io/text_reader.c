/* Opens delimited text: sets up its columns, and has its rows surveyed. */
#include "io/text_reader.h"

#include <math.h>

#include "core/portable.h"
#include "io/text_table.h"

/* The rows that decide how a column is kept. */
enum { FIRST_CELLS = 1 << 18, FEWEST_FIRST_ROWS = 32, RUN = 128 };
/* A file of no more pieces is not worth sharing out. */
enum { FEW_PIECES = 20 };

static Skipped count_titles(const TextWindow *window, const Layout *layout, char delimiter) {
    Skipped titles = {0};
    Cursor cursor = text_start(window);
    int64_t end = layout->named ? layout->header.line : layout->rows.line;
    Record record;
    while (layout->guessed && cursor.line < end)
        if (next_record(&cursor, delimiter, &record) != RECORD_EMPTY)
            skip_lines(&titles, 1, record.line);
    return titles;
}

/* Returns whether the first column names the rows. */
static bool read_names(Source *source, const Layout *layout, char delimiter) {
    Cells cells = cells_of(&layout->header, delimiter);
    Cell cell;
    char name[MAX_WORD + 8]; /* so that a name beyond the limit stays beyond it when cut */
    for (int j = layout->indexed; j < source->column_count && next_cell(&cells, &cell); j++) {
        (void)cell_copy(cell, name, sizeof name);
        source->columns[j].name = arena_text(&source->reader->arena, name);
    }
    /* The second is what pandas calls an index that it has read back and written again. */
    const char *first = source->columns[0].name;
    return source->column_count > 1 && (!first || !*first || strcmp(first, "Unnamed: 0") == 0);
}

static marq_status make_columns(TextTable *table, const SourceOptions *options,
                                const Layout *layout, Error *error) {
    Source *source = table->source;
    int width = layout->width;
    TRY(source_add_columns(source, width, error));
    TRY(survey_open(&table->found.survey, width, NULL, &source->reader->arena, error));
    Coding *codings = table->found.survey.codings;
    source->named = layout->named;
    codings[0].index =
        source->named && read_names(source, layout, table->pump.grammar.dialect.delimiter);
    TRY(source_settle_names(source, error));
    for (int j = 0; options->is_category && j < width; j++)
        codings[j].coded = codings[j].forced =
            options->is_category(options->user, source->columns[j].name, j, width, source->named);
    for (int j = 0; options->keeps_text && j < width; j++)
        if (options->keeps_text(options->user, source->columns[j].name, j))
            source->columns[j].text_place = ++source->reader->text_count;
    return MARQ_OK;
}

/* `roomy` says that the record has the margins for reading numbers quickly. */
static void decide_by_row(const Survey *survey, const Record *record, const Dialect *dialect,
                          bool roomy) {
    Cells cells = cells_of(record, dialect->delimiter);
    Cell cell;
    double values[RUN + NUMBER_MARGIN / sizeof(double)];
    for (Coding *coding = survey->codings, *end = coding + survey->width; coding < end; coding++) {
        int count = next_numbers(&cells, dialect->decimal,
                                 roomy ? (int)smaller(RUN, end - coding) : 0, values);
        for (int k = 0; k < count; k++)
            coding++->decided |= !is_number_code(values[k], dialect);
        if (coding == end || !next_cell(&cells, &cell))
            return;
        if (!coding->coded && cell_value(cell, dialect, values) != CELL_MISSING) {
            coding->decided = true;
            coding->coded = isinf(*values);
        }
    }
}

static void decide_codings(const Survey *survey, Cursor cursor, const Dialect *dialect) {
    int rows = FIRST_CELLS / (survey->width + 3) + FEWEST_FIRST_ROWS;
    const char *start = cursor.at;
    Record record;
    RecordKind kind = RECORD_NONE;
    while (rows > 0 && (kind = next_record(&cursor, dialect->delimiter, &record)) < RECORD_NONE)
        if (kind == RECORD_CELLS) {
            decide_by_row(survey, &record, dialect,
                          record.start - start > NUMBER_MARGIN &&
                              cursor.end - record.end > NUMBER_MARGIN);
            rows--;
        }
}

/* The text may be parsed again when the options are gone. */
static Dialect lasting_dialect(Source *source, const SourceOptions *options, Dialect dialect) {
    Dialect codes = text_dialect(source, options);
    const char **copies = TAKE(&source->reader->arena, const char *, codes.code_count);
    for (int i = 0; copies && i < codes.code_count; i++)
        copies[i] = arena_text(&source->reader->arena, codes.codes[i]);
    codes.codes = copies;
    codes.delimiter = dialect.delimiter;
    codes.decimal = dialect.decimal;
    codes.doubts_points = dialect.doubts_points;
    memcpy(codes.fortran, dialect.fortran, sizeof codes.fortran);
    return codes;
}

static void take_layout(TextTable *table, const Opening *opening, Layout *layout) {
    const Grammar *grammar = &table->pump.grammar;
    table->titles = count_titles(&opening->window, layout, grammar->dialect.delimiter);
    if (layout->guessed && grammar->keeps_empty_rows && !layout->named && table->titles.count == 0)
        layout->rows = text_start(&opening->window);
    table->start.line = layout->rows.line;
    table->trimmed = layout->trimmed;
    if (layout->numbered && opening->options->header == HEADER_GUESS)
        table->numbered_line = layout->header.line;
    table->source->description = source_text(
        table->source, "%s%s text with %s%s header", opening->input.packed ? "gzipped " : "",
        delimiter_name(grammar->dialect.delimiter),
        grammar->dialect.decimal == ',' ? "decimal commas and " : "", layout->named ? "a" : "no");
}

/* The rows of a declared layout are all kept, because keys may ask for them in any order. */
static marq_status start_pump(TextTable *table, Opening *opening, const Layout *layout,
                              Error *error) {
    struct SourceReader *reader = table->source->reader;
    Pump *pump = &table->pump;
    TRY(feed_open(&pump->feed, table->source->path, &opening->window, layout->rows, layout->guessed,
                  error));
    for (int s = 0; pump->feed.seekable && s < STASH_COUNT; s++)
        reader->stashes[s].folder = NULL;
    return pump_open(pump, reader->threads, &reader->arena, error);
}

marq_status text_table_open(Source *source, Opening *opening, Dialect marks, Layout layout,
                            Error *error) {
    const SourceOptions *options = opening->options;
    Grammar grammar = {source, lasting_dialect(source, options, marks), options->keeps_empty_rows};
    TextTable *table = source->reader->state = TAKE(&source->reader->arena, TextTable, 1);
    TRY(arena_check(&source->reader->arena, error));
    *table = (TextTable){source, .pump.grammar = grammar};
    take_layout(table, opening, &layout);
    TRY(make_columns(table, options, &layout, error));
    decide_codings(&table->found.survey, layout.rows, &grammar.dialect);
    TRY(start_pump(table, opening, &layout, error));
    const Feed *feed = &table->pump.feed;
    if (options->defers && feed->seekable && feed->pieces > FEW_PIECES)
        source->pending = feed->about.st_size;
    return source->pending ? MARQ_OK : text_survey_all(table, error);
}

marq_status text_table_read(Source *source, int64_t first, int64_t count, double *cells,
                            Error *error) {
    const TextTable *table = source->reader->state;
    TRY(source_read_stored(source, first, count, cells, error));
    text_place_cells(source, table->found.places, count, cells);
    return MARQ_OK;
}

void text_table_close(void *state) {
    TextTable *table = state;
    pump_close(&table->pump);
    survey_clear(&table->found.survey);
    survey_clear(&table->guessed.survey);
    bytes_free(&table->marks);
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

const Format TEXT_FORMAT = {.open = open_text,
                            .read = text_table_read,
                            .hold = text_hold,
                            .line = text_line,
                            .close = text_table_close};
