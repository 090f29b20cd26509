#include "api/keys.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double key;
    int64_t row;
} Entry;

static int key_column(const Source *source) {
    for (int c = 0; c < source->column_count; c++)
        if (source->columns[c].is_key)
            return c;
    return -1;
}

static int compare_entries(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->row > b->row) - (a->row < b->row);
}

static marq_status sort_keys(Source *source, Arena *scratch, Entry **entries, Error *error) {
    double *cells = TAKE(scratch, double, source->column_count);
    *entries = TAKE(scratch, Entry, source->rows);
    TRY(arena_check(scratch, error));
    int column = key_column(source);
    for (int64_t row = 0; row < source->rows; row++) {
        TRY(source_read(source, row, 1, cells, error));
        (*entries)[row] = (Entry){isnan(cells[column]) ? INFINITY : cells[column], row};
    }
    qsort(*entries, source->rows, sizeof(Entry), compare_entries);
    return MARQ_OK;
}

static marq_status refuse_lone(const Source *source, Entry entry, const Source *other,
                               Error *error) {
    char place[sizeof error->message];
    source_locate(source, entry.row, place, sizeof place);
    return BAD_INPUT(error, "%s: no row of %s goes with the key %.15g", place, other->path,
                     entry.key);
}

static marq_status pair(Source *data, Source *labels, Arena *scratch, int64_t *partners,
                        Error *error) {
    Entry *own = NULL, *other = NULL;
    TRY(sort_keys(data, scratch, &own, error));
    TRY(sort_keys(labels, scratch, &other, error));
    for (int64_t i = 0; i < data->rows; i++) {
        if (own[i].key != other[i].key)
            return own[i].key < other[i].key ? refuse_lone(data, own[i], labels, error)
                                             : refuse_lone(labels, other[i], data, error);
        partners[own[i].row] = other[i].row;
    }
    return MARQ_OK;
}

/* The usual case, which needs no memory for each row. */
static marq_status compare_in_order(Source *data, Source *labels, Arena *arena, bool *same,
                                    Error *error) {
    double *own = TAKE(arena, double, data->column_count),
           *other = TAKE(arena, double, labels->column_count);
    TRY(arena_check(arena, error));
    int first = key_column(data), second = key_column(labels);
    for (int64_t row = 0; *same && row < data->rows; row++) {
        TRY(source_read(data, row, 1, own, error));
        TRY(source_read(labels, row, 1, other, error));
        *same = own[first] == other[second];
    }
    return MARQ_OK;
}

marq_status keys_pair(Source *data, Source *labels, Arena *arena, int64_t **partners,
                      Error *error) {
    bool in_order = true;
    if (key_column(data) >= 0 && key_column(labels) >= 0)
        TRY(compare_in_order(data, labels, arena, &in_order, error));
    if (in_order)
        return MARQ_OK;
    *partners = TAKE(arena, int64_t, data->rows);
    TRY(arena_check(arena, error));
    Arena scratch = {0};
    marq_status status = pair(data, labels, &scratch, *partners, error);
    arena_free(&scratch);
    return status;
}
