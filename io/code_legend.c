#include "io/code_legend.h"

#include <string.h>

/* Bytes of a name that are shown: with its lead, a line stays within Fortran's 132 characters. */
enum { SHOWN = 72 };

static bool continues_letter(char byte) {
    return (byte & 0xC0) == 0x80;
}

/* Controls, and the marks that end a line or turn its direction, of which compilers warn. */
static bool is_invisible(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] == 0xE2 && at[1] == 0x80)
        return at[2] == 0x8E || at[2] == 0x8F || (at[2] >= 0xA8 && at[2] <= 0xAE);
    if (at[0] == 0xE2 && at[1] == 0x81)
        return at[2] >= 0xA6 && at[2] <= 0xA9;
    return at[0] < ' ' || at[0] == 0x7F || (at[0] == 0xC2 && at[1] < 0xA0);
}

/* Whether it would end the quotation, or make a comment's mark or a trigraph. */
static bool needs_backslash(char before, char byte) {
    return byte == '"' || byte == '\\' || (before == '*' && byte == '/') ||
           (before == '/' && byte == '*') || (before == '?' && byte == '?');
}

static void write_quoted(const char *text, FILE *stream) {
    bool invisible = false;
    const char *at = text;
    (void)fputc('"', stream);
    for (int shown = 0; *at && (shown < SHOWN || continues_letter(*at)); at++) {
        invisible = continues_letter(*at) ? invisible : is_invisible(at);
        bool escaped = needs_backslash(at > text ? at[-1] : 0, *at);
        shown += invisible ? fprintf(stream, "\\x%02x", (unsigned char)*at)
                           : fprintf(stream, "%s%c", escaped ? "\\" : "", *at);
    }
    (void)fputs(*at ? "\"...\n" : "\"\n", stream);
}

static void write_list(const char *lead, const char *const *names, int count, int base,
                       FILE *stream) {
    for (int i = 0; i < count; i++) {
        (void)fprintf(stream, "%s %d: ", lead, base + i);
        write_quoted(names[i], stream);
    }
}

void code_write_legend(const Blueprint *blueprint, const char *margin, int base, FILE *stream) {
    enum { INPUT, CATEGORY, VALUE, CLASS, LEADS, LEAD_SIZE = 32 };
    static const char *const WORDS[] = {"input", "    category", "value", "class"};
    char leads[LEADS][LEAD_SIZE];
    for (int i = 0; i < LEADS; i++)
        (void)snprintf(leads[i], LEAD_SIZE, "%s   %s", margin, WORDS[i]);
    for (int i = 0; i < blueprint->input_count; i++) {
        const Port *port = &blueprint->inputs[i];
        write_list(leads[INPUT], &port->name, 1, base + i, stream);
        write_list(leads[CATEGORY], port->categories, port->category_count, 0, stream);
    }
    write_list(leads[VALUE], blueprint->values, blueprint->value_count, base, stream);
    if (blueprint->classes)
        write_list(leads[CLASS], blueprint->classes, blueprint->value_count, 0, stream);
}
