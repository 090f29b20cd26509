/* Reads and parses pieces of text on several threads, and hands them over in the file's order. */
#ifndef MARQ_IO_TEXT_PUMP_H
#define MARQ_IO_TEXT_PUMP_H

#include "io/text_piece.h"

/* A piece that starts with a record, and the rows and lines that come before it. */
typedef struct {
    int64_t piece, row, line;
} Mark;

typedef struct {
    Feed feed;
    Grammar grammar;
    int threads, slot_count;
    int64_t steps; /* if not 0, the pieces 0 to `steps` are spread evenly over the whole file */
    struct Slot *slots;
    Bytes carry; /* the start of a record that the last piece left unfinished */
} Pump;

/* Its feed and grammar are set. Call pump_close after a failure too. */
marq_status pump_open(Pump *pump, int threads, Arena *arena, Error *error);
/* Frees the pieces' memory, until the next run. */
void pump_rest(Pump *pump);
void pump_close(Pump *pump);

/* Called by one thread at a time. `at.piece` is -1 where the piece carries on from the one before.
 */
typedef marq_status TakePiece(void *user, Piece *piece, Mark at, Error *error);

typedef struct {
    Survey *survey; /* whose codings hold, as survey_agrees has it */
    TakePiece *take;
    void *user;
} Taker;

/* Takes the pieces from `*at` up to `end` or the end of the text, and moves `*at` past them. */
marq_status pump_run(Pump *pump, Mark *at, int64_t end, Taker taker, Error *error);

#endif
