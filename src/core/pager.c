#include "core/pager.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/portable.h"
#include "core/scratch.h"

enum {
    LEG_BYTES = 256 << 10,
    /* Touching one byte may map all of the huge page around it. */
    REGION_BYTES = 2 << 20,
    RUN_BYTES = 128 << 10, /* of one read */
    GAP_BYTES = 4 << 10    /* that costs less to copy than a read of its own */
};

typedef struct PagedArray {
    char *start;
    int64_t bytes, row_bytes;
    int file;
    struct PagedArray *next;
} PagedArray;

/* Returns an errno. */
static int map_file(PagedArray *array, const char *folder) {
    array->file = scratch_open(folder);
    if (array->file < 0)
        return errno;
    int cause = 0;
    do
        cause = posix_fallocate(array->file, 0, array->bytes);
    while (cause == EINTR);
    if (cause != 0)
        return cause;
    char *start = mmap(NULL, array->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, array->file, 0);
    if (start == MAP_FAILED)
        return errno;
    array->start = start;
    return 0;
}

marq_status pager_take(Pager *pager, int64_t rows, size_t row_bytes, double **array, Error *error) {
    PagedArray *paged = malloc(sizeof *paged);
    if (!paged)
        return FAILURE(error, "out of memory");
    *paged = (PagedArray){NULL, larger(1, rows * (int64_t)row_bytes), (int64_t)row_bytes, -1,
                          pager->arrays};
    pager->arrays = paged;
    int cause = map_file(paged, pager->folder);
    if (cause == ENOMEM)
        return FAILURE(error,
                       "out of memory: %.0f MB of rows exceed the address space; raise ulimit -v, "
                       "or use more ranks",
                       ceil((double)paged->bytes / 1e6));
    if (cause != 0)
        return FAILURE(error,
                       "the rows do not fit in memory, and %.0f MB of them cannot be kept in %s: "
                       "%s; name another folder with --scratch",
                       (double)paged->bytes / 1e6, pager->folder, strerror(cause));
    int64_t leg_rows = larger(1, LEG_BYTES / larger(1, paged->row_bytes));
    pager->leg_rows = pager->leg_rows ? smaller(pager->leg_rows, leg_rows) : leg_rows;
    *array = (double *)paged->start;
    return MARQ_OK;
}

void pager_close(Pager *pager) {
    while (pager->arrays) {
        PagedArray *array = pager->arrays;
        if (array->start)
            munmap(array->start, array->bytes);
        if (array->file >= 0)
            close(array->file);
        pager->arrays = array->next;
        free(array);
    }
}

static const PagedArray *find(const Pager *pager, const void *start) {
    const PagedArray *array = pager && start ? pager->arrays : NULL;
    while (array && array->start != start)
        array = array->next;
    return array;
}

void pager_leave(const Pager *pager, const void *array, int64_t first, int64_t end) {
    const PagedArray *paged = find(pager, array);
    if (!paged)
        return;
    int64_t from = first * paged->row_bytes / REGION_BYTES * REGION_BYTES;
    int64_t to = smaller(paged->bytes, pieces(end * paged->row_bytes, REGION_BYTES) * REGION_BYTES);
    if (from < to)
        (void)madvise(paged->start + from, to - from, MADV_DONTNEED);
}

void pager_expect(const Pager *pager, const void *array, int64_t first, int64_t end) {
    const PagedArray *paged = find(pager, array);
    if (paged && first < end)
        (void)posix_fadvise(paged->file, first * paged->row_bytes, (end - first) * paged->row_bytes,
                            POSIX_FADV_WILLNEED);
}

/* How many of the picks one read serves. */
static int64_t run_length(const PagedArray *array, const Pick *picks, int64_t count) {
    int64_t n = 1;
    while (n < count && picks[n].row >= picks[n - 1].row &&
           (picks[n].row - picks[n - 1].row - 1) * array->row_bytes <= GAP_BYTES &&
           (picks[n].row - picks->row + 1) * array->row_bytes <= RUN_BYTES)
        n++;
    return n;
}

/* Unlike the mapping, a read brings in no neighbours. If it fails the mapping has to serve, so that
 * a broken disk ends the process, as it does in any other pass. */
static void read_rows(const PagedArray *array, int64_t first, int64_t end, void *to) {
    int64_t bytes = (end - first) * array->row_bytes;
    if (pread(array->file, to, bytes, first * array->row_bytes) != bytes)
        memcpy(to, array->start + first * array->row_bytes, bytes);
}

static void read_run(const PagedArray *array, const Pick *picks, int64_t count, char *to) {
    int64_t size = array->row_bytes;
    if (count == 1) {
        read_rows(array, picks->row, picks->row + 1, to + picks->place * size);
        return;
    }
    char run[RUN_BYTES];
    read_rows(array, picks->row, picks[count - 1].row + 1, run);
    for (const Pick *pick = picks; pick < picks + count; pick++)
        memcpy(to + pick->place * size, run + (pick->row - picks->row) * size, size);
}

void pager_gather(const Pager *pager, const double *array, int width, const Pick *picks,
                  int64_t count, double *to) {
    const PagedArray *paged = find(pager, array);
    if (!paged) {
        for (const Pick *pick = picks; pick < picks + count; pick++)
            memcpy(to + pick->place * width, array + pick->row * width, width * sizeof *to);
        return;
    }
    /* The disk gets all the requests before the first is waited for. */
    for (int64_t n = 0, run = 0; n < count; n += run) {
        run = run_length(paged, picks + n, count - n);
        pager_expect(pager, array, picks[n].row, picks[n + run - 1].row + 1);
    }
    for (int64_t n = 0, run = 0; n < count; n += run) {
        run = run_length(paged, picks + n, count - n);
        read_run(paged, picks + n, run, (char *)to);
    }
}
