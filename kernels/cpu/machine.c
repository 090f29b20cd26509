/* What the processor and the operating system offer. */
#include "kernels/cpu/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/cpu/kernels.h"

const Kernels *usable_kernels(int index) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
    if (avx512 && index-- == 0)
        return &kernels_avx512;
    if (avx2 && index-- == 0)
        return &kernels_avx2;
#endif
    return index == 0 ? &kernels_baseline : NULL;
}

void *take_pages(Arena *arena, int64_t count, size_t size) {
    const size_t huge_page = 1 << 21;
    char *memory = arena_take(arena, count, size);
    size_t bytes = (size_t)count * size;
    if (memory && bytes >= 2 * huge_page) {
        size_t before = -(uintptr_t)memory % huge_page;
        (void)madvise(memory + before, (bytes - before) / huge_page * huge_page, MADV_HUGEPAGE);
    }
    /* Else the threads of a small fit's first iteration would queue for the kernel's locks. */
    if (memory && bytes <= 4 * huge_page)
        memset(memory, 0, bytes);
    return memory;
}

void touch_pages(void *memory, size_t bytes, int threads) {
    const size_t page = 4096, few_bytes = 1 << 23;
    if (bytes <= few_bytes || threads == 1)
        return;
#pragma omp parallel for num_threads(threads)
    for (size_t at = 0; at < bytes; at += page)
        ((char *)memory)[at] = 0;
}

/* The number after `key` at the start of a line, or `otherwise`. */
static double read_number(const char *folder, const char *name, const char *key, double otherwise) {
    char line[PATH_MAX + NAME_MAX];
    (void)snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return otherwise;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    (void)fclose(file);
    char *end = NULL;
    double number = found ? (double)strtoull(line + strlen(key), &end, 10) : 0;
    return found && end != line + strlen(key) ? number : otherwise;
}

/* Where a version of control groups keeps its accounts. */
typedef struct {
    const char *marker; /* what precedes the group's path in /proc/self/cgroup */
    const char *root, *limit, *usage;
    const char *cache[2]; /* keys in memory.stat: usage that the kernel gives up on demand */
} Hierarchy;

static const Hierarchy hierarchies[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}}};

/* The limit of any group above this one binds too; Slurm sets it on the job, not on the task. */
static double group_room(const Hierarchy *hierarchy, const char *group) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%.*s", hierarchy->root, (int)strcspn(group, "\n"),
                   group);
    double room = INFINITY;
    for (; strlen(folder) >= strlen(hierarchy->root); *strrchr(folder, '/') = '\0') {
        double limit = read_number(folder, hierarchy->limit, "", INFINITY);
        if (isfinite(limit))
            room = fmin(room, limit - read_number(folder, hierarchy->usage, "", 0) +
                                  read_number(folder, "memory.stat", hierarchy->cache[0], 0) +
                                  read_number(folder, "memory.stat", hierarchy->cache[1], 0));
    }
    return room;
}

static double groups_room(void) {
    double room = INFINITY;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return room;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        for (size_t h = 0; h < sizeof hierarchies / sizeof *hierarchies; h++) {
            const char *marker = strstr(line, hierarchies[h].marker);
            if (marker)
                room =
                    fmin(room, group_room(&hierarchies[h], marker + strlen(hierarchies[h].marker)));
        }
    }
    (void)fclose(file);
    return room;
}

static double address_room(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return INFINITY;
    return (double)limit.rlim_cur - 1024 * read_number("/proc/self", "status", "VmSize:", 0);
}

double available_memory(void) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    double system = 1024 * read_number("/proc", "meminfo", "MemAvailable:", installed / 1024);
    return fmax(0, fmin(system, fmin(groups_room(), address_room())));
}
