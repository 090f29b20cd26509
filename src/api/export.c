#include "api/export.h"

#include <string.h>
#include <strings.h>

#include "api/settings.h"
#include "api/text.h"
#include "io/esom_writer.h"
#include "io/output.h"

static marq_status export_codes(Export *export) {
    esom_write_codes(export->model, export->stream);
    return MARQ_OK;
}

static marq_status export_heights(Export *export) {
    esom_write_heights(export->model, export->stream);
    return MARQ_OK;
}

typedef struct {
    const char *name; /* also the ending of such a file's name */
    bool for_maps, takes_data;
    marq_status (*write)(Export *);
} Format;

static const Format FORMATS[] = {{"wts", true, false, export_codes},
                                 {"bm", true, true, export_winners},
                                 {"umx", true, false, export_heights}};
enum { FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS };

static marq_status find_format(const Export *export, const Format **format, Error *error) {
    const char *ending = strrchr(export->path, '.'), *names[FORMAT_COUNT + 1] = {0};
    const char *name = export->format ? export->format : ending ? ending + 1 : "";
    for (int i = 0; i < FORMAT_COUNT; i++) {
        names[i] = FORMATS[i].name;
        if (strcasecmp(name, names[i]) == 0)
            return *format = &FORMATS[i], MARQ_OK;
    }
    char list[128];
    words_join(names, list, sizeof list);
    if (!export->format)
        return BAD_INPUT(error, "give --format, which is one of %s", list);
    return BAD_INPUT(error, "--format takes one of %s, not '%s'", list, name);
}

static marq_status check_format(const Export *export, const Format *format, Error *error) {
    if (format->for_maps != model_is_map(export->model))
        return BAD_INPUT(error, "the format %s is for %s, and this model is not one", format->name,
                         format->for_maps ? "a map" : "a network");
    if (export->data && !format->takes_data)
        return BAD_INPUT(error, "the format %s takes no --data", format->name);
    return MARQ_OK;
}

static marq_status write_file(Export *export, const Format *format, Error *error) {
    Output output;
    TRY(output_open(&output, export->path, error));
    export->stream = output.stream;
    marq_status status = format->write(export);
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
    return context_publish(context, result);
}

marq_status marq_export(marq_context *context, const marq_model *model, const char *format,
                        const marq_data *data, const marq_settings *settings, const char *path) {
    Export export = {context, &model->core, data, .format = format, .path = path};
    AGREE(context, settings_take(settings, &export.settings, &context->error));
    return context_on_first_rank(context, export_here, &export);
}
