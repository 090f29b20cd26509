/* Checked reads of the parts of a model file, for model_read.c and model_map.c. */
#ifndef MARQ_IO_MODEL_LOADER_H
#define MARQ_IO_MODEL_LOADER_H

#include "io/model_layout.h"

enum { ANY_COUNT = -2 };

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

static inline marq_status load_invalid(const Loader *loader, const char *name, const char *fault) {
    return BAD_INPUT(loader->error, "%s is not a valid model: '%s' %s", loader->h5.path, name,
                     fault);
}

/* These read attributes; an integer is one of `root`. */
marq_status load_number(Loader *loader, const char *group, const char *name, double *value);
bool is_within(double value, int least, int most);
marq_status load_integer(Loader *loader, const char *name, int least, int most, int *value);
marq_status load_choice(Loader *loader, const char *group, const char *name,
                        const char *const *choices, int *choice);

/* `group` is "" for the root. */
marq_status load_dataset(Loader *loader, const char *group, const char *name, Array *array);
/* `count` may be SCALAR or ANY_COUNT. */
marq_status load_open_list(Loader *loader, const char *group, const char *name, int64_t count,
                           Array *array);
marq_status load_finite(Loader *loader, const Array *array, Arena *arena, double **values);
marq_status load_list(Loader *loader, const char *group, const char *name, int64_t count,
                      Arena *arena, double **values);
marq_status load_texts(Loader *loader, const char *group, const char *name, int64_t count,
                       const char ***texts);
marq_status load_scaling(Loader *loader, const char *group, int count, Scaling *scaling);
marq_status load_input_scaling(Loader *loader, const char *group, Model *model);

/* All that is particular to a map, whose variables have been read. */
marq_status load_map(Loader *loader);

#endif
