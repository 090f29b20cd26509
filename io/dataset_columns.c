#include "io/dataset_columns.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/portable.h"
#include "io/text_lines.h"
#include "io/words.h"

enum { STRING_BYTES = 1 << 23 }; /* that are read at a time */

typedef struct {
    Source *source;
    const SourceOptions *options;
    Hdf5 *h5;
    Arena *arena;
    int **places;
    Error *error;
} Describer;

/* Leaves `*texts` NULL if there is no such attribute. */
static marq_status read_labels(const Describer *describer, const Part *part, const char *name,
                               const char ***texts, int64_t *count) {
    Hdf5 *h5 = describer->h5;
    int mark = h5->handle_count;
    Array array;
    if (H5Aexists(part->array.id, name) == 0)
        return MARQ_OK;
    TRY(hdf5_attribute(h5, part->array.id, name, &array, describer->error));
    TRY(hdf5_read_texts(h5, &array, describer->arena, texts, describer->error));
    *count = array.count;
    hdf5_release(h5, mark);
    return MARQ_OK;
}

/* An attribute of `count` whole numbers from 0 to `most`. */
static marq_status read_counts(const Describer *describer, const Part *part, const char *name,
                               int64_t count, int most, int *values) {
    Hdf5 *h5 = describer->h5;
    int mark = h5->handle_count;
    Array array;
    TRY(hdf5_attribute(h5, part->array.id, name, &array, describer->error));
    bool valid = array.count == count;
    if (valid)
        TRY(hdf5_read_numbers(h5, &array, H5T_NATIVE_INT, values, describer->error));
    hdf5_release(h5, mark);
    for (int64_t i = 0; valid && i < count; i++)
        valid = values[i] >= 0 && values[i] <= most;
    return valid ? MARQ_OK
                 : BAD_INPUT(describer->error, "%s: the attribute '%s' does not fit '%s'", h5->path,
                             name, part->array.name);
}

static marq_status name_columns(const Describer *describer, const Part *part, bool targets) {
    Source *source = describer->source;
    const char **names = NULL;
    int64_t count = part->width;
    TRY(read_labels(describer, part, NAMES_ATTRIBUTE, &names, &count));
    if (count != part->width)
        return BAD_INPUT(describer->error, "%s: '%s' has %" PRId64 " columns but %" PRId64 " names",
                         source->path, part->array.name, part->width, count);
    if (!targets)
        source->named = names != NULL;
    source_number_columns(source, part->first_column, (int)part->width, targets);
    for (int j = 0; names && j < part->width; j++)
        source->columns[part->first_column + j].name = names[j];
    return MARQ_OK;
}

static marq_status set_categories(const Describer *describer, int position, const Words *values) {
    Column *column = &describer->source->columns[position];
    column->kind = COLUMN_CATEGORY;
    column->category_count = values->count;
    column->categories = words_sort(values, describer->arena, &describer->places[position]);
    return arena_check(describer->arena, describer->error);
}

static marq_status read_categories(const Describer *describer, const Part *part, int j) {
    char name[ATTRIBUTE_SIZE];
    const char **texts = NULL;
    int64_t count = 0;
    (void)snprintf(name, sizeof name, CATEGORIES_ATTRIBUTE, j);
    TRY(read_labels(describer, part, name, &texts, &count));
    Words values = {0};
    for (int64_t k = 0; k < count; k++)
        if (k >= MAX_CATEGORIES || words_add(&values, describer->arena, texts[k]) != k)
            return BAD_INPUT(describer->error,
                             "%s: '%s' of '%s' must be at most %d different texts",
                             describer->source->path, name, part->array.name, MAX_CATEGORIES);
    return texts ? set_categories(describer, part->first_column + j, &values) : MARQ_OK;
}

static marq_status code_strings(const Describer *describer, const Array *slice, Words *values,
                                Arena *scratch) {
    const char **texts = NULL;
    Dialect dialect = text_dialect(describer->source, describer->options);
    dialect.decimal = '.';
    double *codes = TAKE(scratch, double, slice->count);
    TRY(hdf5_read_texts(describer->h5, slice, scratch, &texts, describer->error));
    for (int64_t i = 0; i < slice->count; i++) {
        Cell cell = {.text = texts[i], .length = strlen(texts[i])};
        bool missing = cell_value(cell, &dialect, &codes[i]) == CELL_MISSING;
        codes[i] = missing ? NAN : (double)words_add(values, describer->arena, texts[i]);
        if (values->count > MAX_CATEGORIES || cell.length > MAX_WORD)
            return BAD_INPUT(describer->error,
                             "%s: '%s' must be at most %d different texts of at most %d bytes",
                             describer->source->path, slice->name, MAX_CATEGORIES, MAX_WORD);
    }
    return stash_add(&describer->source->reader->stashes[STASH_CELLS], codes,
                     slice->count * (int64_t)sizeof *codes, describer->error);
}

static marq_status read_strings(const Describer *describer, Part *part) {
    Hdf5 *h5 = describer->h5;
    Words values = {0};
    int64_t rows = STRING_BYTES / (int64_t)(H5Tget_size(part->array.type) + MAX_WORD) + 1;
    part->codes = describer->source->reader->stashes[STASH_CELLS].size;
    for (int64_t first = 0; first < part->array.count; first += rows) {
        int mark = h5->handle_count;
        Array slice;
        TRY(hdf5_slice(h5, &part->array, first, smaller(rows, part->array.count - first), &slice,
                       describer->error));
        Arena scratch = {0};
        marq_status status = code_strings(describer, &slice, &values, &scratch);
        arena_free(&scratch);
        hdf5_release(h5, mark);
        TRY(status);
    }
    return set_categories(describer, part->first_column, &values);
}

static marq_status read_kinds(const Describer *describer, Part *part) {
    for (int j = 0; !part->text && j < part->width; j++)
        TRY(read_categories(describer, part, j));
    return part->text ? read_strings(describer, part) : MARQ_OK;
}

static marq_status read_places(const Describer *describer, const Part *part) {
    Source *source = describer->source;
    int *origins = TAKE(describer->arena, int, 2 * part->width);
    TRY(arena_check(describer->arena, describer->error));
    int *classes = origins + part->width;
    TRY(read_counts(describer, part, ORIGINS_ATTRIBUTE, part->width, source->origin_columns - 1,
                    origins));
    TRY(read_counts(describer, part, CLASSES_ATTRIBUTE, part->width, 1, classes));
    for (int j = 0; j < part->width; j++) {
        source->columns[part->first_column + j].origin = origins[j];
        source->columns[part->first_column + j].classes = classes[j];
    }
    return MARQ_OK;
}

/* Arrays that were added to a converted file, or are read in other roles, have no origin. */
static marq_status read_origin(const Describer *describer, const Part *parts, int part_count) {
    Source *source = describer->source;
    int image = 0, named = 0, order = 0;
    if (H5Aexists(parts->array.id, ORIGIN_TARGETS_ATTRIBUTE) <= 0)
        return MARQ_OK;
    TRY(read_counts(describer, parts, IMAGE_ATTRIBUTE, 1, 1, &image));
    TRY(read_counts(describer, parts, NAMED_ATTRIBUTE, 1, 1, &named));
    if (H5Aexists(parts->array.id, ORDER_ATTRIBUTE) > 0)
        TRY(read_counts(describer, parts, ORDER_ATTRIBUTE, 1, ORDER_BACKWARDS, &order));
    source->order = (RowOrder)order;
    source->image = image;
    source->named &= named;
    if (H5Aexists(parts[part_count - 1].array.id, ORIGINS_ATTRIBUTE) <= 0)
        return MARQ_OK;
    TRY(read_counts(describer, parts, ORIGIN_COLUMNS_ATTRIBUTE, 1, 2 * MAX_COLUMNS,
                    &source->origin_columns));
    TRY(read_counts(describer, parts, ORIGIN_TARGETS_ATTRIBUTE, 1, source->origin_columns,
                    &source->origin_targets));
    for (int p = 0; p < part_count; p++)
        TRY(read_places(describer, &parts[p]));
    return MARQ_OK;
}

marq_status dataset_describe(Source *source, const SourceOptions *options, Hdf5 *h5, Part *parts,
                             int part_count, int **places, Error *error) {
    Describer describer = {source, options, h5, &source->reader->arena, places, error};
    hid_t type = parts->array.type;
    source->single = parts->single || (!parts->text && H5Tget_size(type) <= 2);
    source->image = parts->array.rank > 2 && H5Tget_class(type) == H5T_INTEGER &&
                    H5Tget_size(type) == 1 && H5Tget_sign(type) == H5T_SGN_NONE;
    for (int p = 0; p < part_count; p++)
        TRY(name_columns(&describer, &parts[p], p == 1));
    TRY(source_settle_names(source, error));
    for (int p = 0; p < part_count; p++)
        TRY(read_kinds(&describer, &parts[p]));
    return read_origin(&describer, parts, part_count);
}
