/* Keeps the rows of delimited text. A seekable file has only some in hand at a time, because
 * parsing others again on all threads is no slower than a temporary file would be. */
#include <math.h>

#include "core/portable.h"
#include "io/text_table.h"

enum { HELD_BYTES = 40 * PIECE_BYTES, HELD_PIECES = 64 };

static marq_status changed(const TextTable *table, Error *error) {
    return BAD_INPUT(error, "%s changed while it was being read", table->source->path);
}

static marq_status stash_part(Stash *stashes, const Piece *piece, int part, Error *error) {
    const Bytes *bytes = &piece->parts[part];
    return stash_add(&stashes[part], bytes->data, (int64_t)bytes->size, error);
}

static marq_status hold_piece(void *user, Piece *piece, Mark at, Error *error) {
    TextTable *table = user;
    Stash *stashes = table->source->reader->stashes;
    if (!survey_recode(&table->found.survey, &piece->survey, piece_cells(piece)))
        return changed(table, error);
    const Anchor *anchors = (const Anchor *)piece->parts[STASH_LINES].data;
    for (size_t i = 0; i < piece->parts[STASH_LINES].size / sizeof *anchors; i++)
        TRY(text_anchor(table->source, (Anchor){at.row + anchors[i].row, at.line + anchors[i].line},
                        error));
    int64_t *ends = (int64_t *)piece->parts[STASH_ENDS].data;
    for (size_t i = 0; i < piece->parts[STASH_ENDS].size / sizeof *ends; i++)
        ends[i] += stashes[STASH_TEXTS].size;
    TRY(stash_part(stashes, piece, STASH_ENDS, error));
    TRY(stash_part(stashes, piece, STASH_TEXTS, error));
    TRY(stash_part(stashes, piece, STASH_CELLS, error));
    table->end_held = at.row + piece->survey.tally.rows;
    return MARQ_OK;
}

marq_status text_survey_piece(void *user, Piece *piece, Mark at, Error *error) {
    TextTable *table = user;
    if (at.piece >= 0 && table->pump.feed.seekable)
        TRY(bytes_add(&table->marks, &at, sizeof at, error));
    return survey_join(&table->found.survey, &piece->survey, error);
}

static marq_status survey_and_hold(void *user, Piece *piece, Mark at, Error *error) {
    TextTable *table = user;
    const Feed *feed = &table->pump.feed;
    TRY(text_survey_piece(table, piece, at, error));
    return !feed->seekable || feed->pieces <= HELD_BYTES / PIECE_BYTES / 2
               ? hold_piece(table, piece, at, error)
               : MARQ_OK;
}

marq_status text_survey_all(TextTable *table, Error *error) {
    Mark at = table->start;
    Taker taker = {&table->found.survey, survey_and_hold, table};
    TRY(pump_run(&table->pump, &at, table->pump.feed.pieces, taker, error));
    return text_conclude(table, error);
}

/* The last mark that is not beyond the row. */
static const Mark *find_mark(const Mark *low, const Mark *high, int64_t row) {
    while (high - low > 1) {
        const Mark *middle = low + (high - low) / 2;
        *(middle->row <= row ? &low : &high) = middle;
    }
    return low;
}

static marq_status hold_between(TextTable *table, Mark at, Mark end, Error *error) {
    struct SourceReader *reader = table->source->reader;
    for (int s = 0; s < STASH_COUNT; s++)
        stash_clear(&reader->stashes[s]);
    reader->first_held = table->end_held = at.row;
    Taker taker = {&table->found.survey, hold_piece, table};
    marq_status status = pump_run(&table->pump, &at, end.piece, taker, error);
    if (status == MARQ_BAD_INPUT || feed_changed(&table->pump.feed) ||
        (status == MARQ_OK && at.row != end.row))
        status = changed(table, error);
    if (status != MARQ_OK)
        table->end_held = reader->first_held;
    return status;
}

/* Reads ahead only for a caller that goes through the rows in turn. */
marq_status text_hold(void *user, int64_t first, int64_t count, Error *error) {
    TextTable *table = user;
    const Source *source = table->source;
    bool in_turn = first >= source->reader->first_held && first <= table->end_held;
    if (in_turn && first + count <= table->end_held)
        return MARQ_OK;
    const Mark *marks = (const Mark *)table->marks.data;
    const Mark *last = marks + table->marks.size / sizeof *marks - 1;
    const Mark *start = find_mark(marks, last, first);
    const Mark *end = find_mark(start, last, first + count - 1) + 1;
    int64_t ahead = in_turn && table->end_held > 0 ? HELD_BYTES / (int64_t)sizeof(double) : 0;
    while (end < last && end[1].piece - start->piece <= HELD_PIECES &&
           (end[1].row - start->row) * (source->column_count + source->reader->text_count) < ahead)
        end++;
    return hold_between(table, *start, *end, error);
}

void text_place_cells(const Source *source, int *const *places, int64_t rows, double *cells) {
    int64_t width = source->column_count;
    for (int j = 0; j < width; j++) {
        const Column *column = &source->columns[j];
        for (int64_t i = j; column->kind != COLUMN_NUMBER && !column->is_key && i < rows * width;
             i += width)
            if (!isnan(cells[i]))
                cells[i] = places[j] ? places[j][(int)cells[i]] : 0;
    }
}
