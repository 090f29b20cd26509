/* Cuts the rows of delimited text into pieces of whole lines. A plain file's pieces can be read in
 * any order, by any thread, and again. Other text comes once, through its window. */
#ifndef MARQ_IO_TEXT_FEED_H
#define MARQ_IO_TEXT_FEED_H

#include <sys/stat.h>

#include "core/bytes.h"
#include "io/text_lines.h"

/* A piece and its numbers fit in a core's cache. */
enum { PIECE_BYTES = INPUT_BLOCK / 16 };

/* Lines, with NUMBER_MARGIN bytes on either side. Starts as {0}. */
typedef struct {
    Bytes store;
    char *start, *end;
    bool raw;  /* its encoding is unchecked, and its line ends are the file's */
    bool last; /* of the file */
} Lines;

/* Puts `size` bytes in front of the lines. */
marq_status lines_prepend(Lines *lines, const char *text, size_t size, Error *error);
/* Makes the lines no longer raw. `line` is the number of the first. */
marq_status lines_clean(Lines *lines, const char *path, int64_t line, Error *error);

typedef struct {
    const char *path;
    int64_t pieces; /* INT64_MAX if the text is not seekable */
    bool seekable;
    int file;
    struct stat about;
    int64_t start; /* of the first piece in the file */
    TextWindow *window;
    Cursor rest;
} Feed;

/* For the text from `rows` on. It reads from the file itself only if it `may_seek`. */
marq_status feed_open(Feed *feed, const char *path, TextWindow *window, Cursor rows, bool may_seek,
                      Error *error);
void feed_close(Feed *feed);

/* Unless the feed is seekable, pieces must be asked for in turn, by one thread at a time. A piece
 * that lies within one line is empty. */
marq_status feed_read(Feed *feed, int64_t piece, Lines *lines, Error *error);
/* Whether the file has been written to since it was opened, other than at its end. */
bool feed_changed(const Feed *feed);

#endif
