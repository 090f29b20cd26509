#include "io/text_survey.h"

#include <math.h>

static bool has_rows(const LineTally *tally) {
    return tally->rows > tally->waiting.count;
}

/* Settles what was skipped since the last row, now that another follows. */
static void close_gap(LineTally *tally, bool gap) {
    if (has_rows(tally))
        tally->gaps += gap;
    else
        tally->gap_above = gap;
    tally->gap_below = false;
    tally->waiting.count = 0;
    tally->empty_among_rows = tally->empty.count;
}

void tally_row(LineTally *tally) {
    close_gap(tally, tally->gap_below);
    tally->rows++;
}

static void join_tallies(LineTally *tally, const LineTally *next) {
    if (has_rows(next)) {
        close_gap(tally, tally->gap_below || next->gap_above);
        tally->gaps += next->gaps;
        tally->empty_among_rows += next->empty_among_rows;
        tally->ends_with_total = next->ends_with_total;
    }
    tally->gap_below |= next->gap_below;
    skip_lines(&tally->comments, next->comments.count, tally->lines + next->comments.first_line);
    skip_lines(&tally->empty, next->empty.count, tally->lines + next->empty.first_line);
    skip_lines(&tally->waiting, next->waiting.count, tally->lines + next->waiting.first_line);
    int64_t certain = tally->points.certain + next->points.certain;
    if (!*tally->points.doubtful) {
        tally->points = next->points;
        tally->points.line += tally->lines;
    }
    tally->points.certain = certain;
    tally->lines += next->lines;
    tally->rows += next->rows;
}

marq_status survey_open(Survey *survey, int width, const Coding *codings, Arena *arena,
                        Error *error) {
    Survey opened = {width, .codings = TAKE(arena, Coding, width),
                     .missing = TAKE(arena, int64_t, width),
                     .columns = TAKE(arena, TextColumn *, width)};
    TRY(arena_check(arena, error));
    if (codings)
        memcpy(opened.codings, codings, width * sizeof *codings);
    *survey = opened;
    return MARQ_OK;
}

void survey_clear(Survey *survey) {
    for (int j = 0; j < survey->width; j++) {
        survey->missing[j] = 0;
        survey->columns[j] = NULL;
    }
    survey->tally = (LineTally){0};
    arena_free(&survey->notes);
}

TextColumn *survey_column(Survey *survey, int column) {
    TextColumn **place = &survey->columns[column];
    if (!*place && (*place = TAKE(&survey->notes, TextColumn, 1)))
        (*place)->coding = &survey->codings[column];
    return *place;
}

bool survey_agrees(Survey *survey, const Survey *next) {
    bool agrees = true;
    for (int j = 0; j < survey->width; j++) {
        Coding *coding = &survey->codings[j];
        coding->coded |=
            next->columns[j] && !coding->decided && survey->missing[j] == survey->tally.rows;
        agrees &= coding->coded == next->codings[j].coded;
    }
    return agrees;
}

marq_status survey_join(Survey *survey, const Survey *next, Error *error) {
    for (int j = 0; j < survey->width; j++) {
        survey->missing[j] += next->missing[j];
        if (next->columns[j] && survey_column(survey, j))
            column_join(survey->columns[j], &survey->notes, next->columns[j], survey->tally.lines);
    }
    join_tallies(&survey->tally, &next->tally);
    return arena_check(&survey->notes, error);
}

static bool recode_column(const Words *known, const Survey *part, int column, double *cells) {
    const Words *own = &part->columns[column]->values;
    int *codes = malloc(((size_t)own->count + 1) * sizeof *codes);
    bool found = codes && own->count > 0 && !part->codings[column].full;
    for (int k = 0; found && k < own->count; k++)
        found = (codes[k] = words_find(known, own->words[k])) >= 0;
    for (int64_t i = column; found && i < part->tally.rows * part->width; i += part->width)
        if (!isnan(cells[i]))
            cells[i] = codes[(int)cells[i]];
    free(codes);
    return found;
}

bool survey_recode(const Survey *survey, const Survey *part, double *cells) {
    for (int j = 0; j < survey->width; j++) {
        const Coding *coding = &survey->codings[j];
        if (part->missing[j] < part->tally.rows && coding->coded && !coding->full &&
            !(survey->columns[j] && part->columns[j] &&
              recode_column(&survey->columns[j]->values, part, j, cells)))
            return false;
    }
    return true;
}

static marq_status pack_text(const char *text, Bytes *bytes, Error *error) {
    return bytes_add(bytes, text, strlen(text) + 1, error);
}

static marq_status pack_column(const TextColumn *column, Bytes *bytes, Error *error) {
    TRY(bytes_add(bytes, &(bool){column}, sizeof(bool), error));
    if (!column)
        return MARQ_OK;
    TRY(bytes_add(bytes, column, sizeof *column, error));
    TRY(pack_text(column->first_word ? column->first_word : "", bytes, error));
    for (int k = 0; k < column->values.count; k++)
        TRY(pack_text(column->values.words[k], bytes, error));
    return MARQ_OK;
}

marq_status survey_pack(const Survey *survey, Bytes *bytes, Error *error) {
    TRY(bytes_add(bytes, &survey->tally, sizeof survey->tally, error));
    TRY(bytes_add(bytes, survey->codings, survey->width * sizeof(Coding), error));
    TRY(bytes_add(bytes, survey->missing, survey->width * sizeof(int64_t), error));
    for (int j = 0; j < survey->width; j++)
        TRY(pack_column(survey->columns[j], bytes, error));
    return MARQ_OK;
}

static const char *unpack_text(const char **bytes) {
    const char *text = *bytes;
    *bytes += strlen(text) + 1;
    return text;
}

/* Its pointers come as another process's, and are all replaced. */
static void unpack_column(TextColumn *column, Arena *arena, const char **bytes) {
    Coding *coding = column->coding;
    unpack_bytes(bytes, column, sizeof *column);
    int count = column->values.count;
    column->coding = coding;
    column->values = (Words){0};
    column->first_word = unpack_text(bytes);
    for (int k = 0; k < count; k++)
        (void)words_add(&column->values, arena, unpack_text(bytes));
}

marq_status survey_unpack(Survey *survey, const char **bytes, Error *error) {
    unpack_bytes(bytes, &survey->tally, sizeof survey->tally);
    unpack_bytes(bytes, survey->codings, survey->width * sizeof(Coding));
    unpack_bytes(bytes, survey->missing, survey->width * sizeof(int64_t));
    for (int j = 0; j < survey->width && survey->notes.refused == 0; j++)
        if (*(*bytes)++ && survey_column(survey, j))
            unpack_column(survey->columns[j], &survey->notes, bytes);
    return arena_check(&survey->notes, error);
}
