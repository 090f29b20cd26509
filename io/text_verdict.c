/* Turns the survey of delimited text into the description of a source. */
#include <inttypes.h>
#include <math.h>

#include "io/text_table.h"

/* Times of day count only where no dates rise, since they can fall from one day to the next. */
static bool runs_backwards(const Survey *survey, const Source *source) {
    bool days_rise = false, times_fall = false;
    for (int j = 0; j < survey->width; j++) {
        if (!survey->columns[j] || source->columns[j].kind != COLUMN_IDENTIFIER)
            continue;
        const DateTrend *trend = &survey->columns[j]->trend;
        int direction = trend_direction(trend);
        if (trend->has_days && direction < 0)
            return true;
        days_rise |= trend->has_days && direction > 0;
        times_fall |= direction < 0;
    }
    return times_fall && !days_rise;
}

marq_status text_judge(Findings *findings, int64_t first_line, Source *source, Error *error) {
    Survey *survey = &findings->survey;
    const LineTally *tally = &survey->tally;
    findings->places = TAKE(&source->reader->arena, int *, survey->width);
    TRY(arena_check(&source->reader->arena, error));
    source->rows = tally->rows - tally->waiting.count;
    for (int j = 0; j < survey->width; j++) {
        TextColumn column =
            survey->columns[j] ? *survey->columns[j] : (TextColumn){.coding = &survey->codings[j]};
        int64_t filled = tally->rows - survey->missing[j];
        column.first_word_line += first_line;
        findings->places[j] = column_finish(&column, filled, source, j);
        source->columns[j].has_missing = filled < source->rows;
        survey->codings[j].full |= !findings->places[j]; /* its words are of no more use */
    }
    if (tally->gaps > 0 && tally->gaps < source->rows - 1) /* or else it is double-spaced */
        source->order = ORDER_GAPPED;
    if (runs_backwards(survey, source))
        source->order = ORDER_BACKWARDS;
    return arena_check(&source->reader->arena, error);
}

static void note_skipped(Source *source, Skipped skipped, int64_t line, const char *one,
                         const char *many) {
    if (skipped.count)
        source_note(source, "%s: skipped %" PRId64 " %s %s line %" PRId64, source->path,
                    skipped.count, skipped.count == 1 ? one : many,
                    skipped.count == 1 ? "at" : "from", line + skipped.first_line);
}

static void note_layout(const TextTable *table) {
    Source *source = table->source;
    LineTally tally = table->found.survey.tally;
    int64_t line = table->start.line;
    tally.empty.count = tally.empty_among_rows;
    note_skipped(source, table->titles, 0, "line above the table,", "lines above the table,");
    note_skipped(source, tally.comments, line, "comment", "comments,");
    note_skipped(source, tally.empty, line, "empty row", "empty rows,");
    note_skipped(source, tally.waiting, line, "empty row below the table,",
                 "empty rows below the table,");
    if (table->trimmed && !source->named)
        source_note(source, "%s: the empty cells at the end of every row are not taken as columns",
                    source->path);
    if (table->numbered_line)
        source_note(source,
                    "%s: took the numbers on line %" PRId64
                    " for a header; --no-header makes them a row",
                    source->path, table->numbered_line);
}

/* Whether some column's last number is the sum of the others, to a spreadsheet's rounding. */
static marq_status ends_with_sum(const TextTable *table, bool *found, Error *error) {
    Source *source = table->source;
    Arena *arena = &source->reader->arena;
    double *row = TAKE(arena, double, source->column_count),
           *sums = TAKE(arena, double, source->column_count);
    int64_t *terms = TAKE(arena, int64_t, source->column_count);
    TRY(arena_check(arena, error));
    for (int64_t i = 0; i < source->rows; i++) {
        TRY(source_read_stored(source, i, 1, row, error));
        for (int j = 0; j < source->column_count; j++) {
            *found |= i + 1 == source->rows && !table->found.survey.codings[j].coded &&
                      terms[j] > 1 && fabs(sums[j] - row[j]) < 1e-3 * fabs(row[j]);
            sums[j] += isfinite(row[j]) ? row[j] : 0;
            terms[j] += isfinite(row[j]) && row[j] != 0;
        }
    }
    return MARQ_OK;
}

/* A spreadsheet's row of sums would be a wild sample. Its label alone is no proof. */
static marq_status check_rows(const TextTable *table, Error *error) {
    const Source *source = table->source;
    bool totals = false;
    Evidence points = table->found.survey.tally.points;
    points.line += table->start.line;
    TRY(check_mark(source->path, points, error));
    if (source->rows == 0 && source->named)
        return BAD_INPUT(error, "%s has a header but no rows (if it is a row, give --no-header)",
                         source->path);
    if (source->rows == 0)
        return BAD_INPUT(error, "%s has no rows", source->path);
    if (table->found.survey.tally.ends_with_total)
        TRY(ends_with_sum(table, &totals, error));
    if (totals)
        return BAD_INPUT(
            error,
            "%s, line %" PRId64
            ": this row holds the totals of the others: remove it, or start it with '# '",
            source->path, text_line(source, source->rows - 1));
    return MARQ_OK;
}

marq_status text_conclude(TextTable *table, Error *error) {
    Source *source = table->source;
    const LineTally *tally = &table->found.survey.tally;
    Mark end = {table->pump.feed.pieces, tally->rows, table->start.line + tally->lines};
    TRY(bytes_add(&table->marks, &end, sizeof end, error));
    pump_rest(&table->pump);
    source->pending = 0;
    source->knows_missing = true;
    note_layout(table);
    TRY(text_judge(&table->found, table->start.line, source, error));
    TRY(check_rows(table, error));
    TRY(text_check_codes(source, &table->pump.grammar.dialect, error));
    return arena_check(&source->reader->arena, error);
}
