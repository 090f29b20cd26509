/* Finds the titles, the header and the first row. The evidence for a header is words above columns
 * of numbers, so a file without one may have columns of text. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/arena.h"
#include "io/reader.h"
#include "io/text_guess.h"

/* What a column holds in the later half of the sample, which is clear of titles. */
typedef struct {
    int numbers, words, fractions;
} Tally;

typedef struct {
    const Sample *sample;
    const Dialect *dialect;
    int width;
    Tally *tallies;
    int used, numeric; /* columns with any value, and with mostly numbers */
    Error *error;
} Table;

/* A record held against the columns. */
typedef struct {
    int64_t cells, filled, last_filled; /* the last counts from 1 */
    int numbers, words;                 /* in numeric columns */
    int misplaced;                      /* numbers in columns of text */
    int fractional;                     /* whole numbers in columns that mostly have fractions */
    bool counting;                      /* its numbers go 0, 1, 2 as pandas names columns */
    bool rising;                        /* or rise, as years and wavelengths do */
} Profile;

static bool is_numeric(Tally tally) {
    return tally.numbers > 0 && tally.numbers >= tally.words;
}

static void tally_columns(Table *table) {
    const Sample *sample = table->sample;
    for (int i = sample->count / 2; i < sample->count; i++) {
        Cells cells = cells_of(&sample->records[i], table->dialect->delimiter);
        Cell cell;
        double value = 0;
        for (int j = 0; j < table->width && next_cell(&cells, &cell); j++) {
            CellKind kind = cell_value(cell, table->dialect, &value);
            table->tallies[j].numbers += kind == CELL_NUMBER;
            table->tallies[j].words += kind == CELL_WORD;
            table->tallies[j].fractions +=
                kind == CELL_NUMBER && strspn(cell.text, "+-0123456789") < cell.length;
        }
    }
    for (int j = 0; j < table->width; j++) {
        table->used += table->tallies[j].numbers + table->tallies[j].words > 0;
        table->numeric += is_numeric(table->tallies[j]);
    }
}

static void add_number(Profile *profile, Cell cell, double value, double last, Tally tally) {
    bool whole = leading_digits(cell.text) >= cell.length;
    profile->counting &= whole && value == profile->numbers + profile->misplaced;
    profile->rising &= value > last;
    profile->fractional += whole && 2 * tally.fractions > tally.numbers;
    profile->numbers += is_numeric(tally);
    profile->misplaced += !is_numeric(tally);
}

/* A record that is one cell short is held against the columns from the second on. */
static Profile profile_of(const Table *table, const Record *record) {
    Profile profile = {
        .cells = count_cells(record, table->dialect->delimiter), .counting = true, .rising = true};
    int64_t shift = profile.cells == table->width - 1;
    Cells cells = cells_of(record, table->dialect->delimiter);
    Cell cell;
    double value = 0, last = -INFINITY;
    for (int64_t j = 0; next_cell(&cells, &cell); j++) {
        Tally tally = j + shift < table->width ? table->tallies[j + shift] : (Tally){0};
        CellKind kind = cell_value(cell, table->dialect, &value);
        profile.filled += cell.length > 0;
        profile.last_filled = cell.length ? j + 1 : profile.last_filled;
        profile.words += kind == CELL_WORD && is_numeric(tally);
        if (kind == CELL_NUMBER) {
            add_number(&profile, cell, value, last, tally);
            last = value;
        }
    }
    return profile;
}

static bool fits(const Table *table, Profile profile) {
    return profile.cells >= table->width && profile.last_filled <= table->width;
}

/* Spreadsheets pad a title to the table's width with empty cells. */
static bool is_full(const Table *table, Profile profile) {
    bool all_but_index = profile.last_filled == table->width && profile.filled == table->width - 1;
    return fits(table, profile) && (2 * profile.filled > table->used || all_but_index);
}

/* The width without the cells that are empty at the end of every record. */
static int64_t filled_width(const Sample *sample, char delimiter) {
    int64_t width = 1;
    for (int i = 0; i < sample->count && width < sample->width; i++) {
        Cells cells = cells_of(&sample->records[i], delimiter);
        Cell cell;
        for (int64_t j = 1; sample->widths[i] <= sample->width && next_cell(&cells, &cell); j++)
            if (j > width && (cell.length || cell.quoted))
                width = j;
    }
    return width;
}

static Cell cell_at(const Table *table, int record, int column) {
    Cells cells = cells_of(&table->sample->records[record], table->dialect->delimiter);
    Cell cell = {.text = ""};
    for (int j = 0; j <= column; j++)
        if (!next_cell(&cells, &cell))
            return (Cell){.text = ""};
    return cell;
}

static bool same_text(Cell a, Cell b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

/* Whether any word of a record comes again in its column, as a category does and a name not. */
static bool recurs(const Table *table, int record) {
    const Sample *sample = table->sample;
    for (int i = record + 1; i < sample->count; i++) {
        Cells above = cells_of(&sample->records[record], table->dialect->delimiter);
        Cells below = cells_of(&sample->records[i], table->dialect->delimiter);
        Cell a, b;
        double value = 0;
        while (next_cell(&above, &a) && next_cell(&below, &b))
            if (same_text(a, b) && cell_value(a, table->dialect, &value) == CELL_WORD)
                return true;
    }
    return false;
}

/* Whether the first column could name the rows from `first` on: by texts that all differ, or by
 * counting them. Numbers of any other kind are more likely data below a title. */
static bool has_row_names(const Table *table, int first) {
    int end = table->sample->count;
    end = end < first + SAMPLE_FEWEST ? end : first + SAMPLE_FEWEST;
    for (int i = first; i < end; i++) {
        Cell name = cell_at(table, i, 0);
        double value = 0;
        bool text = name.quoted || cell_value(name, table->dialect, &value) == CELL_WORD;
        if (!text && (table->width == 2 || value != i - first + 1))
            return false;
        for (int k = first; k < i; k++)
            if (same_text(name, cell_at(table, k, 0)))
                return false;
    }
    return true;
}

static marq_status ambiguous(const Table *table, int record) {
    return BAD_INPUT(table->error,
                     "%s, line %" PRId64 ": this could be a header or a row of data: give "
                     "--header or --no-header",
                     table->sample->path, table->sample->records[record].line);
}

/* Whether a record of numbers, with words in columns of text at most, names the columns. */
static marq_status judge_numbers(const Table *table, int record, Profile profile, bool *named) {
    int count = profile.numbers + profile.misplaced;
    bool counts = profile.counting && count > 0 && count >= profile.filled - 1;
    bool unlike_rows = profile.fractional > 0 || profile.misplaced > 0;
    *named = counts && unlike_rows && (count >= 3 || count < table->width) && count > 1;
    bool doubt = counts && (count >= 3 || (unlike_rows && count == profile.filled));
    bool labels = profile.rising && count >= 3 && count < profile.filled &&
                  profile.fractional == count && !recurs(table, record);
    if (record + 1 == table->sample->count)
        *named = false;
    else if (!*named && (doubt || labels))
        return ambiguous(table, record);
    return MARQ_OK;
}

/* Whether the first full record is the header. */
static marq_status judge(const Table *table, int record, bool *named) {
    Profile profile = profile_of(table, &table->sample->records[record]);
    if (table->numeric == 0) {
        *named = !recurs(table, record);
        return MARQ_OK;
    }
    if (profile.words == 0)
        return judge_numbers(table, record, profile, named);
    *named = profile.words > profile.numbers || (profile.counting && profile.numbers > 1);
    return *named ? MARQ_OK : ambiguous(table, record);
}

static bool is_wordy(const Table *table, int record) {
    if (record >= table->sample->count)
        return false;
    Profile profile = profile_of(table, &table->sample->records[record]);
    return fits(table, profile) && profile.words > 0 && profile.numbers == 0;
}

static int first_full(const Table *table, int from) {
    for (int i = from; i < table->sample->count; i++)
        if (is_full(table, profile_of(table, &table->sample->records[i])))
            return i;
    return table->sample->count;
}

/* Titles can be as wide as the table. One is told from the header by an empty line between, or by
 * having fewer cells filled. */
static int pass_wide_titles(const Table *table, int record) {
    const Record *records = table->sample->records;
    for (int i = record + 1; i < table->sample->count; i++) {
        Profile profile = profile_of(table, &records[i]),
                above = profile_of(table, &records[record]);
        if (above.words == 0 || (is_full(table, profile) && profile.words == 0))
            break;
        bool apart = records[i].start > records[i - 1].end + 1;
        if (is_wordy(table, i) && profile.filled + apart > above.filled)
            record = i;
    }
    return record;
}

/* The comment just above a record as a header, which is how NumPy and gnuplot write one. */
static bool commented_header(const Table *table, const Record *row, Record *header) {
    const char *text = table->sample->text.at;
    char delimiter = table->dialect->delimiter;
    if (row->start == text)
        return false;
    const char *before = memrchr(text, '\n', (size_t)(row->start - 1 - text));
    Cursor cursor = {.at = before ? before + 1 : text, .end = row->start, .line = row->line - 1};
    if (next_record(&cursor, delimiter, header) != RECORD_COMMENT)
        return false;
    header->start += strspn(header->start, delimiter == BLANKS ? "#% \t" : "# ");
    Profile profile = profile_of(table, header);
    return fits(table, profile) && profile.numbers + profile.misplaced == 0 && profile.filled > 0;
}

/* The record above the first row as a header that has no cell for the rows' names. */
static bool short_header(const Table *table, int row) {
    const Record *records = table->sample->records;
    if (row == 0 || records[row].start != records[row - 1].end + 1)
        return false;
    Profile profile = profile_of(table, &records[row - 1]);
    return profile.cells == table->width - 1 && profile.filled == profile.cells &&
           profile.numbers + profile.misplaced == 0 && has_row_names(table, row);
}

/* Without a header, a record above the first full one is a title only if it is neither a sparse
 * row, nor a row or a header of the wrong width. Moves `*row` up to the first sparse row. */
static marq_status check_titles(const Table *table, int *row) {
    const Sample *sample = table->sample;
    char delimiter = table->dialect->delimiter;
    for (int i = 0; i < *row; i++) {
        Profile profile = profile_of(table, &sample->records[i]);
        int64_t numbers = profile.numbers + profile.misplaced;
        if (fits(table, profile) && profile.words == 0) {
            *row = i;
            break;
        }
        bool touches = sample->records[i].end + 1 == sample->records[*row].start;
        if (2 * numbers >= profile.filled || (touches && delimiter != BLANKS && profile.filled > 1))
            return ragged_row(sample->path, &sample->records[i], delimiter, table->width,
                              table->error);
    }
    return MARQ_OK;
}

static Cursor cursor_at(const Sample *sample, const Record *record) {
    return (Cursor){.at = record->start, .end = sample->text.end, .line = record->line};
}

static marq_status take_header(const Table *table, int record, Layout *layout) {
    const Sample *sample = table->sample;
    layout->header = sample->records[record];
    layout->numbered = profile_of(table, &layout->header).words == 0 && table->numeric > 0;
    layout->rows = cursor_at(sample, &layout->header);
    (void)next_record(&layout->rows, table->dialect->delimiter, &layout->header);
    layout->header.start += table->dialect->delimiter == BLANKS && *layout->header.start == '#';
    /* In a narrow table, a row with a stray word gets the message about that word. */
    if (table->numeric > 1 && is_wordy(table, record + 1) &&
        profile_of(table, &sample->records[record + 1]).words > 1)
        return BAD_INPUT(table->error,
                         "%s: lines %" PRId64 " and %" PRId64 " both look like a header: remove "
                         "the one that has units or titles, or start it with '# '",
                         sample->path, layout->header.line, sample->records[record + 1].line);
    return MARQ_OK;
}

static marq_status find_rows(const Table *table, HeaderRule rule, Layout *layout) {
    const Sample *sample = table->sample;
    int first = first_full(table, 0);
    first = first < sample->count ? first : 0;
    if (rule != HEADER_NO) {
        first = pass_wide_titles(table, first);
        const Record *row = &sample->records[first];
        bool worded = table->numeric ? profile_of(table, row).words > 0 : !recurs(table, first);
        layout->indexed = !worded && short_header(table, first);
        if (layout->indexed)
            layout->header = sample->records[first - 1];
        layout->named =
            layout->indexed || (!worded && commented_header(table, row, &layout->header));
        layout->rows = cursor_at(sample, row);
        if (layout->named)
            return layout->indexed ? MARQ_OK : check_titles(table, &first);
        layout->named = true;
        if (rule == HEADER_GUESS)
            TRY(judge(table, first, &layout->named));
    }
    if (layout->named)
        return take_header(table, first, layout);
    TRY(check_titles(table, &first));
    layout->rows = cursor_at(sample, &sample->records[first]);
    return MARQ_OK;
}

marq_status guess_layout(const Sample *sample, const SourceOptions *options, const Dialect *dialect,
                         Layout *layout, Error *error) {
    int64_t width = filled_width(sample, dialect->delimiter);
    *layout = (Layout){.width = width > MAX_COLUMNS ? 0 : (int)width,
                       .trimmed = width < sample->width,
                       .guessed = true,
                       .rows = sample->text};
    if (width > MAX_COLUMNS)
        return BAD_INPUT(error, "%s has %" PRId64 " columns; the limit is %d", sample->path, width,
                         MAX_COLUMNS);
    if (sample->count == 0)
        return MARQ_OK;
    Arena arena = {0};
    Table table = {.sample = sample,
                   .dialect = dialect,
                   .width = layout->width,
                   .tallies = TAKE(&arena, Tally, width),
                   .error = error};
    TRY(arena_check(&arena, error));
    tally_columns(&table);
    marq_status status = find_rows(&table, options->header, layout);
    arena_free(&arena);
    return status;
}
