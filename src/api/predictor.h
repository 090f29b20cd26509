/* A model's outputs for coded rows in raw units: the mean over its networks, and their spread. */
#ifndef MARQ_API_PREDICTOR_H
#define MARQ_API_PREDICTOR_H

#include "api/sets.h"
#include "kernels/cpu/forward.h"

typedef struct {
    const Model *model;
    Backend *backend;         /* or NULL: it runs on the calling thread, and never allocates */
    int64_t capacity;         /* rows */
    double *inputs, *outputs; /* of one network; the first only with a back end */
    /* The results, each rows x outputs, in the units of the model's own output scaling. */
    double *mean, *deviation;
    const ForwardLoops *loops;
    /* These two are only without a back end. */
    Forward *members;
    bool saw_gaps; /* predictor_run sets it at an input that is NaN or infinite */
} Predictor;

marq_status predictor_open(Predictor *predictor, const Model *model, Backend *backend,
                           int64_t capacity, Arena *arena, Error *error);
/* `rows` has at most `capacity` rows, and is left as it is. */
marq_status predictor_run(Predictor *predictor, const RowSet *rows, Error *error);

/* A capacity that keeps the rows in a core's cache. */
int64_t predictor_cached_rows(const Model *model);

/* The rest is for a predictor without a back end. */

/* Makes single rows faster, for a copy of the small layers' weights. */
marq_status predictor_pack(Predictor *predictor, Arena *arena, Error *error);
/* Called for each member in turn, it sets the first row of the results. */
void predictor_add_member(Predictor *predictor, int m, const double *inputs);

/* As predictor_run but for rounding. The mean is returned, and may lie elsewhere. */
static inline const double *predictor_row(Predictor *predictor, const double *inputs) {
    if (!predictor->model->member_count)
        return predictor->members->row(predictor->members, inputs);
    for (int m = 0; m < predictor->model->member_count; m++)
        predictor_add_member(predictor, m, inputs);
    return predictor->mean;
}

#endif
