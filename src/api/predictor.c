#include "api/predictor.h"

#include <string.h>

#include "api/scaling.h"

enum { CACHED_CELLS = 1 << 13 };

int64_t predictor_cached_rows(const Model *model) {
    return round_up(pieces(CACHED_CELLS, model->network.inputs + 4 * model->network.outputs),
                    forward_group(&model->network));
}

static void open_members(Predictor *predictor, Arena *arena) {
    const Model *model = predictor->model;
    int64_t size = 0;
    for (int m = 0; m < model_members(model); m++)
        size = larger(size, forward_scratch(&model_member(model, m)->network));
    double *scratch = TAKE(arena, double, size);
    predictor->members = TAKE(arena, Forward, model_members(model));
    for (int m = 0; predictor->members && m < model_members(model); m++)
        predictor->members[m] =
            (Forward){model_member(model, m), scratch, .row = predictor->loops->row};
}

marq_status predictor_open(Predictor *predictor, const Model *model, Backend *backend,
                           int64_t capacity, Arena *arena, Error *error) {
    int64_t outputs = capacity * model->network.outputs;
    *predictor = (Predictor){model, backend, capacity, .loops = usable_kernels(0)->forward};
    predictor->outputs = TAKE(arena, double, outputs);
    predictor->mean = TAKE(arena, double, outputs);
    predictor->deviation = TAKE(arena, double, outputs);
    if (backend)
        predictor->inputs = TAKE(arena, double, capacity * model->network.inputs);
    else
        open_members(predictor, arena);
    return arena_check(arena, error);
}

marq_status predictor_pack(Predictor *predictor, Arena *arena, Error *error) {
    for (int m = 0; m < model_members(predictor->model); m++) {
        Forward *member = &predictor->members[m];
        member->packed = TAKE(arena, double, forward_packed_size(&member->model->network));
        TRY(arena_check(arena, error));
        predictor->loops->pack(member);
    }
    return MARQ_OK;
}

/* Welford's update, in which `deviation` holds the sum of squares until the last member. The first
 * member's units are the model's, so its outputs pass unchanged. */
static void add_member(Predictor *predictor, int m, const double *outputs, int64_t rows) {
    const Model *model = predictor->model;
    Scaling own = model_member(model, m)->output_scaling, common = model->output_scaling;
    int width = model->network.outputs;
    if (m == 0) {
        memcpy(predictor->mean, outputs, rows * width * sizeof(double));
        memset(predictor->deviation, 0, rows * width * sizeof(double));
        return;
    }
    for (int k = 0; k < width; k++) {
        double factor = own.spread[k] / common.spread[k];
        double shift = (own.centre[k] - common.centre[k]) / common.spread[k];
        for (int64_t i = k; i < rows * width; i += width) {
            double output = outputs[i] * factor + shift;
            double offset = output - predictor->mean[i];
            predictor->mean[i] += offset / (m + 1);
            predictor->deviation[i] += offset * (output - predictor->mean[i]);
        }
    }
    for (int64_t i = 0; m + 1 == model->member_count && i < rows * width; i++)
        predictor->deviation[i] = sqrt(predictor->deviation[i] / model->member_count);
}

static marq_status run_member(Predictor *predictor, int m, const RowSet *rows, Error *error) {
    const Model *member = model_member(predictor->model, m);
    if (!predictor->backend) {
        predictor->saw_gaps |= !predictor->loops->rows(&predictor->members[m], rows->inputs,
                                                       rows->count, predictor->outputs);
        return MARQ_OK;
    }
    scaling_of_inputs(member, rows, predictor->inputs);
    return predictor->backend->predict(predictor->backend, &member->network, member->weights,
                                       predictor->inputs, rows->count, predictor->outputs, error);
}

marq_status predictor_run(Predictor *predictor, const RowSet *rows, Error *error) {
    for (int m = 0; m < model_members(predictor->model); m++) {
        TRY(run_member(predictor, m, rows, error));
        add_member(predictor, m, predictor->outputs, rows->count);
    }
    return MARQ_OK;
}

void predictor_add_member(Predictor *predictor, int m, const double *inputs) {
    Forward *member = &predictor->members[m];
    add_member(predictor, m, member->row(member, inputs), 1);
}
