/* Describes a network or an ensemble to the writers of code and ONNX. */
#include <string.h>

#include "api/export.h"
#include "api/layout.h"
#include "api/settings.h"
#include "core/names.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LETTERS LETTERS "0123456789_"

static bool is_name(const char *text) {
    return strspn(text, LETTERS) > 0 && !text[strspn(text, NAME_LETTERS)] &&
           strlen(text) <= MAX_CODE_NAME;
}

/* The file's name without its ending, with one _ for each run of what a name cannot hold. */
static void name_after_file(const char *path, char name[MAX_CODE_NAME + 1]) {
    const char *slash = strrchr(path, '/'), *at = slash ? slash + 1 : path;
    const char *dot = strrchr(at, '.'), *end = dot ? dot : at + strlen(at);
    int length = strspn(at, LETTERS) ? 0 : snprintf(name, MAX_CODE_NAME, "model_");
    for (; at < end && length < MAX_CODE_NAME; at++)
        if (strchr(NAME_LETTERS, *at) && *at != '_')
            name[length++] = *at;
        else if (name[length - 1] != '_')
            name[length++] = '_';
    name[length - (name[length - 1] == '_')] = '\0';
}

static marq_status choose_name(Export *export, Error *error) {
    const char *given = export->settings.name;
    if (given && !is_name(given))
        return BAD_INPUT(error,
                         "--name takes up to %d ASCII letters, digits and _, starting with a "
                         "letter, not '%s'",
                         MAX_CODE_NAME, given);
    if (given)
        (void)snprintf(export->name, sizeof export->name, "%s", given);
    else
        name_after_file(export->path, export->name);
    return MARQ_OK;
}

static marq_status describe_inputs(Blueprint *blueprint, Arena *arena, Error *error) {
    RawInputs inputs = layout_inputs(blueprint->model, arena);
    Port *ports = TAKE(arena, Port, inputs.count);
    TRY(arena_check(arena, error));
    for (int i = 0; i < inputs.count; i++) {
        const RawInput *input = &inputs.at[i];
        ports[i] = (Port){layout_input_name(input, arena), input->variable->category_count,
                          input->variable->categories, input->width};
    }
    blueprint->inputs = ports;
    blueprint->input_count = inputs.count;
    return arena_check(arena, error);
}

static marq_status describe_values(Blueprint *blueprint, Arena *arena, Error *error) {
    const Model *model = blueprint->model;
    int count = layout_values(model), first = layout_first_value(model);
    Column *columns = TAKE(arena, Column, first + count + 1);
    const char **names = TAKE(arena, const char *, count);
    TRY(arena_check(arena, error));
    layout_name_predictions(model, columns, arena);
    for (int k = 0; k < count; k++)
        names[k] = columns[first + k].name;
    blueprint->values = names;
    blueprint->value_count = count;
    blueprint->classes = model_classes(model) ? model->targets->categories : NULL;
    return arena_check(arena, error);
}

static marq_status note_missing_codes(Export *export, Error *error) {
    TRY(settings_recall_missing(&export->settings, export->model, &export->arena, error));
    if (export->settings.missing)
        context_note(export->context,
                     "give the exported model NaN for a missing input, and not the --missing "
                     "codes %s",
                     export->settings.missing);
    return MARQ_OK;
}

marq_status export_network(Export *export, BlueprintWriter write) {
    Error *error = &export->context->error;
    int precision = export->settings.precision;
    if (precision > MARQ_FLOAT32)
        return BAD_INPUT(error, "export takes --precision float64 or float32, not %s",
                         PRECISION_NAMES[precision]);
    TRY(choose_name(export, error));
    Blueprint blueprint = {export->model, export->name, .single = precision == MARQ_FLOAT32};
    TRY(describe_inputs(&blueprint, &export->arena, error));
    TRY(describe_values(&blueprint, &export->arena, error));
    TRY(blueprint_check(&blueprint, error));
    TRY(note_missing_codes(export, error));
    return write(&blueprint, export->stream, error);
}
