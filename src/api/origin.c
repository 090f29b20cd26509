#include "api/origin.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/recall.h"
#include "api/settings.h"
#include "io/words.h"

json_t *origin_settings(const marq_settings *settings, unsigned use) {
    json_t *record = settings_json(settings, use);
    for (const Option *option = OPTIONS; option->name; option++)
        if (option->incidental)
            json_object_del(record, option->name);
    return record;
}

static json_t *hash_json(uint64_t hash) {
    char text[NUMBER_SIZE];
    (void)snprintf(text, sizeof text, "%016" PRIx64, hash);
    return json_string(text);
}

json_t *origin_rows(const RowSet sets[SET_COUNT]) {
    json_t *record = json_object();
    for (int s = SET_COUNT - 1; s >= 0; s--)
        json_object_set_new(record, SET_NAMES[s],
                            json_pack("{sIso}", "rows", (json_int_t)sets[s].total, "hash",
                                      hash_json(sets[s].hash)));
    return record;
}

json_t *origin_start(const Model *model) {
    const double *values = model_is_map(model) ? model->map.codes : model->weights;
    return hash_json(hash_numbers(0, values, model_value_count(model)));
}

static marq_status name_setting(const char *name, const json_t *held, const json_t *given,
                                Error *difference) {
    char *texts[] = {json_dumps(held, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)),
                     json_dumps(given, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))};
    const char *shown[2];
    for (int i = 0; i < 2; i++)
        shown[i] = texts[i] && strcmp(texts[i], "null") != 0 ? texts[i] : "not set";
    error_set(difference, "--%s is %s there, and %s here", name, shown[0], shown[1]);
    free(texts[0]);
    free(texts[1]);
    return MARQ_BAD_INPUT;
}

static bool is_default(const char *name, const json_t *value) {
    marq_settings defaults = marq_defaults();
    defaults.method = MARQ_AUTO;
    json_t *all = settings_json(&defaults, ~0U);
    bool same = json_is_null(value) || json_equal(json_object_get(all, name), value);
    json_decref(all);
    return same;
}

/* The method comes first, since the defaults of many others follow it. */
marq_status origin_compare_settings(const json_t *held, json_t *given, Error *difference) {
    const char *name = NULL;
    json_t *value = NULL;
    for (int pass = 0; pass < 2; pass++)
        json_object_foreach(given, name, value) {
            const json_t *recorded = json_object_get(held, name);
            if ((pass == 1 || strcmp(name, "method") == 0) &&
                !(recorded ? json_equal(recorded, value) : is_default(name, value)))
                return name_setting(name, recorded, value, difference);
        }
    return MARQ_OK;
}

static json_int_t count_rows(const json_t *sets, int s) {
    return recall_count(json_object_get(sets, SET_NAMES[s]), "rows");
}

marq_status origin_compare_rows(const json_t *held, const json_t *given, Error *difference) {
    for (int s = SET_COUNT - 1; s >= 0; s--)
        if (count_rows(held, s) != count_rows(given, s))
            return BAD_INPUT(difference,
                             "the data gives %" JSON_INTEGER_FORMAT
                             " %s rows there, and %" JSON_INTEGER_FORMAT " here",
                             count_rows(held, s), SET_NAMES[s], count_rows(given, s));
    for (int s = SET_COUNT - 1; s >= 0; s--)
        if (!json_equal(json_object_get(held, SET_NAMES[s]), json_object_get(given, SET_NAMES[s])))
            return BAD_INPUT(difference, "the data has changed: the values of its %s rows differ",
                             SET_NAMES[s]);
    return MARQ_OK;
}

static marq_status compare_variable(const Variable *held, const Variable *given,
                                    Error *difference) {
    if (strcmp(held->name, given->name) != 0)
        return BAD_INPUT(difference, "the data's column '%s' there is '%s' here", held->name,
                         given->name);
    bool same = held->category_count == given->category_count &&
                words_equal(held->categories, given->categories, held->category_count);
    return same ? MARQ_OK
                : BAD_INPUT(difference, "the data's column '%s' has other categories", held->name);
}

marq_status origin_compare_columns(const Model *held, const Model *given, Error *difference) {
    if (held->input_count != given->input_count || held->target_count != given->target_count)
        return BAD_INPUT(
            difference, "the data has %d input and %d target columns there, and %d and %d here",
            held->input_count, held->target_count, given->input_count, given->target_count);
    for (int i = 0; i < held->input_count; i++)
        TRY(compare_variable(&held->inputs[i], &given->inputs[i], difference));
    for (int k = 0; k < held->target_count; k++)
        TRY(compare_variable(&held->targets[k], &given->targets[k], difference));
    return MARQ_OK;
}
