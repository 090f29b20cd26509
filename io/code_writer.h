/* A network or an ensemble as source code. A failure to write stays in the stream. */
#ifndef MARQ_IO_CODE_WRITER_H
#define MARQ_IO_CODE_WRITER_H

#include <stdio.h>

#include "io/blueprint.h"

/* With its longest ending, a name fits Fortran's limits on names and lines. */
enum { MAX_CODE_NAME = 32 };

marq_status code_write_c(const Blueprint *blueprint, FILE *stream, Error *error);
/* The declarations alone, which are also the start of the C file. */
marq_status code_write_header(const Blueprint *blueprint, FILE *stream, Error *error);
marq_status code_write_fortran(const Blueprint *blueprint, FILE *stream, Error *error);

#endif
