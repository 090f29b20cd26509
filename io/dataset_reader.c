/* Reads HDF5 datasets: an array of inputs and perhaps one of targets, side by side. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/portable.h"
#include "io/dataset_columns.h"
#include "io/model_layout.h"

enum { BLOCK_CELLS = 1 << 17, FEW_CELLS = 1 << 15, LISTING_SIZE = 300, CACHE_SLOTS = 100003 };
static const double MAX_CACHE = 0x1p31;

typedef struct {
    Hdf5 h5;
    Part parts[2];
    int part_count;
    int **places; /* for a column of categories: where each of the file's comes when sorted */
    int *coded, coded_count; /* the columns that have places */
    void *blocks[2]; /* rows of each part as the file lays them out: floats if it is `single` */
    int64_t block_rows;
} Dataset;

static bool is_hdf5(const Opening *opening) {
    return hdf5_has_signature(opening->input.bytes, opening->input.size);
}

/* H5Lexists fails, rather than says no, if a group on the way is absent. */
static bool exists(const Hdf5 *h5, const char *path) {
    return H5Lexists(h5->file, path, H5P_DEFAULT) > 0;
}

static marq_status absent(const Hdf5 *h5, const char *path, Error *error) {
    char listing[LISTING_SIZE] = "", name[LISTING_SIZE / 4];
    for (hsize_t i = 0; strlen(listing) < sizeof listing - sizeof name - 2; i++) {
        if (H5Lget_name_by_idx(h5->file, "/", H5_INDEX_NAME, H5_ITER_INC, i, name, sizeof name,
                               H5P_DEFAULT) < 0)
            break;
        size_t used = strlen(listing);
        (void)snprintf(listing + used, sizeof listing - used, " /%s", name);
    }
    return BAD_INPUT(error,
                     "%s has no array '%s'; it holds%s. Name the arrays with --inputs-path and "
                     "--targets-path",
                     h5->path, path, *listing ? listing : " nothing");
}

/* The bytes of the chunks that one row touches, or 0 if rows are best read without a cache. */
static double chunk_band(Hdf5 *h5, const Part *part) {
    const Array *array = &part->array;
    hid_t creation = hdf5_keep(h5, H5Dget_create_plist(array->id));
    hsize_t chunk[H5S_MAX_RANK];
    if (H5Pget_layout(creation) != H5D_CHUNKED || H5Pget_chunk(creation, H5S_MAX_RANK, chunk) < 0)
        return 0;
    /* In the file, a string of variable length takes twice as much as its pointer. */
    double bytes = (double)H5Tget_size(array->type) * (1 + (H5Tis_variable_str(array->type) > 0));
    bool plain = H5Pget_nfilters(creation) == 0 && !part->transposed && !part->text;
    for (int i = 0; i < array->rank; i++) {
        bool along_rows = i == (part->transposed ? array->rank - 1 : 0);
        plain &= along_rows || chunk[i] == array->shape[i];
        bytes *= (double)chunk[i];
        bytes *= along_rows ? 1 : ceil((double)array->shape[i] / (double)chunk[i]);
    }
    return plain ? 0 : bytes;
}

static marq_status measure_part(const Hdf5 *h5, Part *part, Error *error) {
    const Array *array = &part->array;
    part->text = H5Tget_class(array->type) == H5T_STRING && array->rank > 0 &&
                 array->count == (int64_t)array->shape[0];
    if (!hdf5_is_numeric(array) && !part->text)
        return BAD_INPUT(error, "%s: '%s' is not an array of real numbers, or one column of text",
                         h5->path, array->name);
    if (array->rank == 0 || array->count == 0 || H5Aexists(array->id, "MATLAB_empty") > 0)
        return BAD_INPUT(error, "%s: '%s' has no rows", h5->path, array->name);
    part->transposed = H5Aexists(array->id, "MATLAB_class") > 0;
    part->single = H5Tget_class(array->type) == H5T_FLOAT && H5Tget_size(array->type) == 4;
    part->rows = (int64_t)array->shape[part->transposed ? array->rank - 1 : 0];
    part->width = array->count / part->rows;
    return MARQ_OK;
}

/* The cache is set when an array is opened, and its size depends on the array's chunks. With too
 * small a one, each chunk would be unpacked again for every block of rows. */
static marq_status open_part(Hdf5 *h5, const char *path, Part *part, Error *error) {
    if (!exists(h5, path))
        return absent(h5, path, error);
    int mark = h5->handle_count;
    TRY(hdf5_dataset(h5, path, H5P_DEFAULT, &part->array, error));
    TRY(measure_part(h5, part, error));
    double band = chunk_band(h5, part);
    hdf5_release(h5, mark);
    hid_t access = hdf5_keep(h5, H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk_cache(access, CACHE_SLOTS, (size_t)fmin(2 * band, MAX_CACHE), 0);
    return hdf5_dataset(h5, path, access, &part->array, error);
}

static marq_status match_rows(const Hdf5 *h5, const Part *inputs, Part *targets, Error *error) {
    /* MATLAB has no one-dimensional arrays: targets may come as a row vector. */
    if (targets->rows == 1 && targets->width == inputs->rows && targets->array.rank == 2) {
        targets->transposed = !targets->transposed;
        targets->rows = inputs->rows;
        targets->width = 1;
    }
    if (targets->rows == inputs->rows)
        return MARQ_OK;
    return BAD_INPUT(error,
                     "%s: '%s' has %" PRId64 " rows of %" PRId64 ", but '%s' has %" PRId64
                     " rows of %" PRId64 "; each sample must be a row of both",
                     h5->path, inputs->array.name, inputs->rows, inputs->width, targets->array.name,
                     targets->rows, targets->width);
}

static marq_status open_parts(Source *source, Dataset *dataset, const SourceOptions *options,
                              Error *error) {
    Hdf5 *h5 = &dataset->h5;
    Arena *arena = &source->reader->arena;
    const char *inputs =
        arena_text(arena, options->inputs_path ? options->inputs_path : INPUTS_PATH);
    const char *targets =
        arena_text(arena, options->targets_path ? options->targets_path : TARGETS_PATH);
    TRY(arena_check(arena, error));
    TRY(hdf5_open(h5, source->path, error));
    if (is_model(h5))
        return BAD_INPUT(error, "%s is a model, where data was expected", source->path);
    TRY(open_part(h5, inputs, &dataset->parts[dataset->part_count++], error));
    source->binary = source->marks_targets = true;
    if (!options->targets_path && H5Lexists(h5->file, targets, H5P_DEFAULT) == 0)
        return MARQ_OK;
    TRY(open_part(h5, targets, &dataset->parts[dataset->part_count++], error));
    return match_rows(h5, &dataset->parts[0], &dataset->parts[1], error);
}

/* HDF5 would widen floats on one thread, and through a buffer of its own. */
static marq_status read_block(Dataset *dataset, const Part *part, int64_t first, int64_t count,
                              void *block, Error *error) {
    const Array *array = &part->array;
    hsize_t start[H5S_MAX_RANK] = {0}, shape[H5S_MAX_RANK];
    int axis = part->transposed ? array->rank - 1 : 0, mark = dataset->h5.handle_count;
    memcpy(shape, array->shape, sizeof shape);
    start[axis] = (hsize_t)first;
    shape[axis] = (hsize_t)count;
    /* HDF5 goes element by element unless both sides have the same shape. */
    hid_t memory = hdf5_keep(&dataset->h5, H5Screate_simple(array->rank, shape, NULL));
    bool read = H5Sselect_hyperslab(array->space, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                H5Dread(array->id, part->single ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE, memory,
                        array->space, H5P_DEFAULT, block) >= 0;
    hdf5_release(&dataset->h5, mark);
    return read ? MARQ_OK : hdf5_unreadable(&dataset->h5, array->name, error);
}

static marq_status make_columns(Source *source, const SourceOptions *options, Dataset *dataset,
                                Error *error) {
    Arena *arena = &source->reader->arena;
    Part *parts = dataset->parts;
    TRY(source_add_columns(source, parts[0].width + parts[1].width, error));
    parts[1].first_column = (int)parts[0].width;
    dataset->block_rows = BLOCK_CELLS / source->column_count + 1;
    for (int p = 0; p < dataset->part_count; p++)
        dataset->blocks[p] = TAKE(arena, double, dataset->block_rows *parts[p].width);
    dataset->places = TAKE(arena, int *, source->column_count);
    dataset->coded = TAKE(arena, int, source->column_count);
    TRY(arena_check(arena, error));
    TRY(dataset_describe(source, options, &dataset->h5, parts, dataset->part_count, dataset->places,
                         error));
    for (int j = 0; j < source->column_count; j++)
        if (dataset->places[j])
            dataset->coded[dataset->coded_count++] = j;
    return MARQ_OK;
}

static marq_status open_hdf5(Source *source, Opening *opening, Error *error) {
    if (!opening->input.seekable)
        return BAD_INPUT(error, "%s holds HDF5, which cannot be read through gzip or a pipe",
                         source->path);
    Dataset *dataset = source->reader->state = TAKE(&source->reader->arena, Dataset, 1);
    TRY(arena_check(&source->reader->arena, error));
    hdf5_enter(&dataset->h5);
    marq_status status = open_parts(source, dataset, opening->options, error);
    source->rows = dataset->parts[0].rows;
    source->description = dataset->parts[0].transposed ? "a MATLAB file" : "an HDF5 dataset";
    if (status == MARQ_OK)
        status = make_columns(source, opening->options, dataset, error);
    hdf5_leave(&dataset->h5);
    return status;
}

/* Row `i` of a block of `count`. */
static void widen_row(const Part *part, const void *block, int64_t i, int64_t count,
                      double *cells) {
    int64_t start = part->transposed ? i : i * part->width, step = part->transposed ? count : 1;
    for (int64_t j = 0; j < part->width; j++)
        cells[j] = part->single ? ((const float *)block)[start + j * step]
                                : ((const double *)block)[start + j * step];
}

/* The indices of a converted file's categories are marq's own numbers, which no code stands for. */
static void mark_missing(const Source *source, const Part *part, double *row) {
    for (int j = part->first_column; j < part->first_column + part->width; j++)
        if (!source->origin_columns || source->columns[j].kind != COLUMN_CATEGORY)
            source_mark_missing(source, part->single, &row[j], 1);
}

/* Returns the first column whose cell is no category's index, or -1. */
static int finish_row(const Source *source, int64_t i, int64_t count, double *row) {
    const Dataset *dataset = source->reader->state;
    for (int p = 0; p < dataset->part_count; p++) {
        const Part *part = &dataset->parts[p];
        widen_row(part, dataset->blocks[p], i, count, row + part->first_column);
        if (source->reader->missing_count && !part->text)
            mark_missing(source, part, row);
    }
    for (int k = 0; k < dataset->coded_count; k++) {
        int j = dataset->coded[k];
        if (row[j] >= 0 && row[j] < source->columns[j].category_count && row[j] == (int)row[j])
            row[j] = dataset->places[j][(int)row[j]];
        else if (!isnan(row[j]))
            return j;
    }
    return -1;
}

static marq_status finish_rows(const Source *source, int64_t first, int64_t count, double *cells,
                               Error *error) {
    int64_t width = source->column_count, size = count * width, wrong = size;
#pragma omp parallel for num_threads(source->reader->threads)                                      \
    reduction(min                                                                                  \
              : wrong) if (size > FEW_CELLS)
    for (int64_t i = 0; i < count; i++) {
        int j = finish_row(source, i, count, cells + i * width);
        wrong = j < 0 ? wrong : smaller(wrong, i * width + j);
    }
    if (wrong == size)
        return MARQ_OK;
    const Column *column = &source->columns[wrong % width];
    return BAD_INPUT(error,
                     "%s, row %" PRId64 ", column %" PRId64
                     " (%s): the value is not the index of one of its %d categories",
                     source->path, first + wrong / width, wrong % width + 1, column->name,
                     column->category_count);
}

static marq_status read_rows(Source *source, int64_t first, int64_t count, double *cells,
                             Error *error) {
    Dataset *dataset = source->reader->state;
    for (int p = 0; p < dataset->part_count; p++) {
        const Part *part = &dataset->parts[p];
        if (part->text)
            TRY(stash_read(&source->reader->stashes[STASH_CELLS],
                           part->codes + first * (int64_t)sizeof(double),
                           count * (int64_t)sizeof(double), dataset->blocks[p], error));
        else
            TRY(read_block(dataset, part, first, count, dataset->blocks[p], error));
    }
    return finish_rows(source, first, count, cells, error);
}

static marq_status read_hdf5(Source *source, int64_t first, int64_t count, double *cells,
                             Error *error) {
    Dataset *dataset = source->reader->state;
    marq_status status = MARQ_OK;
    hdf5_enter(&dataset->h5);
    for (int64_t done = 0; done < count && status == MARQ_OK; done += dataset->block_rows) {
        int64_t rows = smaller(count - done, dataset->block_rows);
        status = read_rows(source, first + done, rows, cells + done * source->column_count, error);
    }
    hdf5_leave(&dataset->h5);
    return status;
}

static void close_hdf5(void *state) {
    Hdf5 *h5 = &((Dataset *)state)->h5;
    hdf5_enter(h5);
    hdf5_release(h5, 0);
    hdf5_leave(h5);
}

const Format HDF5_FORMAT = {
    .recognise = is_hdf5, .open = open_hdf5, .read = read_hdf5, .close = close_hdf5};
