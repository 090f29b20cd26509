#include "api/series.h"

#include <inttypes.h>
#include <string.h>

#include "api/text.h"

static marq_status refuse(const char *option, const char *list, int least, Error *error) {
    return BAD_INPUT(error,
                     "--%s takes a count such as 3, or rising lags from %d to %d such as 1:3,24, "
                     "not '%s'",
                     option, least, MAX_LAG, list);
}

/* A number alone stands for all lags up to it. */
static marq_status read_lags(const char *option, const char *list, int least, Lags *lags,
                             Error *error) {
    bool alone = !strpbrk(list, ",:");
    int64_t next = least;
    for (const char *text = list;; text++) {
        int64_t first = alone ? least : digits_read(&text), last = first;
        if (alone || *text == ':') {
            text += !alone;
            last = digits_read(&text);
        }
        if (first < next || last < first || last > MAX_LAG || (*text && *text != ','))
            return refuse(option, list, least, error);
        for (next = first; next <= last; next++)
            lags->steps[lags->count++] = (int)next;
        if (!*text)
            return MARQ_OK;
    }
}

marq_status series_choose_lags(const marq_settings *settings, Model *model, Error *error) {
    Lags *inputs = &model->input_lags, *targets = &model->target_lags;
    if (!settings->lags && !settings->input_lags)
        return MARQ_OK;
    if (settings->group)
        return BAD_INPUT(error, "with lags, the rows are one series, so --group does not apply");
    inputs->steps = TAKE(&model->arena, int, MAX_LAG + 1);
    targets->steps = TAKE(&model->arena, int, MAX_LAG + 1);
    TRY(arena_check(&model->arena, error));
    if (settings->lags)
        TRY(read_lags("lags", settings->lags, 1, targets, error));
    if (settings->input_lags)
        return read_lags("input-lags", settings->input_lags, 0, inputs, error);
    inputs->count = 1 + targets->count;
    memcpy(inputs->steps + 1, targets->steps, targets->count * sizeof(int));
    return MARQ_OK;
}

marq_status series_check(const Series *series, const Source *table, Error *error) {
    if (series->depth > 0 && table->order == ORDER_BACKWARDS)
        return BAD_INPUT(error, "%s: the dates run backwards, and lags need the oldest row first",
                         table->path);
    if (series->depth > 0 && table->order == ORDER_GAPPED)
        return BAD_INPUT(error,
                         "%s: empty rows were skipped, which would shift the lags; in the text, "
                         "remove them, or write NA in those that are moments of the series",
                         table->path);
    if (table->rows > 0 && table->rows <= series->depth)
        return BAD_INPUT(error, "%s has %" PRId64 " rows, and lags of up to %" PRId64 " need more",
                         table->path, table->rows, series->depth);
    return MARQ_OK;
}

Series series_open(const Model *model, int64_t rows, Arena *arena) {
    Series series = {model, (int)variables_width(model->inputs, model->input_count),
                     model->network.outputs, .depth = model_depth(model)};
    series.slots = smaller(series.depth, rows) + 1;
    if (model_is_series(model))
        series.rows =
            arena_take(arena, series.slots, (series.inputs + series.outputs) * sizeof(double));
    return series;
}

double *series_inputs(const Series *series, int64_t row) {
    return series->rows + row % series->slots * (series->inputs + series->outputs);
}

double *series_targets(const Series *series, int64_t row) {
    return series_inputs(series, row) + series->inputs;
}

static void set_missing(double *values, int count) {
    for (int i = 0; i < count; i++)
        values[i] = NAN;
}

void series_gather(const Series *series, int64_t row, double *inputs, double *targets) {
    const Model *model = series->model;
    if (row < series->depth) {
        set_missing(inputs, model->network.inputs);
        set_missing(targets, series->outputs);
        return;
    }
    for (int i = 0; i < model->input_lags.count; i++)
        inputs = mempcpy(inputs, series_inputs(series, row - model->input_lags.steps[i]),
                         series->inputs * sizeof *inputs);
    for (int i = 0; i < model->target_lags.count; i++)
        inputs = mempcpy(inputs, series_targets(series, row - model->target_lags.steps[i]),
                         series->outputs * sizeof *inputs);
    memcpy(targets, series_targets(series, row), series->outputs * sizeof *targets);
}
