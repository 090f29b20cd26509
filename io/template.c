#include "io/template.h"

#include <inttypes.h>
#include <string.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether the word is the rest of the line. */
static bool is_word(const char *text, const char *word) {
    return starts_with(text, word) && text[strlen(word)] == '\n';
}

static bool is_set(const Template *template, const char *name) {
    const Flag *flag = template->flags;
    while (flag->name && !is_word(name, flag->name))
        flag++;
    return flag->set;
}

static void fill_line(const Template *template, const char *text, const char *end, FILE *stream) {
    while (text < end) {
        const Filling *filling = template->fillings;
        while (filling->key && !starts_with(text, filling->key))
            filling++;
        if (!filling->key)
            (void)fputc(*text, stream);
        else if (filling->text)
            (void)fputs(filling->text, stream);
        else
            (void)fprintf(stream, "%" PRId64, filling->number);
        text += filling->key ? strlen(filling->key) : 1;
    }
}

static void write_line(const Template *template, const char *line, const char *end, FILE *stream) {
    const Part *part = template->parts;
    while (part->name && !(*line == '@' && is_word(line + 1, part->name)))
        part++;
    if (part->name)
        part->write(template->user);
    else
        fill_line(template, line, end, stream);
}

void template_write(const Template *template, const char *text, FILE *stream) {
    unsigned hidden = 0; /* a bit for each open @if, the innermost lowest */
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        if (starts_with(text, "@if "))
            hidden = hidden << 1 | !is_set(template, text + strlen("@if "));
        else if (is_word(text, "@else"))
            hidden ^= 1;
        else if (is_word(text, "@end"))
            hidden >>= 1;
        else if (!hidden)
            write_line(template, text, end + 1, stream);
    }
}
