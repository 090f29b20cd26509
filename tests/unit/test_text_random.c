/* Random tables in random dialects, and random damage to them. */
#include "files.h"
#include "pending.h"

enum { MOST_COLUMNS = 7, LONG_ROWS = 26000 };

/* In bytewise order. */
static const char *const WORDS[] = {"a", "b \"c\"", "d,e;f", "g\nh", "ü"};

typedef struct {
    int rows, columns;
    bool text[MOST_COLUMNS];
    double *cells;
    int64_t *lines;
    char delimiter, decimal;
    const char *line_end;
    bool named, titled, marked, padded, quoted, gaps;
} Table;

/* The first column has numbers with decimals, so that no table is ambiguous. */
static void draw_cells(Table *table, Dice *dice) {
    table->cells = calloc((size_t)table->rows * MOST_COLUMNS, sizeof(double));
    table->lines = calloc((size_t)table->rows, sizeof(int64_t));
    for (int j = 0; j < table->columns; j++) {
        table->text[j] = j > 0 && roll(dice, 3) == 0;
        for (int i = 0; i < table->rows; i++) {
            double *cell = &table->cells[i * table->columns + j];
            *cell = j == 0 ? roll(dice, 1000) + 0.25
                           : ldexp((double)(int64_t)roll_bits(dice), roll(dice, 100) - 110);
            *cell = table->text[j] ? roll(dice, COUNT(WORDS)) : *cell;
            *cell = i > 0 && j > 0 && roll(dice, 10) == 0 ? NAN : *cell;
        }
    }
}

static Table draw_table(Dice *dice, int rows) {
    Table table = {.rows = rows, .columns = 1 + roll(dice, MOST_COLUMNS)};
    table.delimiter = ",;\t| "[roll(dice, 5)];
    table.decimal = table.delimiter != ',' && table.columns > 1 && roll(dice, 2) ? ',' : '.';
    table.line_end = (const char *[]){"\n", "\r\n", "\r"}[roll(dice, 3)];
    bool *choices[] = {&table.named,  &table.titled, &table.marked,
                       &table.padded, &table.quoted, &table.gaps};
    for (int i = 0; i < COUNT(choices); i++)
        *choices[i] = roll(dice, 2);
    draw_cells(&table, dice);
    return table;
}

/* Returns the line ends that it wrote. */
static int put_cell(FILE *file, const Table *table, int column, const char *text) {
    bool last = column + 1 == table->columns;
    bool quoted = table->quoted || strpbrk(text, "\"\n;") || (!*text && table->delimiter == ' ');
    (void)fprintf(file, "%s%s", table->padded ? "  " : "", quoted ? "\"" : "");
    for (const char *c = text; *c; c++)
        (void)fputs(*c == '"' ? "\"\"" : *c == '\n' ? table->line_end : (char[]){*c, 0}, file);
    (void)fprintf(file, "%s%s%s", quoted ? "\"" : "", table->padded ? " " : "",
                  last ? table->line_end : (char[]){table->delimiter, 0});
    return last + (strchr(text, '\n') != NULL);
}

static int put_row(FILE *file, const Table *table, int row) {
    int lines = 0;
    for (int j = 0; j < table->columns; j++) {
        double cell = table->cells[row * table->columns + j];
        char number[32];
        (void)snprintf(number, sizeof number, "%.17g", cell);
        if (strchr(number, '.'))
            *strchr(number, '.') = table->decimal;
        lines += put_cell(file, table, j,
                          isnan(cell)      ? (row % 2 ? "NA" : "")
                          : table->text[j] ? WORDS[(int)cell]
                                           : number);
    }
    return lines;
}

static void write_table(const Table *table) {
    FILE *file = fopen("f", "wb");
    int64_t line = 1 + 2 * table->titled;
    (void)fputs(table->marked ? "\xEF\xBB\xBF" : "", file);
    if (table->titled)
        (void)fprintf(file, "# Plant 7, May%s%s", table->line_end, table->line_end);
    for (int j = 0; table->named && j < table->columns; j++)
        line += put_cell(file, table, j, (char[]){(char)('p' + j), 0});
    for (int i = 0; i < table->rows; i++) {
        table->lines[i] = line;
        line += put_row(file, table, i);
        if (table->gaps && i % 7 == 3)
            line += fputs(table->line_end, file) >= 0;
    }
    assert_int_equal(fclose(file), 0);
}

static bool same_cell(const Table *table, const Column *column, int j, double expected,
                      double cell) {
    if (isnan(expected) || isnan(cell))
        return isnan(expected) && isnan(cell);
    if (!table->text[j])
        return column->kind == COLUMN_NUMBER && cell == expected;
    return column->kind == COLUMN_CATEGORY &&
           strcmp(column->categories[(int)cell], WORDS[(int)expected]) == 0;
}

static bool same_rows(const Table *table, Source *source) {
    bool same = source->rows == table->rows && source->column_count == table->columns &&
                source->named == table->named;
    for (int i = 0; same && i < table->rows; i++) {
        double cells[MOST_COLUMNS];
        char place[32], expected[32];
        Error error;
        assert_ok(source_read(source, i, 1, cells, &error), error);
        for (int j = 0; j < table->columns; j++)
            same &= same_cell(table, &source->columns[j], j, table->cells[i * table->columns + j],
                              cells[j]);
        source_locate(source, i, place, sizeof place);
        (void)snprintf(expected, sizeof expected, "f, line %ld", (long)table->lines[i]);
        same &= strcmp(place, expected) == 0;
    }
    return same;
}

static void round_trip(uint64_t seed, int rows) {
    Dice dice = {.seed = seed};
    Table table = draw_table(&dice, rows);
    write_table(&table);
    Source *source = NULL;
    Error error = {{0}};
    if (source_open("f", &(SourceOptions){.threads = 2}, &source, &error) ||
        !same_rows(&table, source)) {
        size_t size = 0;
        fail_msg("seed %d: %.500s\n%.500s", (int)seed, summarise("f", (SourceOptions){0}),
                 read_bytes("f", &size));
    }
    source_close(source);
    free(table.cells);
    free(table.lines);
}

static void reads_back_small_tables(void **state) {
    for (int round = 0; round < rounds(600); round++)
        round_trip((uint64_t)round, 1 + round % 23);
}

/* Over 4 MiB, so that rows, quotes, line ends and characters straddle blocks. */
static void reads_back_large_tables(void **state) {
    for (uint64_t seed = 0; seed < 2; seed++)
        round_trip(seed, 120000);
}

/* Rows of "number,kind,late,day", in which one row can be replaced. The third column is empty in
 * the first half. */
static void write_long_table(int odd_row, const char *odd, const char *late) {
    FILE *file = fopen("f", "wb");
    (void)fputs("number,kind,late,day\r\n", file);
    for (int i = 0; i < LONG_ROWS; i++)
        if (i == odd_row)
            (void)fprintf(file, "%s\r\n", odd);
        else
            (void)fprintf(file, "%d.25,%-200c,%s,1/1/%d\r\n", i, 'c' - 3 * i / LONG_ROWS,
                          2 * i > LONG_ROWS ? late : "", 9999 - i / 4);
    assert_int_equal(fclose(file), 0);
}

static bool keeps_first(void *user, const char *name, int position) {
    return position == 0;
}

static void reads_alike_in_parts(void **state) {
    char *quoted = calloc(1, 3 << 20);
    memset(stpcpy(quoted, "1,a,,\""), '\n', 2 << 20);
    quoted[strlen(quoted)] = '"';
    const char *odd[] = {"1,b,2,", ",,,",     "# a",      "1,new,,", "x,a,,",
                         "1,a",    "1,\"a,,", "1,\xFF,,", quoted};
    for (int i = 0; i < COUNT(odd); i++) {
        write_long_table(LONG_ROWS * 3 / 5, odd[i], i ? "7" : "word");
        SourceOptions options = {.keeps_text = i % 2 ? keeps_first : NULL, .threads = 3};
        assert_true(reads_alike_when_pending("f", options, 2 + i % 3));
    }
    free(quoted);
}

static void names_late_lines_and_notices_a_change(void **state) {
    write_long_table(LONG_ROWS - 2, "1,a", "");
    assert_true(reads_as("f", (SourceOptions){.threads = 3}, "ERROR f, line 26000: 2 cells*"));
    write_long_table(LONG_ROWS - 2, "1,\xFF,,", "");
    assert_true(reads_as("f", (SourceOptions){.threads = 3}, "ERROR f, line 26000: *UTF-8*"));
    write_long_table(0, "1,a,,", "word");
    Source *source = NULL;
    Error error;
    double cells[4];
    assert_ok(source_open("f", &(SourceOptions){0}, &source, &error), error);
    assert_int_equal(source->order, ORDER_BACKWARDS);
    assert_ok(source_read(source, LONG_ROWS - 1, 1, cells, &error), error);
    assert_true(cells[0] == LONG_ROWS - 0.75 && source->columns[2].kind == COLUMN_CATEGORY);
    write_long_table(0, "1,z,,", "word");
    assert_int_equal(source_read(source, 0, 1, cells, &error), MARQ_BAD_INPUT);
    assert_contains(error.message, "changed");
    source_close(source);
}

static size_t mutate(char *bytes, size_t size, Dice *dice) {
    static const char SPECIAL[] = "\",;\t| \r\n#%.-e019a:\0\xC3\xFF";
    size_t at = (size_t)roll(dice, (int)size), length = (size_t)roll(dice, (int)(size - at));
    int how = roll(dice, 8);
    if (how < 6)
        bytes[at] = SPECIAL[roll(dice, (int)sizeof SPECIAL - 1)];
    else
        memmove(bytes + at, bytes + at + length, size - at - length);
    return how == 7 ? size - length : size;
}

static void survives_damage(void **state) {
    for (int round = 0; round < rounds(800); round++) {
        Dice dice = {.seed = (uint64_t)round};
        Table table = draw_table(&dice, 1 + roll(&dice, 6));
        write_table(&table);
        size_t size = 0;
        char *bytes = read_bytes("f", &size);
        for (int edits = 1 + roll(&dice, 12); edits > 0; edits--)
            size = mutate(bytes, size, &dice);
        write_bytes("f", bytes, size);
        SourceOptions options = {.header =
                                     roll(&dice, 2) ? HEADER_GUESS : (HeaderRule)roll(&dice, 3)};
        options.delimiter = (char)(roll(&dice, 2) ? table.delimiter : 0);
        options.is_category = roll(&dice, 2) ? last_is_category : NULL;
        char *text = summarise("f", options);
        assert_true(*text && !matches(text, "FAILED *"));
        free(text);
        free(bytes);
        free(table.cells);
        free(table.lines);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_back_small_tables), cmocka_unit_test(reads_back_large_tables),
        cmocka_unit_test(reads_alike_in_parts),
        cmocka_unit_test(names_late_lines_and_notices_a_change), cmocka_unit_test(survives_damage)};
    return RUN_IN_SCRATCH(tests);
}
