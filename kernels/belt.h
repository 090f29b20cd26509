/* Rows that do not fit a device pass through it a leg at a time. As many legs as there is room for
 * are kept there, spread evenly so that work on them hides the others' copies. The rest take turns
 * in the device's bays. */
#ifndef MARQ_KERNELS_BELT_H
#define MARQ_KERNELS_BELT_H

#include "core/device.h"
#include "core/portable.h"

typedef struct {
    int64_t leg_rows;  /* 0 if the rows are all on the device */
    double kept_bytes; /* the room for legs that stay */
} Streaming;

typedef struct {
    int64_t legs, leg_bytes;
    int64_t kept;
    char *memory;
} Belt;

/* What streaming may take beyond a limit on memory, so that a small limit does not change how the
 * job is done. */
static const double STREAMING_BYTES = 48 << 20;

/* About how long a leg's work may take, since the host can give up only between legs. Rows
 * that are on the device are cut into legs too, if their pass is long. */
static const double LEG_SECONDS = 0.05, LONG_SECONDS = 0.3;

/* Long enough to hide the gaps between a GPU's launches, if the memory allows. */
static inline int64_t leg_rows_for(double memory, double row_bytes) {
    const double least_bytes = 1 << 20, most_bytes = 128 << 20;
    return (int64_t)ceil(fmax(least_bytes, fmin(memory / 16, most_bytes)) / row_bytes);
}

static inline Belt belt_take(Supply *supply, int64_t legs, int64_t leg_bytes, double kept_bytes) {
    Belt belt = {legs, pieces(larger(leg_bytes, 1), 256) * 256, 0, NULL};
    belt.kept = (int64_t)fmax(0, fmin((double)legs, floor(kept_bytes / (double)belt.leg_bytes)));
    if (legs <= belt.kept + BAYS)
        belt.kept = legs;
    int64_t places = belt.kept + (belt.kept < legs ? BAYS : 0);
    belt.memory = (char *)supply_take(supply, places, (size_t)belt.leg_bytes);
    return belt;
}

static inline int64_t belt_kept_before(const Belt *belt, int64_t leg) {
    return leg * belt->kept / belt->legs;
}

static inline bool belt_keeps(const Belt *belt, int64_t leg) {
    return belt_kept_before(belt, leg + 1) > belt_kept_before(belt, leg);
}

static inline char *belt_place(const Belt *belt, int64_t leg, int bay) {
    int64_t place = belt_keeps(belt, leg) ? belt_kept_before(belt, leg) : belt->kept + bay;
    return belt->memory + place * belt->leg_bytes;
}

#endif
