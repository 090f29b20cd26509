/* A copy, as an HDF5 dataset, of input that cannot be read again or is slow to parse. A resumed run
 * reads that instead, on any number of ranks. */
#ifndef MARQ_API_SAVED_ROWS_H
#define MARQ_API_SAVED_ROWS_H

#include "api/coder.h"
#include "io/number.h"

enum { SOURCE_SIZE = 128 };

/* Starts as {0}, which keeps nothing. */
typedef struct {
    marq_data data;           /* the copy */
    const char *folder;       /* to make for it, or NULL */
    char source[SOURCE_SIZE]; /* what shows, without reading it, that the input is unchanged */
    char series[NUMBER_SIZE]; /* its columns, if none is marked as a target: "1:3" */
    bool wanted;              /* if the input calls for it */
    bool exist;               /* this run or the one that it resumes has saved them */
    bool stand_in;            /* for the input, which is not read */
} SavedRows;

struct Training;

/* Collective, and before the input is read. `origin`, on rank 0, is that of the run to resume, or
 * NULL. It has the "source" of any rows that were saved, which are gone once it is `finished`. */
marq_status saved_rows_open(struct Training *training, const char *path, const json_t *origin,
                            bool finished);
/* Returns the data to read, and changes the settings that describe its columns to suit. */
const marq_data *saved_rows_redirect(const SavedRows *saved, const marq_data *data,
                                     marq_settings *settings);
/* Collective, while the sheet is open. */
marq_status saved_rows_write(struct Training *training, Placement placement);
void saved_rows_remove(const SavedRows *saved);

#endif
