/* A map in the text files of the ESOM tools and Somoclu. A failure to write stays in the stream. */
#ifndef MARQ_IO_ESOM_WRITER_H
#define MARQ_IO_ESOM_WRITER_H

#include <stdio.h>

#include "core/model.h"

/* .wts: the codes in raw units, a line for each node. */
void esom_write_codes(const Model *model, FILE *stream);
/* .umx: the U-matrix, a line for each line of the grid. */
void esom_write_heights(const Model *model, FILE *stream);
/* .bm: each row's key, and its winner's y and x. Rows whose node is -1 are left out. */
void esom_write_winners(const Model *model, const double *keys, const int *nodes, int64_t count,
                        FILE *stream);

#endif
