/* Decides, as the rows of a text file go by, what kind of column each is. */
#ifndef MARQ_IO_TEXT_COLUMN_H
#define MARQ_IO_TEXT_COLUMN_H

#include "io/reader.h"
#include "io/text_scan.h"
#include "io/words.h"

typedef struct {
    bool forced;     /* to be categories */
    bool index;      /* it names the rows */
    bool coded;      /* its cells are kept as numbers of `values` */
    bool overflowed; /* it has too many values for that, or one too long */
    int64_t numbers, words;
    int64_t dates, figures; /* of the words; a figure is a number dressed up, such as 1,250 or 8% */
    char last_date[32];     /* of those that start with the year */
    bool rises, falls;      /* from one such date to the next */
    Words values;
    int distinct_numbers;   /* among the values */
    const char *first_word; /* or the first infinity */
    int64_t first_word_line;
} TextColumn;

/* Notes a cell that is not missing, and that is a word or belongs to a coded column. `*value` comes
 * as the cell's number, or infinite, and leaves as what is to be stored. */
void column_add(TextColumn *column, Arena *arena, Cell cell, char decimal, int64_t line,
                double *value);

/* Sets the kind, categories and problem of the source's column `position`. For categories, returns
 * the index that each stored cell stands for. */
int *column_finish(const TextColumn *column, Source *source, int position);

#endif
