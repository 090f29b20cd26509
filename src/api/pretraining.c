#include "api/pretraining.h"

#include <string.h>

#include "api/settings.h"
#include "api/text.h"

enum { MOST_CD_STEPS = 1000 };

/* Moves past "NAME:" if the text begins with it. */
static bool skip_stage(const char **text, const char *name) {
    size_t length = strlen(name);
    bool found = strncmp(*text, name, length) == 0 && (*text)[length] == ':';
    *text += found ? length + 1 : 0;
    return found;
}

marq_status pretraining_read(const char *text, Minibatch *options, Error *error) {
    static const char *const STAGES[] = {"cd", "autoencoder"};
    Course *courses[] = {&options->contrast, &options->autoencoder};
    if (!text || strcmp(text, "none") == 0)
        return MARQ_OK;
    const char *rest = text;
    for (int i = 0; i < 2; i++) {
        if (!skip_stage(&rest, STAGES[i]))
            continue;
        courses[i]->epochs = digits_read(&rest);
        if (courses[i]->epochs >= 0 && !*rest)
            return MARQ_OK;
        if (courses[i]->epochs < 0 || *rest++ != ',')
            break;
    }
    return BAD_INPUT(error,
                     "--pretrain takes stages and their epochs, such as cd:20, autoencoder:20 or "
                     "cd:20,autoencoder:20, not '%s'",
                     text);
}

unsigned pretraining_stages(const char *text) {
    Minibatch options = {0};
    Error later;
    pretraining_read(text, &options, &later);
    return (options.contrast.epochs > 0 ? CD_STAGE : 0) |
           (options.autoencoder.epochs > 0 ? AUTOENCODER_STAGE : 0);
}

bool pretraining_alone(const marq_settings *settings) {
    return settings_decline_target(settings) && pretraining_stages(settings->pretrain);
}

marq_status pretraining_check(const marq_settings *settings, Error *error) {
    static const char *const SUPERVISED[] = {
        "method", "iterations", "patience",          "goal",          "measure",
        "task",   "loss",       "output-activation", "scale-targets", NULL};
    TRY(pretraining_read(settings->pretrain, &(Minibatch){0}, error));
    if (settings->cd_steps > MOST_CD_STEPS)
        return BAD_INPUT(error, "--cd-steps is at most %d", MOST_CD_STEPS);
    if (!pretraining_alone(settings))
        return MARQ_OK;
    const char *given = settings->test_data ? "test FILE" : NULL;
    for (const char *const *name = SUPERVISED; *name; name++)
        given = settings_is_default(settings, option_find(*name)) ? given : *name;
    for (const Option *option = OPTIONS; option->name; option++)
        if (!option_serves(option, PRETRAINING) && !settings_is_default(settings, option))
            given = option->name;
    return given ? BAD_INPUT(error, "--%s needs a target, and --target none only pretrains", given)
                 : MARQ_OK;
}

void pretraining_log(json_t *lessons, const marq_pretraining *epoch) {
    if (epoch->epoch == 0)
        json_array_append_new(lessons, json_object());
    size_t count = json_array_size(lessons);
    json_t *lesson = json_array_get(lessons, count - 1);
    double seconds = epoch->seconds;
    for (size_t i = 0; i + 1 < count; i++)
        seconds -= json_number_value(json_object_get(json_array_get(lessons, i), "seconds"));
    put_text(lesson, "stage", epoch->stage);
    if (epoch->layer)
        put_count(lesson, "layer", epoch->layer);
    put_count(lesson, "epochs", epoch->epoch);
    put_number(lesson, "rate", epoch->rate);
    put_number(lesson, "error", epoch->error);
    put_number(lesson, "seconds", seconds);
}
