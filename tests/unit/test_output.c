/* Atomic files, and tables as CSV. */
#include <sys/stat.h>

#include "files.h"
#include "io/output.h"
#include "io/table_writer.h"

static marq_status put(const char *path, const char *text, Error *error) {
    Output output;
    TRY(output_open(&output, path, error));
    (void)fputs(text, output.stream);
    return output_commit(&output, error);
}

static int mode_of(const char *path) {
    struct stat about;
    assert_int_equal(stat(path, &about), 0);
    return (int)about.st_mode & 0777;
}

static void replaces_a_file_only_on_commit(void **state) {
    Output output;
    Error error;
    write_text("f", "old");
    assert_ok(output_check("f", &error), error);
    assert_ok(output_open(&output, "f", &error), error);
    (void)fputs("new", output.stream);
    assert_int_equal(fflush(output.stream), 0);
    assert_file_holds("f", "old");
    output_discard(&output);
    output_discard(&output);
    assert_file_holds("f", "old");
    assert_ok(put("f", "new", &error), error);
    assert_file_holds("f", "new");
    assert_no_temporary();
}

/* For each sync: f for a file or d for a folder, and the first letter that "synced" then held. */
static char syncs[8];

int fsync(int fd) {
    struct stat about;
    size_t at = strlen(syncs);
    FILE *file = at + 2 < sizeof syncs ? fopen("synced", "r") : NULL;
    if (!file)
        return 0;
    syncs[at] = fstat(fd, &about) == 0 && S_ISDIR(about.st_mode) ? 'd' : 'f';
    syncs[at + 1] = (char)fgetc(file);
    return fclose(file);
}

static void syncs_the_file_then_renames_then_syncs_the_folder(void **state) {
    Error error;
    write_text("synced", "1");
    assert_ok(put("synced", "2", &error), error);
    assert_string_equal(syncs, "f1d2");
}

static void obeys_the_umask_and_keeps_permissions(void **state) {
    Error error;
    mode_t before = umask(027);
    assert_ok(put("private", "1", &error), error);
    assert_int_equal(mode_of("private"), 0640);
    assert_int_equal(chmod("private", 0664), 0);
    assert_ok(put("private", "2", &error), error);
    assert_int_equal(mode_of("private"), 0664);
    umask(before);
}

static void writes_through_a_link(void **state) {
    Error error;
    assert_int_equal(mkdir("folder", 0700), 0);
    assert_int_equal(symlink("real", "folder/link"), 0);
    assert_ok(put("folder/link", "1", &error), error);
    assert_ok(put("folder/link", "2", &error), error);
    assert_file_holds("folder/real", "2");
    assert_int_equal(symlink("loop", "loop"), 0);
    assert_int_equal(output_check("loop", &error), MARQ_BAD_INPUT);
}

static void says_why_it_cannot_write(void **state) {
    Error error;
    assert_int_equal(output_check("absent/f", &error), MARQ_BAD_INPUT);
    assert_contains(error.message, "absent/f: No such file");
    assert_int_equal(output_check(".", &error), MARQ_BAD_INPUT);
    assert_contains(error.message, "directory");
    assert_int_equal(output_check("", &error), MARQ_BAD_INPUT);
    assert_int_equal(put("/dev/full", "1", &error), MARQ_FAILED);
    assert_contains(error.message, "No space left");
}

static const char *texts[] = {"-1", "=1+1", "@a", "a,\"b\"", "-"};
static const Column COLUMNS[] = {
    {.name = "+x"}, {.name = "k", .is_target = true, .category_count = 5, .categories = texts}};

static marq_status write_table(const char *path, const double *cells, int64_t rows, Error *error) {
    TableWriter *writer = NULL;
    TRY(table_open(path, COLUMNS, 2, &writer, error));
    return table_close(writer, table_write(writer, cells, rows, error), error);
}

static void writes_csv_without_formulas(void **state) {
    Error error;
    const double cells[] = {0.1, 0, -2, 1, 1e300, 2, NAN, 3, 1.0 / 3, 4, NAN, NAN};
    assert_ok(write_table("t.csv", cells, 6, &error), error);
    assert_file_holds(
        "t.csv",
        "'+x,k\n0.1,-1\n-2,'=1+1\n1e+300,'@a\n,\"a,\"\"b\"\"\"\n0.3333333333333333,-\n,\"\"\n");
}

static void writes_a_dataset_that_reads_back(void **state) {
    Error error;
    assert_ok(write_table("t.h5", (double[]){0.1, 4, NAN, 1, 3, NAN}, 3, &error), error);
    assert_true(reads_as("t.h5", (SourceOptions){0}, "+x,>k:category/0.1,-/?,=1+1/3,?"));
}

/* Their names are more than the 64 KiB that an attribute once could hold. */
static void writes_many_columns(void **state) {
    enum { WIDTH = 20000 };
    static Column columns[WIDTH];
    static char names[WIDTH][16];
    static double cells[WIDTH] = {[WIDTH - 1] = 7};
    for (int j = 0; j < WIDTH; j++) {
        (void)snprintf(names[j], sizeof names[j], "x%d", j);
        columns[j].name = names[j];
    }
    TableWriter *writer = NULL;
    Error error;
    assert_ok(table_open("t.h5", columns, WIDTH, &writer, &error), error);
    assert_ok(table_close(writer, table_write(writer, cells, 1, &error), &error), error);
    assert_true(reads_as("t.h5", (SourceOptions){0}, "x0,x1,*,x19999/0,*,0,7"));
}

static void keeps_the_old_table_on_a_full_disk(void **state) {
    enum { ROWS = 1000000 };
    double *cells = calloc(ROWS, 2 * sizeof(double));
    for (int i = 0; i < 4; i++) {
        const char *path = i % 2 ? "t.h5" : "t.csv";
        Error error;
        write_text(path, "old");
        limit_file_size(i < 2 ? 4096 : 3000000);
        marq_status status = write_table(path, cells, ROWS, &error);
        limit_file_size(RLIM_INFINITY);
        assert_int_equal(status, MARQ_FAILED);
        assert_contains(error.message, "File too large");
        assert_file_holds(path, "old");
        assert_no_temporary();
    }
    free(cells);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replaces_a_file_only_on_commit),
        cmocka_unit_test(syncs_the_file_then_renames_then_syncs_the_folder),
        cmocka_unit_test(obeys_the_umask_and_keeps_permissions),
        cmocka_unit_test(writes_through_a_link),
        cmocka_unit_test(says_why_it_cannot_write),
        cmocka_unit_test(writes_csv_without_formulas),
        cmocka_unit_test(writes_a_dataset_that_reads_back),
        cmocka_unit_test(writes_many_columns),
        cmocka_unit_test(keeps_the_old_table_on_a_full_disk)};
    return RUN_IN_SCRATCH(tests);
}
