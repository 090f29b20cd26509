#include "io/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "io/number.h"
#include "io/text_lines.h"
#include "io/words.h"

/* The first that recognises a file reads it. */
static const Format *const BINARY_FORMATS[] = {&HDF5_FORMAT, &IDX_FORMAT, &NPY_FORMAT, NULL};
static const Format *const TEXT_FORMATS[] = {&ESOM_FORMAT, &FANN_FORMAT, &LIBSVM_FORMAT, NULL};

const char *source_text(Source *source, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(&source->reader->arena, format, arguments);
    va_end(arguments);
    return text;
}

void source_note(Source *source, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *note = arena_vformat(&source->reader->arena, format, arguments);
    va_end(arguments);
    if (note && source->note_count < MAX_NOTES)
        source->notes[source->note_count++] = note;
}

marq_status source_add_columns(Source *source, int64_t count, Error *error) {
    if (count > MAX_COLUMNS)
        return BAD_INPUT(error, "%s has %" PRId64 " columns; the limit is %d", source->path, count,
                         MAX_COLUMNS);
    source->column_count = (int)count;
    source->columns = TAKE(&source->reader->arena, Column, count);
    return arena_check(&source->reader->arena, error);
}

/* The suffix is the column's own number, so that a header of like names takes linear time. */
static const char *unused_name(Source *source, const Words *taken, const char *stem, int column) {
    const char *name = source_text(source, "%s_%d", stem, column + 1);
    for (int again = 2; name && words_find(taken, name) >= 0; again++)
        name = source_text(source, "%s_%d_%d", stem, column + 1, again);
    return name;
}

marq_status source_settle_names(Source *source, Error *error) {
    Arena *arena = &source->reader->arena;
    Words taken = {0};
    int repeats = 0;
    TRY(arena_check(arena, error));
    for (int j = 0; j < source->column_count; j++) {
        const char **name = &source->columns[j].name;
        bool given = *name && **name;
        if (given && strlen(*name) > MAX_WORD)
            return BAD_INPUT(error, "%s: the name of column %d is longer than %d bytes",
                             source->path, j + 1, MAX_WORD);
        if (!given || words_find(&taken, *name) >= 0) {
            *name = unused_name(source, &taken, given ? *name : "column", j);
            if (given && repeats++ == 0)
                source_note(source,
                            "%s: names that repeat get their column's number, "
                            "as in '%s'",
                            source->path, *name ? *name : "");
        }
        if (!*name || words_add(&taken, arena, *name) < 0)
            break;
    }
    return arena_check(arena, error);
}

void source_number_columns(Source *source, int first, int count, bool targets) {
    for (int j = 0; j < count; j++)
        source->columns[first + j] =
            (Column){source_text(source, "%s_%d", targets ? "target" : "input", j + 1),
                     .is_target = targets};
}

void source_mark_missing(const Source *source, bool single, double *values, int64_t count) {
    for (int k = 0; k < source->reader->missing_count; k++) {
        double code = single ? (float)source->reader->missing[k] : source->reader->missing[k];
        for (int64_t i = 0; i < count; i++)
            values[i] = values[i] == code ? NAN : values[i];
    }
}

marq_status source_hold(const Source *source, int64_t first, int64_t count, Error *error) {
    const struct SourceReader *reader = source->reader;
    return reader->format->hold ? reader->format->hold(reader->state, first, count, error)
                                : MARQ_OK;
}

marq_status source_read_stored(Source *source, int64_t first, int64_t count, double *cells,
                               Error *error) {
    int64_t size = source->column_count * (int64_t)sizeof *cells;
    TRY(source_hold(source, first, count, error));
    first -= source->reader->first_held;
    return stash_read(&source->reader->stashes[STASH_CELLS], first * size, count * size, cells,
                      error);
}

marq_status source_find_piece(const Source *source, int64_t piece, int64_t *start, int64_t *size,
                              Error *error) {
    int64_t ends[2] = {0}, each = sizeof *ends, before = piece > 0;
    TRY(stash_read(&source->reader->stashes[STASH_ENDS], (piece - before) * each,
                   (1 + before) * each, ends + 1 - before, error));
    *start = ends[0];
    *size = ends[1] - ends[0];
    return MARQ_OK;
}

static marq_status prepare(Source *source, const Opening *opening, Error *error) {
    struct SourceReader *reader = source->reader;
    const SourceOptions *options = opening->options;
    source->path = arena_text(&reader->arena, opening->input.name);
    reader->threads = options->threads > 1 ? options->threads : 1;
    source->notes = TAKE(&reader->arena, const char *, MAX_NOTES);
    reader->missing = TAKE(&reader->arena, double, options->missing_count);
    const char *folder =
        options->spill_folder ? arena_text(&reader->arena, options->spill_folder) : NULL;
    TRY(arena_check(&reader->arena, error));
    for (int i = 0; i < options->missing_count; i++) {
        const char *code = options->missing[i];
        reader->missing_count +=
            number_parse(code, strlen(code), '.', &reader->missing[reader->missing_count]);
    }
    for (int s = 0; s < STASH_COUNT; s++)
        reader->stashes[s] =
            (Stash){source->path, folder, .limit = options->memory / (s == STASH_CELLS ? 2 : 8)};
    return MARQ_OK;
}

static const Format *first_of(const Format *const *formats, const Opening *opening) {
    while (*formats && !(*formats)->recognise(opening))
        formats++;
    return *formats;
}

/* A delimiter among the options says that text is a plain table. */
static marq_status choose_format(Opening *opening, const Format **format, Error *error) {
    Input *input = &opening->input;
    if (input->size == 0)
        return BAD_INPUT(error, "%s is empty", input->name);
    if ((*format = first_of(BINARY_FORMATS, opening)))
        return MARQ_OK;
    if (foreign_format(input))
        return BAD_INPUT(error,
                         "%s is %s; marq reads delimited text, HDF5, .npy, IDX, FANN, LIBSVM and "
                         "ESOM files",
                         input->name, foreign_format(input));
    TRY(window_open(&opening->window, input, opening->options->encoding, error));
    TRY(text_load_start(&opening->window, error));
    *format = opening->options->delimiter ? NULL : first_of(TEXT_FORMATS, opening);
    *format = *format ? *format : &TEXT_FORMAT;
    return MARQ_OK;
}

static marq_status read_input(Source *source, const char *path, Opening *opening, Error *error) {
    TRY(input_open(&opening->input, path, error));
    TRY(prepare(source, opening, error));
    TRY(choose_format(opening, &source->reader->format, error));
    TRY(source->reader->format->open(source, opening, error));
    return arena_check(&source->reader->arena, error);
}

marq_status source_open(const char *path, const SourceOptions *options, Source **source,
                        Error *error) {
    *source = NULL;
    Arena arena = {0};
    Source *opened = TAKE(&arena, Source, 1);
    struct SourceReader *reader = TAKE(&arena, struct SourceReader, 1);
    if (!opened || !reader) {
        arena_free(&arena);
        return FAILURE(error, "out of memory while opening %s", path);
    }
    reader->arena = arena;
    opened->reader = reader;
    Opening opening = {.options = options};
    marq_status status = read_input(opened, path, &opening, error);
    window_close(&opening.window);
    input_close(&opening.input);
    if (status == MARQ_OK)
        *source = opened;
    else
        source_close(opened);
    return status;
}

void source_close(Source *source) {
    if (!source)
        return;
    if (source->reader->state && source->reader->format->close)
        source->reader->format->close(source->reader->state);
    for (int s = 0; s < STASH_COUNT; s++)
        stash_close(&source->reader->stashes[s]);
    Arena arena = source->reader->arena;
    arena_free(&arena);
}

marq_status source_read(Source *source, int64_t first, int64_t count, double *cells, Error *error) {
    if (first < 0 || count < 0 || count > source->rows - first)
        return FAILURE(error, "%s has no %" PRId64 " rows from row %" PRId64, source->path, count,
                       first);
    return count ? source->reader->format->read(source, first, count, cells, error) : MARQ_OK;
}

marq_status source_cell_text(const Source *source, int64_t row, int column, Arena *arena,
                             const char **text, Error *error) {
    int64_t start = 0, size = 0;
    TRY(source_hold(source, row, 1, error));
    row -= source->reader->first_held;
    int64_t piece = row * source->reader->text_count + source->columns[column].text_place - 1;
    TRY(source_find_piece(source, piece, &start, &size, error));
    char *copy = TAKE(arena, char, size + 1);
    TRY(arena_check(arena, error));
    *text = copy;
    return stash_read(&source->reader->stashes[STASH_TEXTS], start, size, copy, error);
}

void source_locate(const Source *source, int64_t row, char *text, size_t size) {
    const Format *format = source->reader->format;
    (void)snprintf(text, size, "%s, %s %" PRId64, source->path, format->line ? "line" : "row",
                   format->line ? format->line(source, row) : row);
}
