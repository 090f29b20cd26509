/* Completion for bash, from the tables of commands and options. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

/* bash makes three words of --name=value. */
static const char OPENING[] =
    "_marq() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}\n"
    "    local commands options operands words\n"
    "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    [[ $word == = ]] && word=\n";

static const char CLOSING[] =
    "    *)\n"
    "        [[ $word == -* ]] && words=$options || words=$operands\n"
    "        ((COMP_CWORD > 1)) || words=\"$commands --help --version\"\n"
    "        ;;\n"
    "    esac\n"
    "    COMPREPLY=()\n"
    "    if [[ $words == FILES ]]; then\n"
    "        compopt -o default\n"
    "    else\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"${words//[,|]/ }\" -- \"$word\")\n"
    "    fi\n"
    "}\n"
    "complete -F _marq marq\n";

/* In a usage line, words in small letters stand for themselves. */
static bool is_literal(const char *placeholder) {
    return *placeholder >= 'a' && *placeholder <= 'z';
}

static const char *values_of(const marq_option *option) {
    static const char *const PATHS[] = {"FILE", "PATH", "MODEL", "DIR"};
    for (size_t i = 0; i < sizeof PATHS / sizeof *PATHS; i++)
        if (strstr(option->value, PATHS[i]))
            return "FILES";
    return is_literal(option->value) ? option->value : option->choices;
}

static void print_command(const Command *command) {
    marq_option option;
    printf("    %s)\n        operands='%s'\n        options='", command->name,
           is_literal(command->operands) ? command->operands : "FILES");
    for (int i = 0; option_at(i, &option); i++)
        if (option.uses & command->use)
            printf(" --%s", option.name);
    printf("'\n        ;;\n");
}

static void print_values(const marq_option *option) {
    printf("    --%s", option->name);
    if (option_has_letter(option))
        printf(" | -%c", *option->name);
    printf(") words='%s' ;;\n", values_of(option));
}

void print_completion(const Command *commands) {
    printf("%s    commands='", OPENING);
    for (const Command *command = commands; command->name; command++)
        printf(" %s", command->name);
    printf("'\n    case ${COMP_WORDS[1]} in\n    help) operands=$commands ;;\n");
    for (const Command *command = commands; command->name; command++)
        print_command(command);
    printf("    esac\n    case $before in\n");
    marq_option option;
    for (int i = 0; option_at(i, &option); i++)
        if (option.value)
            print_values(&option);
    printf("%s", CLOSING);
}
