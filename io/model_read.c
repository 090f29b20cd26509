#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/names.h"
#include "io/model_file.h"
#include "io/model_layout.h"
#include "io/reader.h"
#include "io/words.h"

enum { ANY_COUNT = -2, MAX_HISTORY = 100000000 };

typedef struct {
    Hdf5 h5;
    Model *model;
    Model *member; /* whose network is being read: the model itself, if it is a plain one */
    char root[PATH_SIZE], group[2 * PATH_SIZE]; /* the member's group, and one within it */
    int version;
    Arena scratch;
    Error *error;
    int mark; /* handles above it belong to the last array, and the next one closes them */
    char path[3 * PATH_SIZE];
} Loader;

static marq_status invalid(const Loader *loader, const char *name, const char *fault) {
    return BAD_INPUT(loader->error, "%s is not a valid model: '%s' %s", loader->h5.path, name,
                     fault);
}

static marq_status open_attribute(Loader *loader, const char *group, const char *name,
                                  Array *array) {
    Hdf5 *h5 = &loader->h5;
    hdf5_release(h5, loader->mark);
    hid_t owner = hdf5_keep(h5, H5Gopen2(h5->file, group, H5P_DEFAULT));
    if (owner < 0)
        return invalid(loader, group, "is missing or damaged");
    TRY(hdf5_attribute(h5, owner, name, array, loader->error));
    return array->count == 1 ? MARQ_OK : invalid(loader, name, "is not a single value");
}

static marq_status read_number(Loader *loader, const char *group, const char *name, double *value) {
    Array array;
    TRY(open_attribute(loader, group, name, &array));
    return hdf5_read_numbers(&loader->h5, &array, H5T_NATIVE_DOUBLE, value, loader->error);
}

static bool is_within(double value, int least, int most) {
    return value >= least && value <= most && value == floor(value);
}

static marq_status read_integer(Loader *loader, const char *name, int least, int most, int *value) {
    double number = 0;
    TRY(read_number(loader, loader->root, name, &number));
    if (!is_within(number, least, most))
        return invalid(loader, name, "is out of range");
    *value = (int)number;
    return MARQ_OK;
}

static marq_status read_choice(Loader *loader, const char *group, const char *name,
                               const char *const *choices, int *choice) {
    Array array;
    const char **texts = NULL;
    TRY(open_attribute(loader, group, name, &array));
    TRY(hdf5_read_texts(&loader->h5, &array, &loader->scratch, &texts, loader->error));
    *choice = name_index(choices, texts[0]);
    if (*choice < 0)
        return BAD_INPUT(loader->error, "%s: marq " MARQ_VERSION " does not know the %s '%s'",
                         loader->h5.path, name, texts[0]);
    return MARQ_OK;
}

/* `group` is "" for the root. */
static marq_status open_dataset(Loader *loader, const char *group, const char *name, Array *array) {
    hdf5_release(&loader->h5, loader->mark);
    (void)snprintf(loader->path, sizeof loader->path, "%s%s", group, name);
    return hdf5_dataset(&loader->h5, loader->path, H5P_DEFAULT, array, loader->error);
}

/* `count` may be SCALAR or ANY_COUNT. */
static marq_status open_list(Loader *loader, const char *group, const char *name, int64_t count,
                             Array *array) {
    TRY(open_dataset(loader, group, name, array));
    bool fits = count == SCALAR ? array->rank <= 1 && array->count == 1
                                : array->rank == 1 && (count == ANY_COUNT || array->count == count);
    return fits ? MARQ_OK : invalid(loader, array->name, "has the wrong shape");
}

static marq_status read_finite(Loader *loader, const Array *array, Arena *arena, double **values) {
    *values = TAKE(arena, double, array->count);
    TRY(arena_check(arena, loader->error));
    TRY(hdf5_read_numbers(&loader->h5, array, H5T_NATIVE_DOUBLE, *values, loader->error));
    for (int64_t i = 0; i < array->count; i++)
        if (!isfinite((*values)[i]))
            return invalid(loader, array->name, "holds a value that is not finite");
    return MARQ_OK;
}

static marq_status read_list(Loader *loader, const char *group, const char *name, int64_t count,
                             Arena *arena, double **values) {
    Array array;
    TRY(open_list(loader, group, name, count, &array));
    return read_finite(loader, &array, arena, values);
}

static marq_status read_texts(Loader *loader, const char *group, const char *name, int64_t count,
                              const char ***texts) {
    Array array;
    TRY(open_list(loader, group, name, count, &array));
    return hdf5_read_texts(&loader->h5, &array, &loader->model->arena, texts, loader->error);
}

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
    TRY(read_choice(loader, group, "activation", ACTIVATION_NAMES, &kind));
    activation->kind = (marq_activation)kind;
    TRY(read_number(loader, group, "slope", &activation->slope));
    TRY(read_number(loader, group, "amplitude", &activation->amplitude));
    Array matrix;
    TRY(open_dataset(loader, group, "weights", &matrix));
    if (matrix.rank != 2 || (l > 0 && (int64_t)matrix.shape[1] != widths[0]))
        return invalid(loader, matrix.name, "has the wrong shape");
    widths[0] = (int64_t)matrix.shape[1];
    widths[1] = (int64_t)matrix.shape[0];
    return MARQ_OK;
}

static marq_status read_shape(Loader *loader) {
    int depth = 0, loss = 0;
    int64_t widths[MAX_LAYERS + 1];
    Activation activations[MAX_LAYERS];
    TRY(read_integer(loader, "depth", 1, MAX_LAYERS, &depth));
    TRY(read_choice(loader, loader->root, "loss", LOSS_NAMES, &loss));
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
    TRY(open_dataset(loader, group, "weights", &array));
    if (array.count != inputs * layer->outputs)
        return invalid(loader, array.name, "changed while it was read");
    TRY(read_finite(loader, &array, &loader->scratch, &matrix));
    TRY(read_list(loader, group, "bias", layer->outputs, &loader->scratch, &bias));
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
    return i == count ? MARQ_OK : invalid(loader, name, "has the same text twice");
}

static marq_status read_categories(Loader *loader, const char *group, Variable *variables,
                                   int count) {
    double *counts = NULL;
    int64_t total = 0;
    TRY(read_list(loader, group, "category_counts", count, &loader->scratch, &counts));
    for (int i = 0; i < count; i++) {
        if (!is_within(counts[i], 0, MAX_WIDTH) || total > 2 * (int64_t)MAX_WIDTH)
            return invalid(loader, loader->path, "is out of range");
        variables[i].category_count = (int)counts[i];
        total += variables[i].category_count;
    }
    const char **categories = NULL;
    TRY(read_texts(loader, group, "categories", total, &categories));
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
    TRY(open_list(loader, group, "names", ANY_COUNT, &array));
    if (array.count > width)
        return invalid(loader, array.name, "has the wrong shape");
    *count = (int)array.count;
    *variables = TAKE(&loader->model->arena, Variable, *count);
    const char **names = NULL;
    double *positions = NULL;
    TRY(read_texts(loader, group, "names", *count, &names));
    TRY(check_distinct(loader, loader->path, names, *count));
    TRY(read_list(loader, group, "positions", *count, &loader->scratch, &positions));
    for (int i = 0; i < *count; i++) {
        if (!is_within(positions[i], 0, loader->model->file_columns - 1))
            return invalid(loader, loader->path, "is out of range");
        (*variables)[i] = (Variable){.name = names[i], .position = (int)positions[i]};
    }
    return read_categories(loader, group, *variables, *count);
}

static marq_status read_scaling(Loader *loader, const char *group, int count, Scaling *scaling) {
    TRY(read_list(loader, group, "centre", count, &loader->model->arena, &scaling->centre));
    TRY(read_list(loader, group, "spread", count, &loader->model->arena, &scaling->spread));
    for (int i = 0; i < count; i++)
        if (!(scaling->spread[i] > 0))
            return invalid(loader, loader->path, "holds a value that is not positive");
    return MARQ_OK;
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
    TRY(read_scaling(loader, member_part(loader, "output"), network->outputs,
                     &member->output_scaling));
    const char *input = member_part(loader, "input");
    TRY(read_scaling(loader, input, network->inputs, &member->input_scaling));
    return read_list(loader, input, "fill", network->inputs, arena, &member->fill);
}

static marq_status read_members(Loader *loader) {
    Model *model = loader->model;
    for (int m = 0; m < model_members(model); m++) {
        loader->member = model->member_count ? &model->members[m] : model;
        member_group(model, m, loader->root);
        TRY(read_fit(loader));
        if (!network_same_ends(&loader->member->network, &model_member(model, 0)->network))
            return invalid(loader, loader->root,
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
    TRY(open_list(loader, group, "lags", ANY_COUNT, &array));
    if (array.count > MAX_LAG + 1 || (array.count == 0 && least == 0))
        return invalid(loader, array.name, "has the wrong shape");
    TRY(read_finite(loader, &array, &loader->scratch, &steps));
    *lags = (Lags){(int)array.count, TAKE(&loader->model->arena, int, array.count)};
    TRY(arena_check(&loader->model->arena, loader->error));
    for (int i = 0; i < lags->count; least = lags->steps[i++] + 1) {
        if (!is_within(steps[i], least, MAX_LAG))
            return invalid(loader, array.name, "is out of range, or does not rise");
        lags->steps[i] = (int)steps[i];
    }
    return MARQ_OK;
}

static marq_status check_coding(const Loader *loader) {
    const Model *model = loader->model;
    if (model_coded_inputs(model) != model->network.inputs)
        return invalid(loader, "/input", "does not match the first layer");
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
        return invalid(loader, "/output", "does not match the last layer");
    return MARQ_OK;
}

static marq_status read_columns(Loader *loader) {
    Model *model = loader->model;
    int inputs = model->network.inputs, outputs = model->network.outputs, named = 0;
    TRY(read_integer(loader, "named", 0, 1, &named));
    model->named = named;
    TRY(read_integer(loader, "file_columns", 1, 2 * MAX_COLUMNS, &model->file_columns));
    if (loader->version >= LAGS_VERSION) {
        TRY(read_lags(loader, "/input/", 0, &model->input_lags));
        TRY(read_lags(loader, "/output/", 1, &model->target_lags));
    }
    TRY(read_variables(loader, "/input/", inputs, &model->inputs, &model->input_count));
    TRY(read_variables(loader, "/output/", outputs, &model->targets, &model->target_count));
    return check_coding(loader);
}

static marq_status read_history(Loader *loader) {
    Model *model = loader->model;
    Array array;
    TRY(open_list(loader, "", HISTORY_FIELDS[0].path, ANY_COUNT, &array));
    if (array.count > MAX_HISTORY)
        return invalid(loader, array.name, "is too long");
    model->history_count = array.count;
    model->history = TAKE(&model->arena, marq_iteration, array.count);
    int64_t *values = TAKE(&loader->scratch, int64_t, array.count);
    TRY(arena_check(&model->arena, loader->error));
    TRY(arena_check(&loader->scratch, loader->error));
    for (const HistoryField *field = HISTORY_FIELDS; field->path; field++) {
        if (field->optional && H5Lexists(loader->h5.file, field->path, H5P_DEFAULT) <= 0)
            continue;
        TRY(open_list(loader, "", field->path, model->history_count, &array));
        hid_t type = field->whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE;
        TRY(hdf5_read_numbers(&loader->h5, &array, type, values, loader->error));
        for (int64_t i = 0; i < model->history_count; i++)
            memcpy((char *)&model->history[i] + field->offset, &values[i], sizeof *values);
    }
    return MARQ_OK;
}

static marq_status read_json(Loader *loader, const char *name, const char **json) {
    const char **texts = NULL;
    TRY(read_texts(loader, "/", name, SCALAR, &texts));
    *json = texts[0];
    return **json == '{' ? MARQ_OK : invalid(loader, loader->path, "is not a JSON object");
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
    TRY(read_integer(loader, "version", 1, INT32_MAX, &version));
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
    int ensemble = 0;
    TRY(read_choice(loader, "/", "kind", MODEL_KINDS, &ensemble));
    if (!ensemble)
        return MARQ_OK;
    TRY(read_integer(loader, "members", 1, MAX_MEMBERS, &model->member_count));
    model->members = TAKE(&model->arena, Model, model->member_count);
    return arena_check(&model->arena, loader->error);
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
    TRY(open_model(&loader->h5, path, loader->error));
    loader->mark = loader->h5.handle_count;
    TRY(check_version(loader));
    TRY(read_kind(loader));
    TRY(read_members(loader));
    TRY(read_columns(loader));
    TRY(read_json(loader, "settings", &model->settings));
    TRY(read_json(loader, "result", &model->result));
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
