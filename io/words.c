#include "io/words.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "core/shuffle.h"

/* A short text is known by its key and length, so finding it touches nothing but its slot. */
typedef struct WordSlot {
    uint64_t key;
    uint32_t length;
    int number; /* + 1, or 0 if the slot is free */
} Slot;

enum { KEY_BYTES = sizeof(uint64_t) };

static uint64_t load(const char *bytes, size_t size) {
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

/* The loads overlap, so that they cover the text with few branches. */
static uint64_t key_of(const char *text, size_t length) {
    if (length < 4)
        return length ? load(text, 1) ^ load(text + length / 2, 1) << 8 ^
                            load(text + length - 1, 1) << 16
                      : 0;
    if (length <= KEY_BYTES)
        return load(text, 4) ^ load(text + length - 4, 4) << 32;
    uint64_t key = 0;
    for (size_t at = 0; at + KEY_BYTES < length; at += KEY_BYTES)
        key = scramble(key, load(text + at, KEY_BYTES));
    return key ^ load(text + length - KEY_BYTES, KEY_BYTES);
}

/* The slot that holds the text, or else a free one. No slot holds NULL. */
static inline Slot *slot_of(const Words *set, Slot wanted, const char *text) {
    uint64_t mask = (uint64_t)set->slot_count - 1;
    for (uint64_t at = scramble(wanted.key, wanted.length);; at++) {
        Slot *slot = &set->slots[at & mask];
        if (!slot->number || (slot->key == wanted.key && slot->length == wanted.length && text &&
                              (wanted.length <= KEY_BYTES ||
                               memcmp(set->words[slot->number - 1], text, wanted.length) == 0)))
            return slot;
    }
}

int words_find_text(const Words *set, const char *text, size_t length) {
    Slot wanted = {key_of(text, length), (uint32_t)length, 0};
    return set->count ? slot_of(set, wanted, text)->number - 1 : -1;
}

int words_find(const Words *set, const char *word) {
    return words_find_text(set, word, strlen(word));
}

static bool grow(Words *set, Arena *arena) {
    int slots = set->slot_count ? 4 * set->slot_count : 32;
    Words grown = {.words = TAKE(arena, const char *, slots / 2),
                   .count = set->count,
                   .slots = TAKE(arena, Slot, slots),
                   .slot_count = slots};
    if (!grown.words || !grown.slots)
        return false;
    for (int s = 0; s < set->slot_count; s++) {
        Slot slot = set->slots[s];
        if (slot.number) {
            grown.words[slot.number - 1] = set->words[slot.number - 1];
            *slot_of(&grown, slot, NULL) = slot;
        }
    }
    *set = grown;
    return true;
}

int words_add(Words *set, Arena *arena, const char *word) {
    if (set->count == set->slot_count / 2 && !grow(set, arena))
        return -1;
    size_t length = strlen(word);
    Slot wanted = {key_of(word, length), (uint32_t)length, set->count + 1};
    Slot *slot = slot_of(set, wanted, word);
    if (!slot->number) {
        set->words[set->count] = arena_text(arena, word);
        if (!set->words[set->count])
            return -1;
        set->count++;
        *slot = wanted;
    }
    return slot->number - 1;
}

int words_compare(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool words_equal(const char *const *a, const char *const *b, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(a[i], b[i]) != 0)
            return false;
    return true;
}

const char **words_sort(const Words *set, Arena *arena, int **places) {
    const char **sorted = TAKE(arena, const char *, set->count);
    *places = TAKE(arena, int, set->count);
    if (!sorted || !*places)
        return NULL;
    for (int i = 0; i < set->count; i++)
        sorted[i] = set->words[i];
    qsort((void *)sorted, (size_t)set->count, sizeof *sorted, words_compare);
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
