/* Decides, as the rows of a text file go by, what kind of column each is. */
#ifndef MARQ_IO_TEXT_COLUMN_H
#define MARQ_IO_TEXT_COLUMN_H

#include "io/dates.h"
#include "io/reader.h"
#include "io/text_scan.h"
#include "io/words.h"

/* How a column's cells are kept. Its first values decide: once many rows have had numbers alone, a
 * word can only be a stray one. */
typedef struct {
    bool forced;  /* to be categories */
    bool index;   /* it names the rows */
    bool decided; /* by the first rows of the file */
    bool coded;   /* its cells are kept as numbers of its `values` */
    bool full;    /* it has too many values for that, or one too long */
} Coding;

/* What some consecutive rows hold in a column, besides plain numbers and missing cells. */
typedef struct {
    Coding *coding;
    int64_t words;
    int64_t dates, figures; /* of the words; a figure is a number dressed up, such as 1,250 or 8% */
    DateTrend trend;
    Words values;
    uint64_t plain_words, plain_numbers; /* a bit for each early value that need only be counted */
    const char *first_word;              /* or the first infinity */
    int64_t first_word_line;
} TextColumn;

/* Notes a cell that is not missing, and that is a word or belongs to a coded column. `*value` comes
 * as the cell's number, or infinite, and leaves as what is to be stored. */
void column_add(TextColumn *column, Arena *arena, Cell cell, char decimal, int64_t line,
                double *value);
/* A short cut for any cell: true if it was seen before, and is now noted. */
bool column_recall(TextColumn *column, const Cell *cell, double *value);
/* Adds the rows that come next, whose lines count from `line`. */
void column_join(TextColumn *column, Arena *arena, const TextColumn *later, int64_t line);

/* Sets the kind, categories and problem of the source's column `position`, which has `filled` cells
 * that are not missing. For categories, returns the index that each stored cell stands for. */
int *column_finish(const TextColumn *column, int64_t filled, Source *source, int position);

#endif
