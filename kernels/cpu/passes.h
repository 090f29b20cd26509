/* The operations that are one pass over the rows, each thread taking a stretch of them. */
#ifndef MARQ_KERNELS_CPU_PASSES_H
#define MARQ_KERNELS_CPU_PASSES_H

#include "kernels/cpu/crew.h"

/* The numbers in a thread's tile. */
int64_t tile_size(const Fit *fit);
/* What a row costs in this pass, in multiply-adds. */
double row_work(const Network *network, Pass pass);
/* A stretch of the given part of the rows, which works in `tile`. */
Stretch stretch_of(const Fit *fit, Pass pass, Selection selection, int part, int parts,
                   double *tile);

Needs pass_needs(const Fit *fit, Pass pass, int threads);

/* Overwrites `result` with the pass's sum, its Scores, both, or its outputs. A dual step goes over
 * `gathered`, scores over `train` and `validation`, and the rest over `train`. A survey also draws
 * the sample. */
void pass_run(const Crew *crew, const Fit *fit, Pass pass, double *result);
/* PASS_DUAL_FACTORS over `gathered`, into `factors` and the fit. */
void pass_dual_factors(const Crew *crew, const Fit *fit, Factors factors);

#endif
