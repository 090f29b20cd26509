/* Which rows are held out together. Nothing here depends on the ranks: each has the whole list. */
#ifndef MARQ_SEARCH_FOLDS_H
#define MARQ_SEARCH_FOLDS_H

#include "core/arena.h"
#include "core/random.h"

enum { NO_FOLD = -1, BEFORE_FOLDS = -2 };

typedef struct {
    int64_t rows;
    /* For each row, its stratum from 0, or -1 if it takes no part. NULL puts all in stratum 0. */
    const int *strata;
    const int *groups; /* for each row, a number from 0; NULL makes each row a group */
    bool contiguous;   /* groups keep the order of their first rows, and are else shuffled */
    Random stream;
    /* Besides contiguous: each fold is fitted only to the rows before it, so a first block of rows
     * is BEFORE_FOLDS. */
    bool forward;
} Population;

/* The rows that take part, group by group. */
typedef struct {
    int64_t rows, count, group_count;
    int stratum_count;
    bool contiguous, forward;
    struct Card *cards;
    struct Hand *groups;
} Deck;

marq_status deck_open(Deck *deck, const Population *population, Arena *arena, Error *error);

/* Gives each row a fold, or NO_FOLD. There must be at least as many groups as blocks. Groups stay
 * whole, no fold is empty, and folds are as equal in size and strata as the groups allow. */
marq_status deck_deal(const Deck *deck, int folds, int *fold_of, Error *error);

/* Whether the fits for fold `held` learn from a row of `fold`. */
bool fold_teaches(bool forward, int fold, int held);

/* Marks the last groups that teach fold `skipped`, as near to `share` of all such rows as whole
 * groups come, but at least one and never all. `fold_of` may be NULL, to skip none. */
void deck_carve(const Deck *deck, const int *fold_of, int skipped, double share, bool *carved);

#endif
