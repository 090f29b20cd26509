#include "api/variables.h"

#include <stdlib.h>
#include <string.h>

#include "api/advice.h"
#include "api/columns.h"
#include "api/pretraining.h"
#include "api/text.h"

enum { MOST_LABELS = 1000 };

/* Distinct numbers, rising. */
typedef struct {
    int count;
    double values[MOST_LABELS];
} Labels;

typedef struct {
    marq_context *context;
    Sheet *sheet;
    const Source *table;
    Model *model;
    Placement *placement;
    bool *is_target, *is_ignored; /* for each column */

    Labels **labels; /* for each column: NULL unless its categories are gathered from its numbers */
    double *has_blank; /* for each input: 1 if it has categories and a missing cell */
    bool unlabelled;
    bool surveys_inputs;
} Choice;

static bool is_empty(const Column *column) {
    return column->kind == COLUMN_EMPTY ||
           (column->kind == COLUMN_CATEGORY && column->category_count == 0);
}

static bool has_categories(const Choice *choice, const Column *column) {
    int64_t place = column - choice->table->columns;
    return column->kind == COLUMN_CATEGORY || choice->sheet->is_declared[place] ||
           (column->classes && !choice->is_target[place]);
}

static void mark_default_targets(Choice *choice) {
    const Source *table = choice->table;
    bool marked = table->columns[table->column_count - 1].is_target;
    for (int c = table->column_count - 1; c >= 0; c--) {
        if (choice->is_ignored[c] || c == choice->sheet->weight_column ||
            table->columns[c].unused || table->columns[c].is_key)
            continue;
        choice->is_target[c] = !marked || table->columns[c].is_target;
        if (!marked)
            return;
    }
}

static marq_status mark_columns(Choice *choice, const marq_settings *settings, Error *error) {
    const Source *table = choice->table;
    TRY(columns_choose(table, "ignore", settings->ignore, choice->is_ignored, error));
    TRY(columns_choose(table, "group", settings->group, choice->is_ignored, error));
    if (choice->unlabelled)
        return choice->sheet->labels ? BAD_INPUT(error, "--target none takes no --labels")
                                     : MARQ_OK;
    if (table->marks_targets && !settings->target &&
        !table->columns[table->column_count - 1].is_target)
        return BAD_INPUT(error,
                         "%s has no targets (in HDF5, no /targets); name a file of them with "
                         "--labels, a column with --target, or another array with --targets-path",
                         table->path);
    if (settings->target && !choice->sheet->labels)
        TRY(columns_choose(table, "target", settings->target, choice->is_target, error));
    else
        mark_default_targets(choice);
    for (int c = 0; c < table->column_count; c++)
        if (choice->is_target[c] && (choice->is_ignored[c] || c == choice->sheet->weight_column))
            return BAD_INPUT(error, "%s: column '%s' is in both --target and --%s", table->path,
                             table->columns[c].name,
                             columns_only(settings->group, table->columns[c].name, c) ? "group"
                             : choice->is_ignored[c]                                  ? "ignore"
                                                                                      : "weights");
    return MARQ_OK;
}

/* Each is a column that would be useless as an input, or would give the answer away. */
static const char *reason_to_leave_out(const Sheet *sheet, int place) {
    const Column *column = &sheet->table.columns[place];
    Source labels = {.column_count = sheet->table.column_count - sheet->first_label,
                     .columns = sheet->table.columns + sheet->first_label};
    if (sheet->labels && place < sheet->first_label && columns_find(&labels, column->name, 0) >= 0)
        return "has the name of a target in the labels file";
    if (column->is_target)
        return "is among the file's targets, but not in --target";
    if (column->kind == COLUMN_IDENTIFIER)
        return "holds identifiers or dates";
    if (column->unused)
        return "is not marked as data in the header";
    return is_empty(column) ? "is empty" : NULL;
}

static marq_status place_columns(Choice *choice, Error *error) {
    const Source *table = choice->table;
    Placement *placement = choice->placement;
    for (int c = 0; c < table->column_count; c++) {
        const char *reason = reason_to_leave_out(choice->sheet, c);
        if (choice->is_target[c])
            placement->targets[placement->target_count++] = c;
        else if (choice->is_ignored[c] || c == choice->sheet->weight_column)
            continue;
        else if (reason)
            context_note(choice->context, "%s: column '%s' %s, so it is left out", table->path,
                         table->columns[c].name, reason);
        else
            placement->inputs[choice->model->input_count++] = c;
    }
    if (!placement->target_count && !choice->unlabelled)
        return BAD_INPUT(error, "%s: no column is left to be the target", table->path);
    if (!choice->model->input_count && !choice->model->target_lags.count)
        return BAD_INPUT(error, "%s: no column is left to be an input; it was read as %s",
                         table->path, table->description ? table->description : "numbers");
    return MARQ_OK;
}

static marq_status check_target(const Choice *choice, const Column *column, int task,
                                Error *error) {
    const char *path = choice->table->path;
    if (column->kind == COLUMN_MIXED)
        return BAD_INPUT(error, "%s", column->problem);
    if (is_empty(column))
        return BAD_INPUT(error, "%s: the target column '%s' is empty; choose another with --target",
                         path, column->name);
    if (column->kind == COLUMN_IDENTIFIER)
        return BAD_INPUT(error,
                         "%s: the target column '%s' holds identifiers or dates; choose another "
                         "with --target, or insist with --task classify",
                         path, column->name);
    if (choice->sheet->is_declared[column - choice->table->columns] && task == MARQ_REGRESS)
        return BAD_INPUT(error,
                         "%s: --task regress needs numbers, but column '%s' is in --categories",
                         path, column->name);
    if (column->kind == COLUMN_CATEGORY && task == MARQ_REGRESS)
        return BAD_INPUT(error, "%s: --task regress needs numbers, but column '%s' holds '%s'",
                         path, column->name, column->categories[0]);
    if (has_categories(choice, column) && task == MARQ_AUTO && choice->placement->target_count > 1)
        return BAD_INPUT(error, "%s: column '%s' holds classes, so it must be the only target",
                         path, column->name);
    return MARQ_OK;
}

static bool add_label(Labels *labels, double value) {
    int low = 0;
    for (int high = labels->count; low < high;) {
        int middle = (low + high) / 2;
        if (labels->values[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < labels->count && labels->values[low] == value)
        return true;
    if (labels->count == MOST_LABELS)
        return false;
    double *place = labels->values + low;
    memmove(place + 1, place, (labels->count++ - low) * sizeof value);
    *place = value == 0 ? 0 : value; /* never -0 */
    return true;
}

static const Column *target_column(const Choice *choice, int k) {
    return &choice->table->columns[choice->placement->targets[k]];
}

static marq_status refuse_many(const Choice *choice, int place) {
    return BAD_INPUT(&choice->context->error,
                     "%s: column '%s' has more than %d different values, too many for %s",
                     choice->table->path, choice->table->columns[place].name, MOST_LABELS,
                     choice->is_target[place] ? "classes" : "categories");
}

static marq_status gather(Choice *choice, int place, double value) {
    bool taken =
        !choice->labels[place] || !isfinite(value) || add_label(choice->labels[place], value);
    return taken ? MARQ_OK : refuse_many(choice, place);
}

static marq_status survey_row(void *user, int64_t row, const double *cells) {
    (void)row;
    Choice *choice = user;
    for (int i = 0; choice->surveys_inputs && i < choice->model->input_count; i++) {
        int place = choice->placement->inputs[i];
        if (isnan(cells[place]))
            choice->has_blank[i] = 1;
        TRY(gather(choice, place, cells[place]));
    }
    return gather(choice, choice->placement->targets[0], cells[choice->placement->targets[0]]);
}

static marq_status merge_labels(Choice *choice) {
    marq_context *context = choice->context;
    Labels *all = TAKE(&choice->sheet->arena, Labels, marq_ranks(context));
    AGREE(context, arena_check(&choice->sheet->arena, &context->error));
    for (int place = 0; place < choice->table->column_count; place++) {
        if (!choice->labels[place])
            continue;
        comm_gather(context->comm, choice->labels[place], sizeof *all, all);
        for (int rank = 0; rank < marq_ranks(context); rank++)
            for (int i = 0; i < all[rank].count; i++)
                TRY(gather(choice, place, all[rank].values[i]));
    }
    return MARQ_OK;
}

/* Returns whether the column's categories must be gathered from its numbers. */
static bool plan_labels(Choice *choice, int place) {
    if (choice->table->columns[place].kind != COLUMN_NUMBER)
        return false;
    choice->labels[place] = TAKE(&choice->sheet->arena, Labels, 1);
    return true;
}

/* A pass over the rows, for what the reader does not already know. */
static marq_status survey(Choice *choice, bool classify) {
    marq_context *context = choice->context;
    const Placement *placement = choice->placement;
    bool needed =
        classify && placement->target_count == 1 && plan_labels(choice, placement->targets[0]);
    for (int i = 0; i < choice->model->input_count; i++)
        if (has_categories(choice, &choice->table->columns[placement->inputs[i]])) {
            bool gathered = plan_labels(choice, placement->inputs[i]);
            choice->surveys_inputs |= gathered || !choice->table->knows_missing;
            choice->has_blank[i] = choice->table->columns[placement->inputs[i]].has_missing;
        }
    if (!needed && !choice->surveys_inputs)
        return MARQ_OK;
    AGREE(context, arena_check(&choice->sheet->arena, &context->error));
    AGREE(context, sheet_scan(choice->sheet, survey_row, choice, &context->error));
    comm_reduce(context->comm, choice->has_blank, choice->model->input_count, COMM_MAX);
    return merge_labels(choice);
}

static Variable new_variable(const Choice *choice, int column, int most_categories) {
    Arena *arena = &choice->model->arena;
    return (Variable){.name = arena_text(arena, choice->table->columns[column].name),
                      .position = columns_origin(choice->table, column),
                      .categories =
                          most_categories ? TAKE(arena, const char *, most_categories) : NULL};
}

static void add_category(const Choice *choice, Variable *variable, const char *text) {
    if (variable->categories)
        variable->categories[variable->category_count++] = arena_text(&choice->model->arena, text);
}

static bool all_numerals(const Column *column) {
    for (int i = 0; i < column->category_count; i++)
        if (isnan(numeral_read(column->categories[i])))
            return false;
    return true;
}

static int compare_numerals(const void *a, const void *b) {
    const char *first = *(const char *const *)a, *second = *(const char *const *)b;
    double x = numeral_read(first), y = numeral_read(second);
    return x != y ? (x > y) - (x < y) : strcmp(first, second);
}

/* Categories that are all numbers go in rising order, and keep their spelling, such as 007. */
static marq_status copy_column(const Choice *choice, int place, bool with_blank,
                               Variable *variable) {
    const Column *column = &choice->table->columns[place];
    const Labels *labels = choice->labels[place];
    int count = labels ? labels->count : column->category_count;
    bool numerals = all_numerals(column);
    if (count > MOST_LABELS && (numerals || choice->sheet->is_declared[place]))
        return refuse_many(choice, place);
    *variable = new_variable(choice, place, count ? count + 1 : 0);
    if (with_blank)
        add_category(choice, variable, "");
    for (int i = 0; i < count; i++) {
        char numeral[NUMBER_SIZE];
        if (labels)
            number_format(labels->values[i], numeral);
        add_category(choice, variable, labels ? numeral : column->categories[i]);
    }
    TRY(arena_check(&choice->model->arena, &choice->context->error));
    if (variable->categories && numerals)
        qsort((void *)(variable->categories + with_blank), count, sizeof(char *), compare_numerals);
    return MARQ_OK;
}

static marq_status name_classes(Choice *choice, Variable *target) {
    int place = choice->placement->targets[0], columns = choice->placement->target_count;
    const Column *column = target_column(choice, 0);
    if (columns > 1) {
        *target = new_variable(choice, place, columns);
        target->name = "class";
        for (int k = 0; k < columns; k++)
            add_category(choice, target, target_column(choice, k)->name);
    } else {
        TRY(copy_column(choice, place, false, target));
    }
    TRY(arena_check(&choice->model->arena, &choice->context->error));
    if (target->category_count < 2)
        return BAD_INPUT(&choice->context->error,
                         "%s: column '%s' has fewer than two classes; choose another with --target",
                         choice->table->path, column->name);
    return MARQ_OK;
}

static marq_status record_variables(Choice *choice, bool classify) {
    Model *model = choice->model;
    model->named = choice->table->named;
    model->image = choice->table->image;
    model->file_columns = columns_in_origin(choice->table);
    model->target_count = classify ? 1 : choice->placement->target_count;
    model->inputs = TAKE(&model->arena, Variable, model->input_count);
    model->targets = TAKE(&model->arena, Variable, model->target_count);
    TRY(arena_check(&model->arena, &choice->context->error));
    for (int i = 0; i < model->input_count; i++)
        TRY(copy_column(choice, choice->placement->inputs[i], choice->has_blank[i] != 0,
                        &model->inputs[i]));
    if (classify)
        return name_classes(choice, model->targets);
    for (int k = 0; k < model->target_count; k++)
        model->targets[k] = new_variable(choice, choice->placement->targets[k], 0);
    return arena_check(&model->arena, &choice->context->error);
}

static marq_status choose_columns(Choice *choice, const marq_settings *settings, Error *error) {
    Arena *arena = &choice->sheet->arena;
    int columns = choice->table->column_count;
    choice->is_target = TAKE(arena, bool, columns);
    choice->is_ignored = TAKE(arena, bool, columns);
    choice->labels = TAKE(arena, Labels *, columns);
    choice->has_blank = TAKE(arena, double, columns);
    *choice->placement = (Placement){TAKE(arena, int, columns), TAKE(arena, int, columns), 0};
    TRY(arena_check(arena, error));
    TRY(mark_columns(choice, settings, error));
    TRY(place_columns(choice, error));
    for (int k = 0; k < choice->placement->target_count; k++)
        TRY(check_target(choice, target_column(choice, k), settings->task, error));
    return MARQ_OK;
}

marq_status variables_place(marq_context *context, const marq_settings *settings, Sheet *sheet,
                            bool unlabelled, Placement *placement, int *input_count) {
    Model model = {0};
    Choice choice = {context, sheet, &sheet->table, &model, placement, .unlabelled = unlabelled};
    marq_status status = choose_columns(&choice, settings, &context->error);
    *input_count = model.input_count;
    return status;
}

marq_status variables_choose(marq_context *context, const marq_settings *settings, Sheet *sheet,
                             Model *model, Placement *placement) {
    Choice choice = {context,
                     sheet,
                     &sheet->table,
                     model,
                     .placement = placement,
                     .unlabelled = settings->map ? settings->task != MARQ_CLASSIFY
                                                 : pretraining_alone(settings)};
    AGREE(context, choose_columns(&choice, settings, &context->error));
    const Column *target = target_column(&choice, 0);
    bool classify = has_categories(&choice, target) || settings->task == MARQ_CLASSIFY ||
                    (target->classes && settings->task == MARQ_AUTO);
    classify &= !choice.unlabelled;
    TRY(survey(&choice, classify));
    AGREE(context, record_variables(&choice, classify));
    advise_on_columns(context, settings, sheet, model, *placement);
    return MARQ_OK;
}
