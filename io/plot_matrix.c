#include "io/plot_matrix.h"

#include "io/plot_field.h"

enum { TITLE = 22, GAP = 5, MOST_NAME_WIDTH = 130, MOST_CELL = 44, MARGIN = 14 };

static double widest_name(const char *const *names, int count) {
    double widest = 0;
    for (int i = 0; i < count; i++)
        widest = fmax(widest, FONT * html_width(names[i]));
    return fmin(widest, MOST_NAME_WIDTH);
}

/* A count that is too long for its cell is given in thousands or millions. */
static void put_value(Page *page, double value, bool counts, double width) {
    double digits = floor(width / (0.56 * FONT));
    if (!counts)
        (void)fprintf(page->stream, "%.2f", value);
    else if (value < pow(10, digits) && value < 1e6)
        (void)fprintf(page->stream, value < 10 ? "%.2g" : "%.0f", value);
    else if (value < 1e9)
        (void)fprintf(page->stream, value < 1e6 ? "%.0fk" : "%.2gM",
                      value / (value < 1e6 ? 1e3 : 1e6));
    else
        (void)fprintf(page->stream, "%.0e", value);
}

static void put_cell(Page *page, const Matrix *matrix, int at, Box cell) {
    double value = matrix->values[at];
    uint32_t color = value > 0 ? palette_color(PALE_TO_BLUE, matrix->shares[at]) : 0xf8f8f8;
    html(page, "<rect x=\"%f\" y=\"%f\" width=\"%f\" height=\"%f\" fill=\"", cell.x, cell.y,
         cell.width - 1, cell.height - 1);
    html_color(page, color);
    html(page, "\"/>");
    if (!(value > 0))
        return;
    cell_text_open(page, (Box){cell.x + cell.width / 2 - 0.5, cell.y + cell.height / 2, 0, 0},
                   color);
    put_value(page, value, matrix->counts, cell.width);
    html(page, "</text>\n");
}

static void name_columns(Page *page, const Matrix *matrix, Box grid, bool upright) {
    double width = grid.width / matrix->columns, y = grid.y + grid.height + GAP;
    for (int c = 0; c < matrix->columns; c++) {
        double x = grid.x + (c + 0.5) * width;
        if (upright)
            html(page, "<text class=\"column\" x=\"%f\" y=\"%f\">%s</text>", x, y + FONT - 2,
                 matrix->column_names[c]);
        else
            panel_name(page, x, y, -90, matrix->column_names[c], MOST_NAME_WIDTH);
    }
}

void plot_matrix(Page *page, const Matrix *matrix) {
    double left = TITLE + widest_name(matrix->row_names, matrix->rows) + GAP;
    double names = widest_name(matrix->column_names, matrix->columns);
    double width = floor(fmin(MOST_CELL, (PAGE_WIDTH - left - MARGIN) / matrix->columns));
    double height = fmin(width, matrix->rows > 5 ? 22 : 34);
    bool upright = names < width;
    Box grid = {left, 2, width * matrix->columns, height * matrix->rows};
    double bottom = grid.y + grid.height + GAP + (upright ? FONT : names);
    panel_open(page, left + grid.width + MARGIN, bottom + TITLE, matrix->heading,
               matrix->row_title);
    for (int r = 0; r < matrix->rows; r++) {
        double y = grid.y + r * height;
        panel_name(page, left - GAP, y + height / 2, 0, matrix->row_names[r], MOST_NAME_WIDTH);
        for (int c = 0; c < matrix->columns; c++)
            put_cell(page, matrix, r * matrix->columns + c,
                     (Box){left + c * width, y, width, height});
    }
    name_columns(page, matrix, grid, upright);
    html(page,
         "<text class=\"label\" x=\"%f\" y=\"%f\">%s</text>"
         "<text class=\"label\" transform=\"translate(%d %f) rotate(-90)\">%s</text>\n",
         left + grid.width / 2, bottom + TITLE - GAP, matrix->column_title, FONT + 1,
         grid.y + grid.height / 2, matrix->row_title);
    panel_close(page);
}
