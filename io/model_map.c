#include "core/names.h"
#include "io/model_loader.h"

static marq_status load_lattice(Loader *loader, Lattice *lattice) {
    int grid = 0, topology = 0;
    TRY(load_integer(loader, "width", 1, MAX_NODES, &lattice->width));
    TRY(load_integer(loader, "height", 1 + (lattice->width == 1), MAX_NODES / lattice->width,
                     &lattice->height));
    TRY(load_choice(loader, "/", "grid", GRID_NAMES, &grid));
    TRY(load_choice(loader, "/", "topology", TOPOLOGY_NAMES, &topology));
    lattice->hexagonal = grid, lattice->toroidal = topology;
    bool closes = !grid || !topology || lattice->height % 2 == 0;
    return closes ? MARQ_OK : load_invalid(loader, "height", "is odd, on a hexagonal torus");
}

static marq_status load_matrix(Loader *loader, const char *name, int rows, int columns,
                               Arena *arena, double **values) {
    Array array;
    TRY(load_dataset(loader, "/map/", name, &array));
    if (array.rank != 2 || array.shape[0] != (hsize_t)rows || array.shape[1] != (hsize_t)columns)
        return load_invalid(loader, array.name, "has the wrong shape");
    return load_finite(loader, &array, arena, values);
}

static marq_status load_labels(Loader *loader, Map *map, int classes) {
    double *labels = NULL;
    TRY(load_matrix(loader, "labels", map->lattice.height, map->lattice.width, &loader->scratch,
                    &labels));
    map->labels = TAKE(&loader->model->arena, int, lattice_nodes(map->lattice));
    TRY(arena_check(&loader->model->arena, loader->error));
    for (int node = 0; node < lattice_nodes(map->lattice); node++) {
        if (!is_within(labels[node], -1, classes - 1))
            return load_invalid(loader, loader->path, "is out of range");
        map->labels[node] = (int)labels[node];
    }
    return MARQ_OK;
}

static marq_status size_inputs(Loader *loader) {
    Model *model = loader->model;
    int64_t inputs = variables_width(model->inputs, model->input_count);
    if (inputs < 1 || inputs > MAX_WIDTH || model_is_series(model))
        return load_invalid(loader, "/input", "does not suit a map");
    if (model->target_count && model->targets->category_count < 2)
        return load_invalid(loader, "/output", "has no classes");
    model->network.inputs = (int)inputs;
    model->network.outputs = 1;
    return MARQ_OK;
}

marq_status load_map(Loader *loader) {
    Model *model = loader->model;
    Map *map = &model->map;
    TRY(size_inputs(loader));
    TRY(load_input_scaling(loader, "/input/", model));
    TRY(load_lattice(loader, &map->lattice));
    int width = map->lattice.width, height = map->lattice.height;
    TRY(load_matrix(loader, "codes", width * height, model->network.inputs, &model->arena,
                    &map->codes));
    TRY(load_matrix(loader, "u_matrix", height, width, &model->arena, &map->u_matrix));
    TRY(load_matrix(loader, "hits", height, width, &model->arena, &map->hits));
    return model->target_count ? load_labels(loader, map, model->targets->category_count) : MARQ_OK;
}
