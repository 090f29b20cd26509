#include "api/recall.h"

const char *recall_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

double recall_number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t recall_count(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

marq_scores recall_scores(const json_t *object) {
    double quantization = recall_number(object, "quantization_error");
    return (marq_scores){recall_count(object, "rows"),
                         isnan(quantization) ? recall_number(object, "loss") : quantization,
                         recall_number(object, "rmse"),
                         recall_number(object, "r2"),
                         recall_number(object, "relative_error"),
                         recall_number(object, "accuracy"),
                         quantization,
                         recall_number(object, "topographic_error")};
}

const char *recall_value(const json_t *value, char numeral[NUMBER_SIZE]) {
    if (json_is_integer(value))
        (void)snprintf(numeral, NUMBER_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        number_format(json_real_value(value), numeral);
    return json_is_number(value) ? numeral : json_string_value(value);
}

marq_status recall_option(marq_settings *settings, const json_t *recorded, const char *name,
                          Arena *arena, Error *error) {
    char numeral[NUMBER_SIZE];
    const Option *option = option_find(name);
    const char *text = recall_value(json_object_get(recorded, name), numeral);
    if (!text || !settings_is_default(settings, option))
        return MARQ_OK;
    return settings_set(settings, option, text, arena, error);
}

marq_status recall_reading(marq_settings *settings, const json_t *recorded, Arena *arena,
                           Error *error) {
    static const char *const READING[] = {"delimiter", "decimal",     "header",       "encoding",
                                          "missing",   "inputs-path", "targets-path", NULL};
    for (const char *const *name = READING; *name; name++)
        TRY(recall_option(settings, recorded, *name, arena, error));
    return MARQ_OK;
}
