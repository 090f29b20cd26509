/* What the reader of a format provides, and what all readers share. A new format is one file with
 * a Format, and a line in the table of source.c. */
#ifndef MARQ_IO_READER_H
#define MARQ_IO_READER_H

#include "core/arena.h"
#include "io/input.h"
#include "io/source.h"
#include "io/stash.h"

enum {
    MAX_COLUMNS = 1000000,
    MAX_CATEGORIES = 100000, /* of a column that the caller asks for as categories */
    MAX_NOTES = 16,
    MAX_WORD = 1000 /* bytes of a column's name or a category */
};

/* A file whose start has been read. */
typedef struct {
    const SourceOptions *options;
    Input input;
    TextWindow window; /* for formats of text */
} Opening;

typedef struct {
    bool (*recognise)(const Opening *opening);
    /* Sets the source's description, rows and columns, and perhaps reader->state. */
    marq_status (*open)(Source *source, Opening *opening, Error *error);
    /* The rows exist. */
    marq_status (*read)(Source *source, int64_t first, int64_t count, double *cells, Error *error);
    /* Brings these rows into the stashes. NULL if they are always there. */
    marq_status (*hold)(void *state, int64_t first, int64_t count, Error *error);
    /* A row's line in the file. NULL if the format has no lines. */
    int64_t (*line)(const Source *source, int64_t row);
    /* Called after a failure of `open` too, if there is a state. May be NULL. */
    void (*close)(void *state);
} Format;

/* From this row on, rows and lines go up together. */
typedef struct {
    int64_t row, line;
} Anchor;

enum {
    STASH_CELLS,
    STASH_LINES, /* anchors */
    STASH_TEXTS, /* of the cells whose text is kept, row by row */
    STASH_ENDS,  /* where pieces of uneven size end in another stash, each as an int64_t */
    STASH_COUNT
};

struct SourceReader {
    Arena arena; /* owns all that the source points to */
    const Format *format;
    void *state;
    int threads;
    Stash stashes[STASH_COUNT];
    int64_t first_held; /* the row that they start with */
    Anchor last_anchor;
    int text_count; /* columns whose text is kept */
    /* The codes for a missing cell that are numbers, so that -999 stands for -999.0 too. */
    double *missing;
    int missing_count;
};

extern const Format HDF5_FORMAT, IDX_FORMAT, NPY_FORMAT;
extern const Format ESOM_FORMAT, FANN_FORMAT, LIBSVM_FORMAT, TEXT_FORMAT;

/* What a file is that no reader takes, but that could pass for a table; NULL for other files. */
const char *foreign_format(const Input *input);

/* Each leaves a lack of memory in the reader's arena, which source_open checks. */
const char *source_text(Source *source, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void source_note(Source *source, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Allocates the columns, as numbers without names. */
marq_status source_add_columns(Source *source, int64_t count, Error *error);
/* Makes up the names that are NULL or empty, and numbers those that repeat. */
marq_status source_settle_names(Source *source, Error *error);
/* Names `count` columns input_1, input_2 and so on, or marks them as target_1 and so on. */
void source_number_columns(Source *source, int first, int count, bool targets);

/* Turns the codes for a missing cell into NaN, in values that were float32 if `single`. */
void source_mark_missing(const Source *source, bool single, double *values, int64_t count);

marq_status source_hold(const Source *source, int64_t first, int64_t count, Error *error);
/* A Format's read, where STASH_CELLS holds a double for each cell. */
marq_status source_read_stored(Source *source, int64_t first, int64_t count, double *cells,
                               Error *error);
/* Looks a piece up in STASH_ENDS. */
marq_status source_find_piece(const Source *source, int64_t piece, int64_t *start, int64_t *size,
                              Error *error);

#endif
