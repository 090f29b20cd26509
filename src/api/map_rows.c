#include "api/map_rows.h"

#include <inttypes.h>

static const char *const HEADINGS[] = {"node_x", "node_y", "node", "distance"};
enum { NODE_FIGURE = 2, FIGURES = sizeof HEADINGS / sizeof *HEADINGS };

int map_prediction_width(const Model *model) {
    return FIGURES + model->target_count;
}

void map_headings(const Model *model, Column *columns) {
    if (model->target_count)
        *columns++ = (Column){model->targets->name, COLUMN_CATEGORY, false, model_classes(model),
                              .categories = model->targets->categories};
    for (int c = 0; c < FIGURES; c++)
        columns[c].name = HEADINGS[c];
}

double *map_put_match(const Map *map, Match match, double *cells) {
    int y = match.node / map->lattice.width;
    double figures[FIGURES] = {match.node % map->lattice.width, y, match.node, match.distance};
    if (map->labels)
        *cells++ =
            match.node < 0 || map->labels[match.node] < 0 ? NAN : (double)map->labels[match.node];
    for (int c = 0; c < FIGURES; c++)
        *cells++ = match.node < 0 ? NAN : figures[c];
    return cells;
}

marq_status map_predict(Finder *finder, const RowSet *set, double *predictions, Error *error) {
    Rows rows = set_rows(set);
    for (int64_t first = 0, count = 0; first < rows.count; first += count) {
        count = smaller(finder->replica.map.capacity, rows.count - first);
        TRY(finder_match(finder, &rows, first, count, false, error));
        for (int64_t n = 0; n < count; n++) {
            if (isinf(finder->matches[n].distance))
                return BAD_INPUT(
                    error, "row %" PRId64 " is so far from the map that its distance overflows",
                    set->first + first + n + 1);
            predictions =
                map_put_match(&finder->replica.model->map, finder->matches[n], predictions);
        }
    }
    return MARQ_OK;
}

int map_predicted_node(const Model *model, const double *predictions, int64_t n) {
    double node = predictions[n * map_prediction_width(model) + model->target_count + NODE_FIGURE];
    return isnan(node) ? -1 : (int)node;
}
