#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/names.h"
#include "io/checkpoint_file.h"
#include "io/model_loader.h"
#include "io/reader.h"
#include "io/words.h"

enum { MAX_HISTORY = 100000000 };

static const char *member_part(Loader *loader, const char *name) {
    (void)snprintf(loader->group, sizeof loader->group, "%s%s/", loader->root, name);
    return loader->group;
}

static const char *layer_group(Loader *loader, int l) {
    (void)snprintf(loader->group, sizeof loader->group, "%slayers/%d/", loader->root, l + 1);
    return loader->group;
}

/* Sets widths[1], and checks widths[0] unless this is the first layer. */
static marq_status read_layer_shape(Loader *loader, int l, int64_t *widths,
                                    Activation *activation) {
    const char *group = layer_group(loader, l);
    int kind = 0;
    TRY(load_choice(loader, group, "activation", ACTIVATION_NAMES, &kind));
    activation->kind = (marq_activation)kind;
    TRY(load_number(loader, group, "slope", &activation->slope));
    TRY(load_number(loader, group, "amplitude", &activation->amplitude));
    Array matrix;
    TRY(load_dataset(loader, group, "weights", &matrix));
    if (matrix.rank != 2 || (l > 0 && (int64_t)matrix.shape[1] != widths[0]))
        return load_invalid(loader, matrix.name, "has the wrong shape");
    widths[0] = (int64_t)matrix.shape[1];
    widths[1] = (int64_t)matrix.shape[0];
    return MARQ_OK;
}

static marq_status read_shape(Loader *loader) {
    int depth = 0, loss = 0;
    int64_t widths[MAX_LAYERS + 1];
    Activation activations[MAX_LAYERS];
    TRY(load_integer(loader, "depth", 1, MAX_LAYERS, &depth));
    TRY(load_choice(loader, loader->root, "loss", LOSS_NAMES, &loss));
    for (int l = 0; l < depth; l++)
        TRY(read_layer_shape(loader, l, widths + l, &activations[l]));
    Error cause;
    if (network_init(&loader->member->network, depth, widths, activations, (marq_loss)loss, &cause))
        return BAD_INPUT(loader->error, "%s is not a valid model: %s", loader->h5.path,
                         cause.message);
    return MARQ_OK;
}

static marq_status read_layer(Loader *loader, int l) {
    const Layer *layer = &loader->member->network.layer[l];
    int64_t inputs = layer->inputs;
    const char *group = layer_group(loader, l);
    double *matrix = NULL, *bias = NULL;
    Array array;
    TRY(load_dataset(loader, group, "weights", &array));
    if (array.count != inputs * layer->outputs)
        return load_invalid(loader, array.name, "changed while it was read");
    TRY(load_finite(loader, &array, &loader->scratch, &matrix));
    TRY(load_list(loader, group, "bias", layer->outputs, &loader->scratch, &bias));
    for (int64_t j = 0; j < layer->outputs; j++) {
        double *neuron = loader->member->weights + layer->first_weight + j * (inputs + 1);
        memcpy(neuron, matrix + j * inputs, (size_t)inputs * sizeof(double));
        neuron[inputs] = bias[j];
    }
    arena_free(&loader->scratch);
    return MARQ_OK;
}

static marq_status check_distinct(Loader *loader, const char *name, const char **texts, int count) {
    Arena arena = {0};
    Words seen = {0};
    int i = 0;
    while (i < count && words_add(&seen, &arena, texts[i]) == i)
        i++;
    marq_status status = arena_check(&arena, loader->error);
    arena_free(&arena);
    TRY(status);
    return i == count ? MARQ_OK : load_invalid(loader, name, "has the same text twice");
}

static marq_status read_categories(Loader *loader, const char *group, Variable *variables,
                                   int count) {
    double *counts = NULL;
    int64_t total = 0;
    TRY(load_list(loader, group, "category_counts", count, &loader->scratch, &counts));
    for (int i = 0; i < count; i++) {
        if (!is_within(counts[i], 0, MAX_WIDTH) || total > 2 * (int64_t)MAX_WIDTH)
            return load_invalid(loader, loader->path, "is out of range");
        variables[i].category_count = (int)counts[i];
        total += variables[i].category_count;
    }
    const char **categories = NULL;
    TRY(load_texts(loader, group, "categories", total, &categories));
    for (int i = 0; i < count; categories += variables[i++].category_count) {
        variables[i].categories = variables[i].category_count ? categories : NULL;
        TRY(check_distinct(loader, loader->path, categories, variables[i].category_count));
    }
    return MARQ_OK;
}

/* There cannot be more variables than `width`, the network's inputs or outputs. */
static marq_status read_variables(Loader *loader, const char *group, int width,
                                  Variable **variables, int *count) {
    Array array;
    TRY(load_open_list(loader, group, "names", ANY_COUNT, &array));
    if (array.count > width)
        return load_invalid(loader, array.name, "has the wrong shape");
    *count = (int)array.count;
    *variables = TAKE(&loader->model->arena, Variable, *count);
    const char **names = NULL;
    double *positions = NULL;
    TRY(load_texts(loader, group, "names", *count, &names));
    TRY(check_distinct(loader, loader->path, names, *count));
    TRY(load_list(loader, group, "positions", *count, &loader->scratch, &positions));
    for (int i = 0; i < *count; i++) {
        if (!is_within(positions[i], 0, loader->model->file_columns - 1))
            return load_invalid(loader, loader->path, "is out of range");
        (*variables)[i] = (Variable){.name = names[i], .position = (int)positions[i]};
    }
    return read_categories(loader, group, *variables, *count);
}

static marq_status read_fit(Loader *loader) {
    Model *member = loader->member;
    const Network *network = &member->network;
    Arena *arena = &loader->model->arena;
    TRY(read_shape(loader));
    member->weights = TAKE(arena, double, network->weights);
    TRY(arena_check(arena, loader->error));
    for (int l = 0; l < network->depth; l++)
        TRY(read_layer(loader, l));
    TRY(load_scaling(loader, member_part(loader, "output"), network->outputs,
                     &member->output_scaling));
    return load_input_scaling(loader, member_part(loader, "input"), member);
}

static marq_status read_members(Loader *loader) {
    Model *model = loader->model;
    for (int m = 0; m < model_members(model); m++) {
        loader->member = model->member_count ? &model->members[m] : model;
        member_group(model, m, loader->root);
        TRY(read_fit(loader));
        if (!network_same_ends(&loader->member->network, &model_member(model, 0)->network))
            return load_invalid(loader, loader->root,
                                "differs from the first member in its inputs, outputs or loss");
    }
    if (model->member_count)
        model_share_fit(model->members, model);
    (void)snprintf(loader->root, sizeof loader->root, "/");
    return MARQ_OK;
}

static marq_status read_lags(Loader *loader, const char *group, int least, Lags *lags) {
    Array array;
    double *steps = NULL;
    TRY(load_open_list(loader, group, "lags", ANY_COUNT, &array));
    if (array.count > MAX_LAG + 1 || (array.count == 0 && least == 0))
        return load_invalid(loader, array.name, "has the wrong shape");
    TRY(load_finite(loader, &array, &loader->scratch, &steps));
    *lags = (Lags){(int)array.count, TAKE(&loader->model->arena, int, array.count)};
    TRY(arena_check(&loader->model->arena, loader->error));
    for (int i = 0; i < lags->count; least = lags->steps[i++] + 1) {
        if (!is_within(steps[i], least, MAX_LAG))
            return load_invalid(loader, array.name, "is out of range, or does not rise");
        lags->steps[i] = (int)steps[i];
    }
    return MARQ_OK;
}

static marq_status check_coding(const Loader *loader) {
    const Model *model = loader->model;
    if (model_coded_inputs(model) != model->network.inputs)
        return load_invalid(loader, "/input", "does not match the first layer");
    if (model->target_count == 0 && !model->member_count && !model_is_series(model))
        return MARQ_OK; /* a stack of hidden layers */
    int classes = model->target_count == 1 ? model->targets[0].category_count : 0;
    int outputs = classes > 2 || (classes == 2 && model->network.outputs == 2)
                      ? classes
                      : model->target_count;
    bool numbers = true;
    for (int i = 0; i < model->target_count; i++)
        numbers &= model->targets[i].category_count == 0;
    if (outputs != model->network.outputs || (classes < 2 && !numbers))
        return load_invalid(loader, "/output", "does not match the last layer");
    return MARQ_OK;
}

static marq_status read_columns(Loader *loader, int inputs, int outputs) {
    Model *model = loader->model;
    int named = 0;
    TRY(load_integer(loader, "named", 0, 1, &named));
    model->named = named;
    TRY(load_integer(loader, "file_columns", 1, 2 * MAX_COLUMNS, &model->file_columns));
    if (loader->version >= LAGS_VERSION) {
        TRY(read_lags(loader, "/input/", 0, &model->input_lags));
        TRY(read_lags(loader, "/output/", 1, &model->target_lags));
    }
    TRY(read_variables(loader, "/input/", inputs, &model->inputs, &model->input_count));
    return read_variables(loader, "/output/", outputs, &model->targets, &model->target_count);
}

static marq_status read_history(Loader *loader) {
    Model *model = loader->model;
    Array array;
    TRY(load_open_list(loader, "", HISTORY_FIELDS[0].path, ANY_COUNT, &array));
    if (array.count > MAX_HISTORY)
        return load_invalid(loader, array.name, "is too long");
    model->history_count = array.count;
    model->history = TAKE(&model->arena, marq_iteration, array.count);
    int64_t *values = TAKE(&loader->scratch, int64_t, array.count);
    TRY(arena_check(&model->arena, loader->error));
    TRY(arena_check(&loader->scratch, loader->error));
    for (const HistoryField *field = HISTORY_FIELDS; field->path; field++) {
        if (field->optional && H5Lexists(loader->h5.file, field->path, H5P_DEFAULT) <= 0)
            continue;
        TRY(load_open_list(loader, "", field->path, model->history_count, &array));
        hid_t type = field->whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
        TRY(hdf5_read_numbers(&loader->h5, &array, type, values, loader->error));
        for (int64_t i = 0; i < model->history_count; i++)
            memcpy((char *)&model->history[i] + field->offset, &values[i], sizeof *values);
    }
    return MARQ_OK;
}

static marq_status read_json(Loader *loader, const char *name, const char **json) {
    const char **texts = NULL;
    TRY(load_texts(loader, "/", name, SCALAR, &texts));
    *json = texts[0];
    return **json == '{' ? MARQ_OK : load_invalid(loader, loader->path, "is not a JSON object");
}

bool is_model(Hdf5 *h5) {
    Arena arena = {0};
    Error ignored;
    Array array;
    const char **texts = NULL;
    int mark = h5->handle_count;
    if (H5Aexists(h5->file, "format") == 0)
        return false;
    bool model = hdf5_attribute(h5, h5->file, "format", &array, &ignored) == MARQ_OK &&
                 array.count == 1 &&
                 hdf5_read_texts(h5, &array, &arena, &texts, &ignored) == MARQ_OK &&
                 strcmp(texts[0], MODEL_FORMAT) == 0;
    hdf5_release(h5, mark);
    arena_free(&arena);
    return model;
}

static marq_status check_version(Loader *loader) {
    int version = 0;
    if (!is_model(&loader->h5))
        return BAD_INPUT(loader->error, "%s is an HDF5 file, but not a marq model, or is damaged",
                         loader->h5.path);
    TRY(load_integer(loader, "version", 1, INT32_MAX, &version));
    if (version > MODEL_VERSION)
        return BAD_INPUT(loader->error,
                         "%s has model format version %d, and marq " MARQ_VERSION
                         " reads up to version %d: use a newer marq",
                         loader->h5.path, version, MODEL_VERSION);
    loader->version = version;
    return MARQ_OK;
}

static marq_status read_kind(Loader *loader) {
    Model *model = loader->model;
    int kind = 0;
    TRY(load_choice(loader, "/", "kind", MODEL_KINDS, &kind));
    if (kind == KIND_MAP) {
        TRY(read_columns(loader, MAX_WIDTH, 1));
        return load_map(loader);
    }
    if (kind == KIND_ENSEMBLE) {
        TRY(load_integer(loader, "members", 1, MAX_MEMBERS, &model->member_count));
        model->members = TAKE(&model->arena, Model, model->member_count);
        TRY(arena_check(&model->arena, loader->error));
    }
    TRY(read_members(loader));
    TRY(read_columns(loader, model->network.inputs, model->network.outputs));
    return check_coding(loader);
}

/* HDF5 would wait on a pipe, and does not say why a file cannot be opened. */
static marq_status open_model(Hdf5 *h5, const char *path, Error *error) {
    struct stat about;
    if (stat(path, &about) != 0 || access(path, R_OK) != 0)
        return BAD_INPUT(error, "cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(about.st_mode))
        return BAD_INPUT(error, "%s is not a model: it is a %s", path,
                         S_ISDIR(about.st_mode) ? "directory" : "pipe or a device");
    return hdf5_open(h5, path, error);
}

static marq_status load(Loader *loader, const char *path) {
    Model *model = loader->model;
    bool sealed = checkpoint_file_is_sealed(path);
    if (sealed)
        TRY(checkpoint_file_verify(path, loader->error));
    TRY(open_model(&loader->h5, path, loader->error));
    model->unfinished = H5Lexists(loader->h5.file, STATE_GROUP, H5P_DEFAULT) > 0;
    if (model->unfinished && !sealed)
        TRY(checkpoint_file_verify(path, loader->error));
    loader->mark = loader->h5.handle_count;
    TRY(check_version(loader));
    TRY(read_kind(loader));
    TRY(read_json(loader, "settings", &model->settings));
    TRY(read_json(loader, "result", &model->result));
    if (H5Lexists(loader->h5.file, "origin", H5P_DEFAULT) > 0)
        TRY(read_json(loader, "origin", &model->origin));
    return read_history(loader);
}

marq_status model_file_read(const char *path, Model *model, Error *error) {
    *model = (Model){0};
    Loader loader = {.model = model, .root = "/", .error = error};
    hdf5_enter(&loader.h5);
    marq_status status = load(&loader, path);
    hdf5_release(&loader.h5, 0);
    hdf5_leave(&loader.h5);
    arena_free(&loader.scratch);
    return status;
}

bool model_file_is_model(const char *path) {
    Hdf5 h5 = {0};
    Error ignored;
    hdf5_enter(&h5);
    bool model = open_model(&h5, path, &ignored) == MARQ_OK && is_model(&h5);
    hdf5_release(&h5, 0);
    hdf5_leave(&h5);
    return model;
}
