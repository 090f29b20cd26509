/* A report's figures of a map: the U-matrix, hits, labels and component planes. */
#include "core/ranked.h"
#include "io/plot_field.h"
#include "io/report_parts.h"

enum {
    MOST_SHAPES = 12000, /* in one figure; more nodes make pictures */
    MOST_SIDE = 512,     /* of a picture, in nodes */
    MOST_PLANE_PIXELS = 1200000,
    MOST_PLANES = 300,
    LEAST_LETTERED_CELL = 12,
    MOST_SPARSE_SIDE = 128, /* a lone node that is smaller cannot be seen */
    MOST_CELL = 48,
    MARGIN = 10,
    BAR_HEIGHT = 8
};

/* How a figure draws its panels. */
typedef struct {
    double width;
    bool shapes;
    int side;
} Layout;

static Layout lay_out(Lattice lattice, int panels, int across) {
    int64_t nodes = lattice_nodes(lattice);
    /* A long map needs the page's width. */
    across = lattice_aspect(lattice) < 0.3 ? (int)pieces(across, 3) : across;
    int side = (int)smaller(MOST_SIDE, (int)sqrt((double)MOST_PLANE_PIXELS / panels));
    return (Layout){(double)PAGE_WIDTH / across, nodes * panels <= MOST_SHAPES,
                    across > 2 ? (int)smaller(side, PAGE_WIDTH / across) : side};
}

/* A map of a very odd shape is stretched, so that it can still be seen. */
static Box map_box(Lattice lattice, double panel_width) {
    double room = fmin(panel_width - 2 * MARGIN, MOST_CELL * fmax(lattice.width, 3)),
           aspect = lattice_aspect(lattice);
    double height = fmax(fmin(room * aspect, 1.2 * room), 16);
    double width = fmax(fmin(room, height / aspect), 16);
    return (Box){(panel_width - width) / 2, 3, width, height};
}

/* Leaves the panel open, with `below` pixels under the map, whose box it returns. */
static Box draw_nodes(Page *page, const Field *field, Layout layout, const char *heading,
                      double below) {
    Box box = map_box(field->lattice, layout.width);
    panel_open(page, layout.width, box.y + box.height + below, heading,
               heading ? heading : "The map");
    if (layout.shapes)
        return field_shapes(page, field, box), box;
    html(page, "<rect class=\"blank\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\"/>", box.x, box.y,
         box.width, box.height);
    field_picture(page, field, box, layout.side);
    return box;
}

static Box draw_bar(Page *page, const Field *field, Layout layout, Box map, double inset) {
    Box bar = {inset, map.y + map.height + 6, layout.width - 2 * inset, BAR_HEIGHT};
    field_bar(page, field->palette, bar);
    return bar;
}

static Box draw_measured(Page *page, const Field *field, Layout layout, const char *heading,
                         const char *name) {
    Box box = draw_nodes(page, field, layout, heading, 54);
    plot_bottom_axis(page, &field->axis, draw_bar(page, field, layout, box, layout.width / 6),
                     name);
    return box;
}

static bool has_room(const Field *field, Box box, double digits) {
    Box cell = lattice_cell(field->lattice, box, 0);
    return cell.height >= FONT && cell.width >= fmax(LEAST_LETTERED_CELL, 0.6 * FONT * digits);
}

/* Opens the text on a node, unless that is blank. */
static bool letter_node(Page *page, const Field *field, Box box, int node) {
    double value = field->values[node];
    if (!isnan(value))
        cell_text_open(page, lattice_cell(field->lattice, box, node),
                       palette_color(field->palette, axis_share(&field->axis, value)));
    return !isnan(value);
}

/* The hits of each square of `block` nodes a side. */
static Field sum_hits(Lattice lattice, const double *hits, int block, Arena *arena) {
    Lattice blocks = {(int)pieces(lattice.width, block), (int)pieces(lattice.height, block),
                      lattice.hexagonal, false};
    double *sums = TAKE(arena, double, lattice_nodes(blocks));
    for (int node = 0; sums && node < lattice_nodes(lattice); node++)
        sums[node / lattice.width / block * blocks.width + node % lattice.width / block] +=
            hits[node];
    for (int i = 0; sums && i < lattice_nodes(blocks); i++)
        sums[i] = sums[i] > 0 ? sums[i] : NAN;
    /* A pale speck would not show. */
    return (Field){blocks, sums, 1,
                   .palette = larger(lattice.width, lattice.height) > MOST_SPARSE_SIDE / 3
                                  ? DARK_TO_LIGHT
                                  : PALE_TO_BLUE};
}

static void draw_hits(Page *page, Lattice lattice, const double *hits, Layout layout,
                      const char *heading) {
    int block = (int)pieces(larger(lattice.width, lattice.height), MOST_SPARSE_SIDE);
    Field field = sum_hits(lattice, hits, block, &page->arena);
    const double *values = field.values;
    if (!values)
        return;
    Range range = field_range(&field);
    field.axis = range.high > 100 * range.low ? axis_wide(range, 5, 1)
                                              : axis_whole((Range){0, range.high}, 5);
    const char *name =
        block > 1 ? arena_format(&page->arena, "Rows in %d × %d nodes", block, block) : "Rows";
    Box box = draw_measured(page, &field, layout, heading, name);
    bool numbered = has_room(&field, box, 1.3 * (1 + floor(log10(range.high))));
    for (int node = 0; numbered && node < lattice_nodes(field.lattice); node++)
        if (letter_node(page, &field, box, node))
            html(page, "%g</text>",
                 values[node] < 1 ? round(10 * values[node]) / 10 : round(values[node]));
    panel_close(page);
}

static void note_blocks(Page *page, Lattice lattice, Layout layout) {
    if (!layout.shapes && larger(lattice.width, lattice.height) > layout.side)
        html(page, " Beyond %d nodes each way, neighbouring nodes share a pixel.", layout.side);
}

static void write_overview(Page *page, const Report *report) {
    const Map *map = &report->model->map;
    Layout layout = lay_out(map->lattice, 2, 2);
    Field heights = {map->lattice, map->u_matrix, 1, .palette = DARK_TO_LIGHT};
    heights.axis = axis_exact(field_range(&heights), 5);
    figure_open(page, "map");
    draw_measured(page, &heights, layout, "U-matrix", "Distance to neighbours");
    panel_close(page);
    draw_hits(page, map->lattice, map->hits, layout, "Hits of the training rows");
    if (report->given_hits)
        draw_hits(page, map->lattice, report->given_hits, layout, "Hits of the given rows");
    figure_caption(page, "U-matrix and hits");
    html(page, "The U-matrix has the mean scaled distance to neighbouring codes, so light ridges "
               "lie between clusters. A node’s hits are the rows that "
               "it wins, and a node with none is white. Node (0, 0) is at the top left.");
    note_blocks(page, map->lattice, layout);
    figure_close(page);
}

/* Gives each class its place among those with the most nodes, or else the last colour. */
static int *color_classes(const Report *report, Arena *arena) {
    const Map *map = &report->model->map;
    int classes = model_classes(report->model), *colors = TAKE(arena, int, classes);
    double *nodes = TAKE(arena, double, classes);
    for (int node = 0; nodes && node < lattice_nodes(map->lattice); node++)
        if (map->labels[node] >= 0 && classes > CLASS_COLORS)
            nodes[map->labels[node]]++;
    const int *ranked = ranked_indices(nodes, classes, arena);
    for (int k = 0; colors && ranked && k < classes; k++)
        colors[ranked[k]] = (int)smaller(k, CLASS_COLORS - 1);
    return ranked ? colors : NULL;
}

/* Short names, such as digits, stand for themselves on the nodes, and others take letters. */
static bool has_short_names(const Report *report) {
    for (int k = 0; k < model_classes(report->model); k++)
        if (html_width(report->model->targets->categories[k]) > 1.2)
            return false;
    return true;
}

static const char *const LETTERS[CLASS_COLORS] = {"A", "B", "C", "D", "E", "F",
                                                  "G", "H", "I", "J", "K"};

static void write_class_keys(Page *page, const Report *report, const int *colors) {
    int classes = model_classes(report->model);
    legend_open(page);
    for (int color = 0; color < smaller(classes, CLASS_COLORS); color++) {
        int k = 0;
        while (colors[k] != color)
            k++;
        html(page, "<span><span style=\"margin:0 5px 0 0;width:11px;height:11px;background:");
        html_color(page, palette_color(CLASSES, color / (CLASS_COLORS - 1.0)));
        html(page, has_short_names(report) ? "\"></span><bdi>" : "\"></span>%s: <bdi>",
             LETTERS[color]);
        bool rest = color == CLASS_COLORS - 1 && classes > CLASS_COLORS;
        html_shortened(page, rest ? "others" : report->model->targets->categories[k], 16);
        html(page, "</bdi></span> ");
    }
    legend_close(page);
}

static void write_labels(Page *page, const Report *report) {
    const Map *map = &report->model->map;
    int *colors = color_classes(report, &page->arena);
    double *values = TAKE(&page->arena, double, lattice_nodes(map->lattice));
    if (!colors || !values)
        return;
    for (int node = 0; node < lattice_nodes(map->lattice); node++)
        values[node] = map->labels[node] < 0 ? NAN : (double)colors[map->labels[node]];
    Field field = {map->lattice, values, 1, CLASSES, {.high = CLASS_COLORS - 1}};
    Layout layout = lay_out(map->lattice, 2, 2);
    layout.width = fmin(1.25 * layout.width, PAGE_WIDTH);
    layout.side = MOST_SPARSE_SIDE;
    figure_open(page, "labels");
    write_class_keys(page, report, colors);
    Box box = draw_nodes(page, &field, layout, NULL, 4);
    bool lettered = has_room(&field, box, 2), named = has_short_names(report);
    for (int node = 0; lettered && node < lattice_nodes(map->lattice); node++)
        if (letter_node(page, &field, box, node))
            html(page, "%s</text>",
                 named ? report->model->targets->categories[map->labels[node]]
                       : LETTERS[(int)values[node]]);
    panel_close(page);
    figure_caption(page, "Labels");
    report_name_target(page, report);
    html(page, "A node has the most frequent class among the training rows that it wins.");
    note_blocks(page, map->lattice, layout);
    figure_close(page);
}

static Field plane_of(const Model *model, int input) {
    Field field = {model->map.lattice, model->map.codes + input, model->network.inputs,
                   .palette = DARK_TO_LIGHT};
    field.axis = axis_exact(field_range(&field), 1);
    return field;
}

static void draw_plane(Page *page, const Model *model, int input, Layout layout,
                       const char *heading) {
    Field field = plane_of(model, input);
    Box box = draw_nodes(page, &field, layout, heading, 32);
    Box bar = draw_bar(page, &field, layout, box, MARGIN);
    /* The two ends would otherwise read the same. */
    double width = field.axis.high - field.axis.low, y = bar.y + bar.height + FONT;
    html(page, "<text class=\"aside\" x=\"%f\" y=\"%f\">%g</text>", bar.x, y, field.axis.low);
    bool close = width < fabs(field.axis.low) / 500;
    html(page, "<text class=\"aside end\" x=\"%f\" y=\"%f\">%s%g</text>\n", bar.x + bar.width, y,
         close ? "+" : "", close ? width : field.axis.high);
    panel_close(page);
}

/* Marks the inputs whose scaled codes span the most. */
static bool *choose_planes(const Model *model, Arena *arena) {
    int inputs = model->network.inputs;
    bool *chosen = TAKE(arena, bool, inputs);
    double *spans = TAKE(arena, double, inputs);
    for (int i = 0; spans && i < inputs; i++) {
        Range range =
            field_range(&(Field){model->map.lattice, model->map.codes + i, .stride = inputs});
        spans[i] = (range.high - range.low) / model->input_scaling.spread[i];
    }
    const int *ranked = ranked_indices(spans, inputs, arena);
    for (int i = 0; chosen && ranked && i < smaller(inputs, MOST_PLANES); i++)
        chosen[ranked[i]] = true;
    return chosen;
}

static const char *plane_name(const Variable *variable, int category, Arena *arena) {
    if (variable->category_count == 0)
        return variable->name;
    const char *text = variable->categories[category];
    return arena_format(arena, "%s = %s", variable->name, *text ? text : "(missing)");
}

static void write_planes(Page *page, const Model *model) {
    int inputs = model->network.inputs, count = (int)smaller(inputs, MOST_PLANES);
    int across = count <= 3 || count == 5 || count == 6 || count == 9 ? 3 : count <= 24 ? 4 : 6;
    Layout layout = lay_out(model->map.lattice, count, across);
    const bool *chosen = choose_planes(model, &page->arena);
    figure_open(page, "planes");
    for (int v = 0, input = 0; chosen && v < model->input_count; v++)
        for (int c = 0; c < variable_width(&model->inputs[v]); c++, input++)
            if (chosen[input])
                draw_plane(page, model, input, layout,
                           plane_name(&model->inputs[v], c, &page->arena));
    figure_caption(page, "Component planes");
    html(page, "Each input’s value in the nodes’ codes, in its own units.");
    if (count < inputs)
        html(page, " These are the %d of %g inputs that vary most over the map.", count,
             (double)inputs);
    note_blocks(page, model->map.lattice, layout);
    figure_close(page);
}

void report_map(Page *page, const Report *report) {
    write_overview(page, report);
    if (report->model->map.labels && model_classes(report->model))
        write_labels(page, report);
    write_planes(page, report->model);
}
