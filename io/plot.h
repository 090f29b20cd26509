/* Panels of inline SVG with two axes, and the lines and marks on them. */
#ifndef MARQ_IO_PLOT_H
#define MARQ_IO_PLOT_H

#include "io/html.h"
#include "io/plot_axis.h"

/* Lengths are in pixels of a page at its full width. Text in a panel is FONT high. */
enum { PAGE_WIDTH = 720, FONT = 11 };

/* Each has its own colour, dashes and mark, so that any one of those tells them apart. */
enum { PLOT_STYLES = 4 };

typedef struct {
    double x, y, width, height;
} Box;

/* One SVG picture under a heading, which may be NULL. `about` describes it to a screen reader. */
void panel_open(Page *page, double width, double height, const char *heading, const char *about);
void panel_close(Page *page);
/* A name of at most `room` pixels that ends at (x, y), turned by `angle` degrees. */
void panel_name(Page *page, double x, double y, int angle, const char *name, double room);

typedef struct {
    Page *page;
    double width, height;
    const char *heading, *x_name, *y_name;
    Axis x, y;
    const char *const *rows; /* in the place of the y axis, from the top, ending with NULL */
    bool square;             /* the height then follows from the width */
    bool downwards;          /* y rises towards the bottom */
    Box box;                 /* of the axes; plot_open sets it */
} Plot;

/* Draws the axes. Close it with panel_close. */
void plot_open(Plot *plot);
double plot_x(const Plot *plot, double value);
double plot_y(const Plot *plot, double value);

/* The ticks and labels of an axis along the bottom of a box. */
void plot_bottom_axis(Page *page, const Axis *axis, Box box, const char *name);

/* Points that have no place on the axes are left out. */
typedef struct {
    const double *x, *y;
    int64_t count;
} Points;

/* x rises. Of the points in one column of pixels, the lowest and the highest are drawn. */
void plot_line(const Plot *plot, Points points, int style);
/* Small, translucent dots, for many points. */
void plot_cloud(const Plot *plot, Points points, int style);
/* The outline of `count` bars that share the x axis equally. */
void plot_steps(const Plot *plot, const double *heights, int count, int style);
void plot_mark(const Plot *plot, double x, double y, int style, bool hollow);
/* A thin line between two points, of a class that the style sheet knows. */
void plot_rule(const Plot *plot, const char *class, double x, double y, double to_x, double to_y);

typedef enum { KEY_LINE, KEY_MARK, KEY_HOLLOW } KeyKind;

/* Keys go between legend_open and legend_close. */
void legend_open(Page *page);
void legend_key(Page *page, KeyKind kind, int style, const char *name);
void legend_close(Page *page);

#endif
