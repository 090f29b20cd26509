/* Spreads a list of fits over the groups of ranks, largest first, and brings the results to rank 0.
 */
#ifndef MARQ_SEARCH_SCHEDULE_H
#define MARQ_SEARCH_SCHEDULE_H

#include "core/arena.h"
#include "core/record.h"
#include "train/train.h"

typedef struct {
    int64_t fit; /* the caller's number for it */
    double cost;
} Task;

/* The callbacks may come from any thread, but never two at once. */
typedef struct {
    Comm *comm, *group;
    Backend *backend; /* to which the group is attached */
    int threads;
    double memory; /* as in Feed */
    int most_weights;

    /* Sets up a fit in memory from `arena`, and fills in what the record says of its origin. */
    marq_status (*prepare)(void *user, int64_t fit, Arena *arena, Job *job, marq_solver *solver,
                           FitRecord *record, Error *error);
    /* On rank 0. `failure` is empty, or says why there are no weights. */
    void (*record)(void *user, FitRecord *record, const double *weights, const char *failure);
    /* Called often. True, on any rank, halts all; fits under way are then dropped. */
    bool (*attend)(void *user);
    /* In the place of train_many, for fits that are made one at a time; or NULL. */
    marq_status (*train)(void *user, const Feed *feed, double *seconds, Error *error);
    void *user;
} Schedule;

/* Collective, and its status is agreed unless comm_abandoned. `tasks` has room for `count` on every
 * rank, and holds them on rank 0. Adds the slowest rank's time in training to `*seconds`. */
marq_status schedule_run(const Schedule *schedule, Task *tasks, int64_t count, double *seconds,
                         bool *halted, Error *error);

/* How many fits a group has under way at once, in a list of `count`. */
int64_t schedule_width(bool on_host, int threads, int group_size, int groups, int64_t count);

#endif
