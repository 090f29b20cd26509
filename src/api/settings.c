#include "api/settings.h"

#include <stdlib.h>
#include <string.h>

#include "api/methods.h"
#include "api/options.h"
#include "api/recall.h"
#include "api/stack.h"
#include "api/text.h"
#include "core/names.h"

enum { MAX_THREADS = 4096 };

#define AT(type, settings, option) (*(type *)((char *)(settings) + (option)->offset))

static bool holds_text(const Option *option) {
    return option->kind == OPTION_TEXT || option->kind == OPTION_LIST;
}

static double numeric_value(const marq_settings *settings, const Option *option) {
    if (option->kind == OPTION_CHOICE)
        return AT(int, settings, option);
    if (option->kind == OPTION_COUNT)
        return (double)AT(int64_t, settings, option);
    return AT(double, settings, option);
}

/* Whether the option holds a value that a user could give. */
static bool has_value(const marq_settings *settings, const Option *option) {
    if (holds_text(option))
        return AT(const char *, settings, option) != NULL;
    double value = numeric_value(settings, option);
    if (option->kind == OPTION_CHOICE) {
        for (int i = 0; option->choices[i]; i++)
            if (value == i)
                return true;
        return false;
    }
    if (option->range == SHARE)
        return value >= 0 && value < 1;
    return isfinite(value) && (option->range == POSITIVE ? value > 0 : value >= 0);
}

bool settings_is_default(const marq_settings *settings, const Option *option) {
    marq_settings defaults = marq_defaults();
    return holds_text(option) ? !has_value(settings, option)
                              : numeric_value(settings, option) == numeric_value(&defaults, option);
}

bool settings_decline_target(const marq_settings *settings) {
    return settings->target && strcmp(settings->target, "none") == 0;
}

void settings_reset(marq_settings *settings, const Option *option) {
    marq_settings defaults = marq_defaults();
    size_t size = holds_text(option)              ? sizeof(const char *)
                  : option->kind == OPTION_CHOICE ? sizeof(int)
                                                  : sizeof(double);
    memcpy(&AT(char, settings, option), &AT(char, &defaults, option), size);
}

static const char *value_text(const marq_settings *settings, const Option *option,
                              char numeral[NUMBER_SIZE]) {
    if (!has_value(settings, option))
        return NULL;
    if (holds_text(option))
        return AT(const char *, settings, option);
    if (option->kind == OPTION_CHOICE)
        return option->choices[AT(int, settings, option)];
    number_format(numeric_value(settings, option), numeral);
    return numeral;
}

const char *settings_text(const marq_settings *settings, const Option *option,
                          char numeral[NUMBER_SIZE]) {
    bool used = option_serves(option, methods_used(settings));
    return used ? value_text(settings, option, numeral) : NULL;
}

static marq_status refuse(const Option *option, const char *text, Error *error) {
    static const char *const RANGES[] = {"of 0 or more", "above 0", "from 0 to below 1"};
    if (option->kind == OPTION_CHOICE) {
        char choices[128];
        words_join(option->choices, choices, sizeof choices);
        return BAD_INPUT(error, "--%s takes %s%s, not '%s'", option->name,
                         option->choices[1] ? "one of " : "only ", choices, text);
    }
    if (option->kind == OPTION_SECONDS)
        return BAD_INPUT(error, "--%s takes seconds %s, or a time such as 1:30:00, not '%s'",
                         option->name, RANGES[option->range], text);
    if (option->kind == OPTION_BYTES)
        return BAD_INPUT(error, "--%s takes a size such as 512M or 8G, not '%s'", option->name,
                         text);
    return BAD_INPUT(error, "--%s takes a %snumber %s, not '%s'", option->name,
                     option->kind == OPTION_COUNT ? "whole " : "", RANGES[option->range], text);
}

static double read_bytes(const char *text) {
    static const char *const UNITS[] = {"", "K", "M", "G", "T", "B", "KB", "MB", "GB", "TB", NULL};
    int length = (int)strspn(text, "0123456789.eE");
    char number[NUMBER_SIZE];
    if (snprintf(number, sizeof number, "%.*s", length, text) >= NUMBER_SIZE)
        return NAN;
    for (int i = 0; UNITS[i]; i++)
        if (strcasecmp(text + length, UNITS[i]) == 0)
            return ldexp(numeral_read(number), 10 * (i % 5));
    return NAN;
}

static double read_seconds(const char *text) {
    if (!strchr(text, ':'))
        return numeral_read(text);
    const char *rest = text;
    int64_t days = digits_read(&rest);
    bool dated = days >= 0 && *rest == '-';
    rest = dated ? rest + 1 : text;
    double seconds = 0;
    int parts = 0;
    do {
        int64_t part = digits_read(&rest);
        seconds = part < 0 ? NAN : 60 * seconds + (double)part;
    } while (++parts < 3 && *rest == ':' && rest++);
    return *rest || (dated && parts < 3) ? NAN : seconds + (dated ? 86400 * (double)days : 0);
}

static int64_t read_count(const char *text) {
    int64_t count = digits_read(&text);
    return *text ? -1 : count;
}

static marq_status set_text(marq_settings *settings, const Option *option, const char *text,
                            Arena *arena, Error *error) {
    const char *before = option->kind == OPTION_LIST ? AT(const char *, settings, option) : NULL;
    size_t size = (before ? strlen(before) + 1 : 0) + strlen(text) + 1;
    char *copy = TAKE(arena, char, (int64_t)size);
    TRY(arena_check(arena, error));
    (void)snprintf(copy, size, "%s%s%s", before ? before : "", before ? "," : "", text);
    AT(const char *, settings, option) = copy;
    return MARQ_OK;
}

marq_status settings_set(marq_settings *settings, const Option *option, const char *text,
                         Arena *arena, Error *error) {
    if (holds_text(option))
        return set_text(settings, option, text, arena, error);
    marq_settings changed = *settings;
    if (option->kind == OPTION_CHOICE)
        AT(int, &changed, option) = name_index(option->choices, text);
    else if (option->kind == OPTION_COUNT)
        AT(int64_t, &changed, option) = read_count(text);
    else if (option->kind == OPTION_SECONDS)
        AT(double, &changed, option) = read_seconds(text);
    else
        AT(double, &changed, option) =
            option->kind == OPTION_BYTES ? read_bytes(text) : numeral_read(text);
    if (!has_value(&changed, option))
        return refuse(option, text, error);
    *settings = changed;
    return MARQ_OK;
}

marq_status marq_set(marq_context *context, marq_settings *settings, const char *name,
                     const char *text) {
    const Option *option = option_find(name);
    if (!option)
        return BAD_INPUT(&context->error, "there is no option --%s", name);
    if (!text && option->value)
        return BAD_INPUT(&context->error, "--%s needs a value", name);
    return settings_set(settings, option, text ? text : "yes", &context->texts, &context->error);
}

bool marq_option_at(int index, marq_option *described) {
    const char *group = NULL;
    for (const Option *option = OPTIONS; option->name; option++) {
        group = option->group ? option->group : group;
        if (option - OPTIONS != index)
            continue;
        *described =
            (marq_option){group, option->name, option->value, option->help, .uses = option->uses};
        described->uses |= option->kind == OPTION_LIST ? MARQ_ADDS : 0;
        words_join(option->value ? option->choices : NULL, described->choices,
                   sizeof described->choices);
        marq_settings defaults = marq_defaults();
        char numeral[NUMBER_SIZE];
        const char *text = option->value ? value_text(&defaults, option, numeral) : NULL;
        (void)snprintf(described->default_value, sizeof described->default_value, "%s",
                       text ? text : "");
        return true;
    }
    return false;
}

marq_status settings_take(const marq_settings *given, marq_settings *settings, Error *error) {
    *settings = given ? *given : marq_defaults();
    for (const Option *option = OPTIONS; option->name; option++) {
        if (holds_text(option) || has_value(settings, option) ||
            settings_is_default(settings, option))
            continue;
        char numeral[NUMBER_SIZE];
        number_format(numeric_value(settings, option), numeral);
        return refuse(option, numeral, error);
    }
    if (settings->threads > MAX_THREADS)
        return BAD_INPUT(error, "--threads is at most %d", MAX_THREADS);
    return MARQ_OK;
}

static marq_status inherit(marq_settings *settings, const Option *option, const json_t *recorded,
                           Arena *arena, Error *error) {
    char numeral[NUMBER_SIZE], other[NUMBER_SIZE];
    const char *given = settings_text(settings, option, other);
    const char *fixed = json_string_value(recorded);
    if (json_is_number(recorded)) {
        number_format(json_number_value(recorded), numeral);
        fixed = numeral;
    }
    if (!given)
        return fixed ? settings_set(settings, option, fixed, arena, error) : MARQ_OK;
    /* A stack leaves open all that concerns the output layer. */
    if (!fixed && model_is_stack(&settings->init->core))
        return MARQ_OK;
    if (!fixed || strcmp(given, fixed) != 0)
        return BAD_INPUT(error, "--%s %s contradicts the --init model, which has %s; leave it out",
                         option->name, given, fixed ? fixed : "none");
    return MARQ_OK;
}

marq_status settings_recall_missing(marq_settings *settings, const Model *model, Arena *arena,
                                    Error *error) {
    json_t *recorded = settings->missing ? NULL : json_loads(model->settings, 0, NULL);
    const char *codes = recall_text(recorded, "missing");
    if (codes)
        settings->missing = arena_text(arena, codes);
    json_decref(recorded);
    return arena_check(arena, error);
}

marq_status settings_inherit(marq_settings *settings, Arena *arena, Error *error) {
    if (settings->init->core.member_count)
        return BAD_INPUT(error, "--init takes one network, and %s is an ensemble",
                         settings->init->path ? settings->init->path : "this model");
    json_t *recorded = json_loads(settings->init->core.settings, 0, NULL);
    marq_status status = MARQ_OK;
    for (const Option *option = OPTIONS; option->name && status == MARQ_OK; option++)
        if (option->inherited)
            status =
                inherit(settings, option, json_object_get(recorded, option->name), arena, error);
    json_decref(recorded);
    TRY(status);
    return settings_recall_missing(settings, &settings->init->core, arena, error);
}

json_t *settings_json(const marq_settings *settings, unsigned use) {
    json_t *object = json_object();
    for (const Option *option = OPTIONS; option->name; option++) {
        if (!(option->uses & use))
            continue;
        char numeral[NUMBER_SIZE];
        const char *text = settings_text(settings, option, numeral);
        if (text != numeral)
            put_text(object, option->name, text);
        else if (option->kind == OPTION_COUNT)
            put_count(object, option->name, AT(int64_t, settings, option));
        else
            put_number(object, option->name, numeric_value(settings, option));
    }
    return object;
}

void settings_spell(const marq_settings *settings, const json_t *names, char *text, size_t size) {
    text[0] = '\0';
    for (const Option *option = OPTIONS; option->name; option++) {
        char numeral[NUMBER_SIZE];
        const char *value =
            json_object_get(names, option->name) ? settings_text(settings, option, numeral) : NULL;
        size_t used = strlen(text);
        if (value)
            (void)snprintf(text + used, size - used, "%s--%s %s", used ? " " : "", option->name,
                           value);
    }
}

int settings_threads(const marq_context *context, const marq_settings *settings) {
    return settings->threads ? (int)settings->threads : comm_cores(context->comm);
}

const char *settings_scratch(const marq_settings *settings) {
    const char *folder = settings->scratch ? settings->scratch : getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}
