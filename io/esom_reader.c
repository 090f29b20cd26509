/* Reads the files of the ESOM tools, whose header lines start with %. In .lrn these give the rows,
 * the columns, each column's type and its name. In .cls they give the rows and perhaps the classes'
 * colours, above a key and a class in each row. */
#include <inttypes.h>
#include <string.h>

#include "io/number.h"
#include "io/text_reader.h"

enum { UNUSED = '0', DATA = '1', CLASS = '3', KEY = '9', MOST_TITLES = 5 };

typedef struct {
    double rows, columns;
    bool lrn;
    Record types;
    Layout layout;
} Header;

/* The next line without its mark, if it is one of the header. */
static bool next_header_line(Cursor *cursor, Record *record) {
    Cursor after = *cursor;
    if (!next_words(&after, record) || *record->start != '%')
        return false;
    record->start += 1 + strspn(record->start + 1, " \t");
    *cursor = after;
    return true;
}

/* Past any titles. */
static Cursor header_start(const Opening *opening) {
    Cursor start = text_start(&opening->window), after = start;
    Record record;
    for (int i = 0; i < MOST_TITLES && next_words(&after, &record); i++, start = after)
        if (*record.start == '%' || is_digit(*record.start))
            break;
    return start;
}

/* Whether the first rows are each a key of its own and a class. A later row of another width is a
 * fault either way. */
static bool holds_classes(Cursor cursor) {
    double keys[SAMPLE_FEWEST];
    Record record;
    int count = 0;
    for (; count < SAMPLE_FEWEST && next_words(&cursor, &record); count++) {
        Cells cells = cells_of(&record, BLANKS);
        Cell key;
        if (count_cells(&record, BLANKS) != 2 || !next_cell(&cells, &key) ||
            !number_parse(key.text, key.length, '.', &keys[count]))
            break;
        if (leading_digits(key.text) < key.length || has_later_fraction(&record))
            return false;
        for (int i = 0; i < count; i++)
            if (keys[i] == keys[count])
                return false;
    }
    return count > 0;
}

/* MATLAB's comments start with % too, so the rows of a .cls file must look the part. */
static bool is_esom(const Opening *opening) {
    Cursor cursor = header_start(opening);
    Record record;
    double rows = 0, columns = 0;
    if (!next_header_line(&cursor, &record) || !read_sizes(&record, 1, &rows))
        return false;
    if (next_header_line(&cursor, &record) && read_sizes(&record, 1, &columns))
        return true;
    while (next_header_line(&cursor, &record))
        continue;
    return holds_classes(cursor);
}

/* Some writers leave the key out of the count of columns. */
static marq_status check_types(const char *path, Header *header, Error *error) {
    Cells types = cells_of(&header->types, BLANKS);
    Cell type;
    int64_t count = 0, keys = 0;
    for (; next_cell(&types, &type); count++) {
        if (type.length != 1 || !strchr((char[]){UNUSED, DATA, CLASS, KEY, 0}, *type.text))
            return BAD_INPUT(error,
                             "%s, line %" PRId64 ": a column's type in .lrn is 9 (key), 1 "
                             "(data), 3 (class) or 0 (unused)",
                             path, header->types.line);
        keys += *type.text == KEY;
    }
    if (count > MAX_COLUMNS || count == 0 ||
        (header->columns != (double)count && header->columns != (double)(count - keys)))
        return BAD_INPUT(error,
                         "%s, line %" PRId64 ": %" PRId64 " types, where the header declares "
                         "%.15g columns; the limit is %d",
                         path, header->types.line, count, header->columns, MAX_COLUMNS);
    header->layout.width = (int)count;
    return MARQ_OK;
}

static marq_status read_header(const char *path, Cursor cursor, Header *header, Error *error) {
    Record record;
    (void)next_header_line(&cursor, &record);
    (void)read_sizes(&record, 1, &header->rows);
    header->lrn = next_header_line(&cursor, &record) && read_sizes(&record, 1, &header->columns);
    header->layout.width = 2;
    if (header->lrn && !next_header_line(&cursor, &header->types))
        return BAD_INPUT(error,
                         "%s, line %" PRId64 ": the .lrn header lacks the columns' types" IF_PLAIN,
                         path, cursor.line);
    if (header->lrn)
        TRY(check_types(path, header, error));
    header->layout.named = header->lrn && next_header_line(&cursor, &header->layout.header);
    while (next_header_line(&cursor, &record))
        continue;
    header->layout.rows = cursor;
    return MARQ_OK;
}

static bool is_tabbed(Cursor cursor, int width) {
    Record record;
    for (RecordKind kind; (kind = next_record(&cursor, '\t', &record)) < RECORD_NONE;)
        if (kind == RECORD_CELLS && count_cells(&record, '\t') != width)
            return false;
    return true;
}

/* Tabs are the rule, but files mix them with spaces. Only tabs allow an empty cell, or a space in a
 * name. */
static marq_status choose_marks(const Source *source, const SourceOptions *given,
                                const Layout *layout, Dialect *marks, Error *error) {
    SourceOptions options = *given;
    int64_t names = layout->named ? count_cells(&layout->header, BLANKS) : layout->width;
    bool tabbed = is_tabbed(layout->rows, layout->width) &&
                  (!layout->named || count_cells(&layout->header, '\t') == layout->width);
    options.delimiter = tabbed || names > layout->width ? '\t' : BLANKS;
    if (names < layout->width ||
        (names > layout->width && count_cells(&layout->header, '\t') < layout->width))
        return BAD_INPUT(error, "%s, line %" PRId64 ": %" PRId64 " names for %d columns",
                         source->path, layout->header.line, names, layout->width);
    Sample *sample = TAKE(&source->reader->arena, Sample, 1);
    TRY(arena_check(&source->reader->arena, error));
    sample->path = source->path;
    sample->text = layout->rows;
    return guess_dialect(sample, &options, marks, error);
}

/* A class is a marked target only in the last column, where targets belong. */
static void set_type(Source *source, int position, char type) {
    Column *column = &source->columns[position];
    column->is_key = type == KEY && column->kind == COLUMN_NUMBER;
    column->kind = type == KEY ? COLUMN_IDENTIFIER : column->kind;
    column->classes = type == CLASS;
    column->is_target = type == CLASS && position == source->column_count - 1;
    column->unused = type != DATA && type != KEY && !column->is_target;
}

static const char *list_types(Source *source, const Header *header) {
    char *list = TAKE(&source->reader->arena, char, header->layout.width);
    Cells types = cells_of(&header->types, BLANKS);
    Cell type;
    for (int j = 0; list && header->lrn && next_cell(&types, &type); j++)
        list[j] = *type.text;
    if (list && !header->lrn)
        list[0] = KEY, list[1] = CLASS;
    return list;
}

static marq_status open_esom(Source *source, Opening *opening, Error *error) {
    Header header = {0};
    Dialect marks = {0};
    TRY(read_header(source->path, header_start(opening), &header, error));
    TRY(choose_marks(source, opening->options, &header.layout, &marks, error));
    const char *types = list_types(source, &header);
    TRY(arena_check(&source->reader->arena, error));
    TRY(text_table_open(source, opening, marks, header.layout, error));
    source->description = header.lrn ? "an ESOM .lrn file" : "an ESOM .cls file";
    if ((double)source->rows != header.rows)
        return BAD_INPUT(error, "%s has %" PRId64 " rows, but as %s it declares %.15g" IF_PLAIN,
                         source->path, source->rows, source->description, header.rows);
    for (int j = 0; j < source->column_count; j++)
        set_type(source, j, types[j]);
    source->named |= !header.lrn;
    if (!header.lrn)
        source->columns[0].name = "key", source->columns[1].name = "class";
    return MARQ_OK;
}

const Format ESOM_FORMAT = {.recognise = is_esom,
                            .open = open_esom,
                            .read = text_table_read,
                            .line = text_line,
                            .close = text_table_close};
