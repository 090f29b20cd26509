/* Fills in the texts of io/templates, which the build turns into the arrays of templates.h.
 *
 * The lines `@if FLAG`, `@else` and `@end` choose lines, and may be nested. Any other line that
 * starts with @ names a part, which the caller writes. */
#ifndef MARQ_IO_TEMPLATE_H
#define MARQ_IO_TEMPLATE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Wherever `key` appears, the text takes its place, or without a text the number. */
typedef struct {
    const char *key, *text;
    int64_t number;
} Filling;

typedef struct {
    const char *name;
    bool set;
} Flag;

typedef struct {
    const char *name;
    void (*write)(const void *user);
} Part;

/* Each list ends with a zeroed entry. */
typedef struct {
    const Filling *fillings;
    const Flag *flags;
    const Part *parts;
    const void *user;
} Template;

void template_write(const Template *template, const char *text, FILE *stream);

#endif
