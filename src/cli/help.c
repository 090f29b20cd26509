#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

enum { HELP_COLUMN = 30, LINE_WIDTH = 80 };

static void print_wrapped(int column, const char *text) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > LINE_WIDTH)
            column = printf("\n") - 1;
        column +=
            printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

bool option_has_letter(const marq_option *option) {
    const char *name = option->name;
    return !strcmp(name, "output") || !strcmp(name, "quiet") || !strcmp(name, "help");
}

const char *option_text(const marq_option *option, char text[OPTION_TEXT_SIZE]) {
    const char *remark = strstr(option->help, " (default");
    int length = remark ? (int)(remark - option->help) : (int)strlen(option->help);
    bool has_default = *option->default_value;
    (void)snprintf(text, OPTION_TEXT_SIZE, "%.*s%s%s%s%s%s%s", length, option->help,
                   *option->choices ? ": " : "", option->choices, remark ? remark : "",
                   has_default ? " (default: " : "", option->default_value, has_default ? ")" : "");
    return text;
}

const char *next_group(const char *group) {
    static const char FIRST[] = "Output";
    if (!group)
        return FIRST;
    bool reached = strcmp(group, FIRST) == 0;
    marq_option option;
    for (int i = 0; marq_option_at(i, &option); i++) {
        bool within = strcmp(option.group, group) == 0;
        if (reached && !within)
            return option.group;
        reached |= within;
    }
    return NULL;
}

static void print_option(const marq_option *option) {
    int column = option_has_letter(option) ? printf("  -%c, ", *option->name) : printf("  ");
    column += printf("--%s %s", option->name, option->value ? option->value : "");
    if (column > HELP_COLUMN)
        column = printf("\n") - 1;
    char text[OPTION_TEXT_SIZE];
    print_wrapped(column, option_text(option, text));
}

static void print_group(const Command *command, const char *group) {
    bool begun = false;
    marq_option option;
    for (int i = 0; option_at(i, &option); i++) {
        if (strcmp(option.group, group) != 0 || !(option.uses & command->use))
            continue;
        if (!begun)
            printf("\n%s:\n", group);
        begun = true;
        print_option(&option);
    }
}

void print_command_help(const Command *command) {
    printf("Usage: marq %s %s [OPTIONS]\n\n%c%s. For example:\n  %s\n", command->name,
           command->operands, toupper(*command->summary), command->summary + 1, command->example);
    for (const char *group = next_group(NULL); group; group = next_group(group))
        print_group(command, group);
}
