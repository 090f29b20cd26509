#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cli/cli.h"
#include "cli/watchdog.h"

static const Command COMMANDS[] = {
    {"train", "DATA", 1, "fit a network to a data file",
     "marq train plant.csv --hidden 20,20 --test 0.2 -o plant.h5", MARQ_FOR_TRAIN, run_train},
    {"search", "DATA", 1, "compare networks by cross-validation, and keep the best",
     "marq search plant.csv --hidden 2:25 --folds 5 --restarts 3 -o study\n\n"
     "--hidden takes ranges, such as 2:25 or 4:32:4,8. Repeat an option of the network,\n"
     "the training or the stopping to try each value. With --map, it compares maps.",
     MARQ_FOR_SEARCH, run_search},
    {"som", "DATA", 1, "train a Kohonen map on a data file",
     "marq som cells.h5 --map 50x50 -o map.h5", MARQ_FOR_SOM, run_som},
    {"predict", "MODEL DATA", 2, "write a model's predictions as CSV",
     "marq predict plant.h5 new.csv -o predictions.csv", MARQ_FOR_PREDICT, run_predict},
    {"eval", "MODEL DATA", 2, "score a model on rows with known targets",
     "marq eval plant.h5 test.csv", MARQ_FOR_EVALUATE, run_eval},
    {"convert", "DATA", 1, "copy a data file of any format into an HDF5 dataset",
     "marq convert plant.csv -o plant-data.h5\n\n"
     "--target none makes every column an input, as a map needs.",
     MARQ_FOR_CONVERT, run_convert},
    {"export", "MODEL", 1, "write a network as C, Fortran or ONNX, or a map as ESOM files",
     "marq export plant.h5 --format c -o plant.c", MARQ_FOR_EXPORT, run_export},
    {"report", "MODEL [DATA]", 2, "write a model's or a search's figures as one HTML page",
     "marq report plant.h5 -o plant.html\n\n"
     "MODEL may be a search's folder. Without DATA, it reads the training file again.",
     MARQ_FOR_REPORT, run_report},
    {"example", "friedman|spirals|blobs", 1, "write seeded example data",
     "marq example friedman --rows 5000 -o plant.csv", MARQ_FOR_EXAMPLE, run_example},
    {"inspect", "FILE", 1, "show how a data file is understood, or what a model holds",
     "marq inspect plant.csv", MARQ_FOR_INSPECT, run_inspect},
    {0}};

int usage_error(Call *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(call->message, sizeof call->message, format, arguments);
    va_end(arguments);
    return MARQ_BAD_INPUT;
}

double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void print_overview(void) {
    puts("marq trains neural networks by Levenberg-Marquardt, on CPUs or GPUs, alone or under "
         "MPI.\n\nUsage: marq COMMAND [OPTIONS]\n");
    for (const Command *command = COMMANDS; command->name; command++)
        printf("  %-9s %s\n", command->name, command->summary);
    puts("\nmarq COMMAND --help lists a command's options, and marq --version gives the version.");
}

static void print_note(void *user, const char *text) {
    (void)user;
    (void)fprintf(stderr, "note: %s\n", text);
}

static int run_command(Call *call, int argc, char **argv) {
    CHECK(parse_arguments(call, argc, argv));
    if (call->help && marq_rank(call->context) == 0)
        print_command_help(call->command);
    if (call->help)
        return MARQ_OK;
    if (!call->quiet) {
        marq_on_note(call->context, print_note, NULL);
        marq_on_layout(call->context, print_layout, NULL);
    }
    Watchdog watchdog;
    CHECK(watchdog_start(&watchdog, call));
    int status = call->command->run(call);
    progress_hush();
    watchdog_stop(&watchdog);
    return status;
}

static int dispatch(Call *call, int argc, char **argv) {
    if (argc < 2)
        return usage_error(call, "no command was given; marq --help lists them");
    if (argc == 3 && strcmp(argv[1], "help") == 0)
        argv[1] = argv[2], argv[2] = "--help";
    const char *word = argv[1];
    for (call->command = COMMANDS; call->command->name; call->command++)
        if (strcmp(call->command->name, word) == 0)
            return run_command(call, argc - 1, argv + 1);
    bool help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    if (!help && strcmp(word, "--version") != 0)
        return usage_error(call, "there is no command '%s'; marq --help lists them", word);
    if (marq_rank(call->context) != 0)
        return MARQ_OK;
    if (help)
        print_overview();
    else
        printf("marq %s\n", marq_version());
    return MARQ_OK;
}

/* The build asks for these, and must not join the MPI job that it may be running in. */
static bool print_for_build(const char *word) {
    if (strcmp(word, "--man-page") == 0)
        return print_man_page(COMMANDS), true;
    if (strcmp(word, "--bash-completion") == 0)
        return print_completion(COMMANDS), true;
    return false;
}

int main(int argc, char **argv) {
    if (argc == 2 && print_for_build(argv[1]))
        return fflush(stdout) != 0 || ferror(stdout) ? MARQ_FAILED : MARQ_OK;
    Call call = {.started = wall_seconds(), .settings = marq_defaults()};
    /* A write past a limit on file sizes should fail, so that its partial file is removed. */
    (void)signal(SIGXFSZ, SIG_IGN);
    int status = marq_open(&call.context, false);
    if (status == MARQ_OK)
        status = dispatch(&call, argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == MARQ_OK) {
        usage_error(&call, "cannot write to standard output");
        status = MARQ_FAILED;
    }
    /* Before marq_close, because a launcher ends all ranks once one has exited with a failure. */
    if (status != MARQ_OK && marq_should_report(call.context))
        (void)fprintf(stderr, "marq: %s\n",
                      *call.message ? call.message : marq_message(call.context));
    marq_close(call.context);
    return status;
}
