#include "io/esom_writer.h"

#include <inttypes.h>

#include "io/number.h"

static void write_lines(const double *values, int64_t lines, int64_t width, FILE *stream) {
    for (int64_t i = 0; i < lines * width; i++) {
        char numeral[NUMBER_SIZE];
        (void)number_format(values[i], numeral);
        (void)fprintf(stream, "%s%c", numeral, (i + 1) % width ? ' ' : '\n');
    }
}

static void write_size(Lattice lattice, FILE *stream) {
    (void)fprintf(stream, "%%%d %d\n", lattice.height, lattice.width);
}

void esom_write_codes(const Model *model, FILE *stream) {
    write_size(model->map.lattice, stream);
    (void)fprintf(stream, "%%%d\n", model->network.inputs);
    write_lines(model->map.codes, lattice_nodes(model->map.lattice), model->network.inputs, stream);
}

void esom_write_heights(const Model *model, FILE *stream) {
    Lattice lattice = model->map.lattice;
    write_size(lattice, stream);
    write_lines(model->map.u_matrix, lattice.height, lattice.width, stream);
}

void esom_write_winners(const Model *model, const double *keys, const int *nodes, int64_t count,
                        FILE *stream) {
    int width = model->map.lattice.width;
    int64_t matched = 0;
    for (int64_t n = 0; n < count; n++)
        matched += nodes[n] >= 0;
    write_size(model->map.lattice, stream);
    (void)fprintf(stream, "%%%" PRId64 "\n", matched);
    for (int64_t n = 0; n < count; n++) {
        int y = nodes[n] / width;
        if (nodes[n] >= 0)
            write_lines((double[]){keys[n], y, nodes[n] % width}, 1, 3, stream);
    }
}
