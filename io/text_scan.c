#include "io/text_scan.h"

#include <math.h>
#include <string.h>

#include "io/input.h"
#include "io/number.h"

static const char *const MISSING[] = {"NA",  "NaN", "?",    "#N/A", "nan",  "NAN", "-nan",
                                      "N/A", "n/a", "<NA>", "NULL", "null", NULL};
static const char *const INFINITE[] = {"inf", "Inf", "INF", "infinity", "Infinity", NULL};

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool is_padding(char c, char delimiter) {
    return c == ' ' || (c == '\t' && delimiter != '\t');
}

static bool ends_cell(char c, char delimiter) {
    return c == delimiter || c == '\n' || (c == '\t' && delimiter == BLANKS);
}

/* These three rely on the LF that ends the text. */
static const char *skip_padding(const char *at, char delimiter) {
    while (is_padding(*at, delimiter))
        at++;
    return at;
}

static const char *cell_end(const char *at, char delimiter) {
    while (!ends_cell(*at, delimiter))
        at++;
    return at;
}

static bool closes_cell(const char *quote, char delimiter) {
    return ends_cell(quote[1], delimiter) ||
           ends_cell(*skip_padding(quote + 1, delimiter), delimiter);
}

/* The quote that closes the one at `open`, or NULL. `end` points at an LF. */
static const char *closing_quote(const char *open, const char *end) {
    const char *at = open + 1;
    while ((at = memchr(at, '"', (size_t)(end - at))) && at[1] == '"')
        at += 2;
    return at;
}

/* A quote counts only at the start of a cell, so that 5" is plain text. */
static RecordKind find_quoted_end(Record *record, const char *text_end, char delimiter) {
    const char *last = memrchr(record->start, '\n', (size_t)(text_end - record->start));
    for (const char *at = record->start;; at++) {
        at = skip_padding(at, delimiter);
        if (*at == '"') {
            const char *close = closing_quote(at, last);
            if (!close)
                return RECORD_OPEN_QUOTE;
            if (!closes_cell(close, delimiter) && count_lines(at, close))
                return RECORD_STRAY_QUOTE;
            at = close;
        }
        at = cell_end(at, delimiter);
        if (*at == '\n') {
            record->end = at;
            return RECORD_CELLS;
        }
    }
}

/* The blank after the marks tells a comment from a cell such as #N/A or #ff8000. */
static RecordKind line_kind(const char *start, char delimiter) {
    const char *first = skip_padding(start, delimiter), *at = first;
    while (*at == '#' || *at == '%')
        at++;
    if (at > first)
        return is_padding(*at, delimiter) || *at == '\n' ? RECORD_COMMENT : RECORD_CELLS;
    while (*at != '\n' && (is_blank(*at) || *at == delimiter))
        at++;
    return *at == '\n' ? RECORD_EMPTY : RECORD_CELLS;
}

RecordKind next_record(Cursor *cursor, char delimiter, Record *record) {
    const char *line_end = memchr(cursor->at, '\n', (size_t)(cursor->end - cursor->at));
    *record = (Record){.start = cursor->at, .end = line_end, .line = cursor->line};
    if (!line_end)
        return RECORD_NONE;
    RecordKind kind = line_kind(record->start, delimiter);
    if (kind == RECORD_CELLS && memchr(record->start, '"', (size_t)(line_end - record->start))) {
        kind = find_quoted_end(record, cursor->end, delimiter);
        if (kind != RECORD_CELLS)
            return kind;
    }
    cursor->line += 1 + count_lines(line_end, record->end);
    cursor->at = record->end + 1;
    return kind;
}

Cells cells_of(const Record *record, char delimiter) {
    return (Cells){.at = record->start, .end = record->end, .delimiter = delimiter};
}

static Cell trimmed(const char *start, const char *end, bool quoted) {
    while (start < end && is_blank(*start))
        start++;
    while (end > start && is_blank(end[-1]))
        end--;
    return (Cell){.text = start, .length = (size_t)(end - start), .quoted = quoted};
}

bool next_cell(Cells *cells, Cell *cell) {
    if (!cells->at)
        return false;
    char delimiter = cells->delimiter;
    const char *start = skip_padding(cells->at, delimiter);
    if (delimiter == BLANKS && start == cells->end)
        return false;
    const char *close = *start == '"' ? closing_quote(start, cells->end) : NULL;
    const char *end = cell_end(close ? close : start, delimiter);
    bool quoted = close && closes_cell(close, delimiter);
    *cell = quoted ? trimmed(start + 1, close, true) : trimmed(start, end, false);
    cells->at = end < cells->end ? end + 1 : NULL;
    return true;
}

int64_t count_cells(const Record *record, char delimiter) {
    Cells cells = cells_of(record, delimiter);
    Cell cell;
    int64_t count = 0;
    while (next_cell(&cells, &cell))
        count++;
    return count;
}

bool cell_is(Cell cell, const char *word) {
    return cell.text[0] == word[0] && strlen(word) == cell.length &&
           memcmp(cell.text, word, cell.length) == 0;
}

static bool is_among(Cell cell, const char *const *words) {
    for (; *words; words++)
        if (cell_is(cell, *words))
            return true;
    return false;
}

static bool is_infinite(Cell cell) {
    size_t sign = cell.text[0] == '-' || cell.text[0] == '+';
    return is_among((Cell){.text = cell.text + sign, .length = cell.length - sign}, INFINITE);
}

bool is_number_code(double value, const Dialect *dialect) {
    for (int i = 0; i < dialect->number_code_count; i++)
        if (value == dialect->number_codes[i])
            return true;
    return false;
}

int fortran_decimals(Cell cell) {
    const char *at = cell.text + (*cell.text == '-' || *cell.text == '+');
    const char *end = cell.text + cell.length - 4;
    bool leads = *at >= '1' && *at <= '9';
    at += is_digit(*at);
    if (end - at < 2 || *at++ != '.' || (!leads && *at == '0'))
        return 0;
    return leading_digits(at) == (size_t)(end - at) ? (int)(end - at) : 0;
}

/* Fortran drops the E to fit an exponent of three digits. A range such as 0.5-100 looks the same,
 * so it takes many decimals, or as many as the file's numbers with an E have. */
static bool read_bare_exponent(Cell cell, const Dialect *dialect, double *value) {
    char text[2 * NUMBER_SIZE];
    if (cell.length < 6 || cell.length >= sizeof text || dialect->decimal != '.')
        return false;
    const char *sign = cell.text + cell.length - 4;
    if ((*sign != '-' && *sign != '+') || sign[1] < '1' || sign[1] > '3')
        return false;
    int decimals = fortran_decimals(cell);
    if (decimals < SURE_DECIMALS && !dialect->fortran[decimals])
        return false;
    char *mark = mempcpy(text, cell.text, cell.length - 4);
    *mark = 'E';
    memcpy(mark + 1, sign, 4);
    return number_parse(text, cell.length + 1, '.', value);
}

CellKind cell_value(Cell cell, const Dialect *dialect, double *value) {
    if (cell.length == 0)
        return CELL_MISSING;
    for (int i = 0; i < dialect->code_count; i++)
        if (cell_is(cell, dialect->codes[i]))
            return CELL_MISSING;
    if (number_parse(cell.text, cell.length, dialect->decimal, value) ||
        read_bare_exponent(cell, dialect, value))
        return is_number_code(*value, dialect) ? CELL_MISSING : CELL_NUMBER;
    *value = INFINITY;
    if (is_infinite(cell))
        return CELL_NUMBER;
    return is_among(cell, MISSING) ? CELL_MISSING : CELL_WORD;
}

bool cell_copy(Cell cell, char *text, size_t size) {
    size_t from = 0, to = 0;
    while (from < cell.length && to + 1 < size) {
        text[to++] = cell.text[from];
        from += cell.quoted && cell.text[from] == '"' ? 2 : 1;
    }
    bool whole = from >= cell.length;
    while (!whole && to > 0 && (cell.text[from--] & 0xC0) == 0x80)
        to--;
    text[to] = 0;
    return whole;
}
