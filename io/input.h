/* The bytes of a file or of standard input, block by block, unpacked if they are gzip. */
#ifndef MARQ_IO_INPUT_H
#define MARQ_IO_INPUT_H

#include <iconv.h>
#include <stdbool.h>
#include <zlib.h>

#include "core/status.h"

#ifndef INPUT_BLOCK
#define INPUT_BLOCK (1 << 22)
#endif

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct {
    const char *name; /* for messages */
    int file;
    unsigned char *packed; /* a block of gzip data, or NULL for other files */
    z_stream stream;
    bool whole;    /* the gzip data so far ends with a whole member */
    bool seekable; /* a plain file that can be opened again by its path */
    char *bytes;   /* read and not yet used; an LF and a zero follow them */
    size_t size;
    bool ended; /* nothing comes after `bytes` */
} Input;

/* Reads the first block. Call input_close after a failure too. */
marq_status input_open(Input *input, const char *path, Error *error);
/* Drops the first `used` bytes and fills the block. */
marq_status input_advance(Input *input, size_t used, Error *error);
void input_close(Input *input);

/* A window on an input as UTF-8 without a byte-order mark, in which every line ends with LF. */
typedef struct {
    Input *input;
    const char *encoding; /* or NULL */
    iconv_t converter;
    bool after_cr;
    char *text;
    size_t size, capacity;
    bool ended; /* nothing comes after `text` */
} TextWindow;

/* The window starts empty. Call window_close after a failure too. */
marq_status window_open(TextWindow *window, Input *input, const char *encoding, Error *error);
/* Drops the first `used` bytes, after which comes line number `line`, and adds a block. */
marq_status window_advance(TextWindow *window, size_t used, int64_t line, Error *error);
void window_close(TextWindow *window);

int64_t count_lines(const char *start, const char *end);
/* Turns CRLF and CR into LF, and returns the text's new end. */
char *unify_line_ends(char *text, char *end);
/* The error for a zero byte, or for bytes that are not in the encoding, which may be NULL. */
marq_status not_text(const char *name, int64_t line, bool zero, const char *encoding, Error *error);

#endif
