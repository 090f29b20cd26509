/* The commands that are little more than one call of the library. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

/* Settles where a table goes, which must not be one of the first `inputs` operands. */
static int choose_output(Call *call, int inputs) {
    call->output = call->output ? call->output : "-";
    if (call->json && strcmp(call->output, "-") == 0)
        return usage_error(call, "--json needs -o FILE, or the table would share standard output");
    return marq_check_output(call->context, call->output, call->operands, inputs);
}

int run_predict(Call *call) {
    CHECK(choose_output(call, 2));
    CHECK(marq_check_output(call->context, call->output, &call->labels, 1));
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
    marq_scores scores;
    int status = marq_evaluate(call->context, model, &data, &call->settings, &scores);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, print_evaluation);
}

int run_convert(Call *call) {
    if (!call->output)
        return usage_error(call, "convert needs -o FILE.h5");
    marq_data data = {.path = call->operands[0], .labels = call->labels};
    CHECK(marq_check_output(call->context, call->output, (const char *[]){data.path, data.labels},
                            2));
    CHECK(marq_convert(call->context, &data, &call->settings, call->output));
    return show_result(call, print_conversion);
}

int run_export(Call *call) {
    CHECK(choose_output(call, 1));
    CHECK(marq_check_output(call->context, call->output, &call->data, 1));
    marq_model *model = NULL;
    CHECK(marq_load(call->context, call->operands[0], &model));
    marq_data data = {.path = call->data};
    int status = marq_export(call->context, model, call->format, call->data ? &data : NULL,
                             &call->settings, call->output);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, NULL);
}

/* A search's folder stands for its best model. */
static int load_reported(Call *call, marq_model **model) {
    const char *path = call->operands[0];
    char best[PATH_MAX];
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISDIR(about.st_mode))
        return marq_load(call->context, path, model);
    bool slashed = path[strlen(path) - 1] == '/';
    (void)snprintf(best, sizeof best, "%s%sbest.h5", path, slashed ? "" : "/");
    if (stat(best, &about) != 0)
        return usage_error(call, "%s has no best.h5, so it holds no finished search", path);
    return marq_load(call->context, best, model);
}

int run_report(Call *call) {
    marq_data data = {.path = call->operands[1], .labels = call->labels};
    if (!data.path && (data.labels || call->settings.weights))
        return usage_error(call, "--%s needs a data file after the model",
                           data.labels ? "labels" : "weights");
    CHECK(choose_output(call, 0));
    marq_model *model = NULL;
    CHECK(load_reported(call, &model));
    int status =
        marq_report(call->context, model, data.path ? &data : NULL, &call->settings, call->output);
    marq_free(model);
    return status != MARQ_OK ? status : show_result(call, NULL);
}

int run_example(Call *call) {
    CHECK(choose_output(call, 0));
    CHECK(marq_example(call->context, call->operands[0], &call->settings, call->output));
    return show_result(call, NULL);
}

int run_inspect(Call *call) {
    CHECK(marq_inspect(call->context, call->operands[0], &call->settings));
    return show_result(call, print_inspection);
}
