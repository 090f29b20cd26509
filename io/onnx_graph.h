/* The parts of an ONNX file, added one after another. It knows nothing of networks. */
#ifndef MARQ_IO_ONNX_GRAPH_H
#define MARQ_IO_ONNX_GRAPH_H

#include "io/protobuf.h"

/* ONNX's numbers for the types of elements. */
typedef enum { ONNX_FLOAT = 1, ONNX_INT64 = 7, ONNX_BOOL = 9, ONNX_DOUBLE = 11 } OnnxType;

typedef struct {
    char name[16];
} Tensor;

typedef struct {
    Protobuf file;
    OnnxType real;
    size_t opened;
    int tensors;
} Graph;

/* Tensors and nodes go between these two, and notes after them. */
void onnx_open(Graph *graph, const char *name, bool single);
void onnx_close(Graph *graph);
void onnx_note(Graph *graph, const char *key, const char *text);

/* Of shape rows x `width`, or with a width of 0, rows. */
Tensor onnx_input(Graph *graph, const char *name, int width);
void onnx_output(Graph *graph, const char *name, Tensor tensor, OnnxType type, int width);

/* A matrix whose rows are `step` apart in `values`; with 0 rows, a vector of `columns` values that
 * are `step` apart. */
typedef struct {
    const double *values;
    int rows, columns, step;
} Constant;

Tensor onnx_constant(Graph *graph, OnnxType type, Constant constant);

/* An operator, with up to two integer attributes. */
typedef struct {
    const char *type;
    struct {
        const char *name;
        int value;
    } attributes[2];
} Operator;

Tensor onnx_node(Graph *graph, Operator node, const Tensor *inputs, int count);

#endif
