/* Guesses the delimiter and the decimal mark. */
#include <inttypes.h>
#include <string.h>

#include "io/number.h"
#include "io/text_guess.h"

enum { TRIAL_RECORDS = 200, SAMPLE_BYTES = 1 << 18 };

/* Blanks also occur within cells, so they must explain a file this much better to be chosen. */
static const double BLANKS_MARGIN = 1.15;

const char *delimiter_name(char delimiter) {
    switch (delimiter) {
    case ',':
        return "comma-separated";
    case ';':
        return "semicolon-separated";
    case '\t':
        return "tab-separated";
    case '|':
        return "bar-separated";
    case BLANKS:
        return "space-separated";
    case NO_DELIMITER:
        return "one-column";
    default:
        return "delimited";
    }
}

marq_status ragged_row(const char *path, const Record *record, char delimiter, int64_t width,
                       Error *error) {
    int64_t count = count_cells(record, delimiter);
    return BAD_INPUT(error,
                     "%s, line %" PRId64 ": %" PRId64 " cell%s where the table has %" PRId64
                     " column%s (read as %s text; --delimiter changes that)",
                     path, record->line, count, count == 1 ? "" : "s", width, width == 1 ? "" : "s",
                     delimiter_name(delimiter));
}

static bool is_number(Cell cell, char decimal) {
    double value = 0;
    return number_parse(cell.text, cell.length, decimal, &value);
}

static bool holds_delimiter(Cell cell) {
    for (size_t i = 0; i < cell.length; i++)
        if (strchr(",;|\t", cell.text[i]))
            return true;
    return false;
}

typedef struct {
    double share; /* of the cells, those that are numbers or missing */
    bool stray;   /* a word without quotes holds another delimiter */
    bool torn;    /* or a quote, as when a quoted cell is split */
} Split;

static Split split(const Record *record, char delimiter) {
    Dialect dialect = {.delimiter = delimiter, .decimal = '.'};
    Cells cells = cells_of(record, delimiter);
    Cell cell;
    Split result = {0};
    int64_t count = 0;
    double value = 0;
    for (; next_cell(&cells, &cell); count++) {
        bool word = cell_value(cell, &dialect, &value) == CELL_WORD && !is_number(cell, ',');
        result.share += !word;
        result.stray |= word && !cell.quoted && holds_delimiter(cell);
        result.torn |= word && !cell.quoted && memchr(cell.text, '"', cell.length);
    }
    result.share /= (double)count;
    return result;
}

/* Each record votes for its width, and one with numbers outweighs several titles. */
static int64_t usual_width(const Sample *sample, char delimiter) {
    int voters = sample->count < TRIAL_RECORDS ? sample->count : TRIAL_RECORDS;
    double votes[TRIAL_RECORDS] = {0};
    int best = 0;
    for (int i = 0; i < voters; i++) {
        int first = 0;
        while (sample->widths[first] != sample->widths[i])
            first++;
        votes[first] += 1 + 3 * split(&sample->records[i], delimiter).share;
        if (votes[first] > votes[best])
            best = first;
    }
    return voters ? sample->widths[best] : 0;
}

static void take_sample(Sample *sample, char delimiter, int most) {
    Cursor cursor = sample->text;
    sample->count = 0;
    while (sample->count < most &&
           (sample->count < SAMPLE_FEWEST || cursor.at - sample->text.at < SAMPLE_BYTES)) {
        Record *record = &sample->records[sample->count];
        RecordKind kind = next_record(&cursor, delimiter, record);
        if (kind >= RECORD_NONE)
            break;
        if (kind == RECORD_CELLS)
            sample->widths[sample->count++] = count_cells(record, delimiter);
    }
    sample->width = usual_width(sample, delimiter);
}

/* How well a delimiter explains the text: a point for each record of the usual width, and up to
 * one more for its numbers. */
static double score(Sample *sample, char delimiter) {
    take_sample(sample, delimiter, TRIAL_RECORDS);
    double points = 0, strays = 0, matches = 0;
    for (int i = 0; i < sample->count && sample->width > 1; i++) {
        if (sample->widths[i] != sample->width)
            continue;
        Split result = split(&sample->records[i], delimiter);
        /* Strays tell against the comma in 1,5;red;yes, although it gives more numbers. */
        points += (1 + result.share) / (result.torn ? 4 : 1) /
                  (result.stray && delimiter != BLANKS ? 2 : 1);
        strays += result.stray;
        matches++;
    }
    if (delimiter != BLANKS)
        return points;
    return 2 * strays > matches ? points / 100 : points / BLANKS_MARGIN;
}

/* Whether the lines could be single numbers with decimal commas, below a name if `named`. */
static bool is_comma_column(Sample *sample, bool named) {
    take_sample(sample, NO_DELIMITER, TRIAL_RECORDS);
    for (int i = named; i < sample->count; i++)
        if (split(&sample->records[i], NO_DELIMITER).share < 1)
            return false;
    return sample->count > named && (!named || count_cells(&sample->records[0], ',') == 1);
}

static marq_status guess_delimiter(Sample *sample, char decimal, char *delimiter, Error *error) {
    double best = 0;
    char rival = 0;
    *delimiter = NO_DELIMITER;
    if (decimal == ',' && (is_comma_column(sample, true) || is_comma_column(sample, false)))
        return MARQ_OK;
    for (const char *candidate = "\t;,| "; *candidate; candidate++) {
        double points = score(sample, *candidate) / (*candidate == decimal ? 2 : 1);
        if (points > 0 && points == best)
            rival = *candidate;
        if (points > best) {
            best = points;
            *delimiter = *candidate;
            rival = 0;
        }
    }
    if (rival)
        return BAD_INPUT(error, "%s could be %s or %s text: say which with --delimiter",
                         sample->path, delimiter_name(*delimiter), delimiter_name(rival));
    if (*delimiter == ',' && !decimal && is_comma_column(sample, true))
        return BAD_INPUT(error,
                         "%s could be one column with decimal commas (give --decimal ,) or two "
                         "columns (give --delimiter ,)",
                         sample->path);
    return MARQ_OK;
}

void weigh_mark(Evidence *evidence, const Record *record, char delimiter, char mark) {
    Cells cells = cells_of(record, delimiter);
    for (Cell cell; next_cell(&cells, &cell);) {
        const char *at = memchr(cell.text, mark, cell.length);
        if (!at || !is_number(cell, mark))
            continue;
        const char *first = cell.text + (*cell.text == '-' || *cell.text == '+');
        bool grouped = at > first && at - first <= 3 && *first != '0' &&
                       cell.text + cell.length == at + 4 && leading_digits(at + 1) == 3;
        evidence->certain += !grouped;
        if (grouped && !*evidence->doubtful) {
            (void)cell_copy(cell, evidence->doubtful, sizeof evidence->doubtful);
            evidence->line = record->line;
        }
    }
}

marq_status check_mark(const char *path, Evidence evidence, Error *error) {
    if (evidence.certain || !*evidence.doubtful)
        return MARQ_OK;
    return BAD_INPUT(error,
                     "%s, line %" PRId64 ": '%s' could have decimals or a thousands separator: "
                     "name the decimal mark with --decimal, or remove the separators",
                     path, evidence.line, evidence.doubtful);
}

static marq_status guess_decimal(const Sample *sample, Dialect *dialect, Error *error) {
    Evidence point = {0}, comma = {0};
    for (int i = 0; i < sample->count; i++) {
        if (sample->widths[i] == sample->width) {
            weigh_mark(&point, &sample->records[i], dialect->delimiter, '.');
            weigh_mark(&comma, &sample->records[i], dialect->delimiter, ',');
        }
    }
    dialect->decimal = comma.certain > point.certain ? ',' : '.';
    if (point.certain || comma.certain)
        return MARQ_OK;
    /* Semicolons come from locales in which a point separates thousands. */
    dialect->doubts_points = dialect->delimiter == ';';
    return check_mark(sample->path, comma, error);
}

static void find_fortran(const Sample *sample, Dialect *dialect) {
    for (int i = 0; i < sample->count; i++) {
        Cells cells = cells_of(&sample->records[i], dialect->delimiter);
        for (Cell cell; next_cell(&cells, &cell);) {
            bool marked = cell.length > 4 && strchr("ED", cell.text[cell.length - 4]);
            int decimals = marked && is_number(cell, '.') ? fortran_decimals(cell) : 0;
            if (decimals > 0 && decimals < SURE_DECIMALS)
                dialect->fortran[decimals] = true;
        }
    }
}

marq_status guess_dialect(Sample *sample, const SourceOptions *options, Dialect *dialect,
                          Error *error) {
    dialect->delimiter = options->delimiter;
    dialect->decimal = options->decimal;
    if (options->decimal && !strchr(".,", options->decimal))
        return BAD_INPUT(error, "--decimal is a point or a comma");
    if (options->delimiter && (options->delimiter & 0x80 || is_digit(options->delimiter) ||
                               strchr("\"\r\n.+-eEdD", options->delimiter)))
        return BAD_INPUT(error, "--delimiter cannot be a quote, a line end or part of a number");
    if (!dialect->delimiter)
        TRY(guess_delimiter(sample, options->decimal, &dialect->delimiter, error));
    take_sample(sample, dialect->delimiter, SAMPLE_RECORDS);
    find_fortran(sample, dialect);
    return dialect->decimal ? MARQ_OK : guess_decimal(sample, dialect, error);
}
