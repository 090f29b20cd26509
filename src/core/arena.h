/* Host allocations that are freed together, and checked together. */
#ifndef MARQ_CORE_ARENA_H
#define MARQ_CORE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

#include "core/status.h"

/* Starts as {0}. */
typedef struct {
    struct ArenaBlock *blocks;
    double refused; /* bytes of the first request that failed, or 0 */
} Arena;

/* Zeroed and aligned to 64 bytes; large pages cost nothing until touched. NULL on failure, which
 * arena_check then reports, so several requests can share one check. A count of 0 is valid. */
void *arena_take(Arena *arena, int64_t count, size_t size);
#define TAKE(arena, type, count) ((type *)arena_take(arena, count, sizeof(type)))

char *arena_text(Arena *arena, const char *text);
/* As printf. On failure it gives the empty text, which is safe to use until arena_check. */
const char *arena_format(Arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* As vprintf. NULL on failure. */
const char *arena_vformat(Arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
marq_status arena_check(const Arena *arena, Error *error);
void arena_free(Arena *arena);

#endif
