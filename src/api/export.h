/* One call of marq_export, on rank 0. export.c has the table of formats. */
#ifndef MARQ_API_EXPORT_H
#define MARQ_API_EXPORT_H

#include <stdio.h>

#include "api/context.h"
#include "io/code_writer.h"

typedef struct {
    marq_context *context;
    const Model *model;
    const marq_data *data; /* or NULL */
    marq_settings settings;
    const char *format, *path;
    char name[MAX_CODE_NAME + 1]; /* of a network's code, once that is written */
    Arena arena;
    FILE *stream; /* its failures are reported by the caller */
} Export;

/* .bm: the winners of the data's rows, or with none, of those in the map's training file. */
marq_status export_winners(Export *export);

typedef marq_status (*BlueprintWriter)(const Blueprint *, FILE *, Error *);
marq_status export_network(Export *export, BlueprintWriter write);

#endif
