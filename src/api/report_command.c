/* The command that made a model, from the settings that it recorded. */
#include <string.h>

#include "api/methods.h"
#include "api/report.h"
#include "io/shell.h"

typedef struct {
    Reporting *reporting;
    Arena *arena;
    const json_t *recorded; /* a search has a list for each option that it varied */
    unsigned use;
    marq_settings settings;
    const char *text;
} Speller;

/* What a run would record for these settings. Each method has its own defaults, so a search of
 * several fills in none. */
static json_t *settled(const Speller *speller, marq_settings settings) {
    if (!methods_vary(speller->recorded))
        methods_settle(&settings);
    return settings_json(&settings, speller->use);
}

/* Drops each option without which the run would settle on the same settings. */
static void drop_defaults(Speller *speller) {
    json_t *whole = settled(speller, speller->settings);
    for (const Option *option = OPTIONS; whole && option->name; option++) {
        if (settings_is_default(&speller->settings, option))
            continue;
        marq_settings fewer = speller->settings;
        settings_reset(&fewer, option);
        json_t *record = settled(speller, fewer);
        if (json_equal(record, whole))
            speller->settings = fewer;
        json_decref(record);
    }
    json_decref(whole);
}

static void recall_settings(Speller *speller) {
    speller->settings = marq_defaults();
    Error unused; /* a test file is no share, and comes later */
    for (const Option *option = OPTIONS; option->name; option++)
        if (option->uses & speller->use && !option->incidental)
            recall_option(&speller->settings, speller->recorded, option->name, speller->arena,
                          &unused);
    if (json_is_array(json_object_get(speller->recorded, "map")))
        speller->settings.map = "auto";
}

static void add_option(Speller *speller, const char *name, const char *value) {
    if (value)
        speller->text = arena_format(speller->arena, "%s %s %s", speller->text, name,
                                     shell_word(value, speller->arena));
}

static void spell_option(Speller *speller, const Option *option) {
    const json_t *recorded = json_object_get(speller->recorded, option->name);
    const char *name = arena_format(speller->arena, "--%s", option->name);
    char numeral[NUMBER_SIZE];
    for (size_t i = 0; i < json_array_size(recorded); i++)
        add_option(speller, name, recall_value(json_array_get(recorded, i), numeral));
    const char *value = recall_value(recorded, numeral);
    bool implied = speller->use == MARQ_FOR_SOM && strcmp(option->name, "map") == 0 && value &&
                   strcmp(value, "auto") == 0;
    if (!value || implied || settings_is_default(&speller->settings, option))
        return;
    if (option->value)
        add_option(speller, name, value);
    else
        speller->text = arena_format(speller->arena, "%s --%s%s", speller->text,
                                     strcmp(value, "no") == 0 ? "no-" : "", option->name);
}

static const char *operand(const char *path, Arena *arena) {
    if (!path)
        return "DATA";
    return shell_word(*path == '-' && path[1] ? arena_format(arena, "./%s", path) : path, arena);
}

static void spell_files(Speller *speller) {
    static const char *const FILES[] = {"--labels", "--test", "--test-labels", "--init", NULL};
    const Reporting *reporting = speller->reporting;
    for (const char *const *name = FILES; *name; name++)
        add_option(speller, *name, recall_text(reporting->recorded, *name + 2));
    char numeral[NUMBER_SIZE];
    if (reporting->folder)
        add_option(speller, "--ensemble",
                   recall_value(json_object_get(reporting->recorded, "ensemble"), numeral));
    if (reporting->folder || speller->use != MARQ_FOR_SEARCH)
        add_option(speller, "-o", reporting->folder ? reporting->folder : reporting->model_path);
}

static const char *command_remark(Reporting *reporting) {
    const char *data = recall_text(reporting->recorded, "data");
    const char *lack = "";
    if (!reporting->folder && reporting->model->member_count)
        lack = " It lacks the candidates, which only the search’s folder records.";
    else if (!reporting->folder && report_from_search(reporting))
        lack = " It is that of a search’s final fit; only its folder records the search itself.";
    return arena_format(&reporting->arena,
                        "The command that made the %s, from its recorded settings.%s%s",
                        reporting->folder ? "search" : "model",
                        data ? "" : " DATA stands for rows that came from no named file.", lack);
}

void report_spell_command(Reporting *reporting) {
    bool search = reporting->folder || reporting->model->member_count;
    bool map = model_is_map(reporting->model);
    Speller speller = {reporting, &reporting->arena, reporting->recorded,
                       .use = search ? MARQ_FOR_SEARCH
                              : map  ? MARQ_FOR_SOM
                                     : MARQ_FOR_TRAIN};
    /* These have the settings as they were given, before any was chosen from the data. */
    if (reporting->folder)
        speller.recorded = json_object_get(reporting->study, "settings");
    else if (reporting->origin && !report_from_search(reporting))
        speller.recorded = json_object_get(reporting->origin, "settings");
    recall_settings(&speller);
    drop_defaults(&speller);
    speller.text = arena_format(speller.arena, "marq %s %s",
                                search ? "search"
                                : map  ? "som"
                                       : "train",
                                operand(recall_text(reporting->recorded, "data"), speller.arena));
    for (const Option *option = OPTIONS; option->name; option++)
        spell_option(&speller, option);
    spell_files(&speller);
    reporting->report.command = speller.text;
    reporting->report.command_remark = command_remark(reporting);
}
