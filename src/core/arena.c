#include "core/arena.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64 };

struct ArenaBlock {
    struct ArenaBlock *next;
};

void *arena_take(Arena *arena, int64_t count, size_t size) {
    size_t bytes = 0;
    struct ArenaBlock *block = NULL;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX - ALIGNMENT)
        block = calloc(1, bytes + ALIGNMENT);
    if (!block) {
        if (arena->refused == 0)
            arena->refused = (double)count * (double)size;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    /* calloc aligns to 16 bytes, so the link always fits in the gap. */
    return (char *)block + (ALIGNMENT - (uintptr_t)block % ALIGNMENT);
}

char *arena_text(Arena *arena, const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = TAKE(arena, char, (int64_t)size);
    return copy ? memcpy(copy, text, size) : NULL;
}

const char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int64_t size = vsnprintf(NULL, 0, format, arguments) + 1L;
    char *text = TAKE(arena, char, size);
    if (text)
        (void)vsnprintf(text, (size_t)size, format, again);
    va_end(again);
    return text;
}

const char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text ? text : "";
}

marq_status arena_check(const Arena *arena, Error *error) {
    if (arena->refused != 0)
        return FAILURE(error, "out of memory: could not allocate %.0f MB",
                       ceil(arena->refused / 1e6));
    return MARQ_OK;
}

void arena_free(Arena *arena) {
    while (arena->blocks) {
        struct ArenaBlock *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->refused = 0;
}
