#include "fuzz.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "io/words.h"

enum { MOST_CELLS = 1 << 14 };

static char scratch_path[256];

static void remove_scratch(void) {
    (void)unlink(scratch_path);
}

const char *scratch_file(const void *bytes, size_t size) {
    static int file = -1;
    if (file < 0) {
        const char *folder = getenv("TMPDIR");
        (void)snprintf(scratch_path, sizeof scratch_path, "%s/marq-fuzz-XXXXXX",
                       folder ? folder : "/tmp");
        REQUIRE((file = mkstemp(scratch_path)) >= 0 && atexit(remove_scratch) == 0);
    }
    REQUIRE(pwrite(file, bytes, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0);
    return scratch_path;
}

static void check_columns(const Source *source) {
    for (int j = 0; j < source->column_count; j++) {
        const Column *column = &source->columns[j];
        REQUIRE(*column->name && is_utf8(column->name));
        REQUIRE(j == 0 || (strcmp(column->name, column[-1].name) != 0 &&
                           column->is_target >= column[-1].is_target));
        REQUIRE(column->kind != COLUMN_MIXED || is_utf8(column->problem));
        for (int k = 1; k < column->category_count; k++)
            REQUIRE(strcmp(column->categories[k - 1], column->categories[k]) < 0);
    }
}

static void check_row(Source *source, int64_t row, const double *cells) {
    char place[sizeof(Error)];
    source_locate(source, row, place, sizeof place);
    REQUIRE(!strstr(place, "line 0"));
    for (int j = 0; j < source->column_count; j++) {
        const Column *column = &source->columns[j];
        REQUIRE(source->binary || !isinf(cells[j]));
        REQUIRE(column->kind != COLUMN_CATEGORY || isnan(cells[j]) ||
                (cells[j] >= 0 && cells[j] < column->category_count));
    }
}

/* Rows must be the same one at a time as in a block. */
static void check_rows(Source *source) {
    int64_t width = source->column_count, count = MOST_CELLS / width + 1;
    count = count < source->rows ? count : source->rows;
    int64_t first = source->rows - count;
    double *cells = calloc((size_t)((count + 1) * width), sizeof *cells);
    Error error;
    marq_status status = source_read(source, first, count, cells + width, &error);
    REQUIRE(status != MARQ_FAILED);
    for (int64_t n = 0; status == MARQ_OK && n < count; n++) {
        REQUIRE(source_read(source, first + n, 1, cells, &error) == MARQ_OK);
        REQUIRE(memcmp((void *)cells, (void *)(cells + (n + 1) * width), width * sizeof *cells) ==
                0);
        check_row(source, first + n, cells);
    }
    free(cells);
}

void check_source(const char *path, const SourceOptions *options) {
    Source *source = NULL;
    Error error = {{0}};
    marq_status status = source_open(path, options, &source, &error);
    REQUIRE(status == MARQ_OK || (status == MARQ_BAD_INPUT && *error.message));
    if (status != MARQ_OK)
        return;
    REQUIRE(source->rows > 0 && source->column_count > 0 && *source->description);
    check_columns(source);
    check_rows(source);
    source_close(source);
}
