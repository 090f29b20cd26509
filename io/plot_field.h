/* Values as colours: on the nodes of a grid, or in the cells of a table. */
#ifndef MARQ_IO_PLOT_FIELD_H
#define MARQ_IO_PLOT_FIELD_H

#include "core/map.h"
#include "io/plot.h"

/* The two ramps change steadily in lightness, so they also read in grey. With CLASSES, a value is a
 * whole number below CLASS_COLORS. */
typedef enum { DARK_TO_LIGHT, PALE_TO_BLUE, CLASSES } Palette;
enum { CLASS_COLORS = 11 };

typedef struct {
    Lattice lattice;      /* its first line is at the top */
    const double *values; /* node n has values[n stride]; NaN is blank */
    int64_t stride;
    Palette palette;
    Axis axis; /* from the first colour to the last */
} Field;

Range field_range(const Field *field);
/* Its height over its width. */
double lattice_aspect(Lattice lattice);
/* The middle of a node, and its width and height. */
Box lattice_cell(Lattice lattice, Box box, int node);

/* A shape for each node. */
void field_shapes(Page *page, const Field *field, Box box);
/* A picture. Beyond `side` nodes each way, a pixel is the mean of several, or for classes one of
 * them. */
void field_picture(Page *page, const Field *field, Box box, int side);
/* A picture of side x side counts, shaded by their logarithms. 0 is blank. */
void field_density(Page *page, const double *counts, int side, Box box);
/* The ramp, from left to right. */
void field_bar(Page *page, Palette palette, Box box);

uint32_t palette_color(Palette palette, double share);
/* "#rrggbb" */
void html_color(Page *page, uint32_t color);
/* Text in the middle of a cell, in black or white as its colour needs. The caller writes the text,
 * and ends the element. */
void cell_text_open(Page *page, Box cell, uint32_t color);

#endif
