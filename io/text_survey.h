/* What a stretch of delimited text holds. Surveys of neighbouring stretches add up to that of both,
 * so threads and ranks can each take their own. */
#ifndef MARQ_IO_TEXT_SURVEY_H
#define MARQ_IO_TEXT_SURVEY_H

#include "core/bytes.h"
#include "io/text_column.h"
#include "io/text_guess.h"

typedef struct {
    int64_t count, first_line;
} Skipped;

/* Lines count from 0 at the start of the stretch. A gap is a skipped line that could be a row of
 * missing cells. */
typedef struct {
    int64_t lines, rows;
    Skipped comments, empty;
    Skipped waiting;          /* the last rows, which are delimiters alone and need a row below */
    int64_t empty_among_rows; /* those below the last row are of no interest */
    int64_t gaps;             /* pairs of rows with a gap between them */
    bool gap_above, gap_below;
    bool ends_with_total; /* by the first cell of the last row */
    Evidence points;      /* if the dialect doubts them */
} LineTally;

static inline void skip_lines(Skipped *skipped, int64_t count, int64_t first_line) {
    skipped->first_line = skipped->count ? skipped->first_line : first_line;
    skipped->count += count;
}

/* Counts a row that is more than delimiters. */
void tally_row(LineTally *tally);

typedef struct {
    int width;
    LineTally tally;
    Coding *codings;
    int64_t *missing;     /* cells of each column */
    TextColumn **columns; /* NULL where there is nothing to note */
    Arena notes;          /* owns the columns, and shows a lack of memory */
} Survey;

/* Its arrays are in the arena. It starts with a copy of `codings`, unless that is NULL. */
marq_status survey_open(Survey *survey, int width, const Coding *codings, Arena *arena,
                        Error *error);
/* Forgets all but the codings, and frees what is not in that arena. */
void survey_clear(Survey *survey);
/* Makes the column if need be. NULL without memory. */
TextColumn *survey_column(Survey *survey, int column);

/* Codes each column whose first values are in `next`, if there is a word among them. Returns
 * whether `next` was made with the same columns coded; if not, it must be made again. */
bool survey_agrees(Survey *survey, const Survey *next);
marq_status survey_join(Survey *survey, const Survey *next, Error *error);
/* Renumbers the coded cells of the rows of `part` as `survey` numbers them. False if it cannot. */
bool survey_recode(const Survey *survey, const Survey *part, double *cells);

/* Appends the survey as bytes, for another process of the same program. */
marq_status survey_pack(const Survey *survey, Bytes *bytes, Error *error);
/* Fills an open and empty survey from such bytes, and moves past them. */
marq_status survey_unpack(Survey *survey, const char **bytes, Error *error);

static inline void unpack_bytes(const char **bytes, void *to, size_t size) {
    memcpy(to, *bytes, size);
    *bytes += size;
}

#endif
