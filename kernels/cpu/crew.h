/* The threads of a set of fits. An operation is cut into parts by its size and the number of
 * threads asked for, never by the number granted, so its sums have a fixed order. */
#ifndef MARQ_KERNELS_CPU_CREW_H
#define MARQ_KERNELS_CPU_CREW_H

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/cpu/kernels.h"

/* Passes Device.gives_up on, from the thread that may ask it to the others. */
typedef struct {
    const Device *device;
    pthread_t caller;
    double next; /* when to ask again */
    atomic_bool given_up;
} Lookout;

typedef struct {
    const Kernels *kernels;
    int threads;     /* the most parts that an operation may have */
    int team;        /* the most that one has. See crew_run */
    double *scratch; /* keeps nothing from one operation to the next */
    double *credit;  /* seconds that the team may yet lose against one thread. See crew_run */
    Lookout *lookout;
} Crew;

/* A CPU back end's, without a team or scratch. */
Crew cpu_crew(const Backend *backend);

/* What an operation asks of a crew. */
typedef struct {
    int parts;
    int64_t scratch; /* numbers */
} Needs;

Needs needs_either(Needs a, Needs b);

typedef struct {
    int parts;
    double work; /* in all, in multiply-adds */
} Split;

/* As many parts as are worth their start, of `units` that cannot be divided. At least 1. */
Split split_work(int threads, double work, int64_t units);

typedef void PartWork(void *job, int part);

/* Starts the team's threads and gives it its first credit, if it has none yet. */
void crew_start(const Crew *crew);

/* An operation that may be long begins with the first, and its parts call the second every few
 * milliseconds at least. Both say whether the device has given up. */
bool crew_begin(const Crew *crew);
bool crew_gives_up(const Crew *crew);

/* Calls work(job, part) for each part, and waits. The parts may run in any order. */
void crew_run(const Crew *crew, Split split, PartWork *work, void *job);

/* Where a part of `rows` begins, on a panel's boundary. */
int64_t part_start(int64_t rows, int part, int parts);

/* Adds `count` vectors of `length` numbers, each `step` after the last, to `total`, in order. */
void crew_add(const Crew *crew, double *total, const double *vectors, int count, int64_t step,
              int64_t length);

#endif
