/* A Kohonen map: a grid of nodes, each with a code, which is a point among the data's rows. */
#ifndef MARQ_CORE_MAP_H
#define MARQ_CORE_MAP_H

#include "core/portable.h"

enum { NODE_BITS = 24, MAX_NODES = 1 << NODE_BITS, MOST_NEIGHBORS = 8 };

/* Node (x, y) has the number y width + x. On a hexagonal grid the odd lines are shifted half a node
 * to the right and lines are sqrt(3) / 2 apart, so a toroidal one needs an even height. */
typedef struct {
    int width, height;
    bool hexagonal, toroidal;
} Lattice;

typedef struct {
    Lattice lattice; /* all 0 in a model that is no map */
    double *codes;   /* nodes x inputs, in raw units */
    /* The rest has an entry for each node. */
    double *u_matrix; /* the mean scaled distance to its neighbours' codes */
    double *hits;     /* the total weight of the training rows that it wins */
    int *labels;      /* their most frequent class, or -1; NULL for a map without a target */
} Map;

PORTABLE int lattice_nodes(Lattice lattice) {
    return lattice.width * lattice.height;
}

/* In half nodes. */
PORTABLE int lattice_shift(Lattice lattice, int y) {
    return y & (int)lattice.hexagonal;
}

PORTABLE int shorter_way(int offset, int period, bool wraps) {
    int direct = offset < 0 ? -offset : offset, around = wraps ? period - direct : direct;
    return around < direct ? around : direct;
}

/* The length of an offset along a line, both in half nodes. */
PORTABLE int lattice_across(Lattice lattice, int offset) {
    return shorter_way(offset, 2 * lattice.width, lattice.toroidal);
}

PORTABLE int lattice_down(Lattice lattice, int offset) {
    return shorter_way(offset, lattice.height, lattice.toroidal);
}

/* a b + c, with one rounding wherever the hardware can, so that devices agree to the bit. */
PORTABLE float fused(float a, float b, float c) {
#if defined(__CUDA_ARCH__) || defined(__FP_FAST_FMAF)
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* The squared distance for those two lengths. */
PORTABLE float lattice_square(Lattice lattice, int across, int down) {
    float x = 0.5F * (float)across, y = (float)down;
    return fused(x, x, (lattice.hexagonal ? 0.75F : 1) * y * y);
}

PORTABLE float lattice_square_between(Lattice lattice, int x, int y, int other_x, int other_y) {
    int offset = 2 * (x - other_x) + lattice_shift(lattice, y) - lattice_shift(lattice, other_y);
    return lattice_square(lattice, lattice_across(lattice, offset),
                          lattice_down(lattice, y - other_y));
}

/* A node touches six others on a hexagonal grid, and eight on a rectangular one. */
PORTABLE bool lattice_touches(Lattice lattice, int a, int b) {
    int width = lattice.width;
    return a != b &&
           lattice_square_between(lattice, a % width, a / width, b % width, b / width) <= 2;
}

#endif
