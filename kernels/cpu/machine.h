#ifndef MARQ_KERNELS_CPU_MACHINE_H
#define MARQ_KERNELS_CPU_MACHINE_H

#include "core/arena.h"

/* arena_take for memory that operations will work in. A large piece is in huge pages where they are
 * on offer, since a matrix is walked across its columns. A small one is in place at once. */
void *take_pages(Arena *arena, int64_t count, size_t size);

/* The bytes that this process can still take: the least that the system, its control groups and
 * its limit on address space leave. */
double available_memory(void);
/* Brings fresh memory in on several threads, where one would take as long as filling it does. */
void touch_pages(void *memory, size_t bytes, int threads);

#endif
