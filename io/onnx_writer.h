/* A network or an ensemble as an ONNX model. A failure to write stays in the stream. */
#ifndef MARQ_IO_ONNX_WRITER_H
#define MARQ_IO_ONNX_WRITER_H

#include <stdio.h>

#include "io/blueprint.h"

marq_status onnx_write(const Blueprint *blueprint, FILE *stream, Error *error);

#endif
