/* A pass over a lone fit's rows, a leg at a time: because they stream from the host, or because the
 * host could not give up within so long a launch. Kernels see a leg
 * as a set of its own, whose fit has just those rows, and their sums add up from leg to leg. */
#ifndef MARQ_CUDA_LEGS_CUH
#define MARQ_CUDA_LEGS_CUH

#include "kernels/cuda/set.cuh"

/* The rows that a pass takes leg by leg. With NO_ROWS, or where there are no legs, the one leg is
 * the whole set. */
enum Route { NO_ROWS, TRAINING_ROWS, ALL_ROWS };

struct Leg {
    FitSet *whole;
    bool cut;
    int64_t count, number; /* of all, and of the next */

    FitSet *set;
    int64_t first; /* of its rows, among the fit's */
    FitSet view;
};

void plan_legs(const Gpu *gpu, Supply *supply, Work *work);

/* The second readies the next leg, and returns false when there is none or the device gives up. */
Leg leg_before(FitSet *whole, Operation operation, Route route);
bool next_leg(Leg *leg);

#endif
