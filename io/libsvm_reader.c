/* Reads LIBSVM's sparse format: on each line a label or none, and then index:value pairs. The pairs
 * are kept as they are, and rows are spread out when they are read. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/number.h"
#include "io/text_lines.h"

#define FEATURE "feature_"

enum { TRIAL_LINES = 60, LABEL = -1 };

typedef struct {
    int64_t index; /* or LABEL */
    double value;
} Pair;

typedef struct {
    Source *source;
    const SourceOptions *options;
    int64_t least, most; /* of the indices */
    bool labelled;
    int64_t *seen; /* for each index: the last row that had it, from 1 */
    Pair *pairs;   /* room for a row */
} Sparse;

static bool is_query(Cell word) {
    return word.length > 4 && strncmp(word.text, "qid:", 4) == 0;
}

/* How many digits the index has; 0 if the word is no pair. */
static size_t index_length(Cell word) {
    size_t length = leading_digits(word.text);
    return length + 1 < word.length && word.text[length] == ':' ? length : 0;
}

static Cell value_of(Cell pair) {
    size_t skipped = index_length(pair) + 1;
    return (Cell){.text = pair.text + skipped, .length = pair.length - skipped};
}

static bool is_padded(const char *number) {
    return number[0] == '0' && is_digit(number[1]);
}

static bool is_value(Cell word) {
    double value = 0;
    return cell_value(word, &(Dialect){.decimal = '.'}, &value) != CELL_WORD;
}

static bool next_word(Cells *words, Cell *word) {
    return next_cell(words, word) && *word->text != '#';
}

typedef enum { PLAUSIBLE, CERTAIN, DAMAGED, TIMES } Verdict;

/* A time of day, such as 12:30, is a pair too. One pair with a value of two characters proves
 * nothing, and one with a padding zero, such as 09:30, is no feature. */
static Verdict judge_line(const Record *record, bool expected) {
    Cells words = cells_of(record, BLANKS);
    Cell word;
    Verdict verdict = PLAUSIBLE;
    for (int place = 0; next_word(&words, &word); place++) {
        bool pair = index_length(word) && is_value(value_of(word));
        if (pair && (is_padded(word.text) || is_padded(value_of(word).text)))
            return TIMES;
        bool label =
            place == 0 && (is_value(word) || strspn(word.text, "0123456789,") >= word.length);
        if (!pair && !label && !is_query(word))
            return DAMAGED;
        if (pair && (expected || place > 1 || (place > 0 && value_of(word).length != 2)))
            verdict = CERTAIN;
    }
    return verdict;
}

static bool is_feature(const char *name) {
    return strncmp(name, FEATURE, strlen(FEATURE)) == 0;
}

static bool is_expected(const SourceOptions *options) {
    return options->wanted_count && is_feature(*options->wanted);
}

/* For a model of such a file, one pair is proof enough. */
static bool is_libsvm(const Opening *opening) {
    bool expected = is_expected(opening->options);
    Cursor cursor = text_start(&opening->window);
    Record record;
    bool certain = false;
    for (int line = 0; line < TRIAL_LINES && next_words(&cursor, &record); line++) {
        Verdict verdict = judge_line(&record, expected);
        if (verdict >= DAMAGED)
            return certain && verdict == DAMAGED;
        certain |= verdict == CERTAIN;
    }
    return certain;
}

/* What the pairs of the first lines have in common. */
typedef struct {
    int pairs;  /* in each line, or -1 if that varies or a line has a comment or a query */
    bool dense; /* the indices count up from 0 or 1 */
    bool sorted;
    bool timed; /* the values could be minutes or seconds */
} Shape;

static bool is_sixtieths(Cell value) {
    return leading_digits(value.text) == 2 && *value.text < '6';
}

static void add_to_shape(Shape *shape, const Record *record, bool first) {
    Cells words = cells_of(record, BLANKS);
    int pairs = 0;
    bool marked = false;
    double index = 0, last = -1;
    for (Cell word; next_cell(&words, &word);) {
        marked |= *word.text == '#' || is_query(word);
        if (!number_parse(word.text, index_length(word), '.', &index))
            continue;
        shape->dense &= pairs++ ? index == last + 1 : index <= 1;
        shape->sorted &= index > last;
        shape->timed &= is_sixtieths(value_of(word));
        last = index;
    }
    shape->pairs = !marked && (first || pairs == shape->pairs) ? pairs : -1;
}

/* Whether the lines could as well be a table with columns of times or scores, such as 3:45 or 2:1.
 */
static bool is_doubtful(const Opening *opening) {
    Shape shape = {.dense = true, .sorted = true, .timed = true};
    Cursor cursor = text_start(&opening->window);
    Record record;
    int lines = 0;
    for (; lines < TRIAL_LINES && next_words(&cursor, &record); lines++)
        add_to_shape(&shape, &record, lines == 0);
    if (lines < 2 || shape.pairs < 0 || is_expected(opening->options))
        return false;
    return shape.timed ? !shape.dense || shape.pairs == 1
                       : !shape.dense && (shape.pairs == 1 || !shape.sorted);
}

static marq_status refuse_word(const Sparse *sparse, Cell word, int64_t line, const char *cause,
                               Error *error) {
    char shown[SHOWN_SIZE];
    (void)cell_copy(word, shown, sizeof shown);
    return BAD_INPUT(error, "%s, line %" PRId64 ": '%s' %s (read in LIBSVM's format)",
                     sparse->source->path, line, shown, cause);
}

static void widen(Sparse *sparse, int64_t index) {
    sparse->least = index < sparse->least ? index : sparse->least;
    sparse->most = index > sparse->most ? index : sparse->most;
}

static marq_status read_pair(Sparse *sparse, Cell word, int64_t line, Pair *pair, Error *error) {
    double index = 0;
    if (!index_length(word) || !number_parse(word.text, index_length(word), '.', &index))
        return refuse_word(sparse, word, line, "is not index:value", error);
    if (index >= MAX_COLUMNS)
        return BAD_INPUT(error,
                         "%s, line %" PRId64 ": the index %.15g is beyond the limit of %d "
                         "columns",
                         sparse->source->path, line, index, MAX_COLUMNS);
    pair->index = (int64_t)index;
    if (sparse->seen[pair->index] == sparse->source->rows)
        return refuse_word(sparse, word, line, "repeats an index", error);
    sparse->seen[pair->index] = sparse->source->rows;
    widen(sparse, pair->index);
    return read_number(sparse->source, sparse->options, value_of(word), line, &pair->value, error);
}

static marq_status read_label(Sparse *sparse, Cell word, int64_t line, Pair *pair, Error *error) {
    pair->index = LABEL;
    if (memchr(word.text, ',', word.length))
        return refuse_word(sparse, word, line, "is several labels, where marq takes one", error);
    return read_number(sparse->source, sparse->options, word, line, &pair->value, error);
}

static marq_status store_row(Sparse *sparse, int64_t count, int64_t line, Error *error) {
    Stash *stashes = sparse->source->reader->stashes;
    bool labelled = count > 0 && sparse->pairs->index == LABEL;
    if (sparse->source->rows > 1 && labelled != sparse->labelled)
        return BAD_INPUT(error, "%s, line %" PRId64 ": this row has %s label, unlike the first",
                         sparse->source->path, line, labelled ? "a" : "no");
    sparse->labelled = labelled;
    TRY(stash_add(&stashes[STASH_CELLS], sparse->pairs, count * (int64_t)sizeof(Pair), error));
    return stash_add(&stashes[STASH_ENDS], &stashes[STASH_CELLS].size, sizeof(int64_t), error);
}

static marq_status take_line(void *user, RecordKind kind, const Record *record, Error *error) {
    Sparse *sparse = user;
    Cells words = cells_of(record, BLANKS);
    Cell word;
    if (kind != RECORD_CELLS || !next_word(&words, &word))
        return MARQ_OK;
    TRY(text_add_row(sparse->source, record->line, error));
    Pair *pair = sparse->pairs;
    if (!is_query(word))
        TRY((index_length(word) ? read_pair : read_label)(sparse, word, record->line, pair++,
                                                          error));
    while (next_word(&words, &word))
        if (!is_query(word))
            TRY(read_pair(sparse, word, record->line, pair++, error));
    return store_row(sparse, pair - sparse->pairs, record->line, error);
}

/* A feature that is 0 in every row is in no line, but a model may still ask for it. */
static marq_status add_wanted(Sparse *sparse, Error *error) {
    int64_t least = sparse->least, most = sparse->most;
    double index = 0, last = -1;
    for (int i = 0; i < sparse->options->wanted_count; i++) {
        const char *name = sparse->options->wanted[i], *digits = name + strlen(FEATURE);
        if (is_feature(name) && number_parse(digits, strlen(digits), '.', &index) && index >= 0 &&
            index < MAX_COLUMNS) {
            widen(sparse, (int64_t)index);
            last = fmax(last, index);
        }
    }
    if (sparse->least < least && (double)most == last + 1)
        return BAD_INPUT(error,
                         "%s seems to number its features from 1, and the model's training file "
                         "from 0; number both alike, or if they are, add 0:0 to a line",
                         sparse->source->path);
    return MARQ_OK;
}

static marq_status make_columns(Sparse *sparse, Error *error) {
    Source *source = sparse->source;
    int features = (int)(sparse->most - sparse->least + 1);
    TRY(source_add_columns(source, features + sparse->labelled, error));
    for (int j = 0; j < features; j++)
        source->columns[j].name = source_text(source, FEATURE "%" PRId64, sparse->least + j);
    if (sparse->labelled)
        source->columns[features] = (Column){"label", .is_target = true};
    return MARQ_OK;
}

static marq_status open_libsvm(Source *source, Opening *opening, Error *error) {
    if (is_doubtful(opening))
        return BAD_INPUT(error,
                         "%s could be a table of times or scores (give --delimiter) or in LIBSVM's "
                         "format (end its first line with a comment, such as ' # libsvm')",
                         source->path);
    Arena *arena = &source->reader->arena;
    Sparse *sparse = source->reader->state = TAKE(arena, Sparse, 1);
    int64_t *seen = TAKE(arena, int64_t, MAX_COLUMNS);
    Pair *pairs = TAKE(arena, Pair, MAX_COLUMNS + 2);
    TRY(arena_check(arena, error));
    *sparse = (Sparse){source, opening->options, .least = 1, .seen = seen, .pairs = pairs};
    source->description = "LIBSVM's format";
    source->marks_targets = source->sparse = true;
    TRY(text_walk(&opening->window, text_start(&opening->window), BLANKS,
                  (Walker){take_line, .user = sparse}, error));
    TRY(add_wanted(sparse, error));
    if (sparse->most < sparse->least)
        return BAD_INPUT(error, "%s has no features (read in LIBSVM's format)", source->path);
    return make_columns(sparse, error);
}

static marq_status read_libsvm(Source *source, int64_t first, int64_t count, double *cells,
                               Error *error) {
    const Sparse *sparse = source->reader->state;
    memset(cells, 0, (size_t)(count * source->column_count) * sizeof *cells);
    for (int64_t row = first; row < first + count; row++, cells += source->column_count) {
        int64_t start = 0, size = 0;
        TRY(source_find_piece(source, row, &start, &size, error));
        TRY(stash_read(&source->reader->stashes[STASH_CELLS], start, size, sparse->pairs, error));
        for (const Pair *pair = sparse->pairs; size > 0; pair++, size -= sizeof *pair)
            cells[pair->index == LABEL ? source->column_count - 1 : pair->index - sparse->least] =
                pair->value;
    }
    return MARQ_OK;
}

const Format LIBSVM_FORMAT = {
    .recognise = is_libsvm, .open = open_libsvm, .read = read_libsvm, .line = text_line};
