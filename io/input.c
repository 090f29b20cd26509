#include "io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/words.h"

/* The most bytes of UTF-8 that one byte of another encoding is given room for. */
enum { EXPANSION = 4 };

marq_status input_advance(Input *input, size_t used, Error *error) {
    input->size -= used;
    memmove(input->bytes, input->bytes + used, input->size);
    unsigned room = (unsigned)(INPUT_BLOCK - input->size);
    int count = input->ended ? 0 : gzread(input->file, input->bytes + input->size, room);
    int cause = errno, code = Z_OK;
    (void)gzerror(input->file, &code);
    if (code == Z_ERRNO)
        return BAD_INPUT(error, "cannot read %s: %s", input->name, strerror(cause));
    if (code != Z_OK || count < 0)
        return BAD_INPUT(error, "%s: the gzip data is %s", input->name,
                         code == Z_BUF_ERROR ? "truncated" : "damaged");
    input->size += (size_t)count;
    memcpy(input->bytes + input->size, "\n", 2);
    input->ended = input->ended || (unsigned)count < room;
    return MARQ_OK;
}

marq_status input_open(Input *input, const char *path, Error *error) {
    bool standard = strcmp(path, "-") == 0;
    *input = (Input){.name = standard ? "standard input" : path};
    int file = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return BAD_INPUT(error, "cannot open %s: %s", input->name, strerror(errno));
    struct stat about;
    bool regular = fstat(file, &about) == 0 && S_ISREG(about.st_mode);
    input->file = gzdopen(file, "rb");
    if (!input->file)
        close(file);
    input->bytes = malloc(INPUT_BLOCK + 2);
    if (!input->file || !input->bytes)
        return FAILURE(error, "out of memory while opening %s", input->name);
    TRY(input_advance(input, 0, error));
    input->packed = !gzdirect(input->file);
    input->seekable = regular && !standard && !input->packed;
    return MARQ_OK;
}

void input_close(Input *input) {
    if (input->file)
        gzclose(input->file);
    free(input->bytes);
    *input = (Input){0};
}

int64_t count_lines(const char *start, const char *end) {
    int64_t lines = 0;
    for (; start < end; start++)
        lines += *start == '\n';
    return lines;
}

marq_status window_open(TextWindow *window, Input *input, const char *encoding, Error *error) {
    *window = (TextWindow){.input = input, .encoding = encoding};
    const char *from = encoding ? encoding : "UTF-8";
    iconv_t converter = iconv_open("UTF-8", from);
    if ((intptr_t)converter == -1)
        return BAD_INPUT(error, "--encoding: '%s' is unknown; `iconv -l` lists the names", from);
    window->converter = converter;
    return MARQ_OK;
}

void window_close(TextWindow *window) {
    if (window->converter)
        iconv_close(window->converter);
    free(window->text);
    *window = (TextWindow){0};
}

/* Appends as much of the input's block as is valid. Returns whether that is all of it, but for a
 * character that the next block completes. */
static bool decode(TextWindow *window, size_t *used) {
    Input *input = window->input;
    char *from = input->bytes, *to = window->text + window->size;
    size_t left = input->size, room = EXPANSION * input->size;
    bool valid = true;
    if (!window->encoding && is_ascii(from, left)) {
        to = mempcpy(to, from, left);
        left = 0;
    } else if (iconv(window->converter, &from, &left, &to, &room) == (size_t)-1) {
        valid = errno == E2BIG || (errno == EINVAL && !input->ended);
    }
    *used = input->size - left;
    window->size = (size_t)(to - window->text);
    return valid;
}

static void unify_line_ends(TextWindow *window, size_t first) {
    char *to = window->text + first, *end = window->text + window->size;
    if (!window->after_cr && !memchr(to, '\r', (size_t)(end - to)))
        return;
    bool after_cr = window->after_cr;
    for (const char *from = to; from < end; from++) {
        char c = *from;
        *to = (char)(c == '\r' ? '\n' : c);
        to += c != '\n' || !after_cr;
        after_cr = c == '\r';
    }
    window->after_cr = after_cr;
    window->size = (size_t)(to - window->text);
}

static marq_status not_text(const TextWindow *window, const char *at, int64_t line, Error *error) {
    line += count_lines(window->text, at);
    return BAD_INPUT(error,
                     "%s, line %" PRId64 ": %s is not %s text; if the file is text, name its "
                     "encoding with --encoding, such as windows-1252 or utf-16",
                     window->input->name, line,
                     at < window->text + window->size ? "a zero byte" : "this",
                     window->encoding ? window->encoding : "UTF-8");
}

static void drop(TextWindow *window, size_t count) {
    window->size -= count;
    memmove(window->text, window->text + count, window->size);
}

static marq_status make_room(TextWindow *window, size_t used, Error *error) {
    size_t needed = window->size - used + EXPANSION * window->input->size + 1;
    if (!window->text || needed > window->capacity) {
        char *larger = realloc(window->text, needed);
        if (!larger)
            return FAILURE(error, "out of memory while reading %s", window->input->name);
        window->text = larger;
        window->capacity = needed;
    }
    drop(window, used);
    return MARQ_OK;
}

marq_status window_advance(TextWindow *window, size_t used, int64_t line, Error *error) {
    bool at_start = !window->text;
    TRY(make_room(window, used, error));
    size_t first = window->size, decoded = 0;
    bool valid = decode(window, &decoded);
    unify_line_ends(window, first);
    const char *zero = memchr(window->text + first, 0, window->size - first);
    if (zero || !valid)
        return not_text(window, zero ? zero : window->text + window->size, line, error);
    if (at_start && window->size >= 3 && memcmp(window->text, "\xEF\xBB\xBF", 3) == 0)
        drop(window, 3);
    TRY(input_advance(window->input, decoded, error));
    window->ended = window->input->ended && window->input->size == 0;
    if (window->ended && window->size && window->text[window->size - 1] != '\n')
        window->text[window->size++] = '\n';
    return MARQ_OK;
}
