#include <getopt.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum { FIRST_CODE = 256, OPERAND = 1 };

enum {
    TRAIN = MARQ_FOR_TRAIN | MARQ_FOR_SOM,
    EXPORT = MARQ_FOR_EXPORT,
    REPORT = MARQ_FOR_REPORT,
    FITTERS = TRAIN | MARQ_FOR_SEARCH,
    READERS = FITTERS | MARQ_FOR_PREDICT | MARQ_FOR_EVALUATE | MARQ_FOR_INSPECT | MARQ_FOR_CONVERT |
              EXPORT | REPORT,
    ALL = READERS | MARQ_FOR_EXAMPLE
};

typedef struct {
    const char *group, *name, *value, *help;
    unsigned uses;
    size_t offset; /* in Call: of a text, or of a flag if there is no value */
} OwnOption;

static const OwnOption OWN_OPTIONS[] = {
    {"Output", "output", "PATH",
     "the file to write, or a search's folder; a table is HDF5 if its name ends in .h5",
     FITTERS | MARQ_FOR_PREDICT | MARQ_FOR_EXAMPLE | MARQ_FOR_CONVERT | EXPORT | REPORT,
     offsetof(Call, output)},
    {"Output", "format", "c|h|fortran|onnx|wts|umx|bm",
     "h is the header for c; the last three are a map's codes, U-matrix and winners (default: by "
     "the ending of -o)",
     EXPORT, offsetof(Call, format)},
    {"Output", "data", "FILE",
     "the rows whose winners a bm file lists (default: the training file)", EXPORT,
     offsetof(Call, data)},
    {"Output", "trace", "FILE", "CSV, one row an iteration", TRAIN, offsetof(Call, trace)},
    {"Output", "json", NULL, "the result as one JSON object", ALL, offsetof(Call, json)},
    {"Output", "quiet", NULL, "no notes and no progress", ALL, offsetof(Call, quiet)},
    {"Output", "help", NULL, "show this help", ALL, offsetof(Call, help)},
    {"Columns", "labels", "FILE",
     "a second file that holds the targets; --target then refers to it",
     READERS & ~(MARQ_FOR_INSPECT | EXPORT), offsetof(Call, labels)},
    {"Held-out rows", "test-labels", "FILE", "the targets of a --test file", FITTERS,
     offsetof(Call, test.labels)},
    {"Training", "init", "MODEL", "start from a model's network or map, columns and scaling", TRAIN,
     offsetof(Call, init)},
    {"Reading", "no-header", NULL, "the first row is data", READERS, 0}};

enum { OWN_COUNT = sizeof OWN_OPTIONS / sizeof *OWN_OPTIONS };

bool option_at(int index, marq_option *option) {
    if (index >= OWN_COUNT)
        return marq_option_at(index - OWN_COUNT, option);
    const OwnOption *own = &OWN_OPTIONS[index];
    *option = (marq_option){own->group, own->name, own->value, own->help, .uses = own->uses};
    return true;
}

static bool is_number(const char *text) {
    char *end = NULL;
    (void)strtod(text, &end);
    return !*end;
}

/* Someone who repeats such an option in a search expects every value to be tried. */
static bool invites_repeats(const marq_option *option) {
    return option->value && !(option->uses & MARQ_ADDS) && strcmp(option->group, "Hardware") != 0 &&
           strcmp(option->group, "Output") != 0;
}

static int set_option(Call *call, int index, const char *text) {
    marq_option option;
    option_at(index, &option);
    if (!(option.uses & call->command->use))
        return usage_error(call, "--%s is not an option of %s", option.name, call->command->name);
    if (call->command->use == MARQ_FOR_SEARCH && option.uses & MARQ_VARIES)
        return marq_vary(call->context, &call->settings, option.name, text);
    if (call->command->use == MARQ_FOR_SEARCH && call->given[index] && invites_repeats(&option))
        return usage_error(call, "a search takes one value of --%s", option.name);
    call->given[index] = true;
    if (strcmp(option.name, "no-header") == 0)
        return marq_set(call->context, &call->settings, "header", "no");
    if (strcmp(option.name, "test") == 0 && !is_number(text))
        call->test.path = text;
    else if (index >= OWN_COUNT)
        return marq_set(call->context, &call->settings, option.name, text);
    else if (option.value)
        *(const char **)((char *)call + OWN_OPTIONS[index].offset) = text;
    else
        *(bool *)((char *)call + OWN_OPTIONS[index].offset) = true;
    return MARQ_OK;
}

static int add_operand(Call *call, const char *text) {
    for (int i = 0; i < call->command->operand_count; i++)
        if (!call->operands[i]) {
            call->operands[i] = text;
            return MARQ_OK;
        }
    return usage_error(call, "unexpected argument '%s'; the usage is: marq %s %s [OPTIONS]", text,
                       call->command->name, call->command->operands);
}

static int short_option(Call *call, int letter, const char *text) {
    for (int i = 0; i < OWN_COUNT; i++)
        if (OWN_OPTIONS[i].name[0] == letter)
            return set_option(call, i, text);
    return MARQ_FAILED;
}

static int take_argument(Call *call, int code, const char *last) {
    if (code == OPERAND)
        return add_operand(call, optarg);
    if (code == ':')
        return usage_error(call, "%s needs a value", last);
    if (code == '?' && optopt >= FIRST_CODE)
        return usage_error(call, "%s: this option takes no value", last);
    if (code == '?')
        return usage_error(call, "unknown option '%s'; marq %s --help lists the options",
                           optopt ? (char[]){'-', (char)optopt, 0} : last, call->command->name);
    return code < FIRST_CODE ? short_option(call, code, optarg)
                             : set_option(call, code - FIRST_CODE, optarg);
}

int parse_arguments(Call *call, int argc, char **argv) {
    struct option options[MOST_OPTIONS + 1] = {0};
    marq_option option;
    for (int i = 0; i < MOST_OPTIONS && option_at(i, &option); i++)
        options[i] = (struct option){option.name, option.value != NULL, NULL, FIRST_CODE + i};
    /* "-" keeps operands in their place, whatever the environment says; ":" silences getopt. */
    for (int code; (code = getopt_long(argc, argv, "-:o:qh", options, NULL)) != -1;)
        CHECK(take_argument(call, code, argv[optind - 1]));
    while (optind < argc)
        CHECK(add_operand(call, argv[optind++]));
    const Command *command = call->command;
    int needed = command->operand_count - (strchr(command->operands, '[') != NULL);
    if (!call->help && !call->operands[needed - 1])
        return usage_error(call, "an argument is missing; the usage is: marq %s %s [OPTIONS]",
                           command->name, command->operands);
    if (!call->help && call->test.labels && !call->test.path)
        return usage_error(call, "--test-labels needs --test FILE");
    call->settings.test_data = call->test.path ? &call->test : NULL;
    return MARQ_OK;
}
