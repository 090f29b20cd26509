#include <stdlib.h>

#include "api/context.h"
#include "io/table_writer.h"

struct marq_trace {
    const char *path;    /* NULL on the ranks that do not write */
    TableWriter *writer; /* NULL before the first row, so that a refused run harms no file */
    marq_status status;
    Error error;
};

marq_status marq_trace_open(marq_context *context, const char *path, marq_trace **trace) {
    *trace = calloc(1, sizeof **trace);
    if (*trace && marq_rank(context) == 0)
        (*trace)->path = path;
    marq_status status =
        context_agree(context, *trace ? MARQ_OK : FAILURE(&context->error, "out of memory"));
    if (status != MARQ_OK) {
        free(*trace);
        *trace = NULL;
    }
    return status;
}

static marq_status write_row(marq_trace *trace, const marq_iteration *at) {
    static const Column COLUMNS[] = {
        {.name = "iteration"}, {.name = "seconds"},          {.name = "loss"},
        {.name = "error"},     {.name = "validation_loss"},  {.name = "validation_error"},
        {.name = "gradient"},  {.name = "damping"},          {.name = "decay"},
        {.name = "trials"},    {.name = "inner_iterations"}, {.name = "gamma"}};
    double cells[] = {
        (double)at->iteration,        at->seconds,  at->loss,    at->error, at->validation_loss,
        at->validation_error,         at->gradient, at->damping, at->decay, (double)at->trials,
        (double)at->inner_iterations, at->gamma};
    int count = (int)(sizeof COLUMNS / sizeof *COLUMNS) - (at->gamma == 0);
    if (!trace->writer)
        TRY(table_open(trace->path, COLUMNS, count, &trace->writer, &trace->error));
    TRY(table_write(trace->writer, cells, 1, &trace->error));
    return table_show(trace->writer, &trace->error);
}

void marq_trace_add(marq_trace *trace, const marq_iteration *iteration) {
    if (trace->path && trace->status == MARQ_OK)
        trace->status = write_row(trace, iteration);
}

marq_status marq_trace_close(marq_context *context, marq_trace *trace) {
    if (!trace)
        return MARQ_OK;
    marq_status status = table_close(trace->writer, trace->status, &trace->error);
    if (status != MARQ_OK)
        context->error = trace->error;
    free(trace);
    return status;
}
