#include "io/text_feed.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/portable.h"
#include "io/number.h"
#include "io/words.h"

/* OVERHANG bytes past a piece's end are read with it, which as a rule completes its last line. */
enum { OVERHANG = PIECE_BYTES / 64 + 1, LONGEST_PIECE = MAX_LINE + 2 * PIECE_BYTES };

/* Makes the lines the first `size` bytes of their store, whose content is kept. */
static marq_status resize(Lines *lines, int64_t size, Error *error) {
    TRY(bytes_reserve(&lines->store, (size_t)size + 1 + 2 * (size_t)NUMBER_MARGIN, error));
    lines->start = (char *)memset(lines->store.data, 0, NUMBER_MARGIN) + NUMBER_MARGIN;
    lines->end = memset(lines->start + size, 0, 1 + NUMBER_MARGIN);
    return MARQ_OK;
}

marq_status lines_prepend(Lines *lines, const char *text, size_t size, Error *error) {
    Lines joined = {.raw = lines->raw, .last = lines->last};
    size_t own = (size_t)(lines->end - lines->start);
    TRY(resize(&joined, (int64_t)(size + own), error));
    memcpy(mempcpy(joined.start, text, size), lines->start, own);
    bytes_free(&lines->store);
    *lines = joined;
    return MARQ_OK;
}

/* Whether all bytes are ASCII, and none is zero. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static bool
is_plain(const char *bytes, size_t size) {
    unsigned char all = 0;
    for (size_t i = 0; i < size; i++)
        all |= (unsigned char)(bytes[i] | (bytes[i] - 1));
    return all < 0x80;
}

marq_status lines_clean(Lines *lines, const char *path, int64_t line, Error *error) {
    if (!lines->raw)
        return MARQ_OK;
    lines->end = unify_line_ends(lines->start, lines->end);
    lines->raw = !is_plain(lines->start, (size_t)(lines->end - lines->start));
    if (!lines->raw)
        return MARQ_OK;
    /* A line that is too long is cut off anywhere, and refused for its length. */
    const char *start = lines->start, *end = memrchr(start, '\n', (size_t)(lines->end - start));
    end = end ? end : start;
    const char *valid = utf8_end(start, end), *zero = memchr(start, 0, (size_t)(valid - start));
    if (zero || valid < end)
        return not_text(path, line + count_lines(start, zero ? zero : valid), zero, NULL, error);
    lines->raw = false;
    return MARQ_OK;
}

/* The window's text has lost its CRs, so the line is looked for in the file. */
static marq_status find_start(Feed *feed, int64_t line, Error *error) {
    char bytes[BUFSIZ], before = 0;
    for (int64_t at = 0, lines = 1; at < feed->about.st_size; at += BUFSIZ) {
        int64_t count = smaller(BUFSIZ, feed->about.st_size - at);
        TRY(read_at(feed->file, feed->path, at, count, bytes, error));
        bool marked = at == 0 && count >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0;
        for (int64_t i = marked ? 3 : 0; i < count; before = bytes[i++]) {
            if (before == '\r' && bytes[i] == '\n')
                continue;
            feed->start = at + i;
            if (lines == line)
                return MARQ_OK;
            lines += bytes[i] == '\r' || bytes[i] == '\n';
        }
    }
    feed->start = feed->about.st_size;
    return MARQ_OK;
}

marq_status feed_open(Feed *feed, const char *path, TextWindow *window, Cursor rows, bool may_seek,
                      Error *error) {
    const Input *input = window->input;
    *feed = (Feed){path, INT64_MAX, .window = window, .rest = rows};
    feed->seekable = may_seek && input->seekable && !window->encoding &&
                     fstat(input->file, &feed->about) == 0 && feed->about.st_size > 0 &&
                     (feed->file = fcntl(input->file, F_DUPFD_CLOEXEC, 0)) >= 0;
    if (!feed->seekable)
        return MARQ_OK;
    TRY(find_start(feed, rows.line, error));
    feed->pieces = (feed->about.st_size - feed->start) / PIECE_BYTES + 1;
    return MARQ_OK;
}

void feed_close(Feed *feed) {
    if (feed->seekable)
        close(feed->file);
}

bool feed_changed(const Feed *feed) {
    struct stat now;
    const struct timespec *then = &feed->about.st_mtim;
    return fstat(feed->file, &now) == 0 && now.st_size <= feed->about.st_size &&
           (now.st_mtim.tv_sec != then->tv_sec || now.st_mtim.tv_nsec != then->tv_nsec);
}

static char *find_line_end(char *at, const char *end) {
    if (at >= end)
        return NULL;
    char *lf = memchr(at, '\n', (size_t)(end - at));
    char *cr = memchr(at, '\r', (size_t)((lf ? lf : end) - at));
    return cr ? cr : lf;
}

static char *past_line_end(char *at) {
    return at + 1 + (at[0] == '\r' && at[1] == '\n');
}

/* Extends the lines, which start at `offset` in the file, to `size` bytes or the file's end. */
static marq_status load(const Feed *feed, int64_t offset, int64_t size, Lines *lines,
                        Error *error) {
    int64_t had = lines->end - lines->start;
    size = smaller(size, feed->about.st_size - offset);
    TRY(resize(lines, size, error));
    return read_at(feed->file, feed->path, offset + had, size - had, lines->start + had, error);
}

/* Ends the lines with the one that reaches beyond PIECE_BYTES. */
static marq_status complete(const Feed *feed, int64_t offset, Lines *lines, Error *error) {
    for (;;) {
        int64_t size = lines->end - lines->start;
        bool ended = offset + size == feed->about.st_size;
        /* A CR as the last byte may have its LF to come. */
        char *end = find_line_end(lines->start + smaller(PIECE_BYTES, size), lines->end - !ended);
        if (end)
            lines->end = past_line_end(end);
        else if (ended && size > 0 && !find_line_end(lines->end - 1, lines->end))
            *lines->end++ = '\n';
        if (end || ended || size > LONGEST_PIECE)
            return MARQ_OK;
        TRY(load(feed, offset, smaller(size + size / 2, LONGEST_PIECE + 1), lines, error));
    }
}

/* A piece has the lines that follow the line ends within its range of bytes. */
static marq_status read_file(const Feed *feed, int64_t piece, Lines *lines, Error *error) {
    int64_t offset = feed->start + piece * PIECE_BYTES, skipped = 0;
    *lines = (Lines){lines->store, .raw = true, .last = piece + 1 == feed->pieces};
    TRY(load(feed, offset, PIECE_BYTES + OVERHANG, lines, error));
    if (piece > 0) {
        char *end = find_line_end(lines->start,
                                  lines->start + smaller(PIECE_BYTES, lines->end - lines->start));
        if (!end) {
            lines->end = lines->start;
            return MARQ_OK;
        }
        skipped = past_line_end(end) - lines->start;
    }
    TRY(complete(feed, offset, lines, error));
    lines->start += skipped;
    return MARQ_OK;
}

static const char *find_piece_end(Cursor rest) {
    int64_t beyond = rest.end - rest.at - PIECE_BYTES;
    return beyond > 0 ? memchr(rest.at + PIECE_BYTES, '\n', (size_t)beyond) : NULL;
}

static marq_status read_window(Feed *feed, Lines *lines, Error *error) {
    Cursor *rest = &feed->rest;
    const char *end = NULL;
    while (!(end = find_piece_end(*rest)) && !feed->window->ended &&
           rest->end - rest->at <= LONGEST_PIECE)
        TRY(text_advance(feed->window, rest, error));
    lines->last = !end;
    end = end ? end + 1 : rest->end;
    TRY(resize(lines, end - rest->at, error));
    memcpy(lines->start, rest->at, (size_t)(end - rest->at));
    rest->line += count_lines(rest->at, end);
    rest->at = end;
    return MARQ_OK;
}

marq_status feed_read(Feed *feed, int64_t piece, Lines *lines, Error *error) {
    return feed->seekable ? read_file(feed, piece, lines, error) : read_window(feed, lines, error);
}
