/* A set of texts, numbered from 0 in the order of their arrival. */
#ifndef MARQ_IO_WORDS_H
#define MARQ_IO_WORDS_H

#include <stdbool.h>

#include "core/arena.h"

/* Starts as {0}. */
typedef struct {
    const char **words;
    int count;
    struct WordSlot *slots; /* a hash table */
    int slot_count;
} Words;

/* The word's number, or -1. */
int words_find(const Words *set, const char *word);
int words_find_text(const Words *set, const char *text, size_t length);
/* The number of the word, which is copied into the arena if it is new; -1 without memory. */
int words_add(Words *set, Arena *arena, const char *word);
/* Returns the words in bytewise order and sets `*places` to each number's place among them. */
const char **words_sort(const Words *set, Arena *arena, int **places);
/* That order, for qsort and bsearch. */
int words_compare(const void *a, const void *b);
bool words_equal(const char *const *a, const char *const *b, int count);

bool is_ascii(const char *bytes, size_t size);
/* Where the bytes stop being UTF-8, or `end`. */
const char *utf8_end(const char *at, const char *end);
bool is_utf8(const char *text);

#endif
