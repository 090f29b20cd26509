/* Reads FANN's training format: "rows inputs outputs", and then each row's inputs and outputs, as a
 * rule on two lines. */
#include <inttypes.h>

#include "io/text_lines.h"

enum { ROWS, INPUTS, OUTPUTS, SIZES };

typedef struct {
    Source *source;
    const SourceOptions *options;
    double sizes[SIZES];
    bool paired; /* the first row's inputs and outputs each fill a line, so all must */
    int filled;  /* cells of the row in hand */
} Parser;

static double count_words(Cursor *cursor, double lines) {
    double count = 0;
    Record record;
    for (int64_t i = 0; (double)i < lines && next_words(cursor, &record); i++)
        count += (double)count_cells(&record, BLANKS);
    return count;
}

static bool read_header(Cursor *cursor, double sizes[SIZES]) {
    Record record;
    return next_words(cursor, &record) && read_sizes(&record, SIZES, sizes) && sizes[INPUTS] > 0 &&
           sizes[OUTPUTS] > 0;
}

static bool is_paired(Cursor cursor, const double sizes[SIZES]) {
    return count_words(&cursor, 1) == sizes[INPUTS] && count_words(&cursor, 1) == sizes[OUTPUTS];
}

typedef enum { PLAIN, DOUBTFUL, FANN } Verdict;

/* The lines below the first. */
typedef struct {
    double numbers;
    bool in_threes;  /* as a table's rows would be */
    bool binary;     /* all are -1, 0 or 1 */
    bool fractional; /* the first has a fraction after its first number */
} Body;

static Body look_over(Cursor cursor) {
    Body body = {.in_threes = true, .binary = true};
    for (Record record; next_words(&cursor, &record);) {
        body.fractional |= body.numbers == 0 && has_later_fraction(&record);
        Cells words = cells_of(&record, BLANKS);
        int64_t count = 0;
        for (Cell word; next_cell(&words, &word); count++)
            body.binary &= cell_is(word, "0") || cell_is(word, "1") || cell_is(word, "-1");
        body.in_threes &= count == SIZES;
        body.numbers += (double)count;
    }
    return body;
}

/* A table of three columns can start the same way. Its first line is then surely a header only if
 * it fits the lines below and stands out from them. */
static Verdict judge(const Opening *opening) {
    Cursor cursor = text_start(&opening->window);
    double sizes[SIZES];
    if (!read_header(&cursor, sizes))
        return PLAIN;
    Cursor first = cursor;
    double width = sizes[INPUTS] + sizes[OUTPUTS], words = count_words(&first, 1);
    bool fitting = is_paired(cursor, sizes) || words == width, ended = opening->window.ended;
    if (fitting && (words != 3 || (width != 3 && sizes[OUTPUTS] != 3)))
        return FANN;
    Body body = look_over(cursor);
    double declared = sizes[ROWS] * width;
    bool possible = (ended && body.numbers == declared) ||
                    (fitting && (body.numbers < declared || body.binary));
    if (body.numbers == 0 || !possible)
        return PLAIN;
    if (!body.in_threes || !ended)
        return FANN;
    if (opening->options->header != HEADER_GUESS)
        return opening->options->header == HEADER_YES ? FANN : PLAIN;
    return fitting && (body.fractional || body.binary) ? FANN : DOUBTFUL;
}

static bool is_fann(const Opening *opening) {
    return judge(opening) != PLAIN;
}

static marq_status check_line(const Parser *parser, const Record *record, Error *error) {
    const Source *source = parser->source;
    int64_t count = count_cells(record, BLANKS), room = source->column_count - parser->filled;
    if (!parser->filled && (double)source->rows == parser->sizes[ROWS])
        return BAD_INPUT(error,
                         "%s, line %" PRId64 ": more than the %.15g rows that its FANN "
                         "header declares" IF_PLAIN,
                         source->path, record->line, parser->sizes[ROWS]);
    room = parser->paired && !parser->filled ? (int64_t)parser->sizes[INPUTS] : room;
    if (count > room || (parser->paired && count < room))
        return BAD_INPUT(error,
                         "%s, line %" PRId64 ": %" PRId64 " number%s where its FANN "
                         "header calls for %" PRId64,
                         source->path, record->line, count, count == 1 ? "" : "s", room);
    return MARQ_OK;
}

static marq_status take_line(void *user, RecordKind kind, const Record *record, Error *error) {
    Parser *parser = user;
    Source *source = parser->source;
    if (kind != RECORD_CELLS)
        return MARQ_OK;
    TRY(check_line(parser, record, error));
    if (!parser->filled)
        TRY(text_add_row(source, record->line, error));
    Cells words = cells_of(record, BLANKS);
    for (Cell word; next_cell(&words, &word); parser->filled++) {
        double value = 0;
        TRY(read_number(source, parser->options, word, record->line, &value, error));
        TRY(stash_add(&source->reader->stashes[STASH_CELLS], &value, sizeof value, error));
    }
    parser->filled %= source->column_count;
    return MARQ_OK;
}

static marq_status open_fann(Source *source, Opening *opening, Error *error) {
    if (judge(opening) == DOUBTFUL)
        return BAD_INPUT(error,
                         "%s: its first line could be a row, or the header of a FANN file that may "
                         "be truncated: give --no-header or --header",
                         source->path);
    Parser parser = {source, .options = opening->options};
    Cursor cursor = text_start(&opening->window);
    (void)read_header(&cursor, parser.sizes);
    parser.paired = is_paired(cursor, parser.sizes);
    source->description = "FANN's training format";
    source->marks_targets = true;
    /* judge has seen at least one whole row, so these sizes are real. */
    int inputs = (int)parser.sizes[INPUTS], outputs = (int)parser.sizes[OUTPUTS];
    TRY(source_add_columns(source, inputs + outputs, error));
    source_number_columns(source, 0, inputs, false);
    source_number_columns(source, inputs, outputs, true);
    TRY(text_walk(&opening->window, cursor, BLANKS, (Walker){take_line, .user = &parser}, error));
    if (parser.filled || (double)source->rows < parser.sizes[ROWS])
        return BAD_INPUT(error,
                         "%s is truncated: its FANN header declares %.15g rows, and it "
                         "holds %" PRId64 IF_PLAIN,
                         source->path, parser.sizes[ROWS], source->rows - (parser.filled > 0));
    return MARQ_OK;
}

const Format FANN_FORMAT = {
    .recognise = is_fann, .open = open_fann, .read = source_read_stored, .line = text_line};
