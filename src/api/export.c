#include "api/export.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "api/model.h"
#include "api/settings.h"
#include "api/text.h"
#include "io/esom_writer.h"
#include "io/onnx_writer.h"
#include "io/output.h"

static marq_status export_codes(Export *export) {
    esom_write_codes(export->model, export->stream);
    return MARQ_OK;
}

static marq_status export_heights(Export *export) {
    esom_write_heights(export->model, export->stream);
    return MARQ_OK;
}

/* It has one of the two writers. */
typedef struct {
    const char *name, *ending;
    BlueprintWriter write_network;
    marq_status (*write_map)(Export *);
    bool takes_data;
} Format;

static const Format FORMATS[] = {{"c", "c", .write_network = code_write_c},
                                 {"h", "h", .write_network = code_write_header},
                                 {"fortran", "f90", .write_network = code_write_fortran},
                                 {"onnx", "onnx", .write_network = onnx_write},
                                 {"wts", "wts", .write_map = export_codes},
                                 {"bm", "bm", .write_map = export_winners, .takes_data = true},
                                 {"umx", "umx", .write_map = export_heights}};
enum { FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS, LIST_SIZE = 128 };

static bool suits(const Format *format, const Model *model) {
    return (format->write_map != NULL) == model_is_map(model);
}

static const char *list_formats(const Model *model, char list[LIST_SIZE]) {
    const char *names[FORMAT_COUNT + 1] = {0};
    for (int i = 0, count = 0; i < FORMAT_COUNT; i++)
        if (suits(&FORMATS[i], model))
            names[count++] = FORMATS[i].name;
    words_join(names, list, LIST_SIZE);
    return list;
}

static marq_status find_format(const Export *export, const Format **format, Error *error) {
    const char *ending = strrchr(export->path, '.');
    const char *name = export->format ? export->format : ending ? ending + 1 : "";
    for (int i = 0; i < FORMAT_COUNT; i++)
        if (strcasecmp(name, FORMATS[i].name) == 0 || strcasecmp(name, FORMATS[i].ending) == 0)
            return *format = &FORMATS[i], MARQ_OK;
    char list[LIST_SIZE];
    list_formats(export->model, list);
    if (!export->format)
        return BAD_INPUT(error, "give --format, which is one of %s", list);
    return BAD_INPUT(error, "--format takes one of %s, not '%s'", list, name);
}

static marq_status check_format(const Export *export, const Format *format, Error *error) {
    const marq_settings *settings = &export->settings;
    char list[LIST_SIZE];
    if (!suits(format, export->model))
        return BAD_INPUT(error, "the format %s is for %s, and this model has %s", format->name,
                         format->write_map ? "a map" : "a network",
                         list_formats(export->model, list));
    if (export->data && !format->takes_data)
        return BAD_INPUT(error, "the format %s takes no --data", format->name);
    if (format->write_map && (settings->name || settings->precision != MARQ_AUTO))
        return BAD_INPUT(error, "the format %s takes no --%s", format->name,
                         settings->name ? "name" : "precision");
    if (format->write_network == onnx_write && isatty(fileno(stdout)) && !strcmp(export->path, "-"))
        return BAD_INPUT(error, "ONNX is not text; give -o FILE.onnx");
    return MARQ_OK;
}

static marq_status write_file(Export *export, const Format *format, Error *error) {
    Output output;
    TRY(output_open(&output, export->path, error));
    export->stream = output.stream;
    marq_status status = format->write_map ? format->write_map(export)
                                           : export_network(export, format->write_network);
    if (status == MARQ_OK)
        status = output_commit(&output, error);
    output_discard(&output);
    arena_free(&export->arena);
    return status;
}

static marq_status export_here(marq_context *context, const void *argument) {
    Export export = *(const Export *)argument;
    const Format *format = NULL;
    TRY(find_format(&export, &format, &context->error));
    TRY(check_format(&export, format, &context->error));
    TRY(write_file(&export, format, &context->error));
    json_t *result = json_object();
    put_text(result, "format", format->name);
    put_text(result, "output", export.path);
    if (format->write_network)
        put_text(result, "name", export.name);
    return context_publish(context, result);
}

marq_status marq_export(marq_context *context, const marq_model *model, const char *format,
                        const marq_data *data, const marq_settings *settings, const char *path) {
    Export export = {context, &model->core, data, .format = format, .path = path};
    AGREE(context, settings_take(settings, &export.settings, &context->error));
    TRY(check_output_spares(context, path, model, data));
    return context_on_first_rank(context, export_here, &export);
}
