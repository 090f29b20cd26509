/* A map's first codes. Both starts draw rows by their number among all, so ranks change nothing. */
#include "core/shuffle.h"
#include "som/trainer.h"

/* The components are those of a sample, found by orthogonal iteration. */
enum { MOST_SAMPLES = 4096, LEAST_SAMPLES = 64, SAMPLE_CELLS = 1 << 21, MOST_SWEEPS = 100 };
static const double SETTLED = 1e-9;

/* Distinct rows, until all have been drawn. Missing cells take the mean. */
static void draw_rows(const Trainer *trainer, int64_t *picks, int64_t count, double *cells,
                      double *weights) {
    const Model *model = trainer->job->model;
    Shuffle order =
        shuffle_make(trainer->all_rows, (Random){trainer->job->rules.seed, RANDOM_MAP, 1});
    for (int64_t i = 0; i < count; i++)
        picks[i] = shuffle_at(&order, i % trainer->all_rows);
    trainer_fetch(trainer, picks, count, cells, weights);
    for (int64_t n = 0; n < count; n++)
        for (int i = 0; i < model->network.inputs; i++, cells++)
            *cells = isnan(*cells) ? model->fill[i] : *cells;
}

/* Rows about the mean, in the device's units, each times the root of its share of the weight. */
typedef struct {
    int64_t count;
    int inputs;
    double *cells;
    double *axes[2], *images[2];
    double deviations[2]; /* along the axes */
} Sample;

static void scale_sample(const Trainer *trainer, const double *weights, Sample *sample) {
    double mass = 0, *cell = sample->cells;
    for (int64_t n = 0; n < sample->count; n++)
        mass += weights[n];
    for (int64_t n = 0; n < sample->count; n++) {
        double root = sqrt(weights[n] / mass);
        for (int i = 0; i < sample->inputs; i++, cell++)
            *cell = (*cell - trainer->job->model->fill[i]) * trainer->replica.factors[i] * root;
    }
}

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_multiple(double *to, double factor, const double *from, int count) {
    for (int i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* Makes an image the new axis, and returns how far that moved it. */
static double take_axis(Sample *sample, int k) {
    double *axis = sample->axes[k], *image = sample->images[k], moved = 0;
    if (k == 1)
        add_multiple(image, -dot(image, sample->axes[0], sample->inputs), sample->axes[0],
                     sample->inputs);
    double length = sqrt(dot(image, image, sample->inputs));
    sample->deviations[k] = sqrt(length);
    for (int i = 0; i < sample->inputs; i++) {
        double next = length > 0 ? image[i] / length : 0;
        moved = fmax(moved, fabs(next - axis[i]));
        axis[i] = next, image[i] = 0;
    }
    return moved;
}

static void find_components(Sample *sample, uint64_t seed) {
    for (int k = 0; k < 2; k++)
        for (int i = 0; i < sample->inputs; i++)
            sample->axes[k][i] = random_normal((Random){seed, RANDOM_MAP, 2 + k}, (uint64_t)i);
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        for (int64_t n = 0; n < sample->count; n++) {
            const double *row = sample->cells + n * sample->inputs;
            for (int k = 0; k < 2; k++)
                add_multiple(sample->images[k], dot(row, sample->axes[k], sample->inputs), row,
                             sample->inputs);
        }
        double moved = take_axis(sample, 0);
        if (fmax(moved, take_axis(sample, 1)) < SETTLED)
            return;
    }
}

/* From -1 to 1. */
static double place_on_side(int at, int count) {
    return count > 1 ? 2.0 * at / (count - 1) - 1 : 0;
}

/* The first component lies along the longer side. Data on one line has no second, and equal codes
 * would stay equal; there the shorter side fills the spaces of the longer. */
static void spread_codes(const Trainer *trainer, Sample *sample) {
    const Model *model = trainer->job->model;
    Lattice lattice = model->map.lattice;
    bool wide = lattice.width >= lattice.height;
    if (sample->deviations[1] < 1e-6 * sample->deviations[0]) {
        sample->axes[1] = sample->axes[0];
        sample->deviations[1] = sample->deviations[0] / (wide ? lattice.width : lattice.height);
    }
    double *code = model->map.codes;
    for (int node = 0; node < lattice_nodes(lattice); node++) {
        double x = place_on_side(node % lattice.width, lattice.width);
        double y = place_on_side(node / lattice.width, lattice.height);
        for (int i = 0; i < sample->inputs; i++)
            *code++ =
                model->fill[i] + ((wide ? x : y) * sample->deviations[0] * sample->axes[0][i] +
                                  (wide ? y : x) * sample->deviations[1] * sample->axes[1][i]) /
                                     trainer->replica.factors[i];
    }
}

static marq_status start_on_components(const Trainer *trainer, Arena *arena) {
    int inputs = trainer->replica.map.inputs;
    int64_t count = smaller(smaller(trainer->all_rows, MOST_SAMPLES),
                            larger(LEAST_SAMPLES, SAMPLE_CELLS / inputs));
    Sample sample = {count, inputs, .cells = TAKE(arena, double, count *inputs)};
    int64_t *picks = TAKE(arena, int64_t, count);
    double *weights = TAKE(arena, double, count);
    for (int k = 0; k < 2; k++) {
        sample.axes[k] = TAKE(arena, double, inputs);
        sample.images[k] = TAKE(arena, double, inputs);
    }
    TRY(comm_agree(trainer->comm, arena_check(arena, trainer->error), trainer->error));
    draw_rows(trainer, picks, count, sample.cells, weights);
    scale_sample(trainer, weights, &sample);
    find_components(&sample, trainer->job->rules.seed);
    spread_codes(trainer, &sample);
    return MARQ_OK;
}

static marq_status start_on_rows(const Trainer *trainer, Arena *arena) {
    const Map *map = &trainer->job->model->map;
    int64_t *picks = TAKE(arena, int64_t, lattice_nodes(map->lattice));
    TRY(comm_agree(trainer->comm, arena_check(arena, trainer->error), trainer->error));
    draw_rows(trainer, picks, lattice_nodes(map->lattice), map->codes, NULL);
    return MARQ_OK;
}

marq_status start_codes(const Trainer *trainer) {
    SomStart start = trainer->job->start;
    if (start == SOM_GIVEN)
        return MARQ_OK;
    Arena arena = {0};
    marq_status status = (start == SOM_ROWS ? start_on_rows : start_on_components)(trainer, &arena);
    arena_free(&arena);
    return status;
}
