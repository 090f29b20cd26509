/* Three ways to finish opening a source that is `pending`: alone, in parts, or while copying it. */
#ifndef MARQ_IO_PENDING_H
#define MARQ_IO_PENDING_H

#include "core/bytes.h"
#include "io/source.h"

marq_status pending_finish(Source *source, Error *error);

/* Surveys one of `parts` stretches of the file, and gives what it found as bytes. False if the
 * stretch has a fault or depends on those before it; then pending_finish gives the result. */
bool pending_survey(Source *source, int part, int parts, Bytes *found);
/* Finishes, given the bytes of all parts in their order. */
marq_status pending_join(Source *source, const char *found, int64_t size, Error *error);

/* Describes the source from a sample of the file. The guess has no rows, and lasts as the source
 * does. */
marq_status pending_guess(Source *source, Source *guess, Error *error);

/* Called by one thread at a time, with cells as source_read would give them if the guess held. */
typedef marq_status TakeRows(void *user, const double *cells, int64_t count, Error *error);

/* Finishes, and meanwhile hands the rows over in turn. It stops doing so at a category that the
 * guess lacks. The caller must compare the guess with the finished source. */
marq_status pending_pour(Source *source, const Source *guess, TakeRows *take, void *user,
                         Error *error);

#endif
