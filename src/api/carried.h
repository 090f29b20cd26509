/* The columns that --keep carries from the data to a table of predictions. */
#ifndef MARQ_API_CARRIED_H
#define MARQ_API_CARRIED_H

#include "api/sheet.h"

/* Starts as {0}, which carries nothing. */
typedef struct {
    const Sheet *sheet;
    int count;
    int *places;        /* of the columns in the sheet */
    const char **texts; /* rows x count, for a block of rows */
    Arena arena;        /* of those texts */
} Carried;

/* `list` may be NULL. A block has at most `capacity` rows. */
marq_status carried_open(Carried *carried, Sheet *sheet, const char *list, int64_t capacity,
                         Error *error);
void carried_close(Carried *carried);

/* Returns the carried columns, as text, followed by the `count` predicted ones; or NULL. */
Column *carried_lead(const Carried *carried, const Column *predicted, int count, Arena *arena);

/* Spells the sheet's `row` as the block's row `n`. Row 0 starts a new block. */
marq_status carried_add(Carried *carried, int64_t n, int64_t row, const double *cells,
                        Error *error);

#endif
