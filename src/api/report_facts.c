/* What a report says of a model in words, and the scores that the model recorded. */
#include <inttypes.h>
#include <string.h>

#include "api/report.h"
#include "api/stack.h"
#include "core/names.h"

enum { MOST_NAMES = 12, MOST_LAYERS_NAMED = 12 };

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static void add_fact(Reporting *reporting, const char *name, const char *text) {
    Report *report = &reporting->report;
    report->facts[report->fact_count][0] = name;
    report->facts[report->fact_count++][1] = text;
}

/* "a, b, c and 17 more", from names that are `stride` bytes apart. */
static const char *list_names(const char *const *first, int count, size_t stride, Arena *arena) {
    enum { LONG_LIST = 160 };
    const char *list = "";
    int named = 0;
    for (; named < smaller(count, MOST_NAMES) && strlen(list) < LONG_LIST; named++)
        list = arena_format(arena, "%s%s%s", list, named ? ", " : "",
                            *(const char *const *)((const char *)first + named * stride));
    return named < count ? arena_format(arena, "%s and %d more", list, count - named) : list;
}

static void describe_columns(Reporting *reporting) {
    const Model *model = reporting->model;
    Arena *arena = &reporting->arena;
    if (model->input_count)
        add_fact(reporting, "Inputs",
                 list_names(&model->inputs->name, model->input_count, sizeof(Variable), arena));
    if (model->target_count)
        add_fact(reporting, model->target_count == 1 ? "Target" : "Targets",
                 list_names(&model->targets->name, model->target_count, sizeof(Variable), arena));
    if (model_classes(model))
        add_fact(
            reporting, "Classes",
            list_names(model->targets->categories, model_classes(model), sizeof(char *), arena));
    if (model_is_series(model))
        add_fact(reporting, "Series",
                 arena_format(arena, "looks up to %d row%s back", model_depth(model),
                              plural(model_depth(model))));
}

static const char *describe_network(const Network *network, Arena *arena) {
    const char *widths = arena_format(arena, "%d", network->inputs), *kinds = "";
    for (int l = 0; l < smaller(network->depth, MOST_LAYERS_NAMED); l++) {
        marq_activation kind = network->layer[l].activation.kind;
        widths = arena_format(arena, "%s–%d", widths, network->layer[l].outputs);
        if (l == 0 || kind != network->layer[l - 1].activation.kind)
            kinds =
                arena_format(arena, "%s%s%s", kinds, l ? ", then " : "", ACTIVATION_NAMES[kind]);
    }
    if (network->depth > MOST_LAYERS_NAMED)
        widths = arena_format(arena, "%s–… (%d layers)", widths, network->depth);
    return arena_format(arena, "%s; %s; %d weights", widths, kinds, network->weights);
}

static void describe_shape(Reporting *reporting) {
    const Model *model = reporting->model;
    Arena *arena = &reporting->arena;
    Lattice lattice = model->map.lattice;
    if (model_is_map(model))
        add_fact(reporting, "Grid",
                 arena_format(arena, "%d × %d nodes, %s, %s", lattice.width, lattice.height,
                              GRID_NAMES[lattice.hexagonal], TOPOLOGY_NAMES[lattice.toroidal]));
    else
        add_fact(reporting, model->member_count ? "First network" : "Network",
                 describe_network(&model->network, arena));
}

static void describe_training(Reporting *reporting) {
    const json_t *result = reporting->result;
    const char *method = recall_text(result, model_is_map(reporting->model) ? "mode" : "method");
    const char *stop = recall_text(result, "stop"), *device = recall_text(result, "device");
    int64_t iterations = recall_count(result, "iterations"), ranks = recall_count(result, "ranks");
    if (!stop || !device)
        return;
    char seconds[NUMBER_SIZE];
    number_format(ceil(1000 * recall_number(result, "train_seconds")) / 1000, seconds);
    add_fact(reporting, "Training",
             arena_format(&reporting->arena,
                          "%s, %" PRId64 " iteration%s in %s s on %" PRId64 " %s rank%s; stop: %s",
                          method ? method : "pretraining", iterations, plural(iterations), seconds,
                          ranks, strcmp(device, "gpu") == 0 ? "GPU" : "CPU", plural(ranks), stop));
}

static const char *describe_kind(Reporting *reporting) {
    const Model *model = reporting->model;
    const char *task = model_classes(model) ? "classification" : "regression";
    int candidates = reporting->report.search.count;
    if (candidates)
        return arena_format(&reporting->arena, "A search of %d candidate%s%s%s", candidates,
                            plural(candidates), model_is_map(model) ? " for a " : " for ",
                            model_is_map(model) ? "Kohonen map" : task);
    if (model_is_map(model))
        return "A Kohonen map";
    if (model_is_stack(model))
        return "A stack of pretrained layers, without a target";
    if (model->member_count)
        return arena_format(&reporting->arena, "An ensemble of %d network%s for %s",
                            model->member_count, plural(model->member_count), task);
    return arena_format(&reporting->arena, "A network for %s", task);
}

void report_describe(Reporting *reporting) {
    Report *report = &reporting->report;
    const char *measure = recall_text(reporting->recorded, "measure");
    report->title = reporting->model_path ? reporting->model_path : "A model";
    if (reporting->folder && !reporting->model->member_count)
        report->title = reporting->folder;
    report->kind = describe_kind(reporting);
    if (reporting->model->unfinished)
        report->kind = arena_format(&reporting->arena, "%s; the checkpoint of an unfinished run",
                                    report->kind);
    describe_shape(reporting);
    describe_columns(reporting);
    describe_training(reporting);
    report->measure = measure ? larger(0, name_index(MEASURE_NAMES, measure)) : MARQ_MEAN_SQUARED;
    report->best_iteration = recall_count(reporting->result, "best_iteration");
    report->weighted = recall_text(reporting->recorded, "weights") != NULL;
    for (int kind = 0; kind < GIVEN_ROWS; kind++)
        report->scores[kind] = recall_scores(json_object_get(reporting->result, RESULT_KEYS[kind]));
}
