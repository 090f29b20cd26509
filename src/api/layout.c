#include "api/layout.h"

#include "api/map_rows.h"
#include "api/stack.h"

static int next_cell(const RawInputs *inputs) {
    int last = inputs->count - 1;
    return last < 0 ? 0 : inputs->at[last].cell + inputs->at[last].width;
}

static void add_input(RawInputs *inputs, const Variable *variable, int lag, int width) {
    inputs->at[inputs->count] = (RawInput){variable, lag, next_cell(inputs), width};
    inputs->count++;
    inputs->numbers += !variable->category_count;
}

/* A network that was cut to a stack has no count of targets, but still takes their past. */
RawInputs layout_inputs(const Model *model, Arena *arena) {
    Lags x = model->input_lags, y = model->target_lags;
    RawInputs inputs = {.at = TAKE(arena, RawInput, model->network.inputs)};
    for (int l = 0; inputs.at && l < larger(1, x.count); l++)
        for (int i = 0; i < model->input_count; i++)
            add_input(&inputs, &model->inputs[i], x.count ? x.steps[l] : 0,
                      variable_width(&model->inputs[i]));
    int width = y.count ? (model->network.inputs - next_cell(&inputs)) / y.count : 0;
    bool classes = y.count && model->targets->category_count;
    for (int l = 0; inputs.at && l < y.count; l++)
        for (int k = 0; k < (classes ? 1 : width); k++)
            add_input(&inputs, &model->targets[k], y.steps[l], classes ? width : 1);
    return inputs;
}

const char *layout_input_name(const RawInput *input, Arena *arena) {
    const char *name = input->variable->name;
    return input->lag ? arena_format(arena, "%s[t-%d]", name, input->lag) : name;
}

/* Outputs that need not add up to 1 are called scores. */
static const char *value_name(const Model *model, int index, Arena *arena) {
    if (model_is_stack(model))
        return arena_format(arena, "feature_%d", index + 1);
    if (!model_classes(model))
        return model->targets[index].name;
    const Network *network = &model->network;
    marq_activation kind = network->layer[network->depth - 1].activation.kind;
    bool probability = kind == MARQ_SOFTMAX || (kind == MARQ_LOGISTIC && network->outputs == 1);
    return arena_format(arena, "%s_%s", probability ? "p" : "score",
                        model->targets->categories[index]);
}

void layout_name_predictions(const Model *model, Column *columns, Arena *arena) {
    if (model_is_map(model)) {
        map_headings(model, columns);
        return;
    }
    Column *values = columns + layout_first_value(model);
    for (int k = 0; k < layout_values(model); k++) {
        values[k].name = value_name(model, k, arena);
        if (model->member_count)
            columns[k].name = arena_format(arena, "sd_%s", values[k].name);
    }
    if (model_classes(model))
        values[model_classes(model)] =
            (Column){model->targets->name, COLUMN_CATEGORY, true, model_classes(model),
                     .categories = model->targets->categories};
}

void layout_name_slopes(const Model *model, const Column *predicted, Column *columns,
                        Arena *arena) {
    RawInputs inputs = layout_inputs(model, arena);
    for (int k = 0; k < layout_values(model); k++) {
        const char *value = predicted[layout_first_value(model) + k].name;
        for (const RawInput *input = inputs.at; input < inputs.at + inputs.count; input++)
            if (!input->variable->category_count)
                (columns++)->name =
                    arena_format(arena, "d(%s)/d(%s)", value, layout_input_name(input, arena));
    }
}
