/* Writes an HDF5 dataset whose number of rows is not known at the start. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/portable.h"
#include "io/dataset_layout.h"

/* SPARE_BYTES is more than HDF5 holds back in its caches. */
enum { CHUNK_CELLS = 1 << 16, SPARE_BYTES = 1 << 20, MOST_AHEAD = 1 << 26 };

typedef struct {
    hid_t id;
    int width;
    int *columns; /* in the table */
    int64_t chunk_rows;
    int64_t written, waiting; /* rows in the file, and in the chunk in hand */
    double *block;
} Part;

struct DatasetWriter {
    Hdf5 h5;
    Output *output;
    Part parts[2];
    int column_count;
    off_t reserved;
};

static marq_status check(const DatasetWriter *writer, Error *error) {
    return writer->h5.failed ? output_failure(writer->output, errno, error) : MARQ_OK;
}

/* After a failed write HDF5 cannot close its file, and crashes at exit. So the space is claimed
 * first, and a full disk shows here. */
static marq_status reserve(DatasetWriter *writer, int64_t bytes, Error *error) {
    hsize_t used = 0;
    H5Fget_filesize(writer->h5.file, &used);
    off_t start = writer->reserved, end = (off_t)used + bytes + bytes / 16 + SPARE_BYTES;
    if (end <= start)
        return MARQ_OK;
    int file = fileno(writer->output->stream);
    off_t ahead = smaller((off_t)used / 16, MOST_AHEAD); /* which spares calls, if there is room */
    int cause = posix_fallocate(file, start, end + ahead - start);
    writer->reserved = cause ? end : end + ahead;
    cause = cause ? posix_fallocate(file, start, end - start) : 0;
    bool unsupported = cause == EINVAL || cause == EOPNOTSUPP;
    return cause && !unsupported ? output_failure(writer->output, cause, error) : MARQ_OK;
}

static void label_part(Hdf5 *h5, const Part *part, const Column *columns, const char **names) {
    for (int j = 0; j < part->width; j++) {
        const Column *column = &columns[part->columns[j]];
        char name[ATTRIBUTE_SIZE];
        (void)snprintf(name, sizeof name, CATEGORIES_ATTRIBUTE, j);
        if (column->category_count)
            hdf5_write_text_attribute(h5, part->id, name, column->categories,
                                      column->category_count);
        names[j] = column->name;
    }
    hdf5_write_text_attribute(h5, part->id, NAMES_ATTRIBUTE, names, part->width);
}

static void tag(Hdf5 *h5, const Part *part, const char *name, int value) {
    hdf5_write_attribute(h5, part->id, name, H5T_NATIVE_INT, SCALAR, &value);
}

/* What else it takes for a converted file to give the model that its first file gives. */
static void recall_origin(Hdf5 *h5, const Part *part, const Source *table, int *numbers) {
    for (int j = 0; j < part->width; j++)
        numbers[j] = table->columns[part->columns[j]].origin;
    hdf5_write_attribute(h5, part->id, ORIGINS_ATTRIBUTE, H5T_NATIVE_INT, part->width, numbers);
    for (int j = 0; j < part->width; j++)
        numbers[j] = table->columns[part->columns[j]].classes;
    hdf5_write_attribute(h5, part->id, CLASSES_ATTRIBUTE, H5T_NATIVE_INT, part->width, numbers);
    if (table->columns[*part->columns].is_target)
        return;
    tag(h5, part, IMAGE_ATTRIBUTE, table->image);
    tag(h5, part, NAMED_ATTRIBUTE, table->named);
    tag(h5, part, ORDER_ATTRIBUTE, (int)table->order);
    tag(h5, part, ORIGIN_COLUMNS_ATTRIBUTE, table->origin_columns);
    tag(h5, part, ORIGIN_TARGETS_ATTRIBUTE, table->origin_targets);
}

/* Whole chunks are written at a time, so they go straight to the file, with no cache or filling. */
static void create_part(Hdf5 *h5, Part *part, const char *path, hid_t type) {
    hsize_t width = (hsize_t)part->width;
    hsize_t shape[2] = {0, width}, most[2] = {H5S_UNLIMITED, width};
    hsize_t chunk[2] = {(hsize_t)part->chunk_rows, width};
    hid_t space = hdf5_keep(h5, H5Screate_simple(2, shape, most));
    hid_t creation = hdf5_creation(h5, H5P_DATASET_CREATE);
    hid_t access = hdf5_keep(h5, H5Pcreate(H5P_DATASET_ACCESS));
    H5Pset_chunk(creation, 2, chunk);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    H5Pset_chunk_cache(access, 0, 0, 1);
    part->id =
        hdf5_keep(h5, H5Dcreate2(h5->file, path, type, space, H5P_DEFAULT, creation, access));
}

static marq_status create_file(DatasetWriter *writer, const Source *table, const char **names,
                               int *numbers, Error *error) {
    Hdf5 *h5 = &writer->h5;
    hid_t access = hdf5_writing_access(h5), creation = hdf5_creation(h5, H5P_FILE_CREATE);
    h5->file = hdf5_keep(h5, H5Fcreate(writer->output->temporary, H5F_ACC_TRUNC, creation, access));
    TRY(check(writer, error));
    TRY(reserve(writer, 0, error));
    for (int p = 0; p < 2; p++) {
        if (writer->parts[p].width == 0)
            continue;
        create_part(h5, &writer->parts[p], p ? TARGETS_PATH : INPUTS_PATH,
                    table->single && !p ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE);
        label_part(h5, &writer->parts[p], table->columns, names);
        if (table->origin_columns)
            recall_origin(h5, &writer->parts[p], table, numbers);
    }
    return check(writer, error);
}

static Part plan_part(const Source *table, bool targets, Arena *arena) {
    Part part = {.columns = TAKE(arena, int, table->column_count)};
    for (int j = 0; part.columns && j < table->column_count; j++)
        if (table->columns[j].is_target == targets)
            part.columns[part.width++] = j;
    /* A table of unknown size may be tiny, and its one chunk is stored whole. */
    int64_t cells = table->rows > 0 || table->pending ? CHUNK_CELLS : CHUNK_CELLS / 4;
    part.chunk_rows = cells / larger(1, part.width) + 1;
    if (table->rows > 0)
        part.chunk_rows = smaller(part.chunk_rows, table->rows);
    part.block = TAKE(arena, double, part.width *part.chunk_rows);
    return part;
}

marq_status dataset_create(Output *output, const Source *table, Arena *arena,
                           DatasetWriter **writer, Error *error) {
    int column_count = table->column_count;
    if (!output->temporary)
        return BAD_INPUT(error, "cannot write HDF5 to %s, which is not a plain file", output->path);
    DatasetWriter made = {.output = output, .column_count = column_count};
    for (int p = 0; p < 2; p++)
        made.parts[p] = plan_part(table, p == 1, arena);
    const char **names = TAKE(arena, const char *, column_count);
    int *numbers = TAKE(arena, int, column_count);
    TRY(arena_check(arena, error));
    *writer = TAKE(arena, DatasetWriter, 1);
    TRY(arena_check(arena, error));
    **writer = made;
    hdf5_enter(&(*writer)->h5);
    marq_status status = create_file(*writer, table, names, numbers, error);
    hdf5_leave(&(*writer)->h5);
    return status;
}

static void write_block(Hdf5 *h5, const Part *part) {
    int mark = h5->handle_count;
    hsize_t start[2] = {(hsize_t)part->written, 0},
            shape[2] = {(hsize_t)part->waiting, (hsize_t)part->width};
    h5->failed |= H5Dset_extent(part->id, (hsize_t[]){start[0] + shape[0], shape[1]}) < 0;
    hid_t space = hdf5_keep(h5, H5Dget_space(part->id));
    hid_t memory = hdf5_keep(h5, H5Screate_simple(2, shape, NULL));
    h5->failed |=
        H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, shape, NULL) < 0 ||
        H5Dwrite(part->id, H5T_NATIVE_DOUBLE, memory, space, H5P_DEFAULT, part->block) < 0;
    hdf5_release(h5, mark);
}

static marq_status flush_part(DatasetWriter *writer, Part *part, Error *error) {
    if (part->waiting == 0)
        return MARQ_OK;
    TRY(reserve(writer, part->chunk_rows * part->width * (int64_t)sizeof(double), error));
    write_block(&writer->h5, part);
    part->written += part->waiting;
    part->waiting = 0;
    TRY(check(writer, error));
    hsize_t used = 0;
    H5Fget_filesize(writer->h5.file, &used);
    return output_drain(writer->output, (int64_t)used, error);
}

static void gather(Part *part, const double *cells, int64_t stride, int64_t count) {
    int width = part->width, first = part->columns[0];
    bool adjacent = width > 2 && part->columns[width - 1] == first + width - 1;
    double *to = part->block + part->waiting * width;
    for (int64_t i = 0; i < count; i++, cells += stride, to += width)
        if (adjacent)
            memcpy(to, cells + first, width * sizeof *to);
        else
            for (int j = 0; j < width; j++)
                to[j] = cells[part->columns[j]];
    part->waiting += count;
}

static marq_status append_part(DatasetWriter *writer, Part *part, const double *cells,
                               int64_t count, Error *error) {
    while (part->width > 0 && count > 0) {
        int64_t rows = smaller(count, part->chunk_rows - part->waiting);
        gather(part, cells, writer->column_count, rows);
        if (part->waiting == part->chunk_rows)
            TRY(flush_part(writer, part, error));
        cells += rows * writer->column_count;
        count -= rows;
    }
    return MARQ_OK;
}

marq_status dataset_append(DatasetWriter *writer, const double *cells, int64_t count,
                           Error *error) {
    marq_status status = MARQ_OK;
    hdf5_enter(&writer->h5);
    for (int p = 0; p < 2 && status == MARQ_OK; p++)
        status = append_part(writer, &writer->parts[p], cells, count, error);
    hdf5_leave(&writer->h5);
    return status;
}

marq_status dataset_close(DatasetWriter *writer, marq_status status, Error *error) {
    Hdf5 *h5 = &writer->h5;
    hsize_t size = 0;
    hdf5_enter(h5);
    for (int p = 0; p < 2 && status == MARQ_OK; p++)
        status = flush_part(writer, &writer->parts[p], error);
    h5->failed |= H5Fflush(h5->file, H5F_SCOPE_GLOBAL) < 0 || H5Fget_filesize(h5->file, &size) < 0;
    hdf5_release(h5, 0);
    hdf5_leave(h5);
    TRY(status);
    TRY(check(writer, error));
    if (ftruncate(fileno(writer->output->stream), (off_t)size) != 0)
        return output_failure(writer->output, errno, error);
    return MARQ_OK;
}
