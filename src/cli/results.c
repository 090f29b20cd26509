/* The library's JSON results, for people. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/members.h"

enum { MOST_RANKED = 40, MOST_LISTED = 12, LEAST_NAME_WIDTH = 4, MOST_NAME_WIDTH = 40 };

int show_result(Call *call, void (*print)(const json_t *result)) {
    if (marq_rank(call->context) != 0)
        return MARQ_OK;
    json_t *result = json_loads(marq_json(call->context), 0, NULL);
    if (!result) {
        usage_error(call, "out of memory for the result");
        return MARQ_FAILED;
    }
    if (call->command->use & (MARQ_FOR_TRAIN | MARQ_FOR_SEARCH | MARQ_FOR_SOM))
        json_object_set_new(result, "seconds", json_real(wall_seconds() - call->started));
    if (call->json) {
        json_dumpf(result, stdout, 0);
        putchar('\n');
    } else if (print) {
        print(result);
    }
    json_decref(result);
    return MARQ_OK;
}

/* Text from a file must not steer the terminal. Returns how many characters it shows. */
static int print_safely(const char *name) {
    int shown = 0;
    for (const unsigned char *c = (const unsigned char *)name; c && *c; c++) {
        putchar(*c < ' ' || *c == 0x7f ? '?' : *c);
        shown += (*c & 0xc0) != 0x80;
    }
    return shown;
}

/* Of texts, or of objects with a name. */
static void print_list(const json_t *list) {
    size_t count = json_array_size(list);
    for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
        const json_t *item = json_array_get(list, i);
        (void)fputs(i ? ", " : "", stdout);
        if (json_is_number(item))
            printf("%g", json_number_value(item));
        else
            print_safely(json_is_object(item) ? text(item, "name") : json_string_value(item));
    }
    if (count > MOST_LISTED)
        printf(" and %zu more", count - MOST_LISTED);
}

/* `network` is the model itself, or a member of it. */
static void print_shape(const json_t *model, const json_t *network) {
    const json_t *hidden = json_object_get(network, "hidden");
    printf("%.0f", number(model, "inputs"));
    for (size_t i = 0; i < json_array_size(hidden); i++)
        printf("-%.0f", json_number_value(json_array_get(hidden, i)));
    printf("-%.0f, %.0f weights", number(model, "outputs"), number(network, "weights"));
}

static bool is_map(const json_t *result) {
    return strcmp(text(result, "task"), "map") == 0;
}

static void print_map(const json_t *result) {
    printf("map         %.0fx%.0f %s, %s, %.0f inputs", number(result, "width"),
           number(result, "height"), text(result, "grid"), text(result, "topology"),
           number(result, "inputs"));
    if (json_object_get(result, "empty_nodes"))
        printf("; %.0f nodes win no row", number(result, "empty_nodes"));
    putchar('\n');
    if (!json_object_get(result, "classes"))
        return;
    printf("labels      ");
    print_list(json_object_get(result, "classes"));
    putchar('\n');
}

static void print_network(const json_t *result) {
    if (json_object_get(result, "ensemble")) {
        printf("ensemble    %.0f networks, %.0f weights", number(result, "ensemble"),
               number(result, "weights"));
    } else {
        printf("network     ");
        print_shape(result, result);
    }
    if (strcmp(text(result, "task"), "features") == 0) {
        puts(", hidden layers only");
        return;
    }
    printf(", %s loss\ntarget      ", text(result, "loss"));
    print_list(json_object_get(result, "targets"));
    if (json_object_get(result, "classes")) {
        printf("\nclasses     ");
        print_list(json_object_get(result, "classes"));
    }
    if (json_object_get(result, "input_lags")) {
        printf("\nlags        inputs ");
        print_list(json_object_get(result, "input_lags"));
        printf("; targets %s",
               json_array_size(json_object_get(result, "target_lags")) ? "" : "none");
        print_list(json_object_get(result, "target_lags"));
    }
    putchar('\n');
}

static void print_scores(const json_t *scores) {
    static const char *const KEYS[] = {"quantization_error",
                                       "topographic_error",
                                       "accuracy",
                                       "rmse",
                                       "r2",
                                       "relative_error",
                                       "loss"};
    printf("%.0f rows", number(scores, "rows"));
    for (size_t i = 0; i < sizeof KEYS / sizeof *KEYS; i++)
        if (json_is_number(json_object_get(scores, KEYS[i])))
            printf(", %s %.5g", KEYS[i], number(scores, KEYS[i]));
    putchar('\n');
}

static const char *stop_reason(const char *stop) {
    static const char *const REASONS[][2] = {{"iterations", "the limit on iterations"},
                                             {"time", "the time limit"},
                                             {"goal", "the goal was reached"},
                                             {"gradient", "the gradient vanished"},
                                             {"damping", "no step lowers the loss"},
                                             {"validation", "validation stopped improving"},
                                             {"cancelled", "a signal, or the wall time"},
                                             {"running", "none yet"},
                                             {"diverged", "training diverged"},
                                             {"converged", "no step lowers the loss"},
                                             {"evidence", "the evidence stopped rising"}};
    for (size_t i = 0; i < sizeof REASONS / sizeof *REASONS; i++)
        if (strcmp(REASONS[i][0], stop) == 0)
            return REASONS[i][1];
    return "unknown";
}

static void print_time(const json_t *result) {
    printf(" in %.3g s on %.0f %s rank%s", number(result, "train_seconds"), number(result, "ranks"),
           strcmp(text(result, "device"), "gpu") == 0 ? "GPU" : "CPU",
           number(result, "ranks") == 1 ? "" : "s");
}

static void print_pretraining(const json_t *lessons) {
    for (size_t i = 0; i < json_array_size(lessons); i++) {
        const json_t *lesson = json_array_get(lessons, i);
        printf("%-12s%s", i ? "" : "pretraining", text(lesson, "stage"));
        if (number(lesson, "layer") > 0)
            printf(" of layer %.0f", number(lesson, "layer"));
        printf(", %.0f epochs in %.3g s", number(lesson, "epochs"), number(lesson, "seconds"));
        if (json_is_number(json_object_get(lesson, "error")))
            printf(", reconstruction error %.4g", number(lesson, "error"));
        putchar('\n');
    }
}

static void print_outcome(const json_t *result) {
    print_pretraining(json_object_get(result, "pretraining"));
    printf("training    %.0f iterations", number(result, "iterations"));
    print_time(result);
    if (*text(result, "method") && strcmp(text(result, "method"), "lm") != 0)
        printf(", method %s", text(result, "method"));
    if (number(result, "batch") > 0)
        printf(", batch %.0f, %s", number(result, "batch"), text(result, "precision"));
    if (*text(result, "solver"))
        printf(", %s solver", text(result, "solver"));
    if (is_map(result))
        printf(", %s mode", text(result, "mode"));
    printf("\nstop        %s", stop_reason(text(result, "stop")));
    if (!is_map(result))
        printf("; kept iteration %.0f", number(result, "best_iteration"));
    putchar('\n');
    if (json_object_get(result, "gamma"))
        printf("gamma       %.4g effective weights\n", number(result, "gamma"));
    static const char *const SETS[] = {"train", "validation", "test"};
    for (size_t i = 0; i < sizeof SETS / sizeof *SETS; i++) {
        const json_t *scores = json_object_get(result, SETS[i]);
        if (number(scores, "rows") == 0)
            continue;
        printf("%-12s", SETS[i]);
        print_scores(scores);
    }
}

void print_training(const json_t *result) {
    (is_map(result) ? print_map : print_network)(result);
    print_outcome(result);
    print_spending(result);
}

/* The widths, and whatever else the search varied. */
static void print_candidate(const json_t *result, const json_t *candidate) {
    const json_t *settings = json_object_get(candidate, "settings");
    const json_t *varied = json_object_get(result, "varied");
    const char *size = *text(settings, "map") ? "map" : "hidden";
    printf("--%s %s", size, text(settings, size));
    for (size_t i = 0; i < json_array_size(varied); i++) {
        const char *name = json_string_value(json_array_get(varied, i));
        if (json_is_number(json_object_get(settings, name)))
            printf(" --%s %.15g", name, number(settings, name));
        else if (strcmp(name, size) != 0 && *text(settings, name))
            printf(" --%s %s", name, text(settings, name));
    }
}

static void print_standing(const json_t *result, const json_t *candidate) {
    const char *status = text(candidate, "status");
    printf("%4.0f  %7.0f", number(candidate, "rank"), number(candidate, "weights"));
    for (int i = 0; i < 2; i++) {
        const json_t *summary = json_object_get(candidate, i ? "train" : "held_out");
        if (strcmp(status, "failed") == 0)
            printf("  %10s  %8s", "-", "-");
        else
            printf("  %10.5g  %8.2g", number(summary, "mean"), number(summary, "std"));
    }
    const json_t *torn = json_object_get(candidate, "topographic_error");
    if (torn && strcmp(status, "failed") == 0)
        printf("  %11s", "-");
    else if (torn)
        printf("  %11.4f", number(torn, "mean"));
    printf("  ");
    print_candidate(result, candidate);
    printf(strcmp(status, "complete") == 0 ? "\n" : " (%s)\n", status);
}

static void print_ranking(const json_t *result) {
    const json_t *candidates = json_object_get(result, "candidates");
    size_t count = json_array_size(candidates);
    bool maps = strcmp(text(result, "error"), "quantization") == 0;
    if (maps) {
        printf("Quantization error");
    } else {
        printf("%s of ",
               strcmp(text(result, "error"), "rmse") == 0 ? "RMSE" : "Misclassified share");
        print_list(json_object_get(result, "targets"));
    }
    printf(" over %.0f %s folds\n\n%4s  %7s  %10s  %8s  %10s  %8s  %scandidate\n",
           number(result, "folds"), text(result, "split"), "rank", "weights", "held-out", "std",
           "training", "std", maps ? "topographic  " : "");
    for (size_t i = 0; i < count && i < MOST_RANKED; i++)
        print_standing(result, json_array_get(candidates, i));
    if (count > MOST_RANKED)
        printf("and %zu more, which results.csv and --json list\n", count - MOST_RANKED);
}

static void print_effort(const json_t *result) {
    printf("search      %.0f fits", number(result, "fits"));
    if (number(result, "resumed_fits") > 0)
        printf(" (%.0f from earlier runs)", number(result, "resumed_fits"));
    printf(", %.0f iterations", number(result, "iterations"));
    print_time(result);
    putchar('\n');
}

static void print_saved(const json_t *result) {
    const char *folder = text(result, "folder");
    if (!*folder)
        return;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    printf("saved       %s%sbest.h5", folder, slash);
    if (json_is_object(json_object_get(result, "ensemble")))
        printf(" and %s%sensemble.h5", folder, slash);
    putchar('\n');
}

void print_search(const json_t *result) {
    print_ranking(result);
    printf("\nbest        ");
    print_candidate(result, json_object_get(result, "best"));
    printf("\nsmallest    ");
    print_candidate(result, json_object_get(result, "smallest"));
    puts(" (within one standard error of the best)");
    print_effort(result);
    print_spending(result);
    const json_t *test = json_object_get(json_object_get(result, "ensemble"), "test");
    if (number(test, "rows") > 0) {
        printf("ensemble    test: ");
        print_scores(test);
    }
    if (!json_object_get(result, "model"))
        return;
    printf("\nThe best, refitted:\n");
    print_training(json_object_get(result, "model"));
    print_saved(result);
}

void print_evaluation(const json_t *result) {
    print_scores(result);
}

void print_conversion(const json_t *result) {
    const json_t *targets = json_object_get(result, "targets");
    printf("%.0f rows of %.0f input columns; target: %s", number(result, "rows"),
           number(result, "inputs"), json_array_size(targets) ? "" : "none");
    print_list(targets);
    putchar('\n');
}

static void print_activations(const json_t *network) {
    const json_t *layers = json_object_get(network, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        printf("%s %s", i ? "," : "", text(json_array_get(layers, i), "activation"));
    putchar('\n');
}

static void print_model(const json_t *model) {
    (is_map(model) ? print_map : print_network)(model);
    const json_t *members = json_object_get(model, "members");
    for (size_t m = 0; m < json_array_size(members); m++) {
        printf("member %-5zu", m + 1);
        print_shape(model, json_array_get(members, m));
        putchar(';');
        print_activations(json_array_get(members, m));
    }
    if (!members && !is_map(model)) {
        printf("activations");
        print_activations(model);
    }
    printf("inputs      ");
    print_list(json_object_get(model, "input_columns"));
    printf("\ndata        ");
    print_safely(text(json_object_get(model, "settings"), "data"));
    putchar('\n');
    if (json_object_get(json_object_get(model, "result"), "stop"))
        print_outcome(json_object_get(model, "result"));
}

static void print_column(const json_t *column, int name_width) {
    int shown = print_safely(text(column, "name"));
    printf("%*s  %-10s  %7.0f  ", shown < name_width ? name_width - shown : 0, "",
           text(column, "kind"), number(column, "missing"));
    if (json_object_get(column, "mean"))
        printf("%.6g to %.6g, mean %.6g", number(column, "min"), number(column, "max"),
               number(column, "mean"));
    if (json_object_get(column, "infinite"))
        printf("; %.0f infinite", number(column, "infinite"));
    print_list(json_object_get(column, "categories"));
    print_safely(text(column, "problem"));
    for (const char *const *mark = (const char *[]){"target", "coded", "unused", NULL}; *mark;
         mark++)
        if (json_object_get(column, *mark))
            printf(" (%s)", *mark);
    putchar('\n');
}

static void print_data(const json_t *data) {
    const json_t *columns = json_object_get(data, "columns");
    size_t count = json_array_size(columns), width = LEAST_NAME_WIDTH;
    for (size_t c = 0; c < count; c++) {
        size_t length = strnlen(text(json_array_get(columns, c), "name"), MOST_NAME_WIDTH);
        width = length > width ? length : width;
    }
    printf("%s: %.0f rows, %zu columns\n\n%6s  %-*s  %-10s  missing  values\n",
           text(data, "format"), number(data, "rows"), count, "column", (int)width, "name", "kind");
    for (size_t c = 0; c < count; c++) {
        printf("%6zu  ", c + 1);
        print_column(json_array_get(columns, c), (int)width);
    }
}

void print_inspection(const json_t *result) {
    if (strcmp(text(result, "type"), "model") == 0)
        print_model(result);
    else
        print_data(result);
}
