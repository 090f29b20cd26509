#include "io/plot_field.h"

#include "io/png.h"

/* Level 0 is blank. */
enum { LEVELS = 64, STOPS = 9 };

/* Viridis, and a ramp of blues. */
static const uint32_t COLORS[][STOPS] = {
    {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725},
    {0xe8f1f8, 0xc9dff0, 0xa5cbe6, 0x7db3d9, 0x5599c9, 0x327db6, 0x18629e, 0x0c477f, 0x082c58}};
/* Okabe and Ito's colours for colour-blind readers, two darker ones, and a grey. */
static const uint32_t CLASS_PALETTE[CLASS_COLORS] = {0x0072b2, 0xe69f00, 0x009e73, 0xf0e442,
                                                     0xcc79a7, 0x56b4e9, 0xd55e00, 0x222222,
                                                     0x332288, 0x882255, 0xbbbbbb};

uint32_t palette_color(Palette palette, double share) {
    if (palette == CLASSES)
        return CLASS_PALETTE[lround(share * (CLASS_COLORS - 1))];
    double place = fmin(fmax(share, 0), 1) * (STOPS - 1);
    int stop = (int)smaller((int)place, STOPS - 2);
    uint32_t color = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = COLORS[palette][stop] >> shift & 255;
        double to = COLORS[palette][stop + 1] >> shift & 255;
        color |= (uint32_t)lround(from + (place - stop) * (to - from)) << shift;
    }
    return color;
}

void html_color(Page *page, uint32_t color) {
    (void)fprintf(page->stream, "#%06x", (unsigned)color);
}

static int level_count(const Field *field) {
    return field->palette == CLASSES ? CLASS_COLORS : LEVELS;
}

static uint32_t level_color(const Field *field, int level) {
    return palette_color(field->palette, (level - 1.0) / (level_count(field) - 1));
}

static int level_of(const Field *field, double value) {
    if (isnan(value))
        return 0;
    if (field->palette == CLASSES)
        return 1 + (int)value;
    return 1 + (int)lround(fmin(fmax(axis_share(&field->axis, value), 0), 1) * (LEVELS - 1));
}

Range field_range(const Field *field) {
    Range range = EMPTY_RANGE;
    for (int node = 0; node < lattice_nodes(field->lattice); node++)
        range_add(&range, field->values[node * field->stride]);
    return range;
}

/* On whole numbers, a square is 2 by 2, and a hexagon 2 by 4 with its lines 3 apart. */
static Box lattice_units(Lattice lattice) {
    if (!lattice.hexagonal)
        return (Box){0, 0, 2 * lattice.width, 2 * lattice.height};
    return (Box){0, 0, 2 * lattice.width + (lattice.height > 1), 3 * lattice.height + 1};
}

double lattice_aspect(Lattice lattice) {
    Box units = lattice_units(lattice);
    return units.height / units.width / (lattice.hexagonal ? sqrt(3) : 1);
}

Box lattice_cell(Lattice lattice, Box box, int node) {
    Box units = lattice_units(lattice);
    int x = node % lattice.width, y = node / lattice.width, pitch = 2 + lattice.hexagonal;
    double across = box.width / units.width, down = box.height / units.height;
    return (Box){box.x + across * (2 * x + 1 + lattice_shift(lattice, y)),
                 box.y + down * (pitch * y + pitch - 1), 2 * across, pitch * down};
}

static void put_level(Page *page, const Field *field, const uint8_t *levels, int level) {
    Lattice lattice = field->lattice;
    bool begun = false;
    for (int node = 0; node < lattice_nodes(lattice); node++) {
        if (levels[node] != level)
            continue;
        if (!begun && level == 0) {
            html(page, "<path class=\"blank\" d=\"");
        } else if (!begun) {
            html(page, "<path color=\"");
            html_color(page, level_color(field, level));
            html(page, "\" d=\"");
        }
        begun = true;
        int x = node % lattice.width, y = node / lattice.width;
        if (lattice.hexagonal)
            html(page, "M%d %dl1-1 1 1v2l-1 1-1-1z", 2 * x + lattice_shift(lattice, y), 3 * y + 1);
        else
            html(page, "M%d %dh2v2h-2z", 2 * x, 2 * y);
    }
    if (begun)
        html(page, "\"/>\n");
}

void field_shapes(Page *page, const Field *field, Box box) {
    uint8_t *levels = TAKE(&page->arena, uint8_t, lattice_nodes(field->lattice));
    if (!levels)
        return;
    for (int node = 0; node < lattice_nodes(field->lattice); node++)
        levels[node] = (uint8_t)level_of(field, field->values[node * field->stride]);
    Box units = lattice_units(field->lattice);
    html(page,
         "<svg class=\"nodes\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" viewBox=\"0 0 %f %f\" "
         "preserveAspectRatio=\"none\">\n",
         box.x, box.y, box.width, box.height, units.width, units.height);
    for (int level = 0; level <= level_count(field); level++)
        put_level(page, field, levels, level);
    html(page, "</svg>\n");
}

/* Of the nodes in block (x, y), when the grid is cut into `across` by `down` blocks. */
static double block_value(const Field *field, int x, int y, int across, int down) {
    int64_t width = field->lattice.width, height = field->lattice.height, count = 0;
    double mean = 0;
    for (int64_t j = y * height / down; j < (y + 1) * height / down; j++)
        for (int64_t i = x * width / across; i < (x + 1) * width / across; i++) {
            double value = field->values[(j * width + i) * field->stride];
            if (!isnan(value) && (count == 0 || field->palette != CLASSES))
                mean += (value - mean) / (double)++count;
        }
    return count ? mean : NAN;
}

/* A hexagon is two pixels wide, so that a line can be shifted by half of one. */
static Picture paint(const Field *field, int side, Arena *arena) {
    Lattice lattice = field->lattice;
    int across = (int)smaller(lattice.width, side), down = (int)smaller(lattice.height, side);
    lattice.hexagonal &= across == lattice.width && down == lattice.height;
    int size = 1 + lattice.hexagonal, width = size * across + lattice.hexagonal;
    uint8_t *pixels = TAKE(arena, uint8_t, (int64_t)width * down);
    uint32_t *palette = TAKE(arena, uint32_t, LEVELS + 1);
    if (!pixels || !palette)
        return (Picture){0};
    for (int level = 0; level <= level_count(field); level++)
        palette[level] = level ? level_color(field, level) : 0xffffff;
    for (int y = 0; y < down; y++)
        for (int x = 0; x < across; x++) {
            uint8_t *pixel = pixels + y * width + size * x + lattice_shift(lattice, y);
            pixel[0] = pixel[size - 1] = level_of(field, block_value(field, x, y, across, down));
        }
    return (Picture){width, down, pixels, palette, level_count(field) + 1};
}

void field_picture(Page *page, const Field *field, Box box, int side) {
    Picture picture = paint(field, side, &page->arena);
    size_t size = 0;
    const unsigned char *file = picture.pixels ? png_encode(picture, &page->arena, &size) : NULL;
    html(page,
         "<image x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" preserveAspectRatio=\"none\" "
         "href=\"data:image/png;base64,",
         box.x, box.y, box.width, box.height);
    html_base64(page, file, size);
    html(page, "\"/>\n");
}

void field_density(Page *page, const double *counts, int side, Box box) {
    double *shades = TAKE(&page->arena, double, side *side);
    if (!shades)
        return;
    for (int i = 0; i < side * side; i++)
        shades[i] = counts[i] > 0 ? log(counts[i]) : NAN;
    Field field = {{side, side, false, false}, shades, 1, .palette = PALE_TO_BLUE};
    /* The palest colours would hide a lone row. */
    Range range = field_range(&field);
    double span = fmax(range.high - range.low, 1);
    field.axis = (Axis){range.low - span / 3, .high = range.low + span};
    field_picture(page, &field, box, side);
}

void field_bar(Page *page, Palette palette, Box box) {
    html(page, "<linearGradient id=\"g%d\">", ++page->ids);
    for (int stop = 0; stop < STOPS; stop++) {
        html(page, "<stop offset=\"%g\" stop-color=\"", stop / (STOPS - 1.0));
        html_color(page, COLORS[palette][stop]);
        html(page, "\"/>");
    }
    html(page,
         "</linearGradient><rect class=\"ramp\" x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" "
         "fill=\"url(#g%d)\"/>\n",
         box.x, box.y, box.width, box.height, page->ids);
}

void cell_text_open(Page *page, Box cell, uint32_t color) {
    double lightness = 0.3 * (color >> 16) + 0.59 * (color >> 8 & 255) + 0.11 * (color & 255);
    html(page, "<text class=\"cell%s\" x=\"%f\" y=\"%f\">", lightness < 125 ? " pale" : "", cell.x,
         cell.y + 3.5);
}
