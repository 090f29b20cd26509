#include "api/matching.h"

#include <string.h>

#include "api/columns.h"
#include "io/words.h"

/* A file without names is the training file, less its targets, its unused columns, or both. */
typedef enum { KEEPS_TARGETS = 1, KEEPS_UNUSED = 2, LAYOUTS = 4 } Layout;

typedef enum { UNUSED, INPUT, TARGET } Role;

typedef struct {
    const Model *model;
    bool with_targets;
    bool spares_targets; /* a closed loop can start without them */
    bool targets_apart;  /* in a labels file, or marked as such */
    Sheet *sheet;
    Role *roles;        /* of the training file's columns */
    int *places;        /* where each of those is in a layout, or -1 */
    int asked;          /* the count of columns that `places` is for */
    int ways;           /* in which that many fit */
    Words texts;        /* the names of the variables that have categories */
    bool *is_text;      /* whether each of the training file's columns is one of those */
    int *origins;       /* for each place in a layout, the training file's column */
    const char **names; /* of the inputs */
} Matcher;

static int lay_out(const Matcher *matcher, int layout) {
    int count = 0;
    for (int p = 0; p < matcher->model->file_columns; p++) {
        Role role = matcher->roles[p];
        bool kept = role == INPUT || layout & (role == TARGET ? KEEPS_TARGETS : KEEPS_UNUSED);
        matcher->origins[count] = p;
        matcher->places[p] = kept ? count++ : -1;
    }
    return count;
}

/* Tells layouts of one size apart, as far as the inputs go. */
static uint64_t input_signature(const Matcher *matcher) {
    uint64_t signature = 0;
    for (int i = 0; i < matcher->model->input_count; i++)
        signature = signature * 1000003 + matcher->places[matcher->model->inputs[i].position];
    return signature;
}

/* Sets `places` for a file of so many columns, and returns how many different ways fit. */
static int fit_layout(Matcher *matcher, int columns) {
    int ways = 0, chosen = 0;
    uint64_t signature = 0;
    for (int layout = 0; layout < LAYOUTS; layout++) {
        bool allowed = layout & KEEPS_TARGETS ? !matcher->targets_apart
                                              : matcher->targets_apart || !matcher->with_targets;
        if (!allowed || lay_out(matcher, layout) != columns)
            continue;
        ways += ways == 0 || input_signature(matcher) != signature;
        signature = input_signature(matcher);
        chosen = layout;
    }
    lay_out(matcher, chosen);
    matcher->asked = columns;
    return matcher->ways = ways;
}

static bool is_category(void *user, const char *name, int position, int columns, bool named) {
    Matcher *matcher = user;
    if (named && matcher->model->named)
        return words_find(&matcher->texts, name) >= 0;
    int ways = matcher->asked == columns ? matcher->ways : fit_layout(matcher, columns);
    return ways == 1 && matcher->is_text[matcher->origins[position]];
}

static void enrol(Matcher *matcher, const Variable *variables, int count, Role role) {
    for (int i = 0; i < count; i++) {
        matcher->roles[variables[i].position] = role;
        if (variables[i].category_count && (role == INPUT || matcher->with_targets)) {
            matcher->is_text[variables[i].position] = true;
            (void)words_add(&matcher->texts, &matcher->sheet->arena, variables[i].name);
        }
    }
}

static marq_status prepare(Matcher *matcher, Placement *placement, Error *error) {
    const Model *model = matcher->model;
    Arena *arena = &matcher->sheet->arena;
    matcher->roles = TAKE(arena, Role, model->file_columns);
    matcher->places = TAKE(arena, int, model->file_columns);
    matcher->origins = TAKE(arena, int, model->file_columns);
    matcher->is_text = TAKE(arena, bool, model->file_columns);
    *placement =
        (Placement){.inputs = TAKE(arena, int, model->input_count),
                    .targets = TAKE(arena, int, larger(model->target_count, model_classes(model)))};
    matcher->names = TAKE(arena, const char *, model->input_count);
    TRY(arena_check(arena, error));
    for (int i = 0; i < model->input_count; i++)
        matcher->names[i] = model->inputs[i].name;
    enrol(matcher, model->inputs, model->input_count, INPUT);
    enrol(matcher, model->targets, model->target_count, TARGET);
    return arena_check(arena, error);
}

/* Looks among the columns from `from` on. `*absent` is the first variable without one, or NULL. */
static marq_status place_by_name(Sheet *sheet, const Variable *variables, int count, int from,
                                 int *places, const Variable **absent, Error *error) {
    const Source *table = &sheet->table;
    Words names = {0};
    int *columns = TAKE(&sheet->arena, int, table->column_count);
    for (int c = from; columns && c < table->column_count; c++) {
        int known = names.count;
        if (words_add(&names, &sheet->arena, table->columns[c].name) == known)
            columns[known] = c;
    }
    TRY(arena_check(&sheet->arena, error));
    *absent = NULL;
    for (int i = count - 1; i >= 0; i--) {
        int name = words_find(&names, variables[i].name);
        places[i] = name < 0 ? -1 : columns[name];
        *absent = name < 0 ? &variables[i] : *absent;
    }
    return MARQ_OK;
}

/* A name in another case is only pointed out, because T and t can be different things. */
static marq_status refuse_absent(const Source *table, const Variable *absent, const char *role,
                                 Error *error) {
    const char *alike = NULL;
    for (int c = 0; c < table->column_count; c++)
        if (strcasecmp(table->columns[c].name, absent->name) == 0)
            alike = table->columns[c].name;
    return BAD_INPUT(error, "%s: there is no column '%s', which is %s%s%s", table->path,
                     absent->name, role, alike ? "; letter case counts, so it is not " : "",
                     alike ? alike : "");
}

/* A model trained on one-hot columns has their names as its classes. */
static bool place_one_hot(const Model *model, const Source *table, Placement *placement) {
    int classes = model_classes(model);
    for (int k = 0; k < classes; k++)
        if ((placement->targets[k] = columns_find(table, model->targets->categories[k], 0)) < 0)
            return false;
    placement->target_count = classes;
    return classes > 0 && strcmp(model->targets->name, "class") == 0;
}

static marq_status place_marked_targets(const Model *model, const Source *table,
                                        Placement *placement, Error *error) {
    int marked = columns_marked(table);
    if (marked != model->target_count && marked != model_classes(model))
        return BAD_INPUT(error, "%s: the data has %d target columns, but the model has %d",
                         table->path, marked, model->target_count);
    placement->target_count = marked;
    for (int k = 0; k < marked; k++)
        placement->targets[k] = table->column_count - marked + k;
    return MARQ_OK;
}

static marq_status place_targets(const Matcher *matcher, const Source *table, bool by_name,
                                 Placement *placement, Error *error) {
    const Model *model = matcher->model;
    const Variable *absent = model->targets;
    if (by_name || matcher->targets_apart)
        TRY(place_by_name(matcher->sheet, model->targets, model->target_count,
                          matcher->sheet->first_label, placement->targets, &absent, error));
    if (absent && place_one_hot(model, table, placement))
        return MARQ_OK;
    if (absent && by_name && matcher->spares_targets && !matcher->targets_apart)
        return placement->target_count = 0, MARQ_OK;
    placement->target_count = model->target_count;
    if (absent && matcher->targets_apart)
        return place_marked_targets(model, table, placement, error);
    if (absent && by_name)
        return refuse_absent(
            table, absent,
            model->target_lags.count
                ? "the model's target, whose past it needs unless you give --closed-loop"
                : "the model's target",
            error);
    for (int k = 0; k < model->target_count && absent; k++)
        placement->targets[k] = matcher->places[model->targets[k].position];
    return MARQ_OK;
}

/* From places in the file that a dataset was converted from, to the dataset's own. */
static marq_status follow_conversion(Matcher *matcher, const Source *table, Error *error) {
    int *numbers = TAKE(&matcher->sheet->arena, int, table->origin_columns);
    TRY(arena_check(&matcher->sheet->arena, error));
    for (int c = 0; c < table->column_count; c++)
        numbers[table->columns[c].origin] = c + 1;
    for (int p = 0; p < matcher->model->file_columns; p++) {
        int origin = matcher->places[p];
        bool needed =
            matcher->roles[p] == INPUT || (matcher->roles[p] == TARGET && matcher->with_targets);
        if (origin >= 0 && needed && !numbers[origin])
            return BAD_INPUT(error, "%s was converted without column %d, which the model needs",
                             table->path, origin + 1);
        matcher->places[p] = origin < 0 ? -1 : numbers[origin] - 1;
    }
    return MARQ_OK;
}

static marq_status place_by_position(Matcher *matcher, const Source *table, Placement *placement,
                                     Error *error) {
    const Model *model = matcher->model;
    int columns = columns_in_origin(table) - columns_marked_in_origin(table);
    int ways = fit_layout(matcher, columns);
    if (ways > 1)
        return BAD_INPUT(error,
                         "%s: its %d columns may lack the targets or the unused columns of the "
                         "training file; give all %d, or the %d inputs alone",
                         table->path, columns, model->file_columns, model->input_count);
    if (ways == 0)
        return BAD_INPUT(error,
                         "%s has %d %scolumns, but the model needs %d input%s%s, or the %d columns "
                         "of its training file",
                         table->path, columns, matcher->targets_apart ? "input " : "",
                         model->input_count, model->input_count == 1 ? "" : "s",
                         matcher->with_targets ? " and the targets" : "", model->file_columns);
    if (table->origin_columns)
        TRY(follow_conversion(matcher, table, error));
    for (int i = 0; i < model->input_count; i++)
        placement->inputs[i] = matcher->places[model->inputs[i].position];
    return MARQ_OK;
}

/* Made-up names are as good as real ones between files of one format and shape. */
static bool names_apply(const Model *model, const Source *table) {
    if (table->sparse && model->input_count && columns_find(table, model->inputs->name, 0) >= 0)
        return true;
    if (model->named || table->named)
        return model->named && table->named;
    if (table->origin_columns || table->column_count != model->file_columns)
        return false;
    for (int i = 0; i < model->input_count; i++)
        if (strcmp(model->inputs[i].name, table->columns[model->inputs[i].position].name) != 0)
            return false;
    return true;
}

/* Some programs number sparse features from 0, and others from 1. */
static bool is_shifted(const Model *model, const Source *table, Placement placement) {
    return table->sparse && !model->named && model->input_count &&
           *placement.inputs > model->inputs->position;
}

static marq_status place(Matcher *matcher, const Source *table, Placement *placement,
                         Error *error) {
    const Model *model = matcher->model;
    bool by_name = names_apply(model, table);
    matcher->targets_apart =
        (by_name ? columns_marked(table) : columns_marked_in_origin(table)) > 0;
    const Variable *absent = NULL;
    if (by_name)
        TRY(place_by_name(matcher->sheet, model->inputs, model->input_count, 0, placement->inputs,
                          &absent, error));
    if (absent)
        return refuse_absent(table, absent, "an input of the model", error);
    if (by_name && is_shifted(model, table, *placement))
        return BAD_INPUT(error,
                         "%s has the index 0, which the model's training file had not; number the "
                         "features of both from 1, or of both from 0",
                         table->path);
    if (!by_name)
        TRY(place_by_position(matcher, table, placement, error));
    return matcher->with_targets ? place_targets(matcher, table, by_name, placement, error)
                                 : MARQ_OK;
}

static bool chooses_targets(const bool *chosen, int columns, Placement placement) {
    int count = 0;
    for (int c = 0; c < columns; c++)
        count += chosen[c];
    for (int k = 0; k < placement.target_count; k++)
        if (!chosen[placement.targets[k]])
            return false;
    return count == placement.target_count;
}

/* The model decides the columns. Options may repeat its choice, but not differ from it. */
static marq_status check_option(const Model *model, Sheet *sheet, Placement placement,
                                const char *option, const char *list, Error *error) {
    bool *chosen = TAKE(&sheet->arena, bool, sheet->table.column_count);
    TRY(arena_check(&sheet->arena, error));
    TRY(columns_choose(&sheet->table, option, list, chosen, error));
    for (int i = 0; i < model->input_count; i++)
        if (chosen[placement.inputs[i]])
            return BAD_INPUT(error, "--%s contradicts the model, which has '%s' as an input",
                             option, model->inputs[i].name);
    if (list && placement.target_count && strcmp(option, "target") == 0 &&
        !chooses_targets(chosen, sheet->table.column_count, placement))
        return BAD_INPUT(error, "--target %s contradicts the model, which predicts '%s'", list,
                         model->targets->name);
    return MARQ_OK;
}

static marq_status check_options(const Model *model, const marq_settings *settings, Sheet *sheet,
                                 Placement placement, Error *error) {
    bool classifies = model_classes(model) > 0;
    if (settings->closed_loop && !model->target_lags.count)
        return BAD_INPUT(error, "--closed-loop is for a model that was trained with --lags");
    if (settings->task == (classifies ? MARQ_REGRESS : MARQ_CLASSIFY))
        return BAD_INPUT(error, "--task contradicts the model, which is a %s",
                         classifies ? "classifier" : "regression");
    for (int i = 0; i < model->input_count; i++)
        if (sheet->is_declared[placement.inputs[i]] && !model->inputs[i].category_count)
            return BAD_INPUT(error,
                             "--categories contradicts the model, which takes '%s' as a number",
                             model->inputs[i].name);
    if (!sheet->labels)
        TRY(check_option(model, sheet, placement, "target", settings->target, error));
    return check_option(model, sheet, placement, "ignore", settings->ignore, error);
}

marq_status matching_open(marq_context *context, const Model *model, const marq_data *data,
                          const marq_settings *settings, Need need, Sheet *sheet,
                          Placement *placement) {
    bool with_targets = need == NEED_TARGETS;
    Matcher matcher = {model, with_targets || model->target_lags.count,
                       settings->closed_loop && !with_targets, data->labels != NULL,
                       .sheet = sheet};
    AGREE(context, prepare(&matcher, placement, &context->error));
    /* Predictions are laid beside the file's rows, so none may drop out; nor may a moment of a
     * series. */
    Reading reading = {
        model_classes(model) > 0, is_category,
        .user = &matcher,         .keeps_empty_rows = need == NEED_LINES || model_is_series(model),
        .wanted = matcher.names,  .wanted_count = model->input_count};
    TRY(sheet_open(context, data, settings, reading, sheet));
    AGREE(context, place(&matcher, &sheet->table, placement, &context->error));
    return context_agree(context,
                         check_options(model, settings, sheet, *placement, &context->error));
}
