/* Lists of columns as users write them: names, 1-based numbers and ranges, joined by commas. */
#ifndef MARQ_API_COLUMNS_H
#define MARQ_API_COLUMNS_H

#include "io/source.h"

/* Whether `list`, which may be NULL, holds this column and no other. */
bool columns_only(const char *list, const char *name, int position);

/* Whether `list`, which may be NULL, seems to hold this column, before the others are known. */
bool columns_mention(const char *list, const char *name, int position);

/* Sets `chosen` for each of the table's columns in `list`, which may be NULL. `option` is for
 * messages. */
marq_status columns_choose(const Source *table, const char *option, const char *list, bool *chosen,
                           Error *error);

/* The same for a list of one column, whose place it gives; -1 for NULL. */
marq_status columns_choose_one(const Source *table, const char *option, const char *list,
                               int *column, Error *error);

/* The place of the column with this name, or -1. It looks at `likely` first, and on from there. */
int columns_find(const Source *table, const char *name, int likely);

/* How many of the last columns the format marks as targets. */
int columns_marked(const Source *table);

/* These describe the file that a dataset was converted from, or else the table itself: a column's
 * place there, the count of columns, and how many of them were marked. */
int columns_origin(const Source *table, int place);
int columns_in_origin(const Source *table);
int columns_marked_in_origin(const Source *table);

#endif
