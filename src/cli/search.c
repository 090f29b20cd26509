#include <string.h>

#include "cli/cli.h"

int run_search(Call *call) {
    Progress progress;
    progress_start(&progress, call);
    if (call->output && strcmp(call->output, "-") == 0)
        return usage_error(call, "a search cannot go to standard output; give -o a folder");
    marq_data data = {.path = call->operands[0], .labels = call->labels};
    marq_settings settings = call->settings;
    settings.wall_time = wall_time_left(call);
    bool finished = false;
    int status = marq_search(call->context, &data, &settings, call->output, &finished);
    progress_finish(&progress);
    CHECK(status);
    CHECK(show_result(call, finished ? print_search : NULL));
    if (finished)
        return MARQ_OK;
    usage_error(call, "stopped by %s; %s%s", progress_stopper(call),
                call->output ? "--resume goes on from the fits recorded in "
                             : "without -o, no fit was recorded",
                call->output ? call->output : "");
    return EXIT_INTERRUPTED;
}
