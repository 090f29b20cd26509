/* What the files of the marq command share. */
#ifndef MARQ_CLI_H
#define MARQ_CLI_H

#include <jansson.h>

#include "marq.h"

/* Exit statuses beyond marq_status. 75 is sysexits.h's "try again later". */
enum { EXIT_INTERRUPTED = 75 };

enum { MOST_OPERANDS = 2, MOST_OPTIONS = 128 };

/* One run of the program. */
typedef struct Call Call;

typedef struct {
    const char *name;
    const char *operands; /* as the usage line shows them; the last may be [OPTIONAL] */
    int operand_count;
    const char *summary, *example;
    unsigned use; /* MARQ_FOR_... */
    int (*run)(Call *);
} Command;

struct Call {
    marq_context *context;
    const Command *command;
    double started;
    char message[1024]; /* of a failure of the command's own, which every rank meets alike */

    const char *operands[MOST_OPERANDS];
    marq_settings settings;
    const char *output, *trace, *init, *labels, *format, *data;
    marq_data test; /* the settings point to it if it has a path */
    bool json, quiet, help;
    bool given[MOST_OPTIONS];
};

#define CHECK(call)                                                                                \
    do {                                                                                           \
        int checked_ = (call);                                                                     \
        if (checked_ != MARQ_OK)                                                                   \
            return checked_;                                                                       \
    } while (0)

/* Sets the message and returns MARQ_BAD_INPUT. */
int usage_error(Call *call, const char *format, ...) __attribute__((format(printf, 2, 3)));
double wall_seconds(void);

/* argv[0] is the command's name. */
int parse_arguments(Call *call, int argc, char **argv);
/* The options of the program and then those of the library. A flag has no `value`. */
bool option_at(int index, marq_option *option);

enum { OPTION_TEXT_SIZE = 512 };
/* Fills and returns `text`: its help, choices and default. */
const char *option_text(const marq_option *option, char text[OPTION_TEXT_SIZE]);
bool option_has_letter(const marq_option *option);
/* The groups of options in the order of the help: the first after NULL, and NULL after the last. */
const char *next_group(const char *group);
void print_command_help(const Command *command);
/* `commands` ends with one that has no name. */
void print_man_page(const Command *commands);
void print_completion(const Command *commands);

int run_train(Call *call);
int run_som(Call *call);
int run_search(Call *call);
int run_predict(Call *call);
int run_eval(Call *call);
int run_convert(Call *call);
int run_export(Call *call);
int run_report(Call *call);
int run_example(Call *call);
int run_inspect(Call *call);

/* On rank 0, prints the library's result: as JSON if asked, and else through `print`, if any. */
int show_result(Call *call, void (*print)(const json_t *result));
void print_training(const json_t *result);
void print_search(const json_t *result);
void print_evaluation(const json_t *result);
void print_conversion(const json_t *result);
void print_inspection(const json_t *result);
void print_spending(const json_t *result);
/* For marq_on_layout. */
void print_layout(void *user, const char *json);

/* The progress line, and the signals that stop training. */
typedef struct {
    bool shown; /* on this rank */
    bool terminal;
    double next; /* when the next line is due, in seconds of training */
    bool open_line;
    double began;      /* a search's training, by wall_seconds; 0 before that */
    marq_trace *trace; /* or NULL */
} Progress;

void progress_start(Progress *progress, Call *call);
/* Both are for any thread. */
bool progress_has_begun(void);
bool progress_signalled(void);
void progress_finish(const Progress *progress);
/* Once a rank has exited with a failure, the launcher signals the others. That is no second cause.
 */
void progress_hush(void);
/* What has cancelled the run, in words. */
const char *progress_stopper(const Call *call);
/* What the start of the process has left of --wall-time. */
double wall_time_left(const Call *call);

#endif
