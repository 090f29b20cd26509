/* What a device must do for Kohonen maps.
 *
 * The results are defined down to their rounding, so that devices, threads and ranks agree: a
 * search gives the node with the least map_key, sums by node are exact, and map_formulas.h fixes
 * the order of an online step's arithmetic. */
#ifndef MARQ_KERNELS_MAP_H
#define MARQ_KERNELS_MAP_H

#include <string.h>

#include "core/device.h"
#include "core/map.h"

enum { QUAD = 4, SUM_RUN = 8 };

/* One step of online training. A node at squared distance d from the winner moves toward the row
 * by `rate` 2^(-d reach), or for a bubble by `rate` if d <= reach. */
typedef struct {
    float rate, reach;
} MapStep;

/* A map in a device's memory, with room for a chunk of rows. Rows and codes are float32, about the
 * data's mean, and padded with zeros to `stride`. Codes are within -4 to 4, and so are the rows of
 * training; other rows are within -1e15 to 1e15. */
typedef struct {
    Lattice lattice;
    int inputs;
    bool gaps;        /* a row may have missing cells, which are NaN; none has only those */
    bool bubble;      /* the neighbourhood, which is otherwise Gaussian */
    int64_t capacity; /* rows */

    float *codes, *rows;
    uint64_t *winners, *seconds; /* a map_key for each row; the second only for scoring */
    void *workspace;

    /* Training. `travel` is the sum of the distances from rows to their winners. */
    double *travel;
    MapStep *steps;  /* online: one for each row */
    double *weights; /* batch: one for each row, or NULL */
    /* Nodes x map_columns: the weighted sum of the rows that each has won, and then their weight,
     * or with gaps that for each input. `travel` follows them. */
    double *sums, *partial;
    /* The neighbourhood. A Gaussian has its value for each length across, in half nodes, and from
     * 2 width on for each length down. A bubble has there how far across it reaches. */
    double *taps;
    int reach_across, reach_down; /* the longest lengths that count */
    /* Adding one of these and taking it away again rounds a term so that sums of them are exact. */
    double value_rounder, weight_rounder, travel_rounder;
} DeviceMap;

PORTABLE int map_stride(const DeviceMap *map) {
    return (map->inputs + QUAD - 1) / QUAD * QUAD;
}

PORTABLE int map_columns(const DeviceMap *map) {
    return (int)pieces(map->inputs + (map->gaps ? map->inputs : 1), SUM_RUN) * SUM_RUN;
}

/* Of `sums`; `partial` has as many for each shift that a line can have. */
PORTABLE int64_t map_sum_count(const DeviceMap *map) {
    return (int64_t)lattice_nodes(map->lattice) * map_columns(map);
}

/* Orders nodes by their squared distance, to 28 bits, and then by their number. */
PORTABLE uint64_t map_key(double square, int node) {
    uint64_t bits = 0;
    memcpy(&bits, &square, sizeof bits);
    return bits >> NODE_BITS << NODE_BITS | (uint64_t)node;
}

PORTABLE int key_node(uint64_t key) {
    return (int)(key % MAX_NODES);
}

PORTABLE double key_distance(uint64_t key) {
    double square = 0;
    key -= key % MAX_NODES;
    memcpy(&square, &key, sizeof square);
    return sqrt(square);
}

struct Backend;

/* Each queues its work, on the first `count` of the map's rows. */
typedef struct {
    /* Of `workspace`, for online steps or for the rest. Reads no pointers. */
    int64_t (*workspace_bytes)(const struct Backend *, const DeviceMap *, bool online);
    /* Loads the code and starts the threads that the operations will need. */
    void (*prepare)(struct Backend *);

    /* Sets `winners`, or from those `seconds`: the nearest of the other nodes. */
    void (*search)(struct Backend *, const DeviceMap *, int64_t count, bool seconds);
    /* Adds the rows to their winners' `sums`, and to `travel`. */
    void (*gather)(struct Backend *, const DeviceMap *, int64_t count);
    /* Moves each code to the mean that its neighbourhood gives, if any. Spoils the sums. */
    void (*smooth)(struct Backend *, const DeviceMap *);
    /* An online step for each row in turn. Adds to `travel`. */
    void (*step)(struct Backend *, const DeviceMap *, int64_t count);
} MapOperations;

#endif
