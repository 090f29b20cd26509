#include "io/text_column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/number.h"

/* Text is categories up to FEW_VALUES values, unless it has more than ALWAYS_FEW and none repeats,
 * or more than OFTEN_FEW and most rows have their own. */
enum { ALWAYS_FEW = 5, OFTEN_FEW = 20, FEW_VALUES = 1000 };

static const char DIGITS[] = "0123456789";

static bool starts_with_month(const char *text) {
    const char *months = "janfebmaraprmayjunjulaugsepoctnovdec";
    for (; *months; months += 3)
        if ((text[0] | 0x20) == months[0] && (text[1] | 0x20) == months[1] &&
            (text[2] | 0x20) == months[2])
            return true;
    return false;
}

/* 2024-01-31, 31.01.24, 31 Jan 2024, Jan 31, 2024 or 12:30:00, and whatever follows. */
static bool is_date(const char *text) {
    size_t first = strspn(text, DIGITS);
    if (first == 0) {
        const char *day = strchr(text, ' ');
        return day && starts_with_month(text) && is_digit(day[1]) && strchr(day, ',');
    }
    char mark = text[first];
    if (first > 4 || !mark || !strchr("-/.: ", mark))
        return false;
    const char *second = text + first + 1;
    size_t length = strspn(second, DIGITS);
    if (starts_with_month(second))
        return strpbrk(second, DIGITS) != NULL;
    return length >= 1 && length <= 2 && mark != ' ' && second[length] == mark &&
           is_digit(second[length + 1]);
}

/* Digits with nothing but separators, a sign, brackets, a percent or a currency sign. A range such
 * as 10-19 is not one. */
static bool is_figure(const char *text) {
    static const char *const DRESS[] = {"$", "%", "€", "£", "¥", "\u00A0", "\u202F", "\u2212",
                                        "(", ")", "'", ",", ".", " ",      "+",      NULL};
    bool digits = false;
    while (*text) {
        size_t length = strspn(text, DIGITS);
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

/* Dates such as 2024-01-31 sort as text. In others, the day cannot be told from the month. */
static void follow_dates(TextColumn *column, const char *text) {
    if (strspn(text, DIGITS) != 4 || strspn(text + 5, DIGITS) != 2)
        return;
    size_t room = sizeof column->last_date - 1;
    int step = *column->last_date ? strncmp(text, column->last_date, room) : 0;
    column->rises |= step > 0;
    column->falls |= step < 0;
    *(char *)mempcpy(column->last_date, text, strnlen(text, room)) = 0;
}

static void add_word(TextColumn *column, Arena *arena, Cell cell, const char *text, int64_t line) {
    bool has_digit = strpbrk(text, DIGITS), date = has_digit && is_date(text);
    column->dates += date;
    if (date)
        follow_dates(column, text);
    column->figures += has_digit && !date && is_figure(text);
    if (column->words++ > 0)
        return;
    char shown[SHOWN_SIZE];
    (void)cell_copy(cell, shown, sizeof shown);
    for (char *c = shown; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    column->first_word = arena_text(arena, shown);
    column->first_word_line = line;
}

void column_add(TextColumn *column, Arena *arena, Cell cell, char decimal, int64_t line,
                double *value) {
    char text[MAX_WORD + 1];
    column->overflowed |= !cell_copy(cell, text, sizeof text);
    bool number = isfinite(*value);
    if (number) {
        column->numbers++;
        spell_number(text, *value, decimal);
    } else {
        add_word(column, arena, cell, text, line);
    }
    *value = 0;
    if (column->coded && !column->overflowed) {
        int known = column->values.count;
        *value = words_add(&column->values, arena, text);
        column->distinct_numbers += number && column->values.count > known;
        column->overflowed = column->values.count > (column->forced ? MAX_CATEGORIES : FEW_VALUES);
    }
}

static bool has_few_values(const TextColumn *column) {
    int64_t distinct = column->values.count, all = column->numbers + column->words;
    return !column->overflowed && !(distinct > ALWAYS_FEW && distinct == all) &&
           !(distinct > OFTEN_FEW && 2 * distinct > all);
}

static ColumnKind kind_of(const TextColumn *column) {
    int64_t all = column->numbers + column->words;
    if (column->forced)
        return column->overflowed ? COLUMN_MIXED : COLUMN_CATEGORY;
    if (all == 0)
        return COLUMN_EMPTY;
    if (column->index || 2 * column->dates > all)
        return COLUMN_IDENTIFIER;
    if (column->words == 0)
        return COLUMN_NUMBER;
    /* A column that is mostly one word, such as "none", can still be measurements. */
    bool measured = 2 * column->distinct_numbers > column->values.count + 1;
    if (!column->coded || measured || 2 * (column->numbers + column->figures) >= all)
        return COLUMN_MIXED;
    return has_few_values(column) ? COLUMN_CATEGORY : COLUMN_IDENTIFIER;
}

static const char *describe_problem(const TextColumn *column, Source *source, int position) {
    if (column->forced)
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
            source_note(source,
                        source_text(source,
                                    "%s: in column '%s', '%s' and '%s' are different categories",
                                    source->path, column->name, column->categories[first],
                                    column->categories[k]));
    }
    arena_free(&arena);
}

int *column_finish(const TextColumn *column, Source *source, int position) {
    Column *result = &source->columns[position];
    int *places = NULL;
    result->kind = kind_of(column);
    if (result->kind == COLUMN_IDENTIFIER && column->falls && !column->rises)
        source->order = ORDER_BACKWARDS;
    if (result->kind == COLUMN_MIXED)
        result->problem = describe_problem(column, source, position);
    if (result->kind == COLUMN_CATEGORY) {
        result->categories = words_sort(&column->values, &source->reader->arena, &places);
        result->category_count = result->categories ? column->values.count : 0;
        note_lookalikes(source, result);
    }
    return places;
}
