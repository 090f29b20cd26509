/* marq(1), from the tables of commands and options. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

/* The zero-width \& keeps a line's first dot or quote from being taken for a request. */
static void print_roff(const char *text) {
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == '\n') && *at == '.')
            printf("\\&");
        if (*at == '-' || *at == '\\' || *at == '\'')
            printf("%s", *at == '-' ? "\\-" : *at == '\\' ? "\\e" : "\\(aq");
        else
            putchar(*at);
    }
}

static void print_command(const Command *command) {
    printf(".TP\n\\fBmarq %s\\fR \\fI%s\\fR\n", command->name, command->operands);
    print_roff(command->summary);
    printf(". For example:\n.IP\n");
    print_roff(command->example);
    printf("\n");
}

static void print_option(const Command *commands, const marq_option *option) {
    printf(".TP\n");
    if (option_has_letter(option))
        printf("\\fB\\-%c\\fR, ", *option->name);
    printf("\\fB\\-\\-");
    print_roff(option->name);
    printf("\\fR \\fI%s\\fR\n", option->value ? option->value : "");
    char text[OPTION_TEXT_SIZE];
    print_roff(option_text(option, text));
    const char *separator = "\n.br\nFor ";
    for (const Command *command = commands; command->name; command++)
        if (option->uses & command->use) {
            printf("%s%s", separator, command->name);
            separator = ", ";
        }
    printf(".\n");
}

static void print_options(const Command *commands) {
    marq_option option;
    for (const char *group = next_group(NULL); group; group = next_group(group)) {
        printf(".SS %s\n", group);
        for (int i = 0; option_at(i, &option); i++)
            if (strcmp(option.group, group) == 0)
                print_option(commands, &option);
    }
}

void print_man_page(const Command *commands) {
    printf(".TH MARQ 1 \"\" \"marq %s\"\n.nr HY 0\n.nh\n.ad l\n"
           ".SH NAME\nmarq \\- train classical neural networks and Kohonen maps\n"
           ".SH SYNOPSIS\n\\fBmarq\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
           ".SH DESCRIPTION\nEvery command runs alone, under \\fBmpirun\\fR or under \\fBsrun\\fR, "
           "with the same arguments.\nResults go to standard output, and notes and progress to "
           "standard error.\nA file named \\- is standard input or output.\n"
           ".SH COMMANDS\n",
           marq_version());
    for (const Command *command = commands; command->name; command++)
        print_command(command);
    printf(".SH OPTIONS\n");
    print_options(commands);
    printf(".SH EXIT STATUS\n.TP\n%d\nDone.\n"
           ".TP\n%d\nA failure of the machine, such as a full disk, or training diverged.\n"
           ".TP\n%d\nBad input or options.\n"
           ".TP\n%d\nStopped early with its state saved; \\fB\\-\\-resume\\fR goes on.\n"
           ".SH SEE ALSO\nThe manual and its tutorial are in share/doc/marq, and the Slurm scripts "
           "in share/marq/jobs,\nunder the prefix where marq is installed.\n",
           MARQ_OK, MARQ_FAILED, MARQ_BAD_INPUT, EXIT_INTERRUPTED);
}
