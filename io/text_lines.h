/* What the readers of text share: the walk through its records, and the line of each row. */
#ifndef MARQ_IO_TEXT_LINES_H
#define MARQ_IO_TEXT_LINES_H

#include "io/reader.h"
#include "io/text_scan.h"

/* Ends the message of a format that a table can be taken for. */
#define IF_PLAIN " (if it is a plain table, give --delimiter)"

enum { MAX_LINE = 64 << 20 };

typedef struct {
    marq_status (*take)(void *user, RecordKind kind, const Record *record, Error *error);
    void *user;
} Walker;

/* Loads enough of the text to tell how it is written. */
marq_status text_load_start(TextWindow *window, Error *error);
Cursor text_start(const TextWindow *window);
/* Drops the text before the cursor, and adds a block after it. */
marq_status text_advance(TextWindow *window, Cursor *cursor, Error *error);
/* Refuses the unfinished record at the cursor, unless more text could complete it. */
marq_status text_check_rest(const char *path, RecordKind kind, Cursor cursor, bool ended,
                            Error *error);

/* Gives the walker every record from the cursor to the end of the file. */
marq_status text_walk(TextWindow *window, Cursor cursor, char delimiter, Walker walker,
                      Error *error);

static inline bool anchor_leads_to(Anchor anchor, Anchor later) {
    return anchor.line + later.row - anchor.row == later.line;
}

/* Records a row's line, where it does not follow from the rows before. */
marq_status text_anchor(const Source *source, Anchor anchor, Error *error);
/* Counts one more row of the source, which starts on this line. */
marq_status text_add_row(Source *source, int64_t line, Error *error);
/* A Format's line. */
int64_t text_line(const Source *source, int64_t row);

/* The words of the next line that has any and does not start with #. */
bool next_words(Cursor *cursor, Record *record);
/* Whether the record holds nothing but `count` whole numbers, which may be huge. */
bool read_sizes(const Record *record, int count, double *sizes);
/* Whether a word after the first has a decimal point. */
bool has_later_fraction(const Record *record);

/* With the codes for a missing cell, and no marks yet. */
Dialect text_dialect(const Source *source, const SourceOptions *options);
/* A code that is typed with a decimal comma arrives as two. Refuses a table that holds it. */
marq_status text_check_codes(Source *source, const Dialect *dialect, Error *error);
/* For formats that hold only numbers, and so have no thousands separators: a number with either
 * decimal mark, or NaN for a missing cell. */
marq_status read_number(const Source *source, const SourceOptions *options, Cell cell, int64_t line,
                        double *value, Error *error);

#endif
