/* Every tensor has a row for each row of the input. onnxruntime has float64 kernels for all the
 * operators here, though not for Mean. It folds a scalar beside a MatMul into a float32 attribute,
 * so layers are Gemm. */
#include "io/onnx_writer.h"

#include <float.h>
#include <stdlib.h>

#include "io/onnx_graph.h"

typedef struct {
    const Blueprint *blueprint;
    Graph graph;
    double *lists[2]; /* room for a value for each network input or output */
} Writer;

#define NODE(writer, operator, ...)                                                                \
    onnx_node(&(writer)->graph, operator,(Tensor[]){__VA_ARGS__},                                  \
              sizeof((Tensor[]){__VA_ARGS__}) / sizeof(Tensor))
#define OP(writer, name, ...) NODE(writer, (Operator){.type = (name)}, __VA_ARGS__)

static Operator with(const char *type, const char *attribute, int value) {
    return (Operator){type, {{attribute, value}}};
}

static Tensor list_of(Writer *writer, OnnxType type, const double *values, int count) {
    return onnx_constant(&writer->graph, type, (Constant){values, .columns = count, .step = 1});
}

static Tensor reals(Writer *writer, const double *values, int count) {
    return list_of(writer, writer->graph.real, values, count);
}

static Tensor real(Writer *writer, double value) {
    return reals(writer, &value, 1);
}

static Tensor integer(Writer *writer, int value) {
    return list_of(writer, ONNX_INT64, (double[]){value}, 1);
}

static Tensor times(Writer *writer, Tensor x, double factor) {
    return factor == 1 ? x : OP(writer, "Mul", x, real(writer, factor));
}

typedef enum { IS_CATEGORY, LEAST, MOST, BLANK } Fact;

/* A constant with one fact about each input. */
static Tensor about_inputs(Writer *writer, Fact fact) {
    const Blueprint *blueprint = writer->blueprint;
    double largest = blueprint->single ? FLT_MAX : DBL_MAX;
    for (int i = 0; i < blueprint->input_count; i++) {
        int count = blueprint->inputs[i].category_count, blank = port_blank(&blueprint->inputs[i]);
        double facts[] = {count > 0, count ? 0 : -largest, count ? count - 1 : largest,
                          blank < 0 ? NAN : (double)blank};
        writer->lists[0][i] = facts[fact];
    }
    return list_of(writer, fact == IS_CATEGORY ? ONNX_BOOL : writer->graph.real, writer->lists[0],
                   blueprint->input_count);
}

/* One column, which is NaN if an input is infinite or is none of its categories, and else 0. A
 * graph cannot refuse a row, so this is added to its results. */
static Tensor spoil(Writer *writer, Tensor inputs) {
    Tensor zero = real(writer, 0);
    Tensor known = OP(writer, "Where", OP(writer, "IsNaN", inputs), zero, inputs), marks;
    if (blueprint_has_categories(writer->blueprint)) {
        Tensor near = OP(writer, "Where", about_inputs(writer, IS_CATEGORY),
                         OP(writer, "Round", known), known);
        near = OP(writer, "Max", near, about_inputs(writer, LEAST));
        near = OP(writer, "Min", near, about_inputs(writer, MOST));
        marks = OP(writer, "Where", OP(writer, "Equal", known, near), zero, real(writer, NAN));
    } else {
        marks = OP(writer, "Sub", known, known);
    }
    return OP(writer, "ReduceSum", marks, integer(writer, 1));
}

/* For each network input, lists its raw input, and its category or -1. */
static void list_cells(const Blueprint *blueprint, double *sources, double *categories) {
    for (int i = 0; i < blueprint->input_count; i++) {
        const Port *port = &blueprint->inputs[i];
        for (int c = port->category_count - port->cells; c < port->category_count; c++) {
            *sources++ = i;
            *categories++ = c;
        }
    }
}

/* The networks' inputs, unscaled, and NaN where they are missing. */
static Tensor code_inputs(Writer *writer, Tensor inputs) {
    if (!blueprint_has_categories(writer->blueprint))
        return inputs;
    int cells = writer->blueprint->model->network.inputs;
    Tensor blanks = about_inputs(writer, BLANK);
    Tensor given = OP(writer, "Where", OP(writer, "IsNaN", inputs), blanks, inputs);
    list_cells(writer->blueprint, writer->lists[0], writer->lists[1]);
    Tensor sources = list_of(writer, ONNX_INT64, writer->lists[0], cells);
    Tensor categories = reals(writer, writer->lists[1], cells);
    Tensor wide = NODE(writer, with("Gather", "axis", 1), given, sources);
    Tensor hot =
        NODE(writer, with("Cast", "to", writer->graph.real), OP(writer, "Equal", wide, categories));
    Tensor numeric = OP(writer, "Less", categories, real(writer, 0));
    return OP(writer, "Where", OP(writer, "Or", numeric, OP(writer, "IsNaN", wide)), wide, hot);
}

static Tensor activate(Writer *writer, Tensor x, Activation f) {
    static const char *const TYPES[] = {[MARQ_TANH] = "Tanh",
                                        [MARQ_LOGISTIC] = "Sigmoid",
                                        [MARQ_RELU] = "Relu",
                                        [MARQ_SOFTMAX] = "Softmax"};
    if (f.kind == MARQ_LINEAR)
        return x;
    /* onnxruntime's Sigmoid rounds small probabilities to 0. */
    if (f.kind == MARQ_LOGISTIC && !writer->blueprint->single) {
        Tensor power = OP(writer, "Exp", times(writer, x, -f.slope)), one = real(writer, 1);
        return OP(writer, "Div", one, OP(writer, "Add", power, one));
    }
    return times(writer, OP(writer, TYPES[f.kind], times(writer, x, f.slope)), f.amplitude);
}

static Tensor add_layer(Writer *writer, Tensor x, const Layer *layer, const double *weights) {
    int step = layer->inputs + 1;
    weights += layer->first_weight;
    Tensor matrix = onnx_constant(&writer->graph, writer->graph.real,
                                  (Constant){weights, layer->outputs, layer->inputs, step});
    Tensor bias = onnx_constant(&writer->graph, writer->graph.real,
                                (Constant){weights + layer->inputs, 0, layer->outputs, step});
    /* onnxruntime 1.16 fuses a Gemm and an activation into an operator that lacks float64. */
    Operator product = with("Gemm", "transB", 1);
    x = writer->blueprint->single ? NODE(writer, product, x, matrix, bias)
                                  : OP(writer, "Add", NODE(writer, product, x, matrix), bias);
    return activate(writer, x, activation_plain(layer->activation));
}

/* Its outputs in raw units, less the model's centre. */
static Tensor add_member(Writer *writer, const Model *member, Tensor cells, Tensor missing) {
    const Network *network = &member->network;
    Tensor x = OP(writer, "Where", missing, reals(writer, member->fill, network->inputs), cells);
    x = OP(writer, "Sub", x, reals(writer, member->input_scaling.centre, network->inputs));
    x = OP(writer, "Div", x, reals(writer, member->input_scaling.spread, network->inputs));
    for (int l = 0; l < network->depth; l++)
        x = add_layer(writer, x, &network->layer[l], member->weights);
    x = OP(writer, "Mul", x, reals(writer, member->output_scaling.spread, network->outputs));
    if (member == model_member(writer->blueprint->model, 0))
        return x;
    for (int k = 0; k < network->outputs; k++)
        writer->lists[0][k] = blueprint_shift(writer->blueprint, member, k);
    return OP(writer, "Add", x, reals(writer, writer->lists[0], network->outputs));
}

/* Welford's mean, and the sum of squared deviations. */
static Tensor average_members(Writer *writer, Tensor cells, Tensor *squares) {
    const Model *model = writer->blueprint->model;
    Tensor missing = OP(writer, "IsNaN", cells);
    Tensor mean = add_member(writer, model_member(model, 0), cells, missing);
    if (model->member_count)
        *squares = OP(writer, "Sub", mean, mean);
    for (int m = 1; m < model->member_count; m++) {
        Tensor output = add_member(writer, &model->members[m], cells, missing);
        Tensor offset = OP(writer, "Sub", output, mean);
        mean = OP(writer, "Add", mean, OP(writer, "Div", offset, real(writer, m + 1)));
        Tensor square = OP(writer, "Mul", offset, OP(writer, "Sub", output, mean));
        *squares = OP(writer, "Add", *squares, square);
    }
    return mean;
}

static void add_class(Writer *writer, Tensor values, Tensor spoiled) {
    Operator best = {"ArgMax", {{"axis", 1}, {"keepdims", 1}}};
    Tensor winner = NODE(writer, best, values);
    winner = OP(writer, "Where", OP(writer, "IsNaN", spoiled), integer(writer, -1), winner);
    onnx_output(&writer->graph, "class", OP(writer, "Squeeze", winner, integer(writer, 1)),
                ONNX_INT64, 0);
}

static void add_deviations(Writer *writer, Tensor squares, Tensor spoiled) {
    const Blueprint *blueprint = writer->blueprint;
    Tensor variance = OP(writer, "Div", squares, real(writer, blueprint->model->member_count));
    Tensor deviations = OP(writer, "Add", OP(writer, "Sqrt", variance), spoiled);
    if (blueprint->value_count > blueprint->model->network.outputs)
        deviations = NODE(writer, with("Concat", "axis", 1), deviations, deviations);
    onnx_output(&writer->graph, "deviations", deviations, writer->graph.real,
                blueprint->value_count);
}

static void add_model(Writer *writer) {
    const Blueprint *blueprint = writer->blueprint;
    const Model *model = blueprint->model;
    int outputs = model->network.outputs;
    Tensor inputs = onnx_input(&writer->graph, "inputs", blueprint->input_count), squares = {0};
    Tensor spoiled = spoil(writer, inputs);
    Tensor values = average_members(writer, code_inputs(writer, inputs), &squares);
    values = OP(writer, "Add", values, reals(writer, model->output_scaling.centre, outputs));
    values = OP(writer, "Add", values, spoiled);
    if (blueprint->value_count > outputs)
        values = NODE(writer, with("Concat", "axis", 1), OP(writer, "Sub", real(writer, 1), values),
                      values);
    onnx_output(&writer->graph, "values", values, writer->graph.real, blueprint->value_count);
    if (blueprint->classes)
        add_class(writer, values, spoiled);
    if (model->member_count)
        add_deviations(writer, squares, spoiled);
}

static void add_names(Graph *graph, const char *list, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        char key[64];
        (void)snprintf(key, sizeof key, "%s.%d", list, i);
        onnx_note(graph, key, names[i]);
    }
}

static void add_notes(Graph *graph, const Blueprint *blueprint) {
    for (int i = 0; i < blueprint->input_count; i++) {
        const Port *port = &blueprint->inputs[i];
        char key[32];
        (void)snprintf(key, sizeof key, "input.%d", i);
        onnx_note(graph, key, port->name);
        add_names(graph, key, port->categories, port->category_count);
    }
    add_names(graph, "value", blueprint->values, blueprint->value_count);
    if (blueprint->classes)
        add_names(graph, "class", blueprint->classes, blueprint->value_count);
}

/* No reader of Protocol Buffers takes more. */
static marq_status check_size(double bytes, Error *error) {
    return bytes <= INT32_MAX
               ? MARQ_OK
               : BAD_INPUT(error, "the model needs %.1f GiB, and an ONNX file holds 2",
                           bytes / (1 << 30));
}

static marq_status write_file(Writer *writer, FILE *stream, Error *error) {
    const Protobuf *file = &writer->graph.file;
    onnx_open(&writer->graph, writer->blueprint->name, writer->blueprint->single);
    add_model(writer);
    onnx_close(&writer->graph);
    add_notes(&writer->graph, writer->blueprint);
    if (file->failed)
        return FAILURE(error, "there is not enough memory for the ONNX model");
    TRY(check_size((double)file->size, error));
    (void)fwrite(file->bytes, 1, file->size, stream);
    return MARQ_OK;
}

marq_status onnx_write(const Blueprint *blueprint, FILE *stream, Error *error) {
    TRY(check_size((double)model_all_weights(blueprint->model) * (blueprint->single ? 4 : 8),
                   error));
    const Network *network = &blueprint->model->network;
    int64_t longest = larger(network->inputs, network->outputs);
    Arena arena = {0};
    Writer writer = {blueprint,
                     .lists = {TAKE(&arena, double, longest), TAKE(&arena, double, longest)}};
    marq_status status = arena_check(&arena, error);
    if (status == MARQ_OK)
        status = write_file(&writer, stream, error);
    free(writer.graph.file.bytes);
    arena_free(&arena);
    return status;
}
