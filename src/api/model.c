#include "api/model.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "api/layout.h"
#include "api/map_rows.h"
#include "api/options.h"
#include "api/stack.h"
#include "api/text.h"
#include "io/model_file.h"
#include "io/output.h"

void marq_free(marq_model *model) {
    if (model)
        arena_free(&model->core.arena);
    free(model);
}

int marq_prediction_width(const marq_model *model) {
    if (model_is_map(&model->core))
        return map_prediction_width(&model->core);
    const Model *core = &model->core;
    return layout_first_value(core) + layout_values(core) + (model_classes(core) > 0);
}

int marq_ensemble_size(const marq_model *model) {
    return model->core.member_count;
}

const char *marq_class_name(const marq_model *model, int index) {
    bool exists = index >= 0 && index < model_classes(&model->core);
    return exists ? model->core.targets->categories[index] : NULL;
}

static void *copy(Arena *arena, const void *from, int64_t count, size_t size) {
    void *to = arena_take(arena, count, size);
    return to ? memcpy(to, from, count * size) : NULL;
}

static Scaling copy_scaling(Arena *arena, Scaling from, int width) {
    return (Scaling){copy(arena, from.centre, width, sizeof(double)),
                     copy(arena, from.spread, width, sizeof(double))};
}

static Lags copy_lags(Arena *arena, Lags from) {
    return (Lags){from.count, from.count ? copy(arena, from.steps, from.count, sizeof(int)) : NULL};
}

Variable *variables_copy(Arena *arena, const Variable *from, int count) {
    Variable *to = copy(arena, from, count, sizeof *from);
    for (int i = 0; to && i < count; i++) {
        to[i].name = arena_text(arena, from[i].name);
        to[i].categories = TAKE(arena, const char *, from[i].category_count);
        for (int c = 0; to[i].categories && c < from[i].category_count; c++)
            to[i].categories[c] = arena_text(arena, from[i].categories[c]);
    }
    return to;
}

static void copy_fit(Arena *arena, const Model *from, Model *to) {
    const Network *network = &from->network;
    to->network = *network;
    to->input_scaling = copy_scaling(arena, from->input_scaling, network->inputs);
    to->fill = copy(arena, from->fill, network->inputs, sizeof(double));
    if (model_is_map(from)) {
        to->map = (Map){from->map.lattice,
                        .codes = copy(arena, from->map.codes, lattice_nodes(from->map.lattice),
                                      network->inputs * sizeof(double))};
        return;
    }
    to->weights = copy(arena, from->weights, network->weights, sizeof(double));
    to->output_scaling = copy_scaling(arena, from->output_scaling, network->outputs);
}

marq_status model_copy(const Model *from, Model *to, Error *error) {
    *to = (Model){.arena = to->arena,
                  .named = from->named,
                  .file_columns = from->file_columns,
                  .input_count = from->input_count,
                  .target_count = from->target_count};
    to->inputs = variables_copy(&to->arena, from->inputs, from->input_count);
    to->targets = variables_copy(&to->arena, from->targets, from->target_count);
    to->input_lags = copy_lags(&to->arena, from->input_lags);
    to->target_lags = copy_lags(&to->arena, from->target_lags);
    copy_fit(&to->arena, from, to);
    return arena_check(&to->arena, error);
}

marq_status model_ensemble(const Model *const *members, int count, Model *to, Error *error) {
    if (count < 1 || count > MAX_MEMBERS)
        return BAD_INPUT(error, "an ensemble has 1 to %d members, not %d", MAX_MEMBERS, count);
    TRY(model_copy(members[0], to, error));
    to->members = TAKE(&to->arena, Model, count);
    TRY(arena_check(&to->arena, error));
    to->member_count = count;
    model_share_fit(to, to->members);
    for (int m = 1; m < count; m++) {
        if (!network_same_ends(&to->network, &members[m]->network))
            return BAD_INPUT(error, "an ensemble's members must share their inputs, outputs, "
                                    "output activation and loss");
        copy_fit(&to->arena, members[m], &to->members[m]);
    }
    return arena_check(&to->arena, error);
}

json_t *hidden_json(const Network *network) {
    json_t *hidden = json_array();
    for (int l = 0; l < network->depth - 1; l++)
        json_array_append_new(hidden, json_integer(network->layer[l].outputs));
    return hidden;
}

json_t *model_target_names(const Model *model) {
    json_t *names = json_array();
    for (int k = 0; k < model->target_count; k++)
        json_array_append_new(names, json_string(model->targets[k].name));
    return names;
}

static json_t *lags_json(Lags lags) {
    json_t *steps = json_array();
    for (int i = 0; i < lags.count; i++)
        json_array_append_new(steps, json_integer(lags.steps[i]));
    return steps;
}

void model_describe(const Model *model, json_t *object) {
    const Network *network = &model->network;
    put_count(object, "inputs", network->inputs);
    if (model->member_count)
        put_count(object, "ensemble", model->member_count);
    else
        json_object_set_new(object, "hidden", hidden_json(network));
    put_count(object, "outputs", network->outputs);
    put_count(object, "weights", model_all_weights(model));
    put_text(object, "task",
             model_is_stack(model)
                 ? "features"
                 : TASK_NAMES[model_classes(model) ? MARQ_CLASSIFY : MARQ_REGRESS]);
    json_object_set_new(object, "targets", model_target_names(model));
    if (model_is_series(model)) {
        json_object_set_new(object, "input_lags", lags_json(model->input_lags));
        json_object_set_new(object, "target_lags", lags_json(model->target_lags));
    }
    if (model_classes(model))
        json_object_set_new(object, "classes",
                            texts_json(model->targets->categories, model_classes(model)));
}

static marq_status load_file(const char *path, marq_model *model, Error *error) {
    Error cause;
    marq_status status = model_file_read(path, &model->core, &cause);
    if (status != MARQ_OK) {
        error_set(error, "cannot load the model: %s", cause.message);
        return status;
    }
    model->path = arena_text(&model->core.arena, path);
    return arena_check(&model->core.arena, error);
}

static bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool names_model(const char *path) {
    return strcmp(path, "-") != 0 && (is_folder(path) || model_file_is_model(path));
}

static marq_status load(const char *path, marq_model *model, Error *error) {
    if (!model)
        return FAILURE(error, "out of memory");
    if (!is_folder(path))
        return load_file(path, model, error);
    struct stat about;
    char best[PATH_MAX];
    (void)snprintf(best, sizeof best, "%s%sbest.h5", path,
                   path[strlen(path) - 1] == '/' ? "" : "/");
    if (stat(best, &about) != 0)
        return BAD_INPUT(error, "%s is a directory with no best.h5, so it holds no finished search",
                         path);
    return load_file(best, model, error);
}

marq_status marq_load(marq_context *context, const char *path, marq_model **model) {
    *model = calloc(1, sizeof **model);
    marq_status status = context_agree(context, load(path, *model, &context->error));
    if (status != MARQ_OK) {
        marq_free(*model);
        *model = NULL;
    } else if (*model && (*model)->core.unfinished) {
        context_note(context,
                     "%s is the checkpoint of an unfinished run, with its best model so far", path);
    }
    return status;
}

marq_status marq_save(marq_context *context, const marq_model *model, const char *path) {
    return context_agree(context, marq_rank(context) == 0
                                      ? model_file_write(&model->core, path, &context->error)
                                      : MARQ_OK);
}

static bool stat_folder(const char *path, struct stat *folder) {
    char *name = strndup(path, (size_t)(basename(path) - path));
    bool found = name && stat(*name ? name : ".", folder) == 0;
    free(name);
    return found;
}

bool same_file(const char *path, const char *other) {
    struct stat a, b;
    if (stat(path, &a) == 0)
        return S_ISREG(a.st_mode) && stat(other, &b) == 0 && same_inode(&a, &b);
    return strcmp(basename(path), basename(other)) == 0 && stat_folder(path, &a) &&
           stat_folder(other, &b) && same_inode(&a, &b);
}

static marq_status check_output(const char *path, const char *const *others, int count,
                                Error *error) {
    for (int i = 0; i < count && strcmp(path, "-") != 0; i++)
        if (others[i] && same_file(path, strcmp(others[i], "-") ? others[i] : "/dev/stdin"))
            return BAD_INPUT(error, "%s: writing here would replace %s, which this run also uses",
                             path, others[i]);
    return output_check(path, error);
}

marq_status marq_check_output(marq_context *context, const char *path, const char *const *others,
                              int count) {
    return context_agree(context, marq_rank(context) == 0
                                      ? check_output(path, others, count, &context->error)
                                      : MARQ_OK);
}

marq_status check_output_spares(marq_context *context, const char *path, const marq_model *model,
                                const marq_data *data) {
    const char *inputs[] = {model ? model->path : NULL, data ? data->path : NULL,
                            data ? data->labels : NULL};
    return marq_check_output(context, path, inputs, sizeof inputs / sizeof *inputs);
}
