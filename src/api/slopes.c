#include "api/slopes.h"

#include <string.h>

marq_status slopes_check(const Model *model, Error *error) {
    if (model_is_map(model))
        return BAD_INPUT(error, "a map has no derivatives; those are for a network or an ensemble");
    return MARQ_OK;
}

marq_status slopes_open(Slopes *slopes, const Model *model, Arena *arena, Error *error) {
    TRY(slopes_check(model, error));
    *slopes = (Slopes){.inputs = layout_inputs(model, arena)};
    return predictor_open(&slopes->predictor, model, NULL, 1, arena, error);
}

static void add_output(const Slopes *slopes, const Forward *member, int output, double *row) {
    const double *by_scaled = slopes->predictor.loops->slopes(member, output);
    const double *spread = member->model->input_scaling.spread;
    double factor =
        member->model->output_scaling.spread[output] / model_members(slopes->predictor.model);
    for (int i = 0; i < slopes->inputs.count; i++) {
        RawInput input = slopes->inputs.at[i];
        if (input.variable->category_count)
            row += !slopes->numbers_only;
        else
            *row++ += by_scaled[input.cell] * factor / spread[input.cell];
    }
}

bool slopes_at(Slopes *slopes, const double *coded, double *jacobian) {
    Predictor *predictor = &slopes->predictor;
    const Model *model = predictor->model;
    int64_t width = slopes->numbers_only ? slopes->inputs.numbers : slopes->inputs.count;
    int values = layout_values(model), doubled = values - model->network.outputs;
    memset(jacobian, 0, values * width * sizeof *jacobian);
    for (int m = 0; m < model_members(model); m++) {
        predictor_add_member(predictor, m, coded);
        for (int k = doubled; k < values; k++)
            add_output(slopes, &predictor->members[m], k - doubled, jacobian + k * width);
    }
    /* The first of two classes has no output of its own. A bare minus would turn 0 into -0. */
    for (int i = 0; doubled && i < width; i++)
        jacobian[i] = 0 - jacobian[width + i];
    return predictor->loops->finite(jacobian, values * width);
}
