#include "io/onnx_graph.h"

#include <stdio.h>

#include "core/portable.h"

/* Old enough for most runtimes to read, and new enough for float64 in every operator used. */
enum { IR_VERSION = 7, OPERATOR_SET = 13 };

/* The numbers of the fields in onnx.proto. */
enum { MODEL_IR = 1, MODEL_PRODUCER, MODEL_PRODUCER_VERSION };
enum { MODEL_GRAPH = 7, MODEL_OPERATOR_SET, MODEL_NOTE = 14 };
enum { SET_DOMAIN = 1, SET_VERSION };
enum { NOTE_KEY = 1, NOTE_TEXT };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_CONSTANT = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_TYPE = 4, NODE_ATTRIBUTE };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_TYPE = 20, INTEGER_TYPE = 2 };
enum { TENSOR_DIMENSION = 1, TENSOR_TYPE, TENSOR_NAME = 8, TENSOR_BYTES };
enum { VALUE_NAME = 1, VALUE_TYPE, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE };
enum { SHAPE_DIMENSION = 1, DIMENSION_SIZE = 1, DIMENSION_NAME };

void onnx_open(Graph *graph, const char *name, bool single) {
    *graph = (Graph){.real = single ? ONNX_FLOAT : ONNX_DOUBLE};
    Protobuf *file = &graph->file;
    protobuf_integer(file, MODEL_IR, IR_VERSION);
    protobuf_text(file, MODEL_PRODUCER, "marq");
    protobuf_text(file, MODEL_PRODUCER_VERSION, MARQ_VERSION);
    size_t set = protobuf_open(file, MODEL_OPERATOR_SET);
    protobuf_text(file, SET_DOMAIN, "");
    protobuf_integer(file, SET_VERSION, OPERATOR_SET);
    protobuf_close(file, set);
    graph->opened = protobuf_open(file, MODEL_GRAPH);
    protobuf_text(file, GRAPH_NAME, name);
}

void onnx_close(Graph *graph) {
    protobuf_close(&graph->file, graph->opened);
}

void onnx_note(Graph *graph, const char *key, const char *text) {
    size_t note = protobuf_open(&graph->file, MODEL_NOTE);
    protobuf_text(&graph->file, NOTE_KEY, key);
    protobuf_text(&graph->file, NOTE_TEXT, text);
    protobuf_close(&graph->file, note);
}

static void add_shape(Protobuf *file, int width) {
    size_t shape = protobuf_open(file, TYPE_SHAPE), rows = protobuf_open(file, SHAPE_DIMENSION);
    protobuf_text(file, DIMENSION_NAME, "rows");
    protobuf_close(file, rows);
    if (width) {
        size_t columns = protobuf_open(file, SHAPE_DIMENSION);
        protobuf_integer(file, DIMENSION_SIZE, width);
        protobuf_close(file, columns);
    }
    protobuf_close(file, shape);
}

static Tensor declare(Protobuf *file, int field, const char *name, OnnxType element, int width) {
    size_t value = protobuf_open(file, field);
    protobuf_text(file, VALUE_NAME, name);
    size_t type = protobuf_open(file, VALUE_TYPE), tensor = protobuf_open(file, TYPE_TENSOR);
    protobuf_integer(file, TYPE_ELEMENT, element);
    add_shape(file, width);
    protobuf_close(file, tensor);
    protobuf_close(file, type);
    protobuf_close(file, value);
    Tensor named;
    (void)snprintf(named.name, sizeof named.name, "%s", name);
    return named;
}

static Tensor new_tensor(Graph *graph) {
    Tensor tensor;
    (void)snprintf(tensor.name, sizeof tensor.name, "t%d", ++graph->tensors);
    return tensor;
}

static void add_element(Protobuf *file, OnnxType type, double value) {
    union {
        double wide;
        float narrow;
        uint64_t wide_bits;
        uint32_t narrow_bits;
    } number = {value};
    if (type == ONNX_FLOAT) {
        number.narrow = (float)value;
        protobuf_bytes(file, number.narrow_bits, sizeof(float));
    } else if (type == ONNX_DOUBLE) {
        protobuf_bytes(file, number.wide_bits, sizeof(double));
    } else {
        protobuf_bytes(file, (int64_t)value, type == ONNX_BOOL ? 1 : sizeof(int64_t));
    }
}

Tensor onnx_constant(Graph *graph, OnnxType type, Constant constant) {
    Protobuf *file = &graph->file;
    Tensor tensor = new_tensor(graph);
    size_t opened = protobuf_open(file, GRAPH_CONSTANT);
    if (constant.rows)
        protobuf_integer(file, TENSOR_DIMENSION, constant.rows);
    protobuf_integer(file, TENSOR_DIMENSION, constant.columns);
    protobuf_integer(file, TENSOR_TYPE, type);
    protobuf_text(file, TENSOR_NAME, tensor.name);
    size_t bytes = protobuf_open(file, TENSOR_BYTES);
    int64_t across = constant.rows ? 1 : constant.step;
    for (int64_t r = 0; r < larger(constant.rows, 1); r++)
        for (int c = 0; c < constant.columns; c++)
            add_element(file, type, constant.values[r * constant.step + c * across]);
    protobuf_close(file, bytes);
    protobuf_close(file, opened);
    return tensor;
}

static void add_node(Protobuf *file, Operator node, const Tensor *inputs, int count,
                     const Tensor *output) {
    size_t opened = protobuf_open(file, GRAPH_NODE);
    for (int i = 0; i < count; i++)
        protobuf_text(file, NODE_INPUT, inputs[i].name);
    protobuf_text(file, NODE_OUTPUT, output->name);
    protobuf_text(file, NODE_TYPE, node.type);
    for (int a = 0; a < 2 && node.attributes[a].name; a++) {
        size_t attribute = protobuf_open(file, NODE_ATTRIBUTE);
        protobuf_text(file, ATTRIBUTE_NAME, node.attributes[a].name);
        protobuf_integer(file, ATTRIBUTE_INTEGER, node.attributes[a].value);
        protobuf_integer(file, ATTRIBUTE_TYPE, INTEGER_TYPE);
        protobuf_close(file, attribute);
    }
    protobuf_close(file, opened);
}

Tensor onnx_node(Graph *graph, Operator node, const Tensor *inputs, int count) {
    Tensor output = new_tensor(graph);
    add_node(&graph->file, node, inputs, count, &output);
    return output;
}

Tensor onnx_input(Graph *graph, const char *name, int width) {
    return declare(&graph->file, GRAPH_INPUT, name, graph->real, width);
}

void onnx_output(Graph *graph, const char *name, Tensor tensor, OnnxType type, int width) {
    Tensor output = declare(&graph->file, GRAPH_OUTPUT, name, type, width);
    add_node(&graph->file, (Operator){.type = "Identity"}, &tensor, 1, &output);
}
