/* Delimited text as people save it, case by case. */
#include <zlib.h>

#include "files.h"

typedef struct {
    const char *text, *expected;
    SourceOptions options;
} Case;

static void check(const Case *cases, int count) {
    int wrong = 0;
    for (int i = 0; i < count; i++) {
        write_text("f", cases[i].text);
        if (!reads_as("f", cases[i].options, cases[i].expected)) {
            print_error("     for %s\n\n", cases[i].text);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}

#define CHECK(...) check((Case[]){__VA_ARGS__}, COUNT(((Case[]){__VA_ARGS__})))
#define CASE(content, result, ...)                                                                 \
    { .text = content, .expected = result, __VA_ARGS__ }
#define CLEAN "x,y/1.5,2/-3,4"

static void reads_every_delimiter_and_line_end(void **state) {
    CHECK(CASE("x,y\n1.5,2\n-3,4\n", CLEAN), CASE("x;y\r\n1.5;2\r\n-3;4\r\n", CLEAN),
          CASE("x\ty\r1.5\t2\r-3\t4", CLEAN), CASE("x|y\n1.5|2\r\n-3|4\n\n\n", CLEAN),
          CASE("   x    y\n 1.5\t 2 \n  -3    4\n", CLEAN),
          CASE("x\ty\n1.5\t\t2\n-3\t\t\t4\n", CLEAN),
          CASE("\xEF\xBB\xBFx , y\n 1.5 , 2\n-3 , 4\n", CLEAN),
          CASE("\"x\",\"y\"\n\"1.5\", \"2\"\n\"-3\",\"4\"\n", CLEAN),
          CASE("x,y,\n1.5,2,\n-3,4,\n,,\n", CLEAN), CASE("x,y\n1.5,2,\n-3,4,\n", CLEAN),
          CASE("x y\n0.15D+01 2.\n-3d0 +.4E1\n", CLEAN),
          CASE("x:y\n1.5:2\n-3:4\n", CLEAN, .options.delimiter = ':'),
          CASE("1\t\t2\n\t3\t4\n", "_,_,_/1,?,2/?,3,4"),
          CASE("room 1\t5\nroom 2\t6\n", "_:category,_/room 1,5/room 2,6"),
          CASE("a;b,1,2\nc;d,3,4\n", "_:category,_,_/a;b,1,2/c;d,3,4"),
          CASE("a;b,c\nd;e,f\n", "ERROR *--delimiter*"));
}

static void reads_decimal_commas_or_asks(void **state) {
    CHECK(CASE("1,5;r;y\n2,5;r;n\n3,5;g;y\n", "_,_:category,_:category/1.5,r,y/2.5,r,n/3.5,g,y"),
          CASE("1,a;b,2\n3,a;b,4\n", "_,_:category,_/1,a;b,2/3,a;b,4"));
    CHECK(CASE("x;y\n1,5;2\n-3;4\n", CLEAN), CASE("x\ty\n1,5\t2\n-3\t4\n", CLEAN),
          CASE("x y\n1,5 2\n-3 4\n", CLEAN), CASE("x,y\n\"1,5\",2\n-3,4\n", CLEAN),
          CASE("1,5;2,5\n3,5;4,5\n", "_,_/1.5,2.5/3.5,4.5"),
          CASE("1,5;red\n2,5;red\n", "_,_:category/1.5,red/2.5,red"),
          CASE("1,5 2,5\n3,5 4,5\n", "_,_/1.5,2.5/3.5,4.5"),
          CASE("x;y\n1,234;2\n3;4\n", "ERROR f, line 2: '1,234'*--decimal*"),
          CASE("x;y\n1.234;2\n3;4\n", "ERROR f, line 2: '1.234'*--decimal*"),
          CASE("x;y\n1,234;2\n3;4\n", "x,y/1.234,2/3,4", .options.decimal = ','),
          CASE("x;y\n1.234,5;2,5\n3;4\n", "x:mixed,y/*line 2, column 1 (x): '1.234,5'*"),
          CASE("x,y\n\"1,234.5\",2.5\n\"2,000.5\",4\n", "x:mixed,y/*thousands*"),
          CASE("x\n1,5\n2,5\n", "ERROR *--decimal*--delimiter*"),
          CASE("x\n1,5\n2,5\n", "x/1.5/2.5", .options.decimal = ','),
          CASE("1,5\n2,5\n", "_/1.5/2.5", .options.decimal = ','));
}

static void reads_quotes(void **state) {
    CHECK(CASE("x,k\n1,\"a,\"\"b\"\"\"\n2,\"c\r\n\r\nd\"\n", "x,k:category/1,a,\"b\"/2,c\n\nd"),
          CASE("x,k\n1,5\" pipe\n2,6\" pipe\n", "x,k:category/1,5\" pipe/2,6\" pipe"),
          CASE("\"a b\" c\n1 2\n", "a b,c/1,2"),
          CASE("k,x\n\"a\nb\",1\nc,2\nc,oops\n", "*line 5, column 2 (x): 'oops'*"),
          CASE("x,k\n1,a\n2,\"b\n3,c\n", "ERROR f, line 3: a quote is opened and not closed"),
          CASE("x,k\n1,\"a\n2,\"b\n3,c\n", "ERROR f, line 2: a quote*"));
}

static void tells_a_header_from_a_row(void **state) {
    CHECK(CASE("1.5,2,g\n3,4,h\n5,6,h\n", "_,_,_:category/1.5,2,g/3,4,h/5,6,h"),
          CASE("842,M,1.5\n843,B,2.5\n", "_,_:category,_/842,M,1.5/843,B,2.5"),
          CASE("1,2,3\n", "_,_,_/1,2,3"), CASE("0,1,2", "_,_,_/0,1,2"),
          CASE("1.5,red\n", "_,_:category/1.5,red"), CASE("7", "_/7"),
          CASE("x,y\n1,2\n", "x,y/1,2"), CASE("1\n2\n", "_/1/2"),
          CASE("air speed\n1\n2\n", "air speed/1/2"), CASE("air speed\n1\n", "air speed/1"),
          CASE("?,2,3\n4,5,6\n", "_,_,_/?,2,3/4,5,6"),
          CASE("1,,\n4,5,6\n7,8,9\n", "_,_,_/1,?,?/4,5,6/7,8,9"),
          CASE("0,1\n1,0\n1,1\n", "_,_/0,1/1,0/1,1"),
          CASE("size,k\nbig,a\nbig,b\n", "size:category,k:category/big,a/big,b"),
          CASE("big,a\nbig,b\n", "_:category,_:category/big,a/big,b"),
          CASE("0,1,2\n.5,1.5,2.5\n3.5,4.5,5.5\n", "0,1,2/0.5,1.5,2.5/3.5,4.5,5.5 NOTE *--no-h*"),
          CASE("0,1,y\n.5,1.5,2\n3.5,4.5,5\n", "0,1,y/0.5,1.5,2/3.5,4.5,5"),
          CASE("0,1,2\n5,1,2\n3,4,5\n", "ERROR f, line 1: *--header or --no-header"),
          CASE("0,1,2\n5,1,2\n", "0,1,2/5,1,2", .options.header = HEADER_YES),
          CASE("0,1,2\n5,1,2\n", "_,_,_/0,1,2/5,1,2", .options.header = HEADER_NO),
          CASE("oops,2,7\n4,5,6\n7,8,9\n", "ERROR f, line 1: *--header or --no-header"),
          CASE("k,400,410,420\na,.1,.2,.3\nb,.1,.2,.3\n", "ERROR *--header or --no-header"),
          CASE("x,x,,x_2\n1,2,3,4\n", "x,x_2,column_3,x_2_4/1,2,3,4 NOTE *repeat*"));
}

static void leaves_out_row_names(void **state) {
    CHECK(
        CASE(",x,y\n0,1.5,2\n1,3,4\n", "column_1:identifier,x,y/0,1.5,2/0,3,4"),
        CASE(",0,1\n0,1.5,2.5\n1,3.5,4.5\n", "column_1:identifier,0,1/0,1.5,2.5/0,3.5,4.5 NOTE *"),
        CASE("\"x\" \"y\"\n\"1\" 1.5 2\n\"2\" 3 4\n", "column_1:identifier,x,y/0,1.5,2/0,3,4"),
        CASE("x,y\nann,1.5,2\nbob,3,4\n", "column_1:identifier,x,y/0,1.5,2/0,3,4"),
        CASE("x,y\n0.5,1.5,2\n0.7,3,4\n", "ERROR f, line 1: 2 cells where the table has 3*"),
        CASE(",y\n0,1.5\n1,3\n", "column_1:identifier,y/0,1.5/0,3"),
        CASE("Results\n1 2\n2 4\n3 5\n", "_,_/1,2/2,4/3,5 NOTE *"));
}

static void reports_what_it_skips(void **state) {
    CHECK(CASE("Plant data\n\nx,y\n1.5,2\n-3,4\n",
               CLEAN " NOTE f: skipped 1 line above the table, at line 1"),
          CASE("Plant data,\n,\nx,y\n1.5,2\n-3,4\n", CLEAN " NOTE *"),
          CASE("sep=;\nx;y\n1.5;2\n-3;4\n", CLEAN " NOTE *"),
          CASE("By,Ann\nOn,Monday\n\nx,y\n1.5,2\n-3,4\n", CLEAN " NOTE *2 lines above*"),
          CASE("Run,7\nBy,Ann\nx,y,z\n1,2,3\n4,5,6\n", "x,y,z/1,2,3/4,5,6 NOTE *2 lines above*"),
          CASE("Plant data\n\nx y\n1.5 2\n-3 4\n", CLEAN " NOTE *"),
          CASE("Data of the plant\n\n1.5 2\n-3 4\n", "_,_/1.5,2/-3,4 NOTE *"),
          CASE("# it's \"new\n% so\nx,y\n1.5,2\n-3,4\n", CLEAN " NOTE *2 lines above*"),
          CASE("# x y\n1.5 2\n-3 4\n", CLEAN), CASE("#x y\n1.5 2\n-3 4\n", CLEAN),
          CASE("# x,y\n1.5,2\n-3,4\n", CLEAN),
          CASE("x,y\n1.5,2\n# later\n-3,4\n", CLEAN " NOTE f: skipped 1 comment at line 3"),
          CASE("x,y\n1.5,2\n \n,\n-3,4\n", CLEAN " NOTE f: skipped 2 empty rows, from line 3"),
          CASE("1,2,\n3,4,\n", "_,_/1,2/3,4 NOTE *empty cells at the end*"),
          CASE("k,y\n#f00,2\n#N/A,4\n", "k:category,y/#f00,2/?,4"),
          CASE("x\n1\n\"\"\n2\n", "x/1/?/2"),
          CASE("x,y\nm,s\n1,2\n3,4\n", "ERROR f: lines 1 and 2 both look like a header*"));
}

static void sorts_columns_into_kinds(void **state) {
    static const char *const CODES[] = {"-999", "lost"};
    CHECK(CASE("x,y\n,1\nNA,2\nNaN,3\n?,4\n#N/A,5\n6,6\n", "x,y/?,1/?,2/?,3/?,4/?,5/6,6"),
          CASE("x,y\n-999.0,1\nlost,2\n3,3\n", "x,y/?,1/?,2/3,3",
               .options = {.missing = CODES, .missing_count = 2}),
          CASE("x,y\n1,1\nlost,2\n3,3\n",
               "x:mixed,y/0,1/0,2/0,3 PROBLEM f, line 3, column 1 (x): 'lost' is not a number*"),
          CASE("x,y\n1.5,1\nlow,2\nlow,3\nlow,4\nlow,4\n2.5,5\n3.5,6\n", "x:mixed,y/*"),
          CASE("x,y\n1,1\n-inf,2\n3,3\n", "x:mixed,y/*line 3*is infinite"),
          CASE("x,y\n1,1\n1e999,2\n3,3\n", "x:mixed,y/*line 3*is infinite"),
          CASE("x,y\n12%,1\n15%,2\n", "x:mixed,y/*'12%'*"),

          CASE("age,y\n10-19,1\n20-29,2\n65+,2\n", "age:category,y/10-19,1/20-29,2/65+,2"),
          CASE("k,y\nOslo,1\nOSLO,2\n", "*/Oslo,1/OSLO,2 NOTE *'OSLO' and 'Oslo' are different*"),
          CASE("x,e,y\n1,,2\n3,NA,4\n", "x,e:empty,y/1,?,2/3,?,4"),
          CASE("a,b,c,y\n2024-01-31,31.01.2024,31 Jan 2024,1\n",
               "a:identifier,b:identifier,c:identifier,y/0,0,0,1"),
          CASE("id,y\na,1\nb,1\nc,1\nd,1\ne,1\nf,1\n", "id:identifier,y/*"),
          CASE("x,y\n1,10\n2,2.0\n3,2\n4,\n5,007\n", "x,y:category/1,10/2,2/3,2/4,?/5,007",
               .options.is_category = last_is_category));
}

static void refuses_bad_files(void **state) {
    CHECK(CASE("", "ERROR f is empty"), CASE("\n \n", "ERROR f has no rows"),
          CASE("\xEF\xBB\xBF", "ERROR f has no rows"), CASE("# nothing\n", "ERROR f has no rows"),
          CASE("x,y\n", "ERROR f has a header but no rows*"),
          CASE("x,y\n1,2\n3\n4,5\n", "ERROR f, line 3: 1 cell where the table has 2 columns*"),
          CASE("x,y\n1,2\n3,4,5\n6,7\n", "ERROR f, line 3: 3 cells*"),
          CASE("1,2\n3,4,5\n6,7,8\n", "ERROR f, line 1: 2 cells*"),
          CASE("k,y\na,1\nb,2\nTotal,3\n", "ERROR f, line 4: *totals*"),
          CASE("k,y\na,1\nb,2\nTotal,4\n", "k:category,y/a,1/b,2/Total,4"),
          CASE("x,y,z\n1,2\n3,4\n", "ERROR f, line 1: 3 cells*"),
          CASE("x,y\n1,2\n", "ERROR --encoding*", .options.encoding = "no-such"));
    assert_true(reads_as(".", (SourceOptions){0}, "ERROR cannot read .: Is a directory"));
    assert_true(reads_as("absent", (SourceOptions){0}, "ERROR cannot open absent: No such*"));
}

static void refuses_other_formats(void **state) {
    CHECK(CASE("PK\x03\x04", "ERROR *Excel*"), CASE("{\"x\":1,\"y\":2}\n", "ERROR *JSON*"));
}

static void converts_only_the_encoding_it_is_told(void **state) {
    CHECK(CASE("x,k\r1,a\r2,\xE9\r", "ERROR f, line 3: this is not UTF-8*--encoding*"),
          CASE("x,k\n1,\xC3", "ERROR f, line 2: this is not UTF-8*"),
          CASE("x,k\n1,\xE9\n", "x,k:category/1,é", .options.encoding = "windows-1252"));
    write_bytes("f", "\xFF\xFEx\0\r\0\n\0007\0", 10);
    assert_true(reads_as("f", (SourceOptions){0}, "ERROR *--encoding*"));
    assert_true(reads_as("f", (SourceOptions){.encoding = "utf-16"}, "x/7"));
}

static void reads_gzip_and_standard_input(void **state) {
    gzFile file = gzopen("f.gz", "wb");
    assert_true(gzputs(file, "x,y\n1.5,2\n-3,4\n") > 0);
    assert_int_equal(gzclose(file), Z_OK);
    assert_true(reads_as("f.gz", (SourceOptions){0}, CLEAN));
    assert_non_null(freopen("f.gz", "rb", stdin));
    assert_true(reads_as("-", (SourceOptions){0}, CLEAN));
    size_t size = 0;
    free(read_bytes("f.gz", &size));
    file = gzopen("f.gz", "ab");
    assert_true(gzputs(file, "5,6\n") > 0 && gzclose(file) == Z_OK);
    assert_int_equal(truncate("f.gz", 512), 0);
    assert_true(reads_as("f.gz", (SourceOptions){0}, CLEAN "/5,6"));
    FILE *more = fopen("f.gz", "ab");
    assert_true(fputs("7,8\n", more) >= 0 && fclose(more) == 0);
    assert_true(reads_as("f.gz", (SourceOptions){0}, "ERROR f.gz: *added after the end*"));
    assert_int_equal(truncate("f.gz", (off_t)size - 6), 0);
    assert_true(reads_as("f.gz", (SourceOptions){0}, "ERROR f.gz: the gzip data is truncated"));
}

static void reads_fortran_exponents_without_a_letter(void **state) {
    CHECK(CASE("0.1234-100 -.5000+101\n1.2345+300 2\n", "_,_/1.234e-101,-5e+100/1.2345e+300,2"),
          CASE("x\n0.12E-05\n0.34-120\n", "x/1.2e-06/3.4e-121"),
          CASE("x\n1\n2\n0.34-120\n", "x:mixed/*'0.34-120'*"),
          CASE("x\n1\n2\n0.1234-10\n", "x:mixed/*"),
          CASE("x,y\n0.0001-100,1\n0.5-100,2\n", "x:category,y/0.0001-100,1/0.5-100,2"));
}

static bool runs_backwards(const char *const *dates, int first, int step) {
    char text[256];
    (void)snprintf(text, sizeof text, "at;x\n%s;1\n%s;2\n%s;3\n", dates[first], dates[first + step],
                   dates[first + 2 * step]);
    write_text("f", text);
    Source *source = NULL;
    Error error;
    assert_ok(source_open("f", &(SourceOptions){0}, &source, &error), error);
    bool backwards = source->order == ORDER_BACKWARDS;
    source_close(source);
    return backwards;
}

static void sees_which_way_dates_run(void **state) {
    static const char *const RISING[][3] = {
        {"2023-12-31", "2024-1-5", "2024-01-05T00:00:00.5"},
        {"30.01.2024", "31.01.2024", "01.02.2024"},
        {"12/31/99", "1/1/00", "1/2/00"},
        {"01/02/2024", "01/03/2024", "01/04/2024"},
        {"30-Nov-23", "01-Dec-23", "01-Jan-24"},
        {"March 31, 2024", "April 1, 2024", "May 1, 2024"},
        {"1/2/2024 12:30 AM", "1/2/2024 9:15 AM", "1/2/2024 1:00 PM"},
        {"9:59:59", "10:00:00", "10:00:01"}};
    for (int i = 0; i < COUNT(RISING); i++)
        if (runs_backwards(RISING[i], 0, 1) || !runs_backwards(RISING[i], 2, -1))
            fail_msg("%s", RISING[i][0]);
}

static void write_repeated(const char *piece, int count) {
    FILE *file = fopen("f", "w");
    for (int i = 0; i < count; i++)
        (void)fputs(piece, file);
    assert_int_equal(fclose(file), 0);
}

static void states_its_limits(void **state) {
    write_repeated("1,", 1000001);
    assert_true(reads_as("f", (SourceOptions){0}, "ERROR *1000001 columns; the limit is 1000000"));
    char piece[1025] = {0};
    write_repeated(memset(piece, 'x', 1024), 70 * 1024);
    assert_true(reads_as("f", (SourceOptions){0}, "ERROR f, line 1: *limit of 64 MiB"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_every_delimiter_and_line_end),
                                       cmocka_unit_test(reads_decimal_commas_or_asks),
                                       cmocka_unit_test(reads_quotes),
                                       cmocka_unit_test(tells_a_header_from_a_row),
                                       cmocka_unit_test(leaves_out_row_names),
                                       cmocka_unit_test(reports_what_it_skips),
                                       cmocka_unit_test(sorts_columns_into_kinds),
                                       cmocka_unit_test(refuses_bad_files),
                                       cmocka_unit_test(refuses_other_formats),
                                       cmocka_unit_test(converts_only_the_encoding_it_is_told),
                                       cmocka_unit_test(reads_gzip_and_standard_input),
                                       cmocka_unit_test(reads_fortran_exponents_without_a_letter),
                                       cmocka_unit_test(sees_which_way_dates_run),
                                       cmocka_unit_test(states_its_limits)};
    return RUN_IN_SCRATCH(tests);
}
