#include "io/words.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* FNV-1a, with the high bits folded in because a mask takes the low ones. */
static uint64_t hash(const char *text, size_t length) {
    uint64_t value = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        value = (value ^ (unsigned char)text[i]) * 0x100000001b3;
    return value ^ value >> 32;
}

static bool spells(const char *word, const char *text, size_t length) {
    size_t same = 0;
    while (same < length && word[same] == text[same])
        same++;
    return same == length && !word[length];
}

static int *slot_of(const Words *set, const char *text, size_t length) {
    uint64_t mask = (uint64_t)set->slot_count - 1;
    uint64_t at = hash(text, length) & mask;
    while (set->slots[at] && !spells(set->words[set->slots[at] - 1], text, length))
        at = (at + 1) & mask;
    return &set->slots[at];
}

int words_find_text(const Words *set, const char *text, size_t length) {
    return set->count ? *slot_of(set, text, length) - 1 : -1;
}

int words_find(const Words *set, const char *word) {
    return words_find_text(set, word, strlen(word));
}

static bool grow(Words *set, Arena *arena) {
    int slots = set->slot_count ? 4 * set->slot_count : 16;
    Words larger = {.words = TAKE(arena, const char *, slots / 2),
                    .count = set->count,
                    .slots = TAKE(arena, int, slots),
                    .slot_count = slots};
    if (!larger.words || !larger.slots)
        return false;
    for (int i = 0; i < set->count; i++) {
        larger.words[i] = set->words[i];
        *slot_of(&larger, set->words[i], strlen(set->words[i])) = i + 1;
    }
    *set = larger;
    return true;
}

int words_add(Words *set, Arena *arena, const char *word) {
    if (set->count == set->slot_count / 2 && !grow(set, arena))
        return -1;
    int *slot = slot_of(set, word, strlen(word));
    if (*slot == 0) {
        set->words[set->count] = arena_text(arena, word);
        if (!set->words[set->count])
            return -1;
        *slot = ++set->count;
    }
    return *slot - 1;
}

static int compare_words(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **words_sort(const Words *set, Arena *arena, int **places) {
    const char **sorted = TAKE(arena, const char *, set->count);
    *places = TAKE(arena, int, set->count);
    if (!sorted || !*places)
        return NULL;
    for (int i = 0; i < set->count; i++)
        sorted[i] = set->words[i];
    qsort((void *)sorted, (size_t)set->count, sizeof *sorted, compare_words);
    for (int i = 0; i < set->count; i++)
        (*places)[words_find(set, sorted[i])] = i;
    return sorted;
}

bool is_ascii(const char *bytes, size_t size) {
    unsigned char all = 0;
    for (size_t i = 0; i < size; i++)
        all |= (unsigned char)bytes[i];
    return all < 0x80;
}

/* Returns how many of the bytes are left after the last valid character. */
static size_t check_run(iconv_t converter, const char *bytes, size_t left) {
    for (errno = E2BIG; left && errno == E2BIG;) {
        char copy[256], *to = copy;
        size_t room = sizeof copy;
        (void)iconv(converter, (char **)&bytes, &left, &to, &room);
    }
    return left;
}

/* iconv is slow, so it sees only the runs of bytes beyond ASCII. */
const char *utf8_end(const char *at, const char *end) {
    if (is_ascii(at, (size_t)(end - at)))
        return end;
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    if ((intptr_t)converter == -1)
        return at;
    for (size_t left = 0; at < end && !left; at -= left) {
        while (at < end && !(*at & 0x80))
            at++;
        const char *run = at;
        while (at < end && *at & 0x80)
            at++;
        left = check_run(converter, run, (size_t)(at - run));
    }
    iconv_close(converter);
    return at;
}

bool is_utf8(const char *text) {
    return !*utf8_end(text, text + strlen(text));
}
