#include "io/shell.h"

#include <stdio.h>
#include <string.h>

#include "io/words.h"

static const char PLAIN[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@%";

static bool is_control(unsigned char c) {
    return c < ' ' || c == 0x7F;
}

const char *shell_word(const char *word, Arena *arena) {
    if (*word && !word[strspn(word, PLAIN)])
        return word;
    bool coded = !is_utf8(word);
    for (const char *at = word; *at; at++)
        coded |= is_control(*at);
    char *quoted = TAKE(arena, char, 4 * (int64_t)strlen(word) + 4);
    if (!quoted)
        return "";
    char *to = stpcpy(quoted, coded ? "$'" : "'");
    for (; *word; word++)
        if (coded && (is_control(*word) || *word & 0x80 || strchr("'\\", *word)))
            to += snprintf(to, 5, "\\%03o", (unsigned char)*word);
        else if (*word == '\'')
            to = stpcpy(to, "'\\''");
        else
            *to++ = *word;
    *to = '\'';
    return quoted;
}
