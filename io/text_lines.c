#include "io/text_lines.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/number.h"
#include "io/text_guess.h"

static bool has_enough_lines(const TextWindow *window) {
    const char *at = window->text, *end = at + window->size;
    for (int i = 0; i < SAMPLE_FEWEST; i++, at++)
        if (!(at = memchr(at, '\n', (size_t)(end - at))))
            return false;
    return true;
}

marq_status text_load_start(TextWindow *window, Error *error) {
    do
        TRY(window_advance(window, 0, 1, error));
    while (!window->ended && window->size <= MAX_LINE && !has_enough_lines(window));
    return MARQ_OK;
}

Cursor text_start(const TextWindow *window) {
    return (Cursor){.at = window->text, .end = window->text + window->size, .line = 1};
}

marq_status text_advance(TextWindow *window, Cursor *cursor, Error *error) {
    TRY(window_advance(window, (size_t)(cursor->at - window->text), cursor->line, error));
    *cursor = (Cursor){window->text, window->text + window->size, cursor->line};
    return MARQ_OK;
}

marq_status text_check_rest(const char *path, RecordKind kind, Cursor cursor, bool ended,
                            Error *error) {
    bool too_long = cursor.end - cursor.at > MAX_LINE;
    if (kind == RECORD_STRAY_QUOTE || (kind == RECORD_OPEN_QUOTE && (ended || too_long)))
        return BAD_INPUT(error, "%s, line %" PRId64 ": a quote is opened and not closed", path,
                         cursor.line);
    if (too_long)
        return BAD_INPUT(error, "%s, line %" PRId64 ": the line is longer than the limit of %d MiB",
                         path, cursor.line, MAX_LINE >> 20);
    return MARQ_OK;
}

marq_status text_walk(TextWindow *window, Cursor cursor, char delimiter, Walker walker,
                      Error *error) {
    for (;;) {
        Record record;
        RecordKind kind = RECORD_NONE;
        while ((kind = next_record(&cursor, delimiter, &record)) < RECORD_NONE)
            TRY(walker.take(walker.user, kind, &record, error));
        TRY(text_check_rest(window->input->name, kind, cursor, window->ended, error));
        if (window->ended)
            return MARQ_OK;
        TRY(text_advance(window, &cursor, error));
    }
}

marq_status text_anchor(const Source *source, Anchor anchor, Error *error) {
    Stash *anchors = &source->reader->stashes[STASH_LINES];
    Anchor *last = &source->reader->last_anchor;
    if (anchors->size > 0 && anchor_leads_to(*last, anchor))
        return MARQ_OK;
    *last = anchor;
    return stash_add(anchors, last, sizeof *last, error);
}

marq_status text_add_row(Source *source, int64_t line, Error *error) {
    return text_anchor(source, (Anchor){source->rows++, line}, error);
}

int64_t text_line(const Source *source, int64_t row) {
    const Stash *anchors = &source->reader->stashes[STASH_LINES];
    Anchor found = {0}, middle = {0};
    Error ignored; /* the line is only for a message */
    (void)source_hold(source, row, 1, &ignored);
    for (int64_t low = 0, high = anchors->size / (int64_t)sizeof middle; low < high;) {
        int64_t place = (low + high) / 2;
        (void)stash_read(anchors, place * (int64_t)sizeof middle, sizeof middle, &middle, &ignored);
        if (middle.row <= row)
            found = middle, low = place + 1;
        else
            high = place;
    }
    return found.line + row - found.row;
}

bool next_words(Cursor *cursor, Record *record) {
    RecordKind kind = RECORD_EMPTY;
    while (kind == RECORD_EMPTY || (kind < RECORD_NONE && *record->start == '#'))
        kind = next_record(cursor, BLANKS, record);
    return kind < RECORD_NONE;
}

bool read_sizes(const Record *record, int count, double *sizes) {
    Cells words = cells_of(record, BLANKS);
    Cell word;
    for (int i = 0; i < count; i++)
        if (!next_cell(&words, &word) || leading_digits(word.text) != word.length ||
            !number_parse(word.text, word.length, '.', &sizes[i]))
            return false;
    return !next_cell(&words, &word);
}

bool has_later_fraction(const Record *record) {
    Cells words = cells_of(record, BLANKS);
    Cell word;
    for (int place = 0; next_cell(&words, &word); place++)
        if (place > 0 && memchr(word.text, '.', word.length))
            return true;
    return false;
}

Dialect text_dialect(const Source *source, const SourceOptions *options) {
    return (Dialect){.codes = options->missing,
                     .code_count = options->missing_count,
                     .number_codes = source->reader->missing,
                     .number_code_count = source->reader->missing_count};
}

/* The first row that holds the number, or -1. */
static marq_status find_number(Source *source, double number, int64_t *row, Error *error) {
    double *cells = TAKE(&source->reader->arena, double, source->column_count);
    TRY(arena_check(&source->reader->arena, error));
    for (*row = 0; *row < source->rows; ++*row) {
        TRY(source_read_stored(source, *row, 1, cells, error));
        for (int j = 0; j < source->column_count; j++)
            if (cells[j] == number && source->columns[j].kind == COLUMN_NUMBER)
                return MARQ_OK;
    }
    *row = -1;
    return MARQ_OK;
}

marq_status text_check_codes(Source *source, const Dialect *dialect, Error *error) {
    const char *const *codes = dialect->codes;
    for (int i = 1; dialect->decimal == ',' && i < dialect->code_count; i++) {
        const char *whole = codes[i - 1], *fraction = codes[i];
        const char *joined = source_text(source, "%s,%s", whole, fraction);
        double number = 0;
        int64_t row = -1;
        if (joined && number_parse(joined, strlen(joined), ',', &number))
            TRY(find_number(source, number, &row, error));
        if (row >= 0)
            return BAD_INPUT(error,
                             "%s, line %" PRId64 " holds %s, which in --missing could be one code "
                             "or two: write %s.%s for one, or %s.0,%s for two",
                             source->path, text_line(source, row), joined, whole, fraction, whole,
                             fraction);
    }
    return MARQ_OK;
}

marq_status read_number(const Source *source, const SourceOptions *options, Cell cell, int64_t line,
                        double *value, Error *error) {
    Dialect dialect = text_dialect(source, options);
    dialect.decimal = memchr(cell.text, ',', cell.length) ? ',' : '.';
    CellKind kind = cell_value(cell, &dialect, value);
    *value = kind == CELL_MISSING ? NAN : *value;
    if (!isinf(*value))
        return MARQ_OK;
    char shown[SHOWN_SIZE];
    (void)cell_copy(cell, shown, sizeof shown);
    return BAD_INPUT(error, "%s, line %" PRId64 ": '%s' is %s (read in %s)", source->path, line,
                     shown, kind == CELL_WORD ? "not a number" : "infinite", source->description);
}
