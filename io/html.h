/* Writes HTML that is also well-formed XML, in which users' text stays text. */
#ifndef MARQ_IO_HTML_H
#define MARQ_IO_HTML_H

#include <inttypes.h>
#include <stdio.h>

#include "core/arena.h"

/* A failure to write stays in the stream, and a lack of memory in the arena. The thread's locale
 * must be "C" while a page is written. */
typedef struct {
    FILE *stream;
    Arena arena;
    int figures, tables, ids; /* so far */
} Page;

/* The format is markup, and takes only these conversions:
 *   %s        text, which is escaped
 *   %g        a figure for people, to four digits; a dash for NaN
 *   %#g       the same, with its trailing zeros
 *   %f        a coordinate, to one decimal
 *   %d        an int
 *   %PRId64   a count, with its thousands apart */
void html(Page *page, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Text without its middle, if it would be wider than about `ems` times its font's size. */
void html_shortened(Page *page, const char *text, double ems);
/* About how wide the text is, in the same unit. */
double html_width(const char *text);

void html_base64(Page *page, const unsigned char *bytes, size_t count);

/* A figure is panels, and then a caption, which the caller goes on with. `id` is its anchor. */
void figure_open(Page *page, const char *id);
void figure_caption(Page *page, const char *title);
void figure_close(Page *page);

/* A table is a caption, which the caller goes on with, then headings, and then the caller's rows.
 * The headings end with NULL. */
void html_table_open(Page *page, const char *id, const char *title);
void html_table_head(Page *page, const char *const *headings);
void html_table_close(Page *page);

#endif
