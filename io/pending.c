#include "io/pending.h"

#include "core/portable.h"
#include "io/text_table.h"

/* Every process holds what all parts found, which grows with the columns. */
enum { MOST_PART_COLUMNS = 1 << 20 };
enum { MOST_SAMPLES = 32, PIECES_A_SAMPLE = 32 };

marq_status pending_finish(Source *source, Error *error) {
    return text_survey_all(source->reader->state, error);
}

/* A survey with the codings that the first rows decided. */
static marq_status open_like(TextTable *table, Survey *survey, Error *error) {
    const Survey *first = &table->found.survey;
    return survey_open(survey, first->width, first->codings, &table->source->reader->arena, error);
}

/* The part has a survey and marks of its own, which count from its start. */
static marq_status survey_part(TextTable *table, TextTable *part, Mark at, int64_t end,
                               Bytes *found, Error *error) {
    Survey *survey = &part->found.survey;
    TRY(open_like(table, survey, error));
    TRY(pump_run(&table->pump, &at, end, (Taker){survey, text_survey_piece, part}, error));
    bool alone = table->pump.carry.size == 0;
    for (int j = 0; j < survey->width; j++)
        alone &= survey->codings[j].coded == table->found.survey.codings[j].coded;
    if (!alone)
        return MARQ_FAILED;
    TRY(bytes_add(found, &part->marks.size, sizeof part->marks.size, error));
    TRY(bytes_add(found, part->marks.data, part->marks.size, error));
    return survey_pack(survey, found, error);
}

bool pending_survey(Source *source, int part, int parts, Bytes *found) {
    TextTable *table = source->reader->state, own = {source, .pump.feed.seekable = true};
    int64_t pieces = table->pump.feed.pieces;
    parts = (int)smaller(smaller(parts, pieces), MOST_PART_COLUMNS / source->column_count);
    if (part >= parts)
        return true;
    Error ignored; /* its lines would be wrong */
    marq_status status = survey_part(table, &own, (Mark){.piece = share_start(pieces, part, parts)},
                                     share_start(pieces, part + 1, parts), found, &ignored);
    survey_clear(&own.found.survey);
    bytes_free(&own.marks);
    return status == MARQ_OK;
}

static marq_status join_part(TextTable *table, Survey *part, const char **found, Error *error) {
    Survey *survey = &table->found.survey;
    size_t size = 0;
    unpack_bytes(found, &size, sizeof size);
    for (Mark mark; size > 0; size -= sizeof mark) {
        unpack_bytes(found, &mark, sizeof mark);
        mark.row += survey->tally.rows;
        mark.line += table->start.line + survey->tally.lines;
        TRY(bytes_add(&table->marks, &mark, sizeof mark, error));
    }
    TRY(survey_unpack(part, found, error));
    return survey_join(survey, part, error);
}

marq_status pending_join(Source *source, const char *found, int64_t size, Error *error) {
    TextTable *table = source->reader->state;
    Survey part;
    TRY(open_like(table, &part, error));
    for (const char *end = found + size; found < end;) {
        marq_status status = join_part(table, &part, &found, error);
        survey_clear(&part);
        TRY(status);
    }
    return text_conclude(table, error);
}

static marq_status join_sample(void *survey, Piece *piece, Mark at, Error *error) {
    (void)at;
    return survey_join(survey, &piece->survey, error);
}

/* Samples are spread out, because files are often sorted by class. One that starts within quotes or
 * has a fault can only spoil the guess. */
static void take_sample(Pump *pump, Survey *survey) {
    pump->steps = smaller(MOST_SAMPLES, pump->feed.pieces / PIECES_A_SAMPLE + 2);
    Error ignored;
    for (Mark at = {0}; at.piece <= pump->steps;)
        if (pump_run(pump, &at, pump->steps + 1, (Taker){survey, join_sample, survey}, &ignored) ==
            MARQ_OK)
            break;
    pump->steps = 0;
}

marq_status pending_guess(Source *source, Source *guess, Error *error) {
    TextTable *table = source->reader->state;
    Survey *survey = &table->guessed.survey;
    *guess = *source;
    guess->note_count = MAX_NOTES;
    guess->columns = TAKE(&source->reader->arena, Column, source->column_count);
    TRY(open_like(table, survey, error));
    memcpy(guess->columns, source->columns, source->column_count * sizeof(Column));
    take_sample(&table->pump, survey);
    TRY(arena_check(&survey->notes, error));
    TRY(text_judge(&table->guessed, 0, guess, error));
    guess->rows = guess->note_count = 0;
    return MARQ_OK;
}

typedef struct {
    TextTable *table;
    const Source *guess;
    TakeRows *take; /* NULL once the guess has failed */
    void *user;
} Pouring;

static marq_status pour_piece(void *user, Piece *piece, Mark at, Error *error) {
    Pouring *pouring = user;
    const Findings *guessed = &pouring->table->guessed;
    double *cells = piece_cells(piece);
    TRY(text_survey_piece(pouring->table, piece, at, error));
    if (pouring->take && !survey_recode(&guessed->survey, &piece->survey, cells))
        pouring->take = NULL;
    if (!pouring->take)
        return MARQ_OK;
    text_place_cells(pouring->guess, guessed->places, piece->survey.tally.rows, cells);
    return pouring->take(pouring->user, cells, piece->survey.tally.rows, error);
}

marq_status pending_pour(Source *source, const Source *guess, TakeRows *take, void *user,
                         Error *error) {
    TextTable *table = source->reader->state;
    Mark at = table->start;
    Taker taker = {&table->found.survey, pour_piece, &(Pouring){table, guess, take, user}};
    TRY(pump_run(&table->pump, &at, table->pump.feed.pieces, taker, error));
    return text_conclude(table, error);
}
