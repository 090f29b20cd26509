#include "io/raw_array.h"

#include <math.h>

#include "core/portable.h"

enum { PIECE = 1 << 12, FEW_PIECES = 8 };

/* A packed file has no known size, so the stash grows only with the bytes that do arrive. */
static marq_status keep_bytes(Stash *stash, Input *input, int64_t start, double declared,
                              Error *error) {
    if (input->seekable)
        return stash_view(stash, start, error);
    TRY(input_advance(input, (size_t)start, error));
    while (input->size > 0 && (double)stash->size <= declared) {
        TRY(stash_add(stash, input->bytes, (int64_t)input->size, error));
        TRY(input_advance(input, input->size, error));
    }
    return MARQ_OK;
}

marq_status raw_array_open(Source *source, Input *input, const RawArray *array, Error *error) {
    Stash *stash = &source->reader->stashes[STASH_CELLS];
    double rows = array->rank ? array->shape[0] : 0, width = 1;
    for (int i = 1; i < array->rank; i++)
        width *= array->shape[i];
    if (!(rows * width > 0))
        return BAD_INPUT(error, "%s has no rows", source->path);
    if (width > MAX_COLUMNS)
        return BAD_INPUT(error, "%s declares %.15g columns; the limit is %d", source->path, width,
                         MAX_COLUMNS);
    double declared = rows * width * array->size;
    TRY(keep_bytes(stash, input, array->start, declared, error));
    if ((double)stash->size != declared)
        return BAD_INPUT(
            error, "%s %s the %.15g rows of %.15g numbers that its header declares", source->path,
            (double)stash->size < declared ? "is truncated: it holds less than" : "holds more than",
            rows, width);
    source->rows = (int64_t)rows;
    source->binary = true;
    source->single = array->size <= (array->kind == 'f' ? 4 : 2);
    RawArray *kept = source->reader->state = TAKE(&source->reader->arena, RawArray, 1);
    TRY(source_add_columns(source, (int64_t)width, error));
    *kept = *array;
    return MARQ_OK;
}

static double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023), sign = bits >> 15 ? -1 : 1;
    if (exponent == 31)
        return fraction == 0 ? sign * INFINITY : NAN;
    return sign * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
}

static inline double value_at(const unsigned char *bytes, char kind, int size, bool big_endian) {
    union {
        uint64_t bits;
        double value;
    } wide = {0};
    for (int b = 0; b < size; b++)
        wide.bits = wide.bits << 8 | bytes[big_endian ? b : size - 1 - b];
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)wide.bits};
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    if (kind == 'f')
        return size == 8 ? wide.value : size == 4 ? narrow.value : half_value(wide.bits);
    return kind == 'u' ? (double)wide.bits : (double)(int64_t)((wide.bits ^ sign) - sign);
}

static inline void decode(const unsigned char *bytes, char kind, int size, bool big_endian,
                          int64_t count, double *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value_at(bytes + i * size, kind, size, big_endian);
}

/* Up to PIECE numbers that lie one after another. */
static marq_status read_piece(Source *source, int64_t first, int64_t count, double *values,
                              Error *error) {
    const RawArray array = *(const RawArray *)source->reader->state;
    unsigned char bytes[PIECE * sizeof(double)];
    TRY(stash_read(&source->reader->stashes[STASH_CELLS], first * array.size, count * array.size,
                   bytes, error));
    /* The common types are worth loops of their own. */
    if (array.kind == 'u' && array.size == 1)
        decode(bytes, 'u', 1, false, count, values);
    else if (array.kind == 'f' && array.size == 4 && !array.big_endian)
        decode(bytes, 'f', 4, false, count, values);
    else if (array.kind == 'f' && array.size == 8 && !array.big_endian)
        decode(bytes, 'f', 8, false, count, values);
    else
        decode(bytes, array.kind, array.size, array.big_endian, count, values);
    source_mark_missing(source, array.kind == 'f' && array.size == 4, values, count);
    return MARQ_OK;
}

/* Which of a column-major array's runs of rows holds this column of its flattened rows. */
static int64_t run_of(const RawArray *array, int64_t column) {
    int64_t run = 0;
    for (int i = array->rank - 1; i > 0; i--) {
        int64_t length = (int64_t)array->shape[i];
        run = run * length + column % length;
        column /= length;
    }
    return run;
}

static marq_status read_column(Source *source, int64_t column, int64_t first, int64_t count,
                               double *cells, Error *error) {
    double values[PIECE];
    first += run_of(source->reader->state, column) * source->rows;
    for (int64_t done = 0; done < count; done += PIECE) {
        int64_t rows = smaller(PIECE, count - done);
        TRY(read_piece(source, first + done, rows, values, error));
        for (int64_t i = 0; i < rows; i++)
            cells[(done + i) * source->column_count + column] = values[i];
    }
    return MARQ_OK;
}

marq_status raw_array_read(Source *source, int64_t first, int64_t count, double *cells,
                           Error *error) {
    const RawArray *array = source->reader->state;
    int64_t width = source->column_count, size = count * width;
    for (int j = 0; array->column_major && j < width; j++)
        TRY(read_column(source, j, first, count, cells, error));
    if (array->column_major)
        return MARQ_OK;
    marq_status status = MARQ_OK;
#pragma omp parallel for num_threads(source->reader->threads) if (size / PIECE > FEW_PIECES)
    for (int64_t at = 0; at < size; at += PIECE) {
        Error own;
        if (read_piece(source, first * width + at, smaller(PIECE, size - at), cells + at, &own) ==
            MARQ_OK)
            continue;
#pragma omp critical
        *error = own, status = MARQ_FAILED;
    }
    return status;
}
