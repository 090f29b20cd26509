/* Delimited text, for formats that are such a table below a header of their own. */
#ifndef MARQ_IO_TEXT_READER_H
#define MARQ_IO_TEXT_READER_H

#include "io/text_guess.h"
#include "io/text_lines.h"

/* Reads the rows from `layout.rows` on. Of `marks` it takes all but the codes. */
marq_status text_table_open(Source *source, Opening *opening, Dialect marks, Layout layout,
                            Error *error);
/* A Format's read and close. */
marq_status text_table_read(Source *source, int64_t first, int64_t count, double *cells,
                            Error *error);
void text_table_close(void *state);

#endif
