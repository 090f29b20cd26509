#include "api/map_design.h"
#include "api/model.h"
#include "api/settings.h"
#include "api/sheet.h"
#include "api/text.h"
#include "core/names.h"

typedef struct {
    int64_t missing, infinite, known;
    double least, most;
    long double sum;
} Summary;

typedef struct {
    int count;
    Summary *columns;
} Summaries;

static marq_status summarise_row(void *user, int64_t row, const double *cells) {
    (void)row;
    const Summaries *summaries = user;
    for (int c = 0; c < summaries->count; c++) {
        Summary *summary = &summaries->columns[c];
        summary->missing += isnan(cells[c]) != 0;
        summary->infinite += isinf(cells[c]) != 0;
        if (!isfinite(cells[c]))
            continue;
        if (summary->known++ == 0 || cells[c] < summary->least)
            summary->least = cells[c];
        if (summary->known == 1 || cells[c] > summary->most)
            summary->most = cells[c];
        summary->sum += cells[c];
    }
    return MARQ_OK;
}

static json_t *column_json(const Column *column, const Summary *summary, bool declared) {
    static const char *const KINDS[] = {[COLUMN_NUMBER] = "numeric",
                                        [COLUMN_CATEGORY] = "category",
                                        [COLUMN_IDENTIFIER] = "identifier",
                                        [COLUMN_MIXED] = "mixed",
                                        [COLUMN_EMPTY] = "empty"};
    ColumnKind kind = declared && column->kind == COLUMN_NUMBER ? COLUMN_CATEGORY : column->kind;
    bool empty = summary->known + summary->infinite == 0;
    json_t *object = json_object();
    put_text(object, "name", column->name);
    put_text(object, "kind", KINDS[empty ? COLUMN_EMPTY : kind]);
    put_count(object, "missing", summary->missing);
    if (column->kind == COLUMN_NUMBER && summary->known) {
        put_number(object, "min", summary->least);
        put_number(object, "max", summary->most);
        put_number(object, "mean", (double)(summary->sum / summary->known));
    }
    if (summary->infinite)
        put_count(object, "infinite", summary->infinite);
    if (column->kind == COLUMN_CATEGORY)
        json_object_set_new(object, "categories",
                            texts_json(column->categories, column->category_count));
    if (column->kind == COLUMN_MIXED)
        put_text(object, "problem", column->problem);
    if (column->classes)
        json_object_set_new(object, "coded", json_true());
    if (column->unused)
        json_object_set_new(object, "unused", json_true());
    if (column->is_target)
        json_object_set_new(object, "target", json_true());
    return object;
}

static marq_status inspect_data(marq_context *context, const char *path,
                                const marq_settings *settings, Sheet *sheet) {
    marq_data data = {.path = path};
    TRY(sheet_open(context, &data, settings, (Reading){0}, sheet));
    const Source *table = &sheet->table;
    Summaries summaries = {table->column_count, TAKE(&sheet->arena, Summary, table->column_count)};
    TRY(arena_check(&sheet->arena, &context->error));
    TRY(sheet_scan(sheet, summarise_row, &summaries, &context->error));
    json_t *result = json_object(), *columns = json_array();
    put_text(result, "type", "data");
    put_text(result, "format", table->description);
    put_count(result, "rows", table->rows);
    for (int c = 0; c < table->column_count; c++)
        json_array_append_new(
            columns, column_json(&table->columns[c], &summaries.columns[c], sheet->is_declared[c]));
    json_object_set_new(result, "columns", columns);
    return context_publish(context, result);
}

static json_t *layers_json(const Network *network) {
    json_t *layers = json_array();
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++)
        json_array_append_new(
            layers, json_pack("{si ss sf sf}", "width", layer->outputs, "activation",
                              ACTIVATION_NAMES[layer->activation.kind], "slope",
                              layer->activation.slope, "amplitude", layer->activation.amplitude));
    return layers;
}

static json_t *variables_json(const Variable *variables, int count) {
    json_t *array = json_array();
    for (const Variable *variable = variables; variable < variables + count; variable++) {
        json_t *object = json_object();
        put_text(object, "name", variable->name);
        put_count(object, "column", variable->position + 1);
        if (variable->category_count)
            json_object_set_new(object, "categories",
                                texts_json(variable->categories, variable->category_count));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *members_json(const Model *model) {
    json_t *members = json_array();
    for (int m = 0; m < model->member_count; m++) {
        const Network *network = &model->members[m].network;
        json_array_append_new(members,
                              json_pack("{so si so}", "hidden", hidden_json(network), "weights",
                                        network->weights, "layers", layers_json(network)));
    }
    return members;
}

static void describe_networks(const Model *model, json_t *result) {
    model_describe(model, result);
    put_text(result, "loss", LOSS_NAMES[model->network.loss]);
    if (model->member_count)
        json_object_set_new(result, "members", members_json(model));
    else
        json_object_set_new(result, "layers", layers_json(&model->network));
}

static json_t *model_json(const Model *model) {
    json_t *result = json_object();
    put_text(result, "type", "model");
    json_object_set_new(result, "unfinished", json_boolean(model->unfinished));
    (model_is_map(model) ? map_describe : describe_networks)(model, result);
    json_object_set_new(result, "input_columns", variables_json(model->inputs, model->input_count));
    json_object_set_new(result, "settings", json_loads(model->settings, 0, NULL));
    json_object_set_new(result, "result", json_loads(model->result, 0, NULL));
    return result;
}

static marq_status inspect_model(marq_context *context, const char *path) {
    marq_model *model = NULL;
    TRY(marq_load(context, path, &model));
    json_t *result = model_json(&model->core);
    marq_free(model);
    return context_publish(context, result);
}

typedef struct {
    const char *path;
    const marq_settings *settings;
} Request;

static marq_status inspect(marq_context *context, const void *argument) {
    const Request *request = argument;
    marq_settings settings;
    TRY(settings_take(request->settings, &settings, &context->error));
    if (names_model(request->path))
        return inspect_model(context, request->path);
    Sheet sheet = {0};
    marq_status status = inspect_data(context, request->path, &settings, &sheet);
    sheet_close(&sheet);
    return status;
}

marq_status marq_inspect(marq_context *context, const char *path, const marq_settings *settings) {
    return context_on_first_rank(context, inspect, &(Request){path, settings});
}
