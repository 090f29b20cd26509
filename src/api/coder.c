#include "api/coder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/text.h"
#include "io/words.h"

/* A category that is a number, which is how a numeric column refers to it. */
typedef struct {
    double value;
    int category;
} Numbered;

/* One column, read as a number or as one of a variable's categories. */
struct Binding {
    int column;
    const Variable *variable;
    double *meaning; /* of each of a text column's categories; NaN if it has none */
    Numbered *numbered;
    int numbered_count;
    int blank; /* the category of missing cells, or -1 */
    int64_t missing;
};

static const Variable PLAIN_NUMBER = {0};

static int compare_numbered(const void *a, const void *b) {
    double x = ((const Numbered *)a)->value, y = ((const Numbered *)b)->value;
    return (x > y) - (x < y);
}

static double category_of_number(const Binding *binding, double value) {
    const Numbered key = {.value = value};
    if (isnan(value) || !binding->numbered)
        return NAN;
    const Numbered *found =
        bsearch(&key, binding->numbered, binding->numbered_count, sizeof key, compare_numbered);
    return found ? (double)found->category : NAN;
}

static void index_categories(Binding *binding) {
    const Variable *variable = binding->variable;
    for (int i = 0; i < variable->category_count; i++) {
        double value = numeral_read(variable->categories[i]);
        if (!isnan(value))
            binding->numbered[binding->numbered_count++] = (Numbered){value, i};
        if (!*variable->categories[i])
            binding->blank = i;
    }
    qsort(binding->numbered, binding->numbered_count, sizeof(Numbered), compare_numbered);
}

/* The same text is the same category, and failing that, the same number is. */
static void translate_categories(Binding *binding, const Column *column) {
    const Variable *variable = binding->variable;
    for (int c = 0; c < column->category_count; c++) {
        double value = numeral_read(column->categories[c]);
        binding->meaning[c] = variable->category_count ? category_of_number(binding, value) : value;
    }
    for (int i = 0; i < variable->category_count && column->category_count; i++) {
        const char **found = (const char **)bsearch(
            (const void *)&variable->categories[i], (const void *)column->categories,
            column->category_count, sizeof *found, words_compare);
        if (found)
            binding->meaning[found - column->categories] = i;
    }
}

static marq_status bind(const Coder *coder, int place, const Variable *variable, Binding *binding) {
    const Source *table = &coder->sheet->table;
    Arena *arena = &coder->sheet->arena;
    const Column *column = place < table->column_count ? &table->columns[place] : &(Column){0};
    if (column->kind == COLUMN_MIXED)
        return BAD_INPUT(coder->error, "%s", column->problem);
    if (column->kind == COLUMN_IDENTIFIER)
        return BAD_INPUT(coder->error, "%s: column '%s' holds identifiers or dates, not %s",
                         table->path, column->name,
                         variable->category_count ? "categories" : "numbers");
    *binding = (Binding){.column = place, .variable = variable, .blank = -1};
    if (variable->category_count)
        binding->numbered = TAKE(arena, Numbered, variable->category_count);
    if (column->kind == COLUMN_CATEGORY)
        binding->meaning = TAKE(arena, double, column->category_count);
    TRY(arena_check(arena, coder->error));
    if (binding->numbered)
        index_categories(binding);
    if (binding->meaning)
        translate_categories(binding, column);
    return MARQ_OK;
}

static marq_status bind_all(Coder *coder, Placement placement) {
    const Model *model = coder->model;
    const Sheet *sheet = coder->sheet;
    coder->targets = coder->inputs + coder->input_count;
    for (int i = 0; i < coder->input_count; i++)
        TRY(bind(coder, placement.inputs[i], &model->inputs[i], &coder->inputs[i]));
    for (int k = 0; k < coder->target_count; k++)
        TRY(bind(coder, placement.targets[k],
                 coder->target_count == 1 ? model->targets : &PLAIN_NUMBER, &coder->targets[k]));
    if (sheet->weight_column < 0)
        return MARQ_OK;
    coder->weight = coder->targets + coder->target_count;
    return bind(coder, sheet->weight_column, &PLAIN_NUMBER, coder->weight);
}

static marq_status refuse_cell(const Coder *coder, const Binding *binding, int64_t row,
                               double cell) {
    if (isinf(cell))
        return sheet_refuse(coder->sheet, row, binding->column, coder->error,
                            "the value is infinite");
    char numeral[NUMBER_SIZE];
    number_format(cell, numeral);
    const Column *column = &coder->sheet->table.columns[binding->column];
    return sheet_refuse(coder->sheet, row, binding->column, coder->error, "'%s' is not %s",
                        binding->meaning ? column->categories[(int)cell] : numeral,
                        binding->numbered ? "a category that the model was trained with"
                                          : "a number");
}

/* Gives a number, a category of the variable, or NaN. */
static inline marq_status read_cell(const Coder *coder, Binding *binding, int64_t row,
                                    const double *cells, double *value) {
    double cell = *value = cells[binding->column];
    if (isnan(cell)) {
#pragma omp atomic
        binding->missing++;
        *value = binding->blank >= 0 ? (double)binding->blank : NAN;
        return MARQ_OK;
    }
    if (binding->meaning)
        *value = binding->meaning[(int)cell];
    else if (binding->numbered)
        *value = category_of_number(binding, cell);
    return isfinite(*value) ? MARQ_OK : refuse_cell(coder, binding, row, cell);
}

static void one_hot(double category, int width, double *coded) {
    for (int i = 0; i < width; i++)
        coded[i] = isnan(category) ? NAN : (double)(category == i);
}

static marq_status code_inputs(const Coder *coder, int64_t row, const double *cells,
                               double *inputs) {
    for (Binding *binding = coder->inputs; binding < coder->targets; binding++) {
        TRY(read_cell(coder, binding, row, cells, inputs));
        if (binding->numbered)
            one_hot(*inputs, binding->variable->category_count, inputs);
        inputs += variable_width(binding->variable);
    }
    return MARQ_OK;
}

/* The class of a row whose targets are one-hot columns. */
static marq_status read_marked_class(const Coder *coder, int64_t row, const double *cells,
                                     double *class) {
    int ones = 0, zeros = 0, missing = 0;
    for (int k = 0; k < coder->target_count; k++) {
        double value = 0;
        TRY(read_cell(coder, &coder->targets[k], row, cells, &value));
        ones += value == 1;
        zeros += value == 0;
        missing += isnan(value) != 0;
        *class = value == 1 ? k : *class;
    }
    if (missing == coder->target_count || (ones == 1 && zeros == coder->target_count - 1))
        return MARQ_OK;
    return sheet_refuse(coder->sheet, row, coder->targets->column, coder->error,
                        "classes in %d columns need one 1 in each row, and 0 in the others",
                        coder->target_count);
}

static marq_status code_targets(const Coder *coder, int64_t row, const double *cells,
                                double *targets) {
    if (!model_classes(coder->model)) {
        for (int k = 0; k < coder->target_count; k++)
            TRY(read_cell(coder, &coder->targets[k], row, cells, &targets[k]));
        return MARQ_OK;
    }
    *targets = NAN;
    TRY(coder->target_count > 1 ? read_marked_class(coder, row, cells, targets)
                                : read_cell(coder, coder->targets, row, cells, targets));
    if (coder->model->network.outputs > 1)
        one_hot(*targets, coder->model->network.outputs, targets);
    return MARQ_OK;
}

static marq_status code_row(const Coder *coder, int64_t row, const double *cells, double *inputs,
                            double *targets) {
    TRY(code_inputs(coder, row, cells, inputs));
    return coder->target_count ? code_targets(coder, row, cells, targets) : MARQ_OK;
}

static marq_status remember_row(void *user, int64_t row, const double *cells) {
    const Coder *coder = user;
    const Series *series = &coder->series;
    one_hot(NAN, series->outputs, series_targets(series, row));
    return code_row(coder, row, cells, series_inputs(series, row), series_targets(series, row));
}

/* The past of this rank's first rows belongs to other ranks, which count its missing cells. */
static marq_status read_past(Coder *coder) {
    Sheet *sheet = coder->sheet;
    int64_t count = smaller(coder->series.depth, sheet->first);
    if (count > 0 && !sheet->source)
        return BAD_INPUT(coder->error, "with lags, several ranks take a file, not arrays");
    TRY(sheet_scan_rows(sheet, sheet->first - count, count, remember_row, coder, coder->error));
    for (int i = 0; i < coder->input_count + coder->target_count; i++)
        coder->inputs[i].missing = 0;
    return MARQ_OK;
}

marq_status coder_open(const Model *model, Sheet *sheet, Placement placement, Coder *coder,
                       Error *error) {
    *coder =
        (Coder){model, sheet, error, model->input_count, .target_count = placement.target_count};
    coder->inputs = TAKE(&sheet->arena, Binding, coder->input_count + coder->target_count + 1);
    coder->series = series_open(model, sheet->table.rows, &sheet->arena);
    TRY(arena_check(&sheet->arena, error));
    TRY(series_check(&coder->series, &sheet->table, error));
    TRY(bind_all(coder, placement));
    return read_past(coder);
}

marq_status coder_row(const Coder *coder, int64_t row, const double *cells, double *inputs,
                      double *targets, double *weight) {
    if (coder->series.rows) {
        TRY(remember_row((void *)coder, row, cells));
        series_gather(&coder->series, row, inputs, targets);
    } else {
        TRY(code_row(coder, row, cells, inputs, targets));
    }
    if (!coder->weight)
        return MARQ_OK;
    TRY(read_cell(coder, coder->weight, row, cells, weight));
    if (*weight >= 0)
        return MARQ_OK;
    return sheet_refuse(coder->sheet, row, coder->weight->column, coder->error,
                        "the row's weight is %s", isnan(*weight) ? "missing" : "negative");
}

static void note_missing(marq_context *context, const Coder *coder, const Binding *bindings,
                         int count, const char *role, const char *remedy) {
    double cells = 0, first = INFINITY;
    for (int i = 0; i < count; i++) {
        cells += (double)bindings[i].missing;
        first = bindings[i].missing ? fmin(first, bindings[i].column) : first;
    }
    comm_reduce(context->comm, &cells, 1, COMM_SUM);
    comm_reduce(context->comm, &first, 1, COMM_MIN);
    const Source *table = &coder->sheet->table;
    if (cells > 0)
        context_note(context, "%s: %.0f missing %s cell%s (the first column with any is '%s'); %s",
                     table->path, cells, role, cells == 1 ? "" : "s",
                     table->columns[(int)first].name, remedy);
}

void coder_note_missing(marq_context *context, const Coder *coder) {
    note_missing(context, coder, coder->inputs, coder->input_count, "input",
                 model_is_map(coder->model)
                     ? "each is left out of distances, or is a category"
                     : "each takes the training mean, or a category of its own");
    note_missing(context, coder, coder->targets, coder->target_count, "target",
                 coder->feeds_back ? "later rows take its prediction for it"
                                   : "each is left out of the errors");
    const char *path = coder->sheet->table.path;
    if (coder->series.depth == 1)
        context_note(context, "%s: the first row serves only as the past of the second", path);
    if (coder->series.depth > 1)
        context_note(context, "%s: the first %" PRId64 " rows serve only as the past of later ones",
                     path, coder->series.depth);
}
