/* The file is built in memory and then written like any other, because HDF5 neither syncs a file
 * nor recovers from a full disk. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/names.h"
#include "io/model_file.h"
#include "io/model_layout.h"
#include "io/output.h"

enum { COMPACT_BYTES = 60000, CHUNK_BYTES = 1 << 24, GROWTH = 1 << 20 };

#define FIELD(name, whole)                                                                         \
    { "/history/" #name, offsetof(marq_iteration, name), whole, false }
const HistoryField HISTORY_FIELDS[] = {
    FIELD(iteration, true),
    FIELD(trials, true),
    FIELD(inner_iterations, true),
    FIELD(seconds, false),
    FIELD(loss, false),
    FIELD(error, false),
    FIELD(validation_loss, false),
    FIELD(validation_error, false),
    FIELD(gradient, false),
    FIELD(damping, false),
    FIELD(decay, false),
    {"/history/gamma", offsetof(marq_iteration, gamma), false, true},
    {NULL, 0, false, false}};

const char *const MODEL_KINDS[] = {"network", "ensemble", "map", NULL};

void member_group(const Model *model, int member, char group[PATH_SIZE]) {
    (void)snprintf(group, PATH_SIZE, model->member_count ? "/members/%d/" : "/", member + 1);
}

/* A small array lies in its object's header, under that checksum. A large one goes in chunks with
 * their own, of equal size so that the last is not mostly padding. */
static hid_t checked_storage(Hdf5 *h5, hid_t type, int rank, const hsize_t *shape) {
    hid_t creation = hdf5_creation(h5, H5P_DATASET_CREATE);
    hsize_t bytes = H5Tget_size(type);
    for (int i = 0; i < rank; i++)
        bytes *= shape[i];
    if (bytes > 0 && bytes <= COMPACT_BYTES) {
        H5Pset_layout(creation, H5D_COMPACT);
    } else if (bytes > 0 && rank > 0) {
        hsize_t pieces = bytes / CHUNK_BYTES + 1;
        hsize_t chunk[2] = {(shape[0] + pieces - 1) / pieces, shape[rank - 1]};
        double nothing = NAN;
        H5Pset_chunk(creation, rank, chunk);
        H5Pset_fletcher32(creation);
        /* The index of the chunks has no checksum: one that it loses must not read as zeros. */
        if (H5Tget_class(type) == H5T_FLOAT)
            H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &nothing);
    }
    return creation;
}

static void write_array(Hdf5 *h5, hid_t group, const char *name, hid_t type, int rank,
                        const hsize_t *shape, const void *values) {
    int mark = h5->handle_count;
    hid_t space = hdf5_keep(h5, H5Screate_simple(rank, shape, NULL));
    hid_t creation = checked_storage(h5, type, rank, shape);
    hid_t id =
        hdf5_keep(h5, H5Dcreate2(group, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    if (rank == 0 || shape[0] > 0)
        h5->failed |= H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0;
    hdf5_release(h5, mark);
}

static void write_list(Hdf5 *h5, hid_t group, const char *name, hid_t type, int64_t count,
                       const void *values) {
    write_array(h5, group, name, type, count != SCALAR, &(hsize_t){(hsize_t)count}, values);
}

static void write_texts(Hdf5 *h5, Arena *arena, hid_t group, const char *name,
                        const char *const *texts, int64_t count) {
    int mark = h5->handle_count;
    PackedTexts packed = hdf5_pack_texts(h5, arena, texts, count == SCALAR ? 1 : count);
    write_list(h5, group, name, packed.type, count, packed.bytes);
    hdf5_release(h5, mark);
}

/* Opens the group if it is there already. */
static hid_t add_group(Hdf5 *h5, hid_t parent, const char *path) {
    if (H5Lexists(parent, path, H5P_DEFAULT) > 0)
        return hdf5_keep(h5, H5Gopen2(parent, path, H5P_DEFAULT));
    hid_t creation = hdf5_creation(h5, H5P_GROUP_CREATE);
    return hdf5_keep(h5, H5Gcreate2(parent, path, H5P_DEFAULT, creation, H5P_DEFAULT));
}

static void tag(Hdf5 *h5, hid_t owner, const char *name, const char *text) {
    hdf5_write_text_attribute(h5, owner, name, &text, SCALAR);
}

static void tag_integer(Hdf5 *h5, hid_t owner, const char *name, int value) {
    hdf5_write_attribute(h5, owner, name, H5T_NATIVE_INT, SCALAR, &value);
}

static void write_layer(Hdf5 *h5, hid_t layers, const Model *model, int l) {
    const Layer *layer = &model->network.layer[l];
    Arena arena = {0};
    int mark = h5->handle_count;
    char path[PATH_SIZE];
    (void)snprintf(path, sizeof path, "%d", l + 1);
    hid_t group = add_group(h5, layers, path);
    tag(h5, group, "activation", ACTIVATION_NAMES[layer->activation.kind]);
    hdf5_write_attribute(h5, group, "slope", H5T_NATIVE_DOUBLE, SCALAR, &layer->activation.slope);
    hdf5_write_attribute(h5, group, "amplitude", H5T_NATIVE_DOUBLE, SCALAR,
                         &layer->activation.amplitude);
    int64_t inputs = layer->inputs, outputs = layer->outputs;
    double *matrix = TAKE(&arena, double, outputs *inputs), *bias = TAKE(&arena, double, outputs);
    for (int64_t j = 0; matrix && bias && j < outputs; j++) {
        const double *neuron = model->weights + layer->first_weight + j * (inputs + 1);
        memcpy(matrix + j * inputs, neuron, (size_t)inputs * sizeof(double));
        bias[j] = neuron[inputs];
    }
    hsize_t shape[2] = {(hsize_t)outputs, (hsize_t)inputs};
    write_array(h5, group, "weights", H5T_NATIVE_DOUBLE, 2, shape, matrix);
    write_list(h5, group, "bias", H5T_NATIVE_DOUBLE, outputs, bias);
    hdf5_release(h5, mark);
    arena_free(&arena);
}

static void write_variables(Hdf5 *h5, Arena *arena, hid_t group, const Variable *variables,
                            int count) {
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += variables[i].category_count;
    const char **names = TAKE(arena, const char *, count);
    const char **categories = TAKE(arena, const char *, total);
    int *positions = TAKE(arena, int, count), *counts = TAKE(arena, int, count);
    if (!names || !categories || !positions || !counts)
        return;
    for (int64_t i = 0, next = 0; i < count; i++) {
        names[i] = variables[i].name;
        positions[i] = variables[i].position;
        counts[i] = variables[i].category_count;
        for (int k = 0; k < counts[i]; k++)
            categories[next++] = variables[i].categories[k];
    }
    write_texts(h5, arena, group, "names", names, count);
    write_list(h5, group, "positions", H5T_NATIVE_INT, count, positions);
    write_list(h5, group, "category_counts", H5T_NATIVE_INT, count, counts);
    write_texts(h5, arena, group, "categories", categories, total);
}

static void write_scaling(Hdf5 *h5, hid_t group, Scaling scaling, int count) {
    write_list(h5, group, "centre", H5T_NATIVE_DOUBLE, count, scaling.centre);
    write_list(h5, group, "spread", H5T_NATIVE_DOUBLE, count, scaling.spread);
}

static void write_input_scaling(Hdf5 *h5, hid_t group, const Model *model) {
    hid_t inputs = add_group(h5, group, "input");
    write_scaling(h5, inputs, model->input_scaling, model->network.inputs);
    write_list(h5, inputs, "fill", H5T_NATIVE_DOUBLE, model->network.inputs, model->fill);
}

static void write_map(Hdf5 *h5, const Model *model) {
    const Map *map = &model->map;
    tag_integer(h5, h5->file, "width", map->lattice.width);
    tag_integer(h5, h5->file, "height", map->lattice.height);
    tag(h5, h5->file, "grid", GRID_NAMES[map->lattice.hexagonal]);
    tag(h5, h5->file, "topology", TOPOLOGY_NAMES[map->lattice.toroidal]);
    write_input_scaling(h5, h5->file, model);
    hid_t group = add_group(h5, h5->file, "map");
    hsize_t codes[] = {(hsize_t)lattice_nodes(map->lattice), (hsize_t)model->network.inputs};
    hsize_t grid[] = {(hsize_t)map->lattice.height, (hsize_t)map->lattice.width};
    write_array(h5, group, "codes", H5T_NATIVE_DOUBLE, 2, codes, map->codes);
    write_array(h5, group, "u_matrix", H5T_NATIVE_DOUBLE, 2, grid, map->u_matrix);
    write_array(h5, group, "hits", H5T_NATIVE_DOUBLE, 2, grid, map->hits);
    if (map->labels)
        write_array(h5, group, "labels", H5T_NATIVE_INT, 2, grid, map->labels);
}

static void write_fit(Hdf5 *h5, hid_t group, const Model *model) {
    const Network *network = &model->network;
    tag(h5, group, "loss", LOSS_NAMES[network->loss]);
    tag_integer(h5, group, "depth", network->depth);
    hid_t layers = add_group(h5, group, "layers");
    for (int l = 0; l < network->depth; l++)
        write_layer(h5, layers, model, l);
    write_input_scaling(h5, group, model);
    write_scaling(h5, add_group(h5, group, "output"), model->output_scaling, network->outputs);
}

static void write_members(Hdf5 *h5, const Model *model) {
    if (model->member_count) {
        tag_integer(h5, h5->file, "members", model->member_count);
        (void)add_group(h5, h5->file, "members");
    }
    for (int m = 0, mark = h5->handle_count; m < model_members(model); m++) {
        char path[PATH_SIZE];
        member_group(model, m, path);
        write_fit(h5, model->member_count ? add_group(h5, h5->file, path) : h5->file,
                  model_member(model, m));
        hdf5_release(h5, mark);
    }
}

static void write_run(Hdf5 *h5, Arena *arena, const Model *model) {
    const char *settings = model->settings ? model->settings : "{}";
    const char *result = model->result ? model->result : "{}";
    write_texts(h5, arena, h5->file, "settings", &settings, SCALAR);
    write_texts(h5, arena, h5->file, "result", &result, SCALAR);
    if (model->origin)
        write_texts(h5, arena, h5->file, "origin", &model->origin, SCALAR);
    (void)add_group(h5, h5->file, "history");
    int64_t *values = TAKE(arena, int64_t, model->history_count);
    for (const HistoryField *field = HISTORY_FIELDS; values && field->path; field++) {
        for (int64_t i = 0; i < model->history_count; i++)
            memcpy(&values[i], (const char *)&model->history[i] + field->offset, sizeof *values);
        if (field->optional && (model->history_count == 0 || values[0] == 0))
            continue;
        write_list(h5, h5->file, field->path, field->whole ? H5T_NATIVE_INT64 : H5T_NATIVE_DOUBLE,
                   model->history_count, values);
    }
}

static void write_lags(Hdf5 *h5, const char *path, Lags lags) {
    write_list(h5, h5->file, path, H5T_NATIVE_INT, lags.count, lags.steps);
}

static void write_model(Hdf5 *h5, Arena *arena, const Model *model) {
    int mark = h5->handle_count;
    tag(h5, h5->file, "format", MODEL_FORMAT);
    tag_integer(h5, h5->file, "version", model_is_series(model) ? LAGS_VERSION : 1);
    tag(h5, h5->file, "kind",
        MODEL_KINDS[model_is_map(model)   ? KIND_MAP
                    : model->member_count ? KIND_ENSEMBLE
                                          : KIND_NETWORK]);
    tag_integer(h5, h5->file, "named", model->named);
    tag_integer(h5, h5->file, "file_columns", model->file_columns);
    (model_is_map(model) ? write_map : write_members)(h5, model);
    write_variables(h5, arena, add_group(h5, h5->file, "input"), model->inputs, model->input_count);
    write_variables(h5, arena, add_group(h5, h5->file, "output"), model->targets,
                    model->target_count);
    if (model_is_series(model)) {
        write_lags(h5, "input/lags", model->input_lags);
        write_lags(h5, "output/lags", model->target_lags);
    }
    write_run(h5, arena, model);
    hdf5_release(h5, mark);
}

/* A checkpoint's seal covers these, so they need no checksums of their own. */
static void write_field(Hdf5 *h5, hid_t group, const char *name, int64_t count,
                        const double *values) {
    int mark = h5->handle_count;
    hid_t space = hdf5_keep(h5, H5Screate_simple(1, &(hsize_t){(hsize_t)count}, NULL));
    hid_t id = hdf5_keep(h5, H5Dcreate2(group, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT,
                                        hdf5_creation(h5, H5P_DATASET_CREATE), H5P_DEFAULT));
    h5->failed |= H5Dwrite(id, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0;
    hdf5_release(h5, mark);
}

static void write_state(Hdf5 *h5, const Snapshot *state) {
    int mark = h5->handle_count;
    hid_t group = add_group(h5, h5->file, STATE_GROUP);
    write_field(h5, group, "version", 1, &(double){STATE_VERSION});
    for (const SnapshotField *field = state->fields; field; field = field->next)
        write_field(h5, group, field->name, field->count, field->values);
    hdf5_release(h5, mark);
}

/* The image is HDF5's own memory. H5Fget_file_image would copy it while the file is open, and in
 * HDF5 1.10 it leaves a wrong checksum in the copy's superblock. */
static void *grow_image(void *bytes, size_t size, H5FD_file_image_op_t step, void *image) {
    (void)bytes, (void)step;
    FileImage *held = image;
    if (size <= held->room)
        return held->bytes;
    char *grown = realloc(held->bytes, size);
    if (grown)
        *held = (FileImage){.bytes = grown, .room = size};
    return grown;
}

/* HDF5 cannot close a file that has failed to grow, and then crashes as the process exits. So the
 * room for the large arrays is taken first. */
static bool reserve_image(const Model *model, const Snapshot *state, FileImage *image) {
    size_t bytes = 2 * (size_t)GROWTH;
    if (model)
        bytes += model->history_count * sizeof *model->history +
                 model_value_count(model) * larger(1, model->member_count) * sizeof(double);
    if (model && model_is_map(model))
        bytes += 3 * sizeof(double) * lattice_nodes(model->map.lattice);
    for (const SnapshotField *field = state ? state->fields : NULL; field; field = field->next)
        bytes += field->count * sizeof *field->values;
    return grow_image(NULL, bytes, H5FD_FILE_IMAGE_OP_NO_OP, image) != NULL;
}

static herr_t keep_image(void *bytes, H5FD_file_image_op_t step, void *image) {
    (void)bytes, (void)step, (void)image;
    return 0;
}

static void *share_owner(void *image) {
    return image;
}

static herr_t keep_owner(void *image) {
    (void)image;
    return 0;
}

static bool build_image(Hdf5 *h5, const Model *model, const Snapshot *state, FileImage *image) {
    H5FD_file_image_callbacks_t callbacks = {.image_realloc = grow_image,
                                             .image_free = keep_image,
                                             .udata_copy = share_owner,
                                             .udata_free = keep_owner,
                                             .udata = image};
    hid_t access = hdf5_writing_access(h5), creation = hdf5_creation(h5, H5P_FILE_CREATE);
    H5Pset_fapl_core(access, GROWTH, false);
    H5Pset_file_image_callbacks(access, &callbacks);
    /* HDF5 first tries to open the name on disk, and tells files in memory apart by it. */
    char name[PATH_SIZE];
    (void)snprintf(name, sizeof name, "/dev/null/%p", (void *)image);
    h5->file = hdf5_keep(h5, H5Fcreate(name, H5F_ACC_TRUNC, creation, access));
    Arena arena = {0};
    if (model)
        write_model(h5, &arena, model);
    if (state)
        write_state(h5, state);
    h5->failed |= arena.refused != 0 || H5Fflush(h5->file, H5F_SCOPE_GLOBAL) < 0;
    arena_free(&arena);
    ssize_t size = H5Fget_file_image(h5->file, NULL, 0);
    hdf5_release(h5, 0);
    image->size = (size_t)size;
    return !h5->failed && size > 0 && image->size <= image->room;
}

bool model_file_image(const Model *model, const Snapshot *state, FileImage *image) {
    Hdf5 h5 = {0};
    hdf5_enter(&h5);
    bool built = reserve_image(model, state, image) && build_image(&h5, model, state, image);
    hdf5_leave(&h5);
    return built;
}

marq_status image_write(const FileImage *image, const char *ending, const char *path,
                        Error *error) {
    Output output;
    TRY(output_open(&output, path, error));
    if (fwrite(image->bytes, 1, image->size, output.stream) == image->size &&
        fputs(ending, output.stream) >= 0)
        return output_commit(&output, error);
    marq_status status = output_failure(&output, errno, error);
    output_discard(&output);
    return status;
}

marq_status model_file_write(const Model *model, const char *path, Error *error) {
    FileImage image = {0};
    marq_status status = model_file_image(model, NULL, &image)
                             ? image_write(&image, "", path, error)
                             : FAILURE(error, "cannot write %s: out of memory", path);
    free(image.bytes);
    return status;
}
