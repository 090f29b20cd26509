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
enum { GZIP_WINDOW = 16 + MAX_WBITS };
static const unsigned char GZIP_MARK[] = {0x1F, 0x8B};

/* Leaves `*count` below `room` only at the end of the file. */
static marq_status read_bytes(const Input *input, void *bytes, size_t room, size_t *count,
                              Error *error) {
    *count = 0;
    for (ssize_t got = 1; got != 0 && *count<room; *count += got> 0 ? (size_t)got : 0) {
        got = read(input->file, (char *)bytes + *count, room - *count);
        if (got < 0 && errno != EINTR)
            return BAD_INPUT(error, "cannot read %s: %s", input->name, strerror(errno));
    }
    return MARQ_OK;
}

static marq_status fetch_packed(Input *input, Error *error) {
    z_stream *stream = &input->stream;
    size_t count = 0;
    if (stream->avail_in > 0)
        return MARQ_OK;
    TRY(read_bytes(input, input->packed, INPUT_BLOCK, &count, error));
    stream->next_in = input->packed;
    stream->avail_in = (unsigned)count;
    return MARQ_OK;
}

/* zlib's gzread would drop whatever follows the last member. Only zeros may: they pad blocks. */
static marq_status inflate_some(Input *input, Error *error) {
    z_stream *stream = &input->stream;
    for (; input->whole && stream->avail_in > 0 && !*stream->next_in; stream->avail_in--)
        stream->next_in++;
    if (stream->avail_in == 0)
        return MARQ_OK;
    if (input->whole && *stream->next_in != GZIP_MARK[0])
        return BAD_INPUT(error, "%s: something was added after the end of the gzip data",
                         input->name);
    int code = inflate(stream, Z_NO_FLUSH);
    input->whole = code == Z_STREAM_END;
    if (code != Z_OK && !(input->whole && inflateReset(stream) == Z_OK))
        return BAD_INPUT(error, "%s: the gzip data is damaged", input->name);
    return MARQ_OK;
}

static marq_status unpack(Input *input, size_t room, size_t *count, Error *error) {
    z_stream *stream = &input->stream;
    stream->next_out = (unsigned char *)input->bytes + input->size;
    stream->avail_out = (unsigned)room;
    while (stream->avail_out > 0) {
        TRY(fetch_packed(input, error));
        if (stream->avail_in == 0 && !input->whole)
            return BAD_INPUT(error, "%s: the gzip data is truncated", input->name);
        if (stream->avail_in == 0)
            break;
        TRY(inflate_some(input, error));
    }
    *count = room - stream->avail_out;
    return MARQ_OK;
}

marq_status input_advance(Input *input, size_t used, Error *error) {
    input->size -= used;
    memmove(input->bytes, input->bytes + used, input->size);
    size_t room = INPUT_BLOCK - input->size, count = 0;
    if (!input->ended)
        TRY(input->packed ? unpack(input, room, &count, error)
                          : read_bytes(input, input->bytes + input->size, room, &count, error));
    input->size += count;
    memcpy(input->bytes + input->size, "\n", 2);
    input->ended = input->ended || count < room;
    return MARQ_OK;
}

/* The block that was read becomes the first to be unpacked. */
static marq_status start_unpacking(Input *input, Error *error) {
    input->packed = (unsigned char *)input->bytes;
    input->stream = (z_stream){.next_in = input->packed, .avail_in = (unsigned)input->size};
    input->bytes = malloc(INPUT_BLOCK + 2);
    input->size = 0;
    input->ended = input->seekable = false;
    if (!input->bytes || inflateInit2(&input->stream, GZIP_WINDOW) != Z_OK)
        return FAILURE(error, "out of memory while opening %s", input->name);
    return input_advance(input, 0, error);
}

marq_status input_open(Input *input, const char *path, Error *error) {
    bool standard = strcmp(path, "-") == 0;
    *input = (Input){.name = standard ? "standard input" : path,
                     .file = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC)};
    if (input->file < 0)
        return BAD_INPUT(error, "cannot open %s: %s", input->name, strerror(errno));
    struct stat about;
    input->seekable = !standard && fstat(input->file, &about) == 0 && S_ISREG(about.st_mode);
    if (!(input->bytes = malloc(INPUT_BLOCK + 2)))
        return FAILURE(error, "out of memory while opening %s", input->name);
    TRY(input_advance(input, 0, error));
    bool packed = memcmp(input->bytes, GZIP_MARK, sizeof GZIP_MARK) == 0;
    return packed ? start_unpacking(input, error) : MARQ_OK;
}

void input_close(Input *input) {
    if (input->name && input->file >= 0)
        close(input->file);
    if (input->packed)
        (void)inflateEnd(&input->stream);
    free(input->packed);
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

char *unify_line_ends(char *text, char *end) {
    char *to = memchr(text, '\r', (size_t)(end - text));
    for (char *from = to, *next = NULL; from && from < end; from = next) {
        *to++ = '\n';
        from += 1 + (from + 1 < end && from[1] == '\n');
        next = memchr(from, '\r', (size_t)(end - from));
        next = next ? next : end;
        to = (char *)memmove(to, from, (size_t)(next - from)) + (next - from);
    }
    return to ? to : end;
}

/* A CRLF can straddle two blocks. */
static void unify_block(TextWindow *window, size_t first) {
    char *text = window->text + first, *end = window->text + window->size;
    if (text == end)
        return;
    bool straddles = window->after_cr && *text == '\n';
    window->after_cr = end[-1] == '\r';
    if (straddles)
        memmove(text, text + 1, (size_t)(--end - text));
    window->size = (size_t)(unify_line_ends(text, end) - window->text);
}

marq_status not_text(const char *name, int64_t line, bool zero, const char *encoding,
                     Error *error) {
    return BAD_INPUT(error,
                     "%s, line %" PRId64 ": %s is not %s text; if the file is text, name its "
                     "encoding with --encoding, such as windows-1252 or utf-16",
                     name, line, zero ? "a zero byte" : "this", encoding ? encoding : "UTF-8");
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
    unify_block(window, first);
    const char *zero = memchr(window->text + first, 0, window->size - first);
    if (zero || !valid)
        return not_text(window->input->name,
                        line + count_lines(window->text, zero ? zero : window->text + window->size),
                        zero, window->encoding, error);
    if (at_start && window->size >= 3 && memcmp(window->text, BYTE_ORDER_MARK, 3) == 0)
        drop(window, 3);
    TRY(input_advance(window->input, decoded, error));
    window->ended = window->input->ended && window->input->size == 0;
    if (window->ended && window->size && window->text[window->size - 1] != '\n')
        window->text[window->size++] = '\n';
    return MARQ_OK;
}
