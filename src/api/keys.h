/* Pairs the rows of two files that both have a key column, as ESOM's .lrn and .cls do. */
#ifndef MARQ_API_KEYS_H
#define MARQ_API_KEYS_H

#include "core/arena.h"
#include "io/source.h"

/* The files have as many rows. Sets `*partners` to the row of `labels` for each row of `data`, or
 * leaves it NULL if rows pair up by their order. */
marq_status keys_pair(Source *data, Source *labels, Arena *arena, int64_t **partners, Error *error);

#endif
