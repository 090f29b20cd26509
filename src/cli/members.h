/* The members of a JSON result. One that is absent is 0, or empty. */
#ifndef MARQ_CLI_MEMBERS_H
#define MARQ_CLI_MEMBERS_H

#include <jansson.h>

static inline double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static inline const char *text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

#endif
