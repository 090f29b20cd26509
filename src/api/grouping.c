#include "api/grouping.h"

#include <regex.h>
#include <string.h>

#include "api/columns.h"
#include "io/number.h"

typedef struct {
    Sheet *sheet;
    int column;
    const char *pattern;
    regex_t regex;
    double *mine, *all; /* the column's cells */
    json_t *numbers;    /* of the groups, by name */
    Error *error;
} Grouping;

static marq_status find_column(Grouping *grouping, const char *list) {
    Sheet *sheet = grouping->sheet;
    grouping->mine = TAKE(&sheet->arena, double, sheet->count);
    grouping->all = TAKE(&sheet->arena, double, sheet->table.rows);
    TRY(arena_check(&sheet->arena, grouping->error));
    TRY(columns_choose_one(&sheet->table, "group", list, &grouping->column, grouping->error));
    const Column *column = &sheet->table.columns[grouping->column];
    return column->kind == COLUMN_MIXED ? BAD_INPUT(grouping->error, "--group: %s", column->problem)
                                        : MARQ_OK;
}

static marq_status keep_cell(void *user, int64_t row, const double *cells) {
    Grouping *grouping = user;
    grouping->mine[row - grouping->sheet->first] = cells[grouping->column];
    return MARQ_OK;
}

/* The pattern's first part in brackets, or else all that it matches. The caller frees `*name`. */
static marq_status name_group(const Grouping *grouping, int64_t row, char **name) {
    const Column *column = &grouping->sheet->table.columns[grouping->column];
    double cell = grouping->all[row];
    if (isnan(cell))
        return sheet_refuse(grouping->sheet, row, grouping->column, grouping->error,
                            "the group is missing");
    char numeral[NUMBER_SIZE];
    if (column->kind != COLUMN_CATEGORY)
        number_format(cell, numeral);
    const char *text = column->kind == COLUMN_CATEGORY ? column->categories[(int)cell] : numeral;
    regmatch_t parts[2] = {{0, (regoff_t)strlen(text)}, {-1, -1}};
    if (grouping->pattern && regexec(&grouping->regex, text, 2, parts, 0) != 0)
        return sheet_refuse(grouping->sheet, row, grouping->column, grouping->error,
                            "'%s' does not match --group-pattern %s", text, grouping->pattern);
    regmatch_t part = parts[parts[1].rm_so >= 0];
    *name = strndup(text + part.rm_so, (size_t)(part.rm_eo - part.rm_so));
    return *name ? MARQ_OK : FAILURE(grouping->error, "out of memory");
}

static marq_status number_groups(Grouping *grouping, int *groups) {
    for (int64_t row = 0; row < grouping->sheet->table.rows; row++) {
        char *name = NULL;
        TRY(name_group(grouping, row, &name));
        json_t *numbers = grouping->numbers, *known = json_object_get(numbers, name);
        groups[row] = known ? (int)json_integer_value(known) : (int)json_object_size(numbers);
        bool kept =
            known || json_object_set_new_nocheck(numbers, name, json_integer(groups[row])) == 0;
        free(name);
        if (!kept)
            return FAILURE(grouping->error, "out of memory");
    }
    return MARQ_OK;
}

/* Such groups keep nothing together, and the user would trust folds that leak. */
static marq_status refuse_single_rows(const Grouping *grouping) {
    const Source *table = &grouping->sheet->table;
    if ((int64_t)json_object_size(grouping->numbers) < table->rows)
        return MARQ_OK;
    return BAD_INPUT(grouping->error,
                     "%s: --group puts every row in a group of its own; give a --group-pattern for "
                     "the part of column '%s' that related rows share, such as '(.*)_'",
                     table->path, table->columns[grouping->column].name);
}

static marq_status match_rows(Grouping *grouping, int *groups) {
    const char *pattern = grouping->pattern;
    int fault = pattern ? regcomp(&grouping->regex, pattern, REG_EXTENDED) : 0;
    if (fault != 0) {
        char cause[128];
        regerror(fault, &grouping->regex, cause, sizeof cause);
        return BAD_INPUT(grouping->error, "--group-pattern %s is no regular expression: %s",
                         pattern, cause);
    }
    grouping->numbers = json_object();
    marq_status status = number_groups(grouping, groups);
    if (status == MARQ_OK)
        status = refuse_single_rows(grouping);
    json_decref(grouping->numbers);
    if (pattern)
        regfree(&grouping->regex);
    return status;
}

marq_status grouping_read(marq_context *context, const marq_settings *settings, Sheet *sheet,
                          Arena *arena, int **groups) {
    Grouping grouping = {sheet, .pattern = settings->group_pattern, .error = &context->error};
    *groups = TAKE(arena, int, sheet->table.rows);
    AGREE(context, arena_check(arena, &context->error));
    AGREE(context, find_column(&grouping, settings->group));
    AGREE(context, sheet_scan(sheet, keep_cell, &grouping, &context->error));
    comm_gather(context->comm, grouping.mine, sheet->count * sizeof(double), grouping.all);
    return context_agree(context, match_rows(&grouping, *groups));
}
