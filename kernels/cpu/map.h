/* Kohonen maps on the CPU. map.c shares the work among threads, and vector/map.c has the loops. */
#ifndef MARQ_KERNELS_CPU_MAP_H
#define MARQ_KERNELS_CPU_MAP_H

#include "kernels/cpu/kernels.h"
#include "kernels/map_formulas.h"

enum { MAP_BLOCK = 192 }; /* rows that are searched together */

/* The nodes from one multiple of MAP_CHUNK to another. */
typedef struct {
    int first, end;
} Nodes;

/* The loops keep the codes in the workspace, in panels of nodes that lie side by side. */
typedef struct {
    const DeviceMap *map;
    bool seconds;
    ScoreBounds bounds;
} MapSearch;

/* Makes the step for row `row` - 1, whose winner is known, and measures the distances to `row`. */
typedef struct {
    const DeviceMap *map;
    int64_t row, count;
    int winner;
} MapPass;

struct MapLoops {
    /* Fills the panels for a search, and returns the bounds. */
    ScoreBounds (*pack)(const DeviceMap *);
    /* `block` has room for MAP_BLOCK x map_features numbers. */
    void (*search)(const MapSearch *, int64_t first, int count, float *block);
    /* Of all the rows, those whose winners are among the nodes. Returns their travel. */
    double (*gather)(const DeviceMap *, int64_t count, Nodes);
    void (*smooth)(const DeviceMap *, int stage, int part, int parts);

    /* Copies the codes into the panels for online steps, or back. */
    void (*transpose)(const DeviceMap *, bool back);
    /* Returns the nearest: a float's bits above the node's 32. */
    uint64_t (*pass)(const MapPass *, Nodes);
};

/* Beyond a search's features or a step's cells, a node has this many numbers in its panel. */
enum { PANEL_EXTRAS = 2 };

MapOperations cpu_maps(void);

#endif
