#include "io/text_column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/number.h"

/* Text is categories up to FEW_VALUES values, unless it has more than ALWAYS_FEW and none repeats,
 * or more than OFTEN_FEW and most rows have their own. */
enum { ALWAYS_FEW = 5, OFTEN_FEW = 20, FEW_VALUES = 1000 };
enum { RECALLED = 64 };

/* Digits with nothing but separators, a sign, brackets, a percent or a currency sign. A range such
 * as 10-19 is not one. */
static bool is_figure(const char *text) {
    static const char *const DRESS[] = {"$", "%", "€", "£", "¥", "\u00A0", "\u202F", "\u2212",
                                        "(", ")", "'", ",", ".", " ",      "+",      NULL};
    bool digits = false;
    while (*text) {
        if ((*text | 0x20) >= 'a' && (*text | 0x20) <= 'z')
            return false;
        size_t length = leading_digits(text);
        digits |= length > 0;
        if (*text == '-' && (!digits || !text[1]))
            length = 1;
        if (*text == '+' && digits)
            return false;
        for (const char *const *dress = DRESS; *dress && !length; dress++)
            if (strncmp(text, *dress, strlen(*dress)) == 0)
                length = strlen(*dress);
        if (!length)
            return false;
        text += length;
    }
    return digits;
}

/* 3, 3.0 and 3.000e+00 are one class, and so are 1,5 and 1.5. A code such as 007 stays itself. */
static void spell_number(char *text, double value, char decimal) {
    if (strchr(text, decimal) || text[0] == '+')
        (void)number_format(value + 0.0, text);
}

static void keep_first_word(TextColumn *column, Arena *arena, Cell cell, int64_t line) {
    char shown[SHOWN_SIZE];
    (void)cell_copy(cell, shown, sizeof shown);
    for (char *c = shown; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    column->first_word = arena_text(arena, shown);
    column->first_word_line = line;
}

/* Returns whether the word is neither a date nor a figure. */
static bool count_word(TextColumn *column, const char *text) {
    bool has_digit = strpbrk(text, DECIMAL_DIGITS), date = has_digit && is_date(text);
    bool figure = has_digit && !date && is_figure(text);
    if (date)
        trend_add(&column->trend, text);
    column->words++;
    column->dates += date;
    column->figures += figure;
    return !date && !figure;
}

static int add_value(TextColumn *column, Arena *arena, const char *text) {
    Coding *coding = column->coding;
    if (!coding->coded || coding->full)
        return -1;
    int code = words_add(&column->values, arena, text);
    coding->full = column->values.count > (coding->forced ? MAX_CATEGORIES : FEW_VALUES);
    return code;
}

void column_add(TextColumn *column, Arena *arena, Cell cell, char decimal, int64_t line,
                double *value) {
    char text[MAX_WORD + 1];
    column->coding->full |= !cell_copy(cell, text, sizeof text);
    bool number = isfinite(*value);
    if (number)
        spell_number(text, *value, decimal);
    else if (column->words == 0)
        keep_first_word(column, arena, cell, line);
    bool plain = number || count_word(column, text);
    int code = add_value(column, arena, text);
    *value = code < 0 ? 0 : code;
    if (plain && code >= 0 && code < RECALLED && !strchr(text, '"') && cell_is(cell, text))
        *(number ? &column->plain_numbers : &column->plain_words) |= (uint64_t)1 << code;
}

bool column_recall(TextColumn *column, const Cell *cell, double *value) {
    uint64_t plain = column->plain_words | column->plain_numbers;
    int code = plain ? words_find_text(&column->values, cell->text, cell->length) : -1;
    if (code < 0 || code >= RECALLED || !(plain >> code & 1))
        return false;
    column->words += (int64_t)(column->plain_words >> code & 1);
    *value = code;
    return true;
}

void column_join(TextColumn *column, Arena *arena, const TextColumn *later, int64_t line) {
    if (column->words == 0 && later->first_word) {
        column->first_word = arena_text(arena, later->first_word);
        column->first_word_line = line + later->first_word_line;
    }
    column->words += later->words;
    column->dates += later->dates;
    column->figures += later->figures;
    trend_join(&column->trend, &later->trend);
    for (int k = 0; k < later->values.count; k++)
        (void)add_value(column, arena, later->values.words[k]);
    column->coding->full |= later->coding->full;
}

static bool has_few_values(const TextColumn *column, int64_t all) {
    int64_t distinct = column->values.count;
    return !column->coding->full && !(distinct > ALWAYS_FEW && distinct == all) &&
           !(distinct > OFTEN_FEW && 2 * distinct > all);
}

/* A column that is mostly one word, such as "none", can still be measurements. */
static bool is_measured(const TextColumn *column) {
    int numbers = 0;
    for (int k = 0; k < column->values.count; k++) {
        const char *text = column->values.words[k];
        double value = 0;
        numbers += number_parse(text, strlen(text), '.', &value) && isfinite(value);
    }
    return 2 * numbers > column->values.count + 1;
}

static ColumnKind kind_of(const TextColumn *column, int64_t all) {
    const Coding *coding = column->coding;
    if (coding->forced)
        return coding->full ? COLUMN_MIXED : COLUMN_CATEGORY;
    if (all == 0)
        return COLUMN_EMPTY;
    if (coding->index || 2 * column->dates > all)
        return COLUMN_IDENTIFIER;
    if (column->words == 0)
        return COLUMN_NUMBER;
    if (!coding->coded || is_measured(column) || 2 * (all - column->words + column->figures) >= all)
        return COLUMN_MIXED;
    return has_few_values(column, all) ? COLUMN_CATEGORY : COLUMN_IDENTIFIER;
}

static const char *describe_problem(const TextColumn *column, Source *source, int position) {
    if (column->coding->forced)
        return source_text(source,
                           "%s: column '%s' cannot be categories, because the limit is %d "
                           "different values of at most %d bytes",
                           source->path, source->columns[position].name, MAX_CATEGORIES, MAX_WORD);
    const char *word = column->first_word ? column->first_word : "";
    Dialect plain = {.decimal = '.'};
    double value = 0;
    const char *fault = "is not a number, in a column of numbers; if it stands for a missing "
                        "value, give it with --missing, or if the values are categories, give the "
                        "column with --categories";
    if (cell_value((Cell){.text = word, .length = strlen(word)}, &plain, &value) == CELL_NUMBER &&
        isinf(value))
        fault = "is infinite";
    else if (is_figure(word))
        fault = "is not a plain number: remove thousands separators and symbols, or name the "
                "decimal mark with --decimal";
    return source_text(source, "%s, line %" PRId64 ", column %d (%s): '%s' %s", source->path,
                       column->first_word_line, position + 1, source->columns[position].name, word,
                       fault);
}

/* Without letter case and a final full stop. */
static void fold(const char *text, char folded[MAX_WORD + 1]) {
    size_t length = strlen(text);
    length -= length > 0 && text[length - 1] == '.';
    for (size_t i = 0; i < length; i++)
        folded[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] | 0x20 : text[i]);
    folded[length] = 0;
}

/* They are not merged, because Aa and aa can be different things. */
static void note_lookalikes(Source *source, const Column *column) {
    Arena arena = {0};
    Words seen = {0};
    char folded[MAX_WORD + 1];
    for (int k = 0, first = 0; k < column->category_count && seen.count == k; k++) {
        fold(column->categories[k], folded);
        if ((first = words_add(&seen, &arena, folded)) >= 0 && first < k)
            source_note(source, "%s: in column '%s', '%s' and '%s' are different categories",
                        source->path, column->name, column->categories[first],
                        column->categories[k]);
    }
    arena_free(&arena);
}

int *column_finish(const TextColumn *column, int64_t filled, Source *source, int position) {
    Column *result = &source->columns[position];
    int *places = NULL;
    result->kind = kind_of(column, filled);
    if (result->kind == COLUMN_MIXED)
        result->problem = describe_problem(column, source, position);
    if (result->kind == COLUMN_CATEGORY) {
        result->categories = words_sort(&column->values, &source->reader->arena, &places);
        result->category_count = result->categories ? column->values.count : 0;
        note_lookalikes(source, result);
    }
    return places;
}
