/* The formats other than delimited text and HDF5, case by case. */
#include "files.h"

#define READS(text, expected, ...)                                                                 \
    do {                                                                                           \
        write_bytes("f", text, sizeof(text) - 1);                                                  \
        assert_true(reads_as("f", (SourceOptions){.threads = 1, __VA_ARGS__}, expected));          \
    } while (0)

static void reads_fann(void **state) {
    READS("2 2 1\n0 0.5 \n1 \n1 2 \n0 \n", "_,_,>_/0,0.5,1/1,2,0");
    READS("\xEF\xBB\xBF"
          "2 2 1\r0 0,5\r1\r\r1 NaN\r0",
          "_,_,>_/0,0.5,1/1,?,0");
    READS("2 2 1\n0 0.5 1\n1 2 0\n", "_,_,>_/0,0.5,1/1,2,0");
    READS("2 1 1\n0 1\n1 2\n", "_,>_/0,1/1,2");
    READS("1 3 3\r\n0 1 0\r\n1 0 0", "_,_,_,>_,>_,>_/0,1,0,1,0,0");
    READS("2 3 3\n0 1 0\n1 0 0\n", "ERROR f is truncated*--delimiter*");
    READS("2 3 3\n0 1 0\n1 0 0\n", "_,_,_/2,3,3/0,1,0/1,0,0", .header = HEADER_NO);
    READS("2 2 1\n3 4 5\n6 7 8\n", "ERROR f: *FANN*--no-header or --header");
    READS("2 2 1\n3 4 5\n6 7 8\n", "_,_,>_/3,4,5/6,7,8", .header = HEADER_YES);
    READS("9 2 1\n3 4 5\n6 7 8\n", "ERROR f: *FANN*truncated*");
    READS("1 4 2\n3 4.5 5\n6 7 8\n", "ERROR f: *FANN*");
    READS("1 2 1\n3 4 5\n6 7 8\n", "_,_,_/1,2,1/3,4,5/6,7,8");
    READS("2 2 1\n0 0.5 1\n1 2 0\n", "_,_,_/2,2,1/0,0.5,1/1,2,0", .delimiter = ' ');
    READS("9999999999 2 1\n0 1\n1\n1 1\n", "ERROR f is truncated*9999999999 rows*holds 1 *");
    READS("1 2 1\n0 1\n1\n1 1\n0\n", "ERROR f, line 4: more than the 1 rows*");
    READS("2 2 1\n0 1\n1\n1\n0 1\n", "ERROR f, line 4: 1 number where*2");
    READS("2 2 1\n0 1\n1\n1 x\n0\n", "ERROR f, line 4: 'x' is not a number*");
    READS("2 2 1\n0 1\n1\n1 1\ninf\n", "ERROR f, line 5: 'inf' is infinite*");
    READS("5 2 1\n", "_,_,_/5,2,1");
    READS("3 2 1\n0 0.5 1\n1 2 0\n", "ERROR f is truncated*3 rows*holds 2*--delimiter*");
    READS("3 2 1\n0.5 1 2\n", "_,_,_/3,2,1/0.5,1,2", .header = HEADER_NO);
}

static void reads_libsvm(void **state) {
    static const char *const WANTED[] = {"feature_0", "feature_3", "other"};
    READS("+1 1:0.5 3:1 # a\n# b\n-1 qid:7 2:2e1\n0\n", "_,_,_,>_/0.5,0,1,1/0,20,0,-1/0,0,0,0");
    READS("0:0.5 1:1\n1:2\n", "_,_/0.5,1/0,2");
    READS("1 2:0.5\n2 1:nan\n", "_,_,_,_,>_/0,0,0.5,0,1/0,?,0,0,2", .wanted = WANTED,
          .wanted_count = 3);
    READS("1:12\n", "_,_,_,_/0,12,0,0", .wanted = WANTED, .wanted_count = 3);
    READS("1 12:30\n2 13:45\n3 09:05\n", "_,_:category/1,12:30/2,13:45/3,09:05");
    READS("1 12:30 13:45\n2 11:15 14:10\n", "ERROR f could be a table*--delimiter*LIBSVM*");
    READS("1 1:45.2\n2 1:50.7\n", "ERROR f could be a table*");
    READS("1 2:1\n0 1:3\n", "ERROR f could be a table*");
    READS("1 2:1 # libsvm\n0 1:3\n", "_,_,>_/0,1,1/3,0,0");
    READS("1 1:12 2:30\n0 1:13 2:45\n", "_,_,>_/12,30,1/13,45,0");
    READS("1 1:1 3:1\n0 2:1 3:1\n", "_,_,_,>_/1,0,1,1/0,1,1,0");
    READS("at,x\n2024-01-31 12:30,5\n2024-01-31 13:30,6\n", "at:identifier,x/0,5/0,6");
    READS("1 1:1\n1 2:1 2:3\n", "ERROR f, line 2: '2:3' repeats an index*");
    READS("1 1:1 2:1\n1 1:2 2:\n", "ERROR f, line 2: '2:' is not index:value*");
    READS("1 1:1 2:1\n1:1\n", "ERROR f, line 2: this row has no label*");
    READS("1,2 1:1 2:1\n", "ERROR f, line 1: '1,2' is several labels*");
    READS("1 1:1 4000000000:1\n", "ERROR f, line 1: the index 4000000000 is beyond the limit*");
}

static void reads_esom(void **state) {
    READS("# map\n%\t2\n% 3\n% 9\t1\t1\t\n% Key\tx 1\ty\t\n7\t0.5\tNaN\n3\t1\t2\n",
          "Key:identifier,x 1,y/7,0.5,?/3,1,2");
    READS("Colours\r\n% 1\r\n% 2\r\n% 9 1 1\r\n% Seq a b\r\n1\t0,5 2 \r\n",
          "Seq:identifier,a,b/1,0.5,2");
    READS("%2\n%1 red 255 0 0\n1 1\n2 3\n", "key:identifier,>class/1,1/2,3");
    READS("% 3\n% 2\n% 9 1\n% k x\n1 5\n2 6\n", "ERROR f has 2 rows*declares 3*");
    READS("% 1\n% 4\n% 9 1\n% k x\n1 5\n", "ERROR f, line 3: 2 types*4 columns*");
    READS("% 1\n% 2\n% 9 5\n% k x\n1 5\n", "ERROR f, line 3: a column's type*");
    READS("% 2\n% 2\n% 9 1\n% k x\n1 5\n2\n", "ERROR f, line 6: 1 cell*");
    READS("% 2\n% 3\n% 9 1 1\n% k\tx\ty\nrow 1\t\t2\nrow 2\t3\t4\n",
          "k:identifier,x,y/0,?,2/1,3,4");
    READS("% 2024\n% x y z\n1 2 3\n4 5 6\n", "x,y,z/1,2,3/4,5,6 NOTE*");
    READS("% 2\n1 0.5\n2 0.25\n", "_,_/1,0.5/2,0.25 NOTE*");
    READS("% 2\n1 5\n2 0.25\n", "_,_/1,5/2,0.25 NOTE*");
    READS("% 3\n7 5\n8 6\n7 2\n", "_,_/7,5/8,6/7,2 NOTE*");
    READS("% 2024\nx,y\n1,2\n", "x,y/1,2 NOTE*");
}

static void reads_idx(void **state) {
    READS("\0\0\x08\x01\0\0\0\x02\x07\xFF", ">label/7/255");
    READS("\0\0\x09\x03\0\0\0\x01\0\0\0\x01\0\0\0\x02\x07\xFF", "_,_/7,-1");
    READS("\0\0\x08\x01\0\0\0\x02\x07", "ERROR f is truncated*2 rows*");
    READS("\0\0\x08\x01\0\0\0\x01\x07\x07", "ERROR f holds more than*");
    READS("\0\0\x0E\x02\xFF\xFF\xFF\xFF\0\x01\0\0", "ERROR f is truncated*4294967295 rows*");
    READS("\0\0\x08\x02\0\0\0\x01\x7F\0\0\0", "ERROR f declares*the limit*");
    READS("\0\0\x08\x02\0\0\0\x01\0", "ERROR f is truncated within*");
    READS("\0\0\x08\x01\0\0\0\0", "ERROR f has no rows");
}

static void refuses_a_damaged_npy_header(void **state) {
    READS("\x93NUMPY\x01", "ERROR f is truncated within*");
    READS("\x93NUMPY\x02\0\xFF\xFF\xFF\xFF{", "ERROR f is truncated within*");
    READS("\x93NUMPY\x01\0\x02\0{}", "ERROR f: its .npy header is damaged");
    READS("\x93NUMPY\x04\0\0\0\0\0", "ERROR *version 4*");
}

/* The file is sparse, and its cells are bytes, so that their numbers are as large as their offsets.
 */
static void reads_npy_rows_beyond_32_bits(void **state) {
    static const char HEADER[] =
        "\x93NUMPY\x01\0\x3F\0{'descr':'|u1','fortran_order':False,'shape':(4294967297,2)}  \n";
    static const int64_t ROWS[] = {1LL << 30, 1LL << 31, 1LL << 32};
    FILE *file = fopen("f", "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(HEADER, sizeof HEADER - 1, 1, file), 1);
    for (int i = 0; i < COUNT(ROWS); i++) {
        assert_int_equal(fseeko(file, (off_t)sizeof HEADER - 1 + 2 * ROWS[i], SEEK_SET), 0);
        assert_int_equal(fwrite((uint8_t[]){i + 1, 9}, 2, 1, file), 1);
    }
    assert_int_equal(fclose(file), 0);
    Source *source = NULL;
    Error error;
    assert_ok(source_open("f", &(SourceOptions){.threads = 1}, &source, &error), error);
    assert_int_equal(source->rows, (1LL << 32) + 1);
    for (int i = 0; i < COUNT(ROWS); i++) {
        double cells[4];
        assert_ok(source_read(source, ROWS[i] - 1, 2, cells, &error), error);
        assert_memory_equal(cells, ((double[]){0, 0, i + 1, 9}), sizeof cells);
    }
    source_close(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_fann),
                                       cmocka_unit_test(reads_libsvm),
                                       cmocka_unit_test(reads_esom),
                                       cmocka_unit_test(reads_idx),
                                       cmocka_unit_test(refuses_a_damaged_npy_header),
                                       cmocka_unit_test(reads_npy_rows_beyond_32_bits)};
    return RUN_IN_SCRATCH(tests);
}
