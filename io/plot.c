#include "io/plot.h"

enum { TICK = 4, TOP = 8, RIGHT = 16, BOTTOM = 40, LEFT = 54, MOST_NAME_WIDTH = 230 };

void panel_open(Page *page, double width, double height, const char *heading, const char *about) {
    html(page, "<div class=\"panel\" style=\"width:%f%%\">", floor(1000 * width / PAGE_WIDTH) / 10);
    if (heading) {
        html(page, "<h3 title=\"%s\">", heading);
        html_shortened(page, heading, width / (FONT + 2));
        html(page, "</h3>");
    }
    html(page,
         "\n<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %f %f\" role=\"img\" "
         "aria-label=\"%s\">\n",
         width, height, about);
}

void panel_close(Page *page) {
    html(page, "</svg></div>\n");
}

void panel_name(Page *page, double x, double y, int angle, const char *name, double room) {
    html(page, "<text class=\"name\" transform=\"translate(%f %f) rotate(%d)\" dy=\"4\">", x, y,
         angle);
    html_shortened(page, name, room / FONT);
    if (html_width(name) > room / FONT)
        html(page, "<title>%s</title>", name);
    html(page, "</text>\n");
}

double plot_x(const Plot *plot, double value) {
    return plot->box.x + plot->box.width * axis_share(&plot->x, value);
}

double plot_y(const Plot *plot, double value) {
    double share = axis_share(&plot->y, value);
    return plot->box.y + plot->box.height * (plot->downwards ? share : 1 - share);
}

static void name_axis(Page *page, const Axis *axis, const char *name, Box place, int angle) {
    char units[LABEL_SIZE];
    axis_units(axis, units);
    html(page, "<text class=\"label\" transform=\"translate(%f %f) rotate(%d)\">", place.x, place.y,
         angle);
    html_shortened(page, name, fmax(4, place.width / (FONT + 1) - html_width(units)));
    html(page, "%s</text></g>\n", units);
}

/* Every how many ticks there is room for a label. */
static int label_stride(const Axis *axis, const Tick *ticks, int count, double width) {
    double widest = 0, gap = width;
    for (int i = 0; i < count; i++) {
        widest = fmax(widest, FONT * html_width(ticks[i].label));
        if (i > 0)
            gap = fmin(gap, width * (axis_share(axis, ticks[i].value) -
                                     axis_share(axis, ticks[i - 1].value)));
    }
    return (int)ceil((widest + 2) / fmax(gap, 1));
}

void plot_bottom_axis(Page *page, const Axis *axis, Box box, const char *name) {
    Tick ticks[MOST_TICKS];
    int count = axis_ticks(axis, ticks), stride = label_stride(axis, ticks, count, box.width);
    double bottom = box.y + box.height;
    html(page, "<g class=\"x\">");
    for (int i = 0; i < count; i++) {
        double x = box.x + box.width * axis_share(axis, ticks[i].value);
        html(page, "<path d=\"M%f %fv%d\"/>", x, bottom, TICK);
        if (i % stride == 0)
            html(page, "<text x=\"%f\" y=\"%f\">%s</text>", x, bottom + 16, ticks[i].label);
    }
    name_axis(page, axis, name, (Box){box.x + box.width / 2, bottom + 33, box.width + 30, 0}, 0);
}

static void draw_left_axis(const Plot *plot) {
    Tick ticks[MOST_TICKS];
    Box box = plot->box;
    html(plot->page, "<g class=\"y\">");
    for (int i = 0, count = axis_ticks(&plot->y, ticks); i < count; i++) {
        double y = plot_y(plot, ticks[i].value);
        html(plot->page,
             "<path class=\"grid\" d=\"M%f %fh%f\"/><path d=\"M%f %fh-%d\"/>"
             "<text x=\"%f\" y=\"%f\" dy=\"4\">%s</text>",
             box.x, y, box.width, box.x, y, TICK, box.x - TICK - 2, y, ticks[i].label);
    }
    name_axis(plot->page, &plot->y, plot->y_name,
              (Box){FONT + 1, box.y + box.height / 2, box.height + 30, 0}, -90);
}

static double left_margin(const Plot *plot) {
    double widest = 0;
    for (int i = 0; plot->rows && plot->rows[i]; i++)
        widest = fmax(widest, FONT * html_width(plot->rows[i]));
    if (plot->rows)
        return fmin(widest, MOST_NAME_WIDTH) + 2 * FONT;
    Tick ticks[MOST_TICKS];
    for (int i = 0, count = axis_ticks(&plot->y, ticks); i < count; i++)
        widest = fmax(widest, FONT * html_width(ticks[i].label));
    return fmax(LEFT, widest + 2 * FONT);
}

void plot_open(Plot *plot) {
    double left = left_margin(plot), width = plot->width - left - RIGHT;
    plot->height = plot->square ? width + TOP + BOTTOM : plot->height;
    Box box = plot->box = (Box){left, TOP, width, plot->height - TOP - BOTTOM};
    panel_open(plot->page, plot->width, plot->height, plot->heading,
               plot->rows ? plot->x_name : plot->y_name);
    plot_bottom_axis(plot->page, &plot->x, box, plot->x_name);
    for (int i = 0; plot->rows && plot->rows[i]; i++)
        panel_name(plot->page, left - 6, plot_y(plot, i), 0, plot->rows[i], MOST_NAME_WIDTH);
    if (!plot->rows)
        draw_left_axis(plot);
    html(plot->page, "<path class=\"frame\" d=\"M%f %fv%fh%f\"/>\n", box.x, box.y, box.height,
         box.width);
}

static bool has_place(const Plot *plot, double x, double y) {
    return axis_bin(&plot->x, 1, x) == 0 && axis_bin(&plot->y, 1, y) == 0;
}

static void put_point(const Plot *plot, Points points, int64_t n) {
    html(plot->page, "%f,%f ", plot_x(plot, points.x[n]), plot_y(plot, points.y[n]));
}

/* Draws the column that begins at point `first`, and returns where the next one does. */
static int64_t put_column(const Plot *plot, Points points, int64_t first) {
    int64_t low = first, high = first, n = first + 1;
    double column = floor(plot_x(plot, points.x[first]));
    for (; n < points.count && has_place(plot, points.x[n], points.y[n]) &&
           floor(plot_x(plot, points.x[n])) == column;
         n++) {
        low = points.y[n] < points.y[low] ? n : low;
        high = points.y[n] > points.y[high] ? n : high;
    }
    put_point(plot, points, smaller(low, high));
    if (low != high)
        put_point(plot, points, larger(low, high));
    return n;
}

void plot_line(const Plot *plot, Points points, int style) {
    html(plot->page, "<polyline class=\"line s%d\" points=\"", style);
    for (int64_t n = 0; n < points.count;)
        n = has_place(plot, points.x[n], points.y[n]) ? put_column(plot, points, n) : n + 1;
    html(plot->page, "\"/>\n");
}

/* As a line's markers, dots take a third of the bytes of circles. */
void plot_cloud(const Plot *plot, Points points, int style) {
    int id = ++plot->page->ids;
    double crowding = fmin(1, sqrt((double)points.count / 1500));
    html(plot->page,
         "<marker id=\"m%d\" overflow=\"visible\"><circle class=\"s%d\" r=\"%f\" "
         "fill=\"currentColor\" opacity=\"%f\"/></marker>\n<polyline class=\"cloud\" fill=\"none\" "
         "style=\"marker:url(#m%d)\" points=\"",
         id, style, 2.6 - 1.1 * crowding, 0.8 - 0.4 * crowding, id);
    for (int64_t n = 0; n < points.count; n++)
        if (has_place(plot, points.x[n], points.y[n]))
            put_point(plot, points, n);
    html(plot->page, "\"/>\n");
}

void plot_steps(const Plot *plot, const double *heights, int count, int style) {
    Box box = plot->box;
    double bottom = box.y + box.height, width = box.width / count;
    html(plot->page, "<polyline class=\"line steps s%d\" points=\"%f,%f", style, box.x, bottom);
    for (int i = 0; i < count; i++) {
        double y = fmin(plot_y(plot, heights[i]), bottom);
        html(plot->page, " %f,%f %f,%f", box.x + i * width, y, box.x + (i + 1) * width, y);
    }
    html(plot->page, " %f,%f\"/>\n", box.x + box.width, bottom);
}

static void put_mark(Page *page, double x, double y, int style, bool hollow) {
    static const char *const SHAPES[PLOT_STYLES] = {
        "m-3.3 0a3.3 3.3 0 1 0 6.6 0a3.3 3.3 0 1 0-6.6 0", "m0-4.4l4 7h-8z", "m-3-3h6v6h-6z",
        "m0-4.2l4.2 4.2l-4.2 4.2l-4.2-4.2z"};
    html(page, "<path class=\"%s s%d\" d=\"M%f %f%s\"/>", hollow ? "hollow" : "mark", style, x, y,
         SHAPES[style]);
}

void plot_mark(const Plot *plot, double x, double y, int style, bool hollow) {
    if (has_place(plot, x, y))
        put_mark(plot->page, plot_x(plot, x), plot_y(plot, y), style, hollow);
}

void plot_rule(const Plot *plot, const char *class, double x, double y, double to_x, double to_y) {
    if (has_place(plot, x, y) && has_place(plot, to_x, to_y))
        html(plot->page, "<path class=\"%s\" d=\"M%f %fL%f %f\"/>\n", class, plot_x(plot, x),
             plot_y(plot, y), plot_x(plot, to_x), plot_y(plot, to_y));
}

void legend_open(Page *page) {
    html(page, "<p class=\"legend\">");
}

void legend_key(Page *page, KeyKind kind, int style, const char *name) {
    int width = kind == KEY_LINE ? 30 : 12;
    html(page, "<span><svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"10\">",
         width);
    if (kind == KEY_LINE)
        html(page, "<path class=\"line s%d\" d=\"M1 5h28\"/>", style);
    else
        put_mark(page, width / 2.0, 5, style, kind == KEY_HOLLOW);
    html(page, "</svg>");
    html_shortened(page, name, 30);
    html(page, "</span> ");
}

void legend_close(Page *page) {
    html(page, "</p>\n");
}
