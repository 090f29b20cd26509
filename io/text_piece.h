/* Parses one piece of delimited text, knowing nothing of the text before it. */
#ifndef MARQ_IO_TEXT_PIECE_H
#define MARQ_IO_TEXT_PIECE_H

#include "io/text_feed.h"
#include "io/text_survey.h"

typedef struct {
    const Source *source; /* for its path and columns */
    Dialect dialect;
    bool keeps_empty_rows;
} Grammar;

typedef struct {
    Lines lines;
    const char *rest; /* from here on, the lines are a record whose quote is still open */
    Survey survey;
    /* As a reader's stashes have them, but for this piece's rows, lines and texts alone. Coded
     * cells are numbered as in its own survey. */
    Bytes parts[STASH_COUNT];
    int *runs; /* for each column: how many from there on need nothing but their numbers */
} Piece;

marq_status piece_open(Piece *piece, int width, Arena *arena, Error *error);
void piece_close(Piece *piece);

/* Parses its lines with its survey's codings. Lines count from `line`, which is 0 unless it is a
 * message that is wanted. */
marq_status piece_parse(Piece *piece, const Grammar *grammar, int64_t line, Error *error);

static inline double *piece_cells(const Piece *piece) {
    return (double *)piece->parts[STASH_CELLS].data;
}

#endif
