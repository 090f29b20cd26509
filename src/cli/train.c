#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"

static int check_files(Call *call) {
    if (call->output && strcmp(call->output, "-") == 0)
        return usage_error(call, "a model cannot go to standard output; give -o a file name");
    if (call->trace && strcmp(call->trace, "-") == 0 && call->json)
        return usage_error(call, "--trace - and --json cannot share standard output");
    const char *files[] = {call->operands[0], call->labels, call->test.path,
                           call->test.labels, call->init,   call->output};
    if (call->trace)
        CHECK(marq_check_output(call->context, call->trace, files, sizeof files / sizeof *files));
    return MARQ_OK;
}

static int finish(Call *call, const marq_result *result) {
    bool traced_here = call->trace && strcmp(call->trace, "-") == 0;
    CHECK(show_result(call, traced_here ? NULL : print_training));
    if (result->stop == MARQ_STOP_DIVERGED) {
        usage_error(call, "training diverged; lower --%s%s%s", result->too_high,
                    call->output ? ". The best model before that is in " : "",
                    call->output ? call->output : "");
        return MARQ_FAILED;
    }
    if (result->stop != MARQ_STOP_CANCELLED)
        return MARQ_OK;
    usage_error(call, "stopped by %s after %" PRId64 " iterations; %s%s", progress_stopper(call),
                result->iterations,
                result->resumable ? "--resume goes on from " : "no model was saved",
                result->resumable ? call->output : "");
    return EXIT_INTERRUPTED;
}

typedef marq_status Trainer(marq_context *, const marq_data *, const marq_settings *, marq_model **,
                            marq_result *);

static int train(Call *call, Trainer *trainer, const Progress *progress) {
    marq_model *init = NULL, *model = NULL;
    if (call->init)
        CHECK(marq_load(call->context, call->init, &init));
    marq_data data = {.path = call->operands[0], .labels = call->labels};
    marq_settings settings = call->settings;
    settings.init = init;
    settings.checkpoint = call->output;
    settings.wall_time = wall_time_left(call);
    marq_result result;
    int status = trainer(call->context, &data, &settings, &model, &result);
    progress_finish(progress);
    if (status == MARQ_OK)
        status = finish(call, &result);
    marq_free(model);
    marq_free(init);
    return status;
}

static int run(Call *call, Trainer *trainer) {
    Progress progress;
    progress_start(&progress, call);
    CHECK(check_files(call));
    if (call->trace)
        CHECK(marq_trace_open(call->context, call->trace, &progress.trace));
    int status = train(call, trainer, &progress);
    int closed = marq_trace_close(call->context, progress.trace);
    return status != MARQ_OK ? status : closed;
}

int run_train(Call *call) {
    return run(call, marq_train);
}

int run_som(Call *call) {
    return run(call, marq_som);
}
