/* The commands that are little more than one call of the library. */
#include <string.h>

#include "cli/cli.h"

static int choose_output(Call *call) {
    call->output = call->output ? call->output : "-";
    if (call->json && strcmp(call->output, "-") == 0)
        return usage_error(call, "--json needs -o FILE, or the table would share standard output");
    return MARQ_OK;
}

int run_predict(Call *call) {
    CHECK(choose_output(call));
    marq_model *model = NULL;
    CHECK(marq_load(call->context, call->operands[0], &model));
    marq_data data = {.path = call->operands[1], .labels = call->labels};
    int status = marq_predict_file(call->context, model, &data, &call->settings, call->output);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, NULL);
}

int run_eval(Call *call) {
    marq_model *model = NULL;
    CHECK(marq_load(call->context, call->operands[0], &model));
    marq_data data = {.path = call->operands[1], .labels = call->labels};
    int status = marq_evaluate(call->context, model, &data, &call->settings, NULL);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, print_evaluation);
}

int run_convert(Call *call) {
    if (!call->output)
        return usage_error(call, "convert needs -o FILE.h5");
    marq_data data = {.path = call->operands[0], .labels = call->labels};
    CHECK(marq_convert(call->context, &data, &call->settings, call->output));
    return show_result(call, print_conversion);
}

int run_export(Call *call) {
    CHECK(choose_output(call));
    marq_model *model = NULL;
    CHECK(marq_load(call->context, call->operands[0], &model));
    marq_data data = {.path = call->data};
    int status = marq_export(call->context, model, call->format, call->data ? &data : NULL,
                             &call->settings, call->output);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, NULL);
}

int run_report(Call *call) {
    marq_data data = {.path = call->operands[1], .labels = call->labels};
    if (!data.path && (data.labels || call->settings.weights))
        return usage_error(call, "--%s needs a data file after the model",
                           data.labels ? "labels" : "weights");
    CHECK(choose_output(call));
    marq_model *model = NULL;
    CHECK(marq_load(call->context, call->operands[0], &model));
    int status =
        marq_report(call->context, model, data.path ? &data : NULL, &call->settings, call->output);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, NULL);
}

int run_example(Call *call) {
    CHECK(choose_output(call));
    CHECK(marq_example(call->context, call->operands[0], &call->settings, call->output));
    return show_result(call, NULL);
}

int run_inspect(Call *call) {
    CHECK(marq_inspect(call->context, call->operands[0], &call->settings));
    return show_result(call, print_inspection);
}
