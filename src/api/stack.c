#include "api/stack.h"

#include <inttypes.h>
#include <string.h>

#include "api/columns.h"
#include "api/model.h"

static int hidden_layers(const Model *model) {
    return model->network.depth - !model_is_stack(model);
}

int marq_layer_width(const marq_model *model, int64_t layer) {
    bool exists = !model->core.member_count && layer >= 1 && layer <= hidden_layers(&model->core);
    return exists ? model->core.network.layer[layer - 1].outputs : 0;
}

marq_status stack_cut(Model *model, int64_t layers, Arena *arena, Error *error) {
    if (model->member_count || model_is_map(model))
        return BAD_INPUT(error, "--layer takes one network, and this model is %s",
                         model->member_count ? "an ensemble" : "a map");
    if (layers > hidden_layers(model))
        return BAD_INPUT(error, "--layer %" PRId64 ": the model has %d hidden layer%s", layers,
                         hidden_layers(model), hidden_layers(model) == 1 ? "" : "s");
    int64_t widths[MAX_LAYERS + 1] = {model->network.inputs};
    Activation activations[MAX_LAYERS];
    for (int l = 0; l < layers; l++) {
        widths[l + 1] = model->network.layer[l].outputs;
        activations[l] = model->network.layer[l].activation;
    }
    Scaling none = {TAKE(arena, double, widths[layers]), TAKE(arena, double, widths[layers])};
    TRY(arena_check(arena, error));
    for (int k = 0; k < widths[layers]; k++)
        none.spread[k] = 1;
    model->output_scaling = none;
    model->target_count = 0;
    return network_init(&model->network, layers, widths, activations, MARQ_SQUARED_ERROR, error);
}

/* `places` are those of the chosen inputs, and become those of the stack's. */
static marq_status place_by_name(const Model *stack, const Source *table, int chosen, int *places,
                                 Arena *arena, Error *error) {
    bool *is_input = TAKE(arena, bool, table->column_count);
    TRY(arena_check(arena, error));
    for (int i = 0; i < chosen; i++)
        is_input[places[i]] = true;
    for (int i = 0; i < stack->input_count; i++) {
        int place = columns_find(table, stack->inputs[i].name, i ? places[i - 1] + 1 : 0);
        if (place < 0 || !is_input[place])
            return BAD_INPUT(error, "%s: the --init model takes '%s' as an input, but here %s",
                             table->path, stack->inputs[i].name,
                             place < 0 ? "there is no such column" : "it is a target or left out");
        places[i] = place;
    }
    return MARQ_OK;
}

marq_status stack_lend_inputs(const Model *stack, const Source *table, Model *model,
                              Placement *placement, Error *error) {
    bool by_name = stack->named && table->named;
    if (by_name)
        TRY(place_by_name(stack, table, model->input_count, placement->inputs, &model->arena,
                          error));
    else if (model->input_count != stack->input_count)
        return BAD_INPUT(error,
                         "%s has %d input columns, but the --init model takes %d; choose them "
                         "with --target and --ignore",
                         table->path, model->input_count, stack->input_count);
    Variable *inputs = variables_copy(&model->arena, stack->inputs, stack->input_count);
    TRY(arena_check(&model->arena, error));
    for (int i = 0; i < stack->input_count; i++) {
        inputs[i].position = columns_origin(table, placement->inputs[i]);
        inputs[i].name = by_name ? inputs[i].name : model->inputs[i].name;
    }
    model->inputs = inputs;
    model->input_count = stack->input_count;
    return MARQ_OK;
}

marq_status stack_lend_fit(const Model *stack, Model *model, Error *error) {
    const Network *network = &stack->network;
    bool same = model->network.depth == network->depth + 1;
    for (int l = 0; same && l < network->depth; l++)
        same = model->network.layer[l].outputs == network->layer[l].outputs;
    if (!same)
        return BAD_INPUT(error, "the --init model's layers differ from its recorded settings");
    memcpy(model->weights, stack->weights, sizeof(double) * network->weights);
    scaling_copy(stack->input_scaling, model->input_scaling, network->inputs);
    memcpy(model->fill, stack->fill, sizeof(double) * network->inputs);
    return MARQ_OK;
}
