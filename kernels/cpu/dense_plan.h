/* A program laid out in the host's memory, as lists of chores. */
#ifndef MARQ_KERNELS_CPU_DENSE_PLAN_H
#define MARQ_KERNELS_CPU_DENSE_PLAN_H

#include "kernels/cpu/dense_kernels.h"

typedef struct {
    Chore *chores;
    int count;
    int reduced_from; /* the gradient is summed over the ranks before this chore, if there is one */
} Agenda;

typedef struct {
    const Program *program;
    int real_bytes, side;
    StoredLink *links;
    Panels *batches;
    Agenda agendas[ROUTINES];
    void *gradient; /* of all links that are updated, if there is a reducer */
    int64_t gradient_count;
    Slot *slots;
    Panels last_sums; /* of STAGE_LOSS */
    Score *scores;    /* for each block of a chore */
    double *scratch;  /* for each thread */
    int64_t scratch_step;
} DensePlan;

double dense_plan_bytes(const Program *program, int threads);
/* `slab` is that many zeroed bytes. */
DensePlan dense_plan(const Program *program, int threads, void *slab);

Chore link_chore(const DensePlan *plan, int link, ChoreKind kind);
size_t panels_bytes(const DensePlan *plan, const Panels *matrix);

#endif
