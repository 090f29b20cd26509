#include "api/map_design.h"

#include <limits.h>

#include "api/design.h"
#include "api/model.h"
#include "api/settings.h"
#include "api/text.h"
#include "core/names.h"

enum { BATCH_EPOCHS = 20, ONLINE_EPOCHS = 10, MOST_DEFAULT_SIDE = 100 };
static const double FIRST_RATE = 0.5, FINAL_RATE = 0.01;
static const double FINAL_DEVIATION = 0.7, FINAL_BUBBLE = 1;

static marq_status read_size(const marq_settings *settings, Lattice *lattice, Error *error) {
    const char *text = settings->map;
    int64_t width = digits_read(&text), height = -1;
    if (*text == 'x' || *text == 'X')
        text++, height = digits_read(&text);
    if (width < 1 || height < 1 || *text)
        return BAD_INPUT(error, "--map takes a width and a height such as 50x30, not '%s'",
                         settings->map);
    double nodes = (double)width * (double)height;
    if (nodes > MAX_NODES)
        return BAD_INPUT(error,
                         "--map %s is too large: its %.0f nodes would need %.0f MB of memory or "
                         "more for each input, and the limit is %d nodes",
                         settings->map, nodes, nodes * 3 * sizeof(double) / 1e6, MAX_NODES);
    if (nodes < 2)
        return BAD_INPUT(error, "a map needs two nodes or more");
    *lattice = (Lattice){(int)width, (int)height, settings->grid == MARQ_HEXAGONAL,
                         settings->topology == MARQ_TOROIDAL};
    if (lattice->hexagonal && lattice->toroidal && height % 2)
        return BAD_INPUT(error, "a hexagonal torus needs an even height to close, and --map is %s",
                         settings->map);
    return MARQ_OK;
}

static marq_status check_values(const marq_settings *settings, Error *error) {
    if (settings->precision != MARQ_AUTO && settings->precision != MARQ_FLOAT32)
        return BAD_INPUT(error, "maps are trained in float32, not %s",
                         PRECISION_NAMES[settings->precision]);
    if (settings->schedule == MARQ_CONSTANT_RATE || settings->schedule == MARQ_COSINE_RATE)
        return BAD_INPUT(error, "a map's --schedule is linear or exponential; for a constant "
                                "radius or rate, give the same first and final value");
    if (settings->rate > 1 || settings->final_rate > 1)
        return BAD_INPUT(error, "a map's rate is the share of its way that the winner moves, so "
                                "it is at most 1");
    if (settings->task == MARQ_REGRESS)
        return BAD_INPUT(error, "a map's target gives labels, so --task regress is not for it");
    if (settings->init && settings->map_start != MARQ_AUTO)
        return BAD_INPUT(error, "--init and --map-start both give the start; leave one out");
    if (settings->ensemble)
        return BAD_INPUT(error, "--ensemble is for networks, and not for maps");
    return MARQ_OK;
}

marq_status map_begin(marq_settings *settings, const marq_data *data, Arena *arena, Error *error) {
    bool labelled = data->labels || (settings->target && !settings_decline_target(settings));
    if (settings->init && labelled && !settings->init->core.target_count)
        return BAD_INPUT(error, "the --init map has no labels, so this run can have none");
    if (settings->init)
        TRY(settings_inherit(settings, arena, error));
    if (!settings->map)
        settings->map = "auto";
    return MARQ_OK;
}

marq_status map_check(const marq_settings *settings, Error *error) {
    for (const Option *option = OPTIONS; option->name; option++)
        if (option_is_for_networks(option) && !settings_is_default(settings, option))
            return BAD_INPUT(error, "--%s is for networks, and not for maps", option->name);
    TRY(check_values(settings, error));
    Lattice lattice;
    return strcmp(settings->map, "auto") == 0 ? MARQ_OK : read_size(settings, &lattice, error);
}

void map_settle(marq_settings *settings) {
    choose(&settings->mode, MARQ_BATCH);
    choose(&settings->neighborhood, MARQ_GAUSSIAN);
    choose(&settings->schedule, MARQ_EXPONENTIAL_RATE);
    settings->precision = MARQ_FLOAT32;
    settings->validation = 0;
    bool online = settings->mode == MARQ_ONLINE;
    if (settings->iterations == MARQ_AUTO)
        settings->iterations = online ? ONLINE_EPOCHS : BATCH_EPOCHS;
    if (!online)
        return;
    choose(&settings->shuffle, true);
    if (settings->rate == 0)
        settings->rate = fmax(FIRST_RATE, settings->final_rate);
    if (settings->final_rate == 0)
        settings->final_rate = fmin(FINAL_RATE, settings->rate);
}

void map_choose_task(marq_settings *settings, const marq_data *data) {
    if (settings_decline_target(settings))
        settings->target = NULL;
    if (settings->target || data->labels)
        settings->task = MARQ_CLASSIFY;
}

void map_inherit_task(marq_settings *settings, const marq_data *data, Model *model) {
    if (!settings_decline_target(settings) || data->labels)
        return;
    settings->target = NULL;
    settings->task = MARQ_AUTO;
    model->target_count = 0;
}

marq_status map_ends(marq_settings *settings, Model *model, Error *error) {
    choose(&settings->scale, model->image ? MARQ_COMMON : MARQ_ZSCORE);
    settings->task = model->target_count ? MARQ_CLASSIFY : MARQ_AUTO;
    model->network.outputs = 1;
    TRY(design_inputs(model, error));
    if (!model_is_map(model))
        model->map.lattice = (Lattice){.width = 1, .height = 1}; /* until it is laid out */
    return MARQ_OK;
}

/* About 5 sqrt(rows) nodes, with even sides so that any grid will do. */
static const char *default_size(double rows, Arena *arena) {
    int side = (int)fmin(2 * fmax(1, round(sqrt(5 * sqrt(rows)) / 2)), MOST_DEFAULT_SIDE);
    return arena_format(arena, "%dx%d", side, side);
}

/* A large first radius would wipe out a starting model. */
static void settle_radii(marq_settings *settings, Lattice lattice) {
    bool bubble = settings->neighborhood == MARQ_BUBBLE;
    if (settings->final_radius == 0)
        settings->final_radius = fmin(bubble ? FINAL_BUBBLE : FINAL_DEVIATION,
                                      settings->radius > 0 ? settings->radius : INFINITY);
    double side = (double)larger(lattice.width, lattice.height) / (lattice.toroidal ? 2 : 1);
    if (settings->radius == 0)
        settings->radius =
            fmax(settings->final_radius, settings->init ? 0 : side / (bubble ? 2 : 4));
}

marq_status map_lay_out(marq_settings *settings, double rows, Model *model, Error *error) {
    choose(&settings->grid, MARQ_RECTANGULAR);
    choose(&settings->topology, MARQ_FLAT);
    if (!settings->init)
        choose(&settings->map_start, MARQ_COMPONENTS);
    if (strcmp(settings->map, "auto") == 0)
        settings->map = default_size(rows, &model->arena);
    TRY(arena_check(&model->arena, error));
    Lattice lattice;
    TRY(read_size(settings, &lattice, error));
    if (settings->init && memcmp(&lattice, &model->map.lattice, 2 * sizeof(int)) != 0)
        return BAD_INPUT(error, "--map %s contradicts the --init model; leave it out",
                         settings->map);
    model->map.lattice = lattice;
    settle_radii(settings, lattice);
    /* A search keeps the codes as it would a network's weights. */
    model->network.weights =
        (int)smaller((int64_t)lattice_nodes(lattice) * model->network.inputs, INT_MAX);
    return MARQ_OK;
}

SomJob map_job(Model *model, const marq_settings *settings, Rows rows) {
    SomRules rules = {.online = settings->mode == MARQ_ONLINE,
                      .bubble = settings->neighborhood == MARQ_BUBBLE,
                      .linear = settings->schedule == MARQ_LINEAR_RATE,
                      .shuffled = settings->shuffle,
                      .radius = settings->radius,
                      .final_radius = settings->final_radius,
                      .rate = settings->rate,
                      .final_rate = settings->final_rate,
                      .epochs = settings->iterations,
                      .seed = (uint64_t)settings->seed};
    SomStart start = settings->map_start == MARQ_RANDOM_ROWS ? SOM_ROWS : SOM_COMPONENTS;
    return (SomJob){model,
                    rows,
                    rules,
                    settings->init ? SOM_GIVEN : start,
                    .memory = settings->memory,
                    .watch.seconds = settings->time_limit};
}

void map_describe(const Model *model, json_t *object) {
    Lattice lattice = model->map.lattice;
    put_count(object, "inputs", model->network.inputs);
    put_text(object, "task", "map");
    put_count(object, "width", lattice.width);
    put_count(object, "height", lattice.height);
    put_count(object, "nodes", lattice_nodes(lattice));
    put_text(object, "grid", GRID_NAMES[lattice.hexagonal]);
    put_text(object, "topology", TOPOLOGY_NAMES[lattice.toroidal]);
    int64_t idle = 0;
    for (int node = 0; node < lattice_nodes(lattice); node++)
        idle += model->map.hits[node] == 0;
    /* A checkpoint has not counted its hits. */
    if (idle < lattice_nodes(lattice))
        put_count(object, "empty_nodes", idle);
    json_object_set_new(object, "targets", model_target_names(model));
    if (model_classes(model))
        json_object_set_new(object, "classes",
                            texts_json(model->targets->categories, model_classes(model)));
}
