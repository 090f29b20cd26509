/* Arrays of rows that are too large for memory. Each lives in a nameless file that is mapped, so it
 * is read and written like any other array. Whoever goes through one says which rows it has left,
 * and those stop counting as this process's memory. */
#ifndef MARQ_CORE_PAGER_H
#define MARQ_CORE_PAGER_H

#include <stddef.h>

#include "core/status.h"

/* Starts with only a folder. */
typedef struct {
    const char *folder;
    int64_t leg_rows; /* how many rows to go through before leaving them */
    struct PagedArray *arrays;
} Pager;

/* A row to read, and the row of the result that it becomes. */
typedef struct {
    int64_t row, place;
} Pick;

#ifdef __cplusplus
extern "C" {
#endif

/* Zeroed. The disk's space is taken at once, so a full disk fails here and not later. */
marq_status pager_take(Pager *pager, int64_t rows, size_t row_bytes, double **array, Error *error);
void pager_close(Pager *pager);

/* The rest take a NULL pager too, and any array. Threads may call them at the same time. */

/* Gives up the memory of an array's rows from `first` to `end`, and keeps their values. */
void pager_leave(const Pager *pager, const void *array, int64_t first, int64_t end);
/* Starts to read them from the disk, without waiting. */
void pager_expect(const Pager *pager, const void *array, int64_t first, int64_t end);
/* Copies scattered rows, of `width` numbers. Rising picks that lie close together share a read. */
void pager_gather(const Pager *pager, const double *array, int width, const Pick *picks,
                  int64_t count, double *to);

#ifdef __cplusplus
}
#endif

#endif
