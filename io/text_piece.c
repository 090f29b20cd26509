#include "io/text_piece.h"

#include <math.h>

#include "io/number.h"
#include "io/text_guess.h"

typedef struct {
    Piece *piece;
    Survey *survey;
    const Grammar *grammar;
    const Dialect *dialect;
    Anchor last_anchor;
    Record last_row;
    Error *error;
} Parser;

marq_status piece_open(Piece *piece, int width, Arena *arena, Error *error) {
    piece->runs = TAKE(arena, int, width + 1);
    return survey_open(&piece->survey, width, NULL, arena, error);
}

void piece_close(Piece *piece) {
    bytes_free(&piece->lines.store);
    survey_clear(&piece->survey);
    for (int s = 0; s < STASH_COUNT; s++)
        bytes_free(&piece->parts[s]);
}

static marq_status keep_text(const Parser *parser, Cell cell) {
    Bytes *parts = parser->piece->parts, *texts = &parts[STASH_TEXTS];
    TRY(bytes_reserve(texts, cell.length + 1, parser->error));
    char *text = texts->data + texts->size, *mark = NULL;
    double value = 0;
    (void)cell_copy(cell, text, cell.length + 1);
    if (parser->dialect->decimal == ',' && (mark = strchr(text, ',')) &&
        number_parse(cell.text, cell.length, ',', &value))
        *mark = '.';
    texts->size += strlen(text);
    return bytes_add(&parts[STASH_ENDS], &(int64_t){(int64_t)texts->size}, sizeof(int64_t),
                     parser->error);
}

static void mark_missing(const Parser *parser, int column, double *value) {
    *value = NAN;
    parser->survey->missing[column]++;
}

/* The cell comes by address, because copying one that has just been written stalls the processor.
 */
static marq_status read_cell(const Parser *parser, const Cell *cell, int j, int64_t line,
                             double *value) {
    Survey *survey = parser->survey;
    if (parser->grammar->source->columns[j].text_place)
        TRY(keep_text(parser, *cell));
    if (survey->columns[j] && column_recall(survey->columns[j], cell, value))
        return MARQ_OK;
    if (cell_value(*cell, parser->dialect, value) == CELL_MISSING)
        mark_missing(parser, j, value);
    else if ((survey->codings[j].coded || isinf(*value)) && survey_column(survey, j))
        column_add(survey->columns[j], &survey->notes, *cell, parser->dialect->decimal, line,
                   value);
    return MARQ_OK;
}

/* Reads the plain numbers from column `j` on, and returns the column after them. */
static int read_numbers(const Parser *parser, Cells *cells, int j, double *row) {
    const Dialect *dialect = parser->dialect;
    int end = j + next_numbers(cells, dialect->decimal, parser->piece->runs[j], row + j);
    for (; dialect->number_code_count && j < end; j++)
        if (is_number_code(row[j], dialect))
            mark_missing(parser, j, &row[j]);
    return end;
}

static marq_status read_row(const Parser *parser, const Record *record, double *row) {
    int width = parser->survey->width, j = 0;
    Cells cells = cells_of(record, parser->dialect->delimiter);
    Cell cell;
    for (; (j = read_numbers(parser, &cells, j, row)) < width && next_cell(&cells, &cell); j++)
        TRY(read_cell(parser, &cell, j, record->line, &row[j]));
    bool fits = j == width;
    while (fits && cells.at && next_cell(&cells, &cell))
        fits = cell.length == 0;
    return fits ? MARQ_OK
                : ragged_row(parser->grammar->source->path, record, cells.delimiter, width,
                             parser->error);
}

/* Makes room for the next row, which starts on this line. */
static marq_status start_row(Parser *parser, int64_t line, double **row) {
    Bytes *parts = parser->piece->parts, *cells = &parts[STASH_CELLS];
    Anchor anchor = {parser->survey->tally.rows, line};
    if (anchor.row == 0 || !anchor_leads_to(parser->last_anchor, anchor))
        TRY(bytes_add(&parts[STASH_LINES], &anchor, sizeof anchor, parser->error));
    parser->last_anchor = anchor;
    size_t size = parser->survey->width * sizeof(double);
    TRY(bytes_reserve(cells, size + NUMBER_MARGIN, parser->error));
    *row = (double *)(cells->data + cells->size);
    cells->size += size;
    return MARQ_OK;
}

static marq_status add_row(Parser *parser, const Record *record) {
    double *row = NULL;
    TRY(start_row(parser, record->line, &row));
    tally_row(&parser->survey->tally);
    parser->last_row = *record;
    Evidence *points = &parser->survey->tally.points;
    if (parser->dialect->doubts_points && !points->certain &&
        memchr(record->start, '.', (size_t)(record->end - record->start)))
        weigh_mark(points, record, parser->dialect->delimiter, '.');
    return read_row(parser, record, row);
}

static marq_status add_waiting_row(Parser *parser, int64_t line) {
    double *row = NULL;
    TRY(start_row(parser, line, &row));
    parser->survey->tally.rows++;
    skip_lines(&parser->survey->tally.waiting, 1, line);
    for (int j = 0; j < parser->survey->width; j++)
        TRY(read_cell(parser, &(Cell){.text = ""}, j, line, &row[j]));
    return MARQ_OK;
}

static marq_status add_record(Parser *parser, RecordKind kind, const Record *record) {
    LineTally *tally = &parser->survey->tally;
    if (kind == RECORD_CELLS)
        return add_row(parser, record);
    bool empty = kind == RECORD_EMPTY;
    bool delimited = empty && count_cells(record, parser->dialect->delimiter) > 1;
    if (delimited && parser->grammar->keeps_empty_rows)
        return add_waiting_row(parser, record->line);
    tally->gap_below |= delimited || (empty && parser->survey->width == 1);
    skip_lines(empty ? &tally->empty : &tally->comments, 1, record->line);
    return MARQ_OK;
}

static bool says_total(const Record *record, char delimiter) {
    Cells cells = cells_of(record, delimiter);
    Cell cell;
    char text[16];
    return next_cell(&cells, &cell) && cell_copy(cell, text, sizeof text) &&
           (strcasestr(text, "total") || strncasecmp(text, "sum", 3) == 0);
}

static void start_piece(Piece *piece, const Column *columns) {
    survey_clear(&piece->survey);
    for (int s = 0; s < STASH_COUNT; s++)
        piece->parts[s].size = 0;
    for (int j = piece->survey.width - 1; j >= 0; j--) {
        bool plain = !piece->survey.codings[j].coded && !columns[j].text_place;
        piece->runs[j] = plain ? piece->runs[j + 1] + 1 : 0;
    }
}

marq_status piece_parse(Piece *piece, const Grammar *grammar, int64_t line, Error *error) {
    const char *path = grammar->source->path;
    char delimiter = grammar->dialect.delimiter;
    start_piece(piece, grammar->source->columns);
    TRY(lines_clean(&piece->lines, path, line, error));
    Parser parser = {piece, &piece->survey, grammar, &grammar->dialect, .error = error};
    Cursor cursor = {piece->lines.start, piece->lines.end, line};
    Record record;
    RecordKind kind = RECORD_NONE;
    while ((kind = next_record(&cursor, delimiter, &record)) < RECORD_NONE)
        TRY(add_record(&parser, kind, &record));
    piece->rest = cursor.at;
    piece->survey.tally.lines = cursor.line;
    piece->survey.tally.ends_with_total = says_total(&parser.last_row, delimiter);
    TRY(text_check_rest(path, kind, cursor, piece->lines.last, error));
    return arena_check(&piece->survey.notes, error);
}
