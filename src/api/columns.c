#include "api/columns.h"

#include <inttypes.h>
#include <string.h>

#include "api/text.h"

/* An item of a list: columns first to last, from 1, and where the item ends. */
typedef struct {
    int64_t first, last;
    const char *end; /* NULL if there is no such item */
} Span;

static bool ends_item(const char *text) {
    return *text == ',' || *text == '\0';
}

static Span read_range(const char *text) {
    Span span = {.first = digits_read(&text)};
    span.last = span.first;
    if (*text == ':') {
        text++;
        span.last = digits_read(&text);
    }
    span.end = span.first >= 0 && span.last >= 0 && ends_item(text) ? text : NULL;
    return span;
}

/* The longest name wins, because a name may hold commas. */
static Span read_name(const Source *table, const char *text) {
    Span span = {0};
    for (int c = 0; c < table->column_count; c++) {
        size_t length = strlen(table->columns[c].name);
        if (strncmp(text, table->columns[c].name, length) == 0 && ends_item(text + length) &&
            (!span.end || text + length > span.end))
            span = (Span){c + 1, c + 1, text + length};
    }
    return span;
}

static marq_status read_item(const Source *table, const char *option, const char *text, Span *span,
                             Error *error) {
    Span name = read_name(table, text), range = read_range(text);
    int length = (int)strcspn(text, ",");
    bool within = range.end && 1 <= range.first && range.first <= range.last &&
                  range.last <= table->column_count;
    if (name.end && within && name.first != range.first)
        return BAD_INPUT(error,
                         "%s: --%s %.*s is both a number and the name of column %" PRId64
                         "; write %" PRId64 ":%" PRId64 " for the name, or %.*s:%.*s",
                         table->path, option, length, text, name.first, name.first, name.first,
                         length, text, length, text);
    *span = name.end ? name : range;
    if (!span->end)
        return BAD_INPUT(error, "%s: --%s: no column is named '%.*s'%s", table->path, option,
                         length, text, table->named ? "" : "; the file has no header");
    if (!name.end && !within)
        return BAD_INPUT(error, "%s: --%s %.*s: the columns are numbered 1 to %d", table->path,
                         option, length, text, table->column_count);
    return MARQ_OK;
}

marq_status columns_choose(const Source *table, const char *option, const char *list, bool *chosen,
                           Error *error) {
    while (list) {
        Span span;
        TRY(read_item(table, option, list, &span, error));
        for (int64_t c = span.first; c <= span.last; c++)
            chosen[c - 1] = true;
        list = *span.end ? span.end + 1 : NULL;
    }
    return MARQ_OK;
}

marq_status columns_choose_one(const Source *table, const char *option, const char *list,
                               int *column, Error *error) {
    Span span = {0};
    if (list)
        TRY(read_item(table, option, list, &span, error));
    if (list && (*span.end || span.last != span.first))
        return BAD_INPUT(error, "--%s takes one column, not %s", option, list);
    *column = (int)span.first - 1;
    return MARQ_OK;
}

bool columns_only(const char *list, const char *name, int position) {
    if (!list)
        return false;
    Span range = read_range(list);
    return strcmp(list, name) == 0 ||
           (range.end && !*range.end && range.first == position + 1 && range.last == range.first);
}

bool columns_mention(const char *list, const char *name, int position) {
    for (size_t length = strlen(name); list;
         list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL) {
        Span range = read_range(list);
        if ((strncmp(list, name, length) == 0 && ends_item(list + length)) ||
            (range.end && range.first <= position + 1 && position < range.last))
            return true;
    }
    return false;
}

int columns_find(const Source *table, const char *name, int likely) {
    for (int i = 0; i < table->column_count; i++) {
        int c = (likely + i) % table->column_count;
        if (strcmp(table->columns[c].name, name) == 0)
            return c;
    }
    return -1;
}

int columns_marked(const Source *table) {
    int count = 0;
    while (count < table->column_count && table->columns[table->column_count - 1 - count].is_target)
        count++;
    return count;
}

int columns_origin(const Source *table, int place) {
    return table->origin_columns ? table->columns[place].origin : place;
}

int columns_in_origin(const Source *table) {
    return table->origin_columns ? table->origin_columns : table->column_count;
}

int columns_marked_in_origin(const Source *table) {
    return table->origin_columns ? table->origin_targets : columns_marked(table);
}
