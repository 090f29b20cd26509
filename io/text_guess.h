/* Works out, from the start of delimited text, how it is written and where its table begins. */
#ifndef MARQ_IO_TEXT_GUESS_H
#define MARQ_IO_TEXT_GUESS_H

#include "io/source.h"
#include "io/text_scan.h"

enum { SAMPLE_RECORDS = 2000, SAMPLE_FEWEST = 64 };

/* The first records that have cells. */
typedef struct {
    const char *path;
    Cursor text;
    int count;
    Record records[SAMPLE_RECORDS];
    int64_t widths[SAMPLE_RECORDS];
    int64_t width; /* the usual one */
} Sample;

/* The numbers that are written with one mark. */
typedef struct {
    int64_t certain;
    char doubtful[sizeof "-123,456"]; /* the first in which the mark may separate thousands */
    int64_t line;
} Evidence;

void weigh_mark(Evidence *evidence, const Record *record, char delimiter, char mark);
/* Refuses numbers that are all doubtful. */
marq_status check_mark(const char *path, Evidence evidence, Error *error);

/* Each takes what the options say, and guesses only the rest. An ambiguous file is BAD_INPUT. */

/* Given the sample's path and text, sets the delimiter and decimal mark, and fills the sample. */
marq_status guess_dialect(Sample *sample, const SourceOptions *options, Dialect *dialect,
                          Error *error);

typedef struct {
    int width;     /* cells in a row, without empty ones at the end of every row */
    bool trimmed;  /* there were such cells */
    bool named;    /* there is a header */
    bool numbered; /* and it could be taken for a row of numbers */
    bool indexed;  /* the header has no cell for the first column, as R writes it */
    bool guessed;  /* rather than declared by a format, so lines above the rows are titles */
    Record header;
    Cursor rows; /* from the first row on */
} Layout;

marq_status guess_layout(const Sample *sample, const SourceOptions *options, const Dialect *dialect,
                         Layout *layout, Error *error);

/* The error for a record whose number of cells is not the table's. */
marq_status ragged_row(const char *path, const Record *record, char delimiter, int64_t width,
                       Error *error);
/* As in "comma-separated". */
const char *delimiter_name(char delimiter);

#endif
