/* The state of a source of delimited text, and the steps of reading it. */
#ifndef MARQ_IO_TEXT_TABLE_H
#define MARQ_IO_TEXT_TABLE_H

#include "io/text_guess.h"
#include "io/text_pump.h"

/* A survey, and for each column of categories, the index that each of its codes stands for. */
typedef struct {
    Survey survey;
    int **places;
} Findings;

typedef struct {
    Source *source;
    Pump pump;
    Mark start;
    Skipped titles;
    bool trimmed;          /* see Layout */
    int64_t numbered_line; /* of a header that was guessed and could be a row, or 0 */
    Findings found, guessed;
    Bytes marks;      /* of a seekable file, which then end with one past its last piece */
    int64_t end_held; /* the row after those in the stashes */
} TextTable;

/* Adds a piece to the table's survey and marks; `user` is the table. */
marq_status text_survey_piece(void *user, Piece *piece, Mark at, Error *error);
/* Surveys all the text, keeps as many rows as it must or cheaply can, and describes the source. */
marq_status text_survey_all(TextTable *table, Error *error);
/* A Format's hold. */
marq_status text_hold(void *user, int64_t first, int64_t count, Error *error);
/* Turns stored cells into those that source_read gives. */
void text_place_cells(const Source *source, int *const *places, int64_t rows, double *cells);

/* Sets the rows, the order and the kinds of column that the survey shows, and the places. */
marq_status text_judge(Findings *findings, int64_t first_line, Source *source, Error *error);
/* Once the survey is whole: checks the rows, and describes the source. */
marq_status text_conclude(TextTable *table, Error *error);

#endif
