#include "io/model_loader.h"

#include "core/names.h"

static marq_status open_attribute(Loader *loader, const char *group, const char *name,
                                  Array *array) {
    Hdf5 *h5 = &loader->h5;
    hdf5_release(h5, loader->mark);
    hid_t owner = hdf5_keep(h5, H5Gopen2(h5->file, group, H5P_DEFAULT));
    if (owner < 0)
        return load_invalid(loader, group, "is missing or damaged");
    TRY(hdf5_attribute(h5, owner, name, array, loader->error));
    return array->count == 1 ? MARQ_OK : load_invalid(loader, name, "is not a single value");
}

marq_status load_number(Loader *loader, const char *group, const char *name, double *value) {
    Array array;
    TRY(open_attribute(loader, group, name, &array));
    return hdf5_read_numbers(&loader->h5, &array, H5T_NATIVE_DOUBLE, value, loader->error);
}

bool is_within(double value, int least, int most) {
    return value >= least && value <= most && value == floor(value);
}

marq_status load_integer(Loader *loader, const char *name, int least, int most, int *value) {
    double number = 0;
    TRY(load_number(loader, loader->root, name, &number));
    if (!is_within(number, least, most))
        return load_invalid(loader, name, "is out of range");
    *value = (int)number;
    return MARQ_OK;
}

marq_status load_choice(Loader *loader, const char *group, const char *name,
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

marq_status load_dataset(Loader *loader, const char *group, const char *name, Array *array) {
    hdf5_release(&loader->h5, loader->mark);
    (void)snprintf(loader->path, sizeof loader->path, "%s%s", group, name);
    return hdf5_dataset(&loader->h5, loader->path, H5P_DEFAULT, array, loader->error);
}

marq_status load_open_list(Loader *loader, const char *group, const char *name, int64_t count,
                           Array *array) {
    TRY(load_dataset(loader, group, name, array));
    bool fits = count == SCALAR ? array->rank <= 1 && array->count == 1
                                : array->rank == 1 && (count == ANY_COUNT || array->count == count);
    return fits ? MARQ_OK : load_invalid(loader, array->name, "has the wrong shape");
}

marq_status load_finite(Loader *loader, const Array *array, Arena *arena, double **values) {
    *values = TAKE(arena, double, array->count);
    TRY(arena_check(arena, loader->error));
    TRY(hdf5_read_numbers(&loader->h5, array, H5T_NATIVE_DOUBLE, *values, loader->error));
    for (int64_t i = 0; i < array->count; i++)
        if (!isfinite((*values)[i]))
            return load_invalid(loader, array->name, "holds a value that is not finite");
    return MARQ_OK;
}

marq_status load_list(Loader *loader, const char *group, const char *name, int64_t count,
                      Arena *arena, double **values) {
    Array array;
    TRY(load_open_list(loader, group, name, count, &array));
    return load_finite(loader, &array, arena, values);
}

marq_status load_texts(Loader *loader, const char *group, const char *name, int64_t count,
                       const char ***texts) {
    Array array;
    TRY(load_open_list(loader, group, name, count, &array));
    return hdf5_read_texts(&loader->h5, &array, &loader->model->arena, texts, loader->error);
}

marq_status load_scaling(Loader *loader, const char *group, int count, Scaling *scaling) {
    TRY(load_list(loader, group, "centre", count, &loader->model->arena, &scaling->centre));
    TRY(load_list(loader, group, "spread", count, &loader->model->arena, &scaling->spread));
    for (int i = 0; i < count; i++)
        if (!(scaling->spread[i] > 0))
            return load_invalid(loader, loader->path, "holds a value that is not positive");
    return MARQ_OK;
}

marq_status load_input_scaling(Loader *loader, const char *group, Model *model) {
    int inputs = model->network.inputs;
    TRY(load_scaling(loader, group, inputs, &model->input_scaling));
    return load_list(loader, group, "fill", inputs, &loader->model->arena, &model->fill);
}
