/* HDF5 datasets as other programs write them. */
#include <fcntl.h>
#include <hdf5.h>
#include <hdf5_hl.h>
#include <sys/file.h>

#include "files.h"
#include "io/table_writer.h"

typedef struct {
    const char *path;
    hsize_t shape[3], chunk[3];
    const double *values; /* NULL leaves it unwritten */
    hid_t type;
    bool matlab;
} Array;

static const double SIX[] = {1, 2, 3, 4, 5, 6}, LABELS[] = {10, 2, 10};

static void add_array(hid_t file, Array array) {
    int rank = 1 + !!array.shape[1] + !!array.shape[2];
    hid_t space = H5Screate_simple(rank, array.shape, NULL);
    hid_t links = H5Pcreate(H5P_LINK_CREATE), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, true);
    if (array.chunk[0]) {
        H5Pset_chunk(creation, rank, array.chunk);
        H5Pset_deflate(creation, 1);
    }
    hid_t id = H5Dcreate2(file, array.path, array.type ? array.type : H5T_NATIVE_DOUBLE, space,
                          links, creation, H5P_DEFAULT);
    if (array.values)
        assert_true(H5Dwrite(id, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values) >=
                    0);
    if (array.matlab)
        H5LTset_attribute_string(file, array.path, "MATLAB_class", "double");
    assert_true(H5Dclose(id) >= 0 && H5Pclose(creation) >= 0 && H5Pclose(links) >= 0 &&
                H5Sclose(space) >= 0);
}

static void write_file(Array inputs, Array targets) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(creation, inputs.matlab ? 512 : 0);
    hid_t file = H5Fcreate("f", H5F_ACC_TRUNC, creation, H5P_DEFAULT);
    add_array(file, inputs);
    if (targets.path)
        add_array(file, targets);
    assert_true(H5Fclose(file) >= 0 && H5Pclose(creation) >= 0);
}

#define ARRAY(name, ...) ((Array){.path = name, __VA_ARGS__})
#define INPUTS ARRAY("inputs", .shape = {3, 2}, .values = SIX)
#define TARGETS ARRAY("targets", .shape = {3}, .values = LABELS)
#define NONE ((Array){0})
#define PLAIN "_,_,>_/1,2,10/3,4,2/5,6,10"
#define assert_reads(expected, ...)                                                                \
    assert_true(reads_as("f", (SourceOptions){.threads = 1, __VA_ARGS__}, expected))

static void reads_any_numeric_type(void **state) {
    hid_t types[] = {H5T_IEEE_F64BE, H5T_IEEE_F32LE, H5T_STD_U8LE, H5T_STD_I16BE, H5T_STD_I64LE};
    for (int i = 0; i < COUNT(types); i++) {
        write_file(
            ARRAY("inputs", .shape = {3, 2}, .chunk = {i % 3, 1}, .values = SIX, .type = types[i]),
            TARGETS);
        assert_reads(PLAIN);
    }
}

static void reads_other_shapes_and_paths(void **state) {
    write_file(ARRAY("inputs", .shape = {1, 3, 2}, .values = SIX), NONE);
    assert_reads("_,_,_,_,_,_/1,2,3,4,5,6");
    write_file(ARRAY("run/x", .shape = {3, 2}, .values = SIX),
               ARRAY("y", .shape = {3, 1}, .values = LABELS));
    assert_reads(PLAIN, .inputs_path = "/run/x", .targets_path = "y");
    assert_reads("ERROR f has no array '/inputs'; it holds /run /y*--inputs-path*");
    assert_reads("ERROR f has no array 'a/b'*", .inputs_path = "run/x", .targets_path = "a/b");
}

static void reads_matlab_transposed(void **state) {
    Array inputs = ARRAY("inputs", .shape = {2, 3}, .values = SIX, .matlab = true);
    write_file(inputs, ARRAY("targets", .shape = {1, 3}, .values = LABELS, .matlab = true));
    assert_reads("_,_,>_/1,4,10/2,5,2/3,6,10");
    write_file(inputs, ARRAY("targets", .shape = {3, 1}, .values = LABELS, .matlab = true));
    assert_reads("_,_,>_/1,4,10/2,5,2/3,6,10");
}

static void takes_missing_codes(void **state) {
    write_file(ARRAY("inputs", .shape = {2}, .values = (double[]){-9.9, 1}, .type = H5T_IEEE_F32LE),
               NONE);
    assert_reads("_/?/1", .missing = (const char *[]){"-9.9"}, .missing_count = 1);
}

static void label(const char *path, const char *name, const char *text) {
    hid_t file = H5Fopen("f", H5F_ACC_RDWR, H5P_DEFAULT);
    assert_true(H5LTset_attribute_string(file, path, name, text) >= 0 && H5Fclose(file) >= 0);
}

static void checks_names_and_categories(void **state) {
    write_file(INPUTS, TARGETS);
    label("targets", "categories_0", "only");
    assert_reads("*ERROR f, row 0, column 3 (target_1): *not the index*");
    label("inputs", "names", "x");
    assert_reads("ERROR f: '/inputs' has 2 columns but 1 names");
}

static void opens_a_locked_file(void **state) {
    write_file(INPUTS, TARGETS);
    int file = open("f", O_RDWR);
    assert_int_equal(flock(file, LOCK_EX), 0);
    assert_reads(PLAIN);
    close(file);
}

/* Later releases of HDF5 refuse to open it again with other locks. */
static void does_not_call_an_open_file_damaged(void **state) {
    write_file(INPUTS, TARGETS);
    hid_t file = H5Fopen("f", H5F_ACC_RDONLY, H5P_DEFAULT);
    char *text = summarise("f", (SourceOptions){.threads = 1});
    assert_true(matches(text, PLAIN) || matches(text, "ERROR f is already open*"));
    free(text);
    H5Fclose(file);
}

static void refuses_bad_files(void **state) {
    write_file(INPUTS, ARRAY("targets", .shape = {2}, .values = LABELS));
    assert_reads("ERROR f: '/inputs' has 3 rows of 2, but '/targets' has 2 rows of 1*");
    write_file(ARRAY("inputs", .shape = {3, 2}), TARGETS);
    assert_reads("ERROR f: '/inputs' declares more values than the file holds");
    write_file(ARRAY("inputs", .shape = {1ULL << 40, 2}, .chunk = {1000, 2}), NONE);
    assert_reads("ERROR *declares more values*");
    write_file(ARRAY("inputs", .shape = {3, 2}, .chunk = {1, 2}), NONE);
    assert_reads("ERROR *declares more values*");
    write_file(ARRAY("inputs", .shape = {0, 2}), NONE);
    assert_reads("ERROR *has no rows");
    write_file(INPUTS, TARGETS);
    assert_non_null(freopen("f", "rb", stdin));
    assert_true(reads_as("-", (SourceOptions){0}, "ERROR standard input holds HDF5*"));
    assert_int_equal(truncate("f", 2050), 0);
    assert_reads("ERROR f is truncated*");
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET), 0);
}

static herr_t count_report(hid_t stack, void *reports) {
    return ++*(int *)reports < 0;
}

static void leaves_error_printing_to_the_caller(void **state) {
    static int reports;
    write_file(INPUTS, TARGETS);
    assert_int_equal(truncate("f", 100), 0);
    H5Eset_auto2(H5E_DEFAULT, count_report, &reports);
    assert_reads("ERROR *");
    assert_int_equal(reports, 0);
    assert_true(H5Fopen("f", H5F_ACC_RDONLY, H5P_DEFAULT) < 0);
    assert_int_equal(reports, 1);
}

static void assert_random_ranges(const char *path, const double *values, int rows, int width) {
    Dice dice = {.seed = 3};
    Source *source = NULL;
    Error error;
    double *cells = calloc((size_t)rows * width, sizeof *cells);
    assert_ok(source_open(path, &(SourceOptions){0}, &source, &error), error);
    assert_int_equal(source->rows, rows);
    for (int round = 0; round < 10; round++) {
        int64_t first = round ? roll(&dice, rows) : 0,
                count = round ? roll(&dice, rows - (int)first) : rows;
        assert_ok(source_read(source, first, count, cells, &error), error);
        assert_memory_equal(cells, values + first * width, (size_t)(count * width) * sizeof *cells);
    }
    assert_int_equal(source_read(source, rows, 1, cells, &error), MARQ_FAILED);
    source_close(source);
    free(cells);
}

static void reads_any_range_of_rows(void **state) {
    enum { ROWS = 100003, WIDTH = 3 };
    static double values[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        values[i] = i;
    write_file(ARRAY("inputs", .shape = {ROWS, WIDTH}, .chunk = {7001, 2}, .values = values), NONE);
    assert_random_ranges("f", values, ROWS, WIDTH);
    const Column columns[] = {{.name = "a"}, {.name = "b"}, {.name = "c", .is_target = true}};
    TableWriter *writer = NULL;
    Error error;
    assert_ok(table_open("t.h5", columns, WIDTH, &writer, &error), error);
    assert_ok(table_write(writer, values, 1, &error), error);
    assert_ok(table_close(writer, table_write(writer, values + WIDTH, ROWS - 1, &error), &error),
              error);
    assert_random_ranges("t.h5", values, ROWS, WIDTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_any_numeric_type),
                                       cmocka_unit_test(reads_other_shapes_and_paths),
                                       cmocka_unit_test(reads_matlab_transposed),
                                       cmocka_unit_test(takes_missing_codes),
                                       cmocka_unit_test(checks_names_and_categories),
                                       cmocka_unit_test(opens_a_locked_file),
                                       cmocka_unit_test(does_not_call_an_open_file_damaged),
                                       cmocka_unit_test(refuses_bad_files),
                                       cmocka_unit_test(leaves_error_printing_to_the_caller),
                                       cmocka_unit_test(reads_any_range_of_rows)};
    return RUN_IN_SCRATCH(tests);
}
