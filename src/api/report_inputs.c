/* How much a network's outputs depend on each input, over a sample of the rows. */
#include <string.h>

#include "api/report_figures.h"
#include "api/slopes.h"
#include "core/ranked.h"

enum { MOST_ROWS = 10000, LEAST_ROWS = 32, MOST_CELLS = 1 << 21, MOST_SHOWN = 25 };
/* Multiply-adds. */
static const double MOST_WORK = 4e9;

static int64_t affordable_rows(const Model *model, Arena *arena) {
    const Network *network = &model->network;
    RawInputs inputs = layout_inputs(model, arena);
    double weights = (double)model_all_weights(model);
    double passes = 1.0 + network->outputs + inputs.count - inputs.numbers;
    int64_t rows = smaller(MOST_ROWS, MOST_CELLS / (network->inputs + network->outputs));
    return larger(LEAST_ROWS, smaller(rows, (int64_t)(MOST_WORK / weights / passes)));
}

void sample_open(Figures *figures, int64_t count) {
    Sample *sample = &figures->sample;
    *sample =
        (Sample){shuffle_make(count, (Random){0, RANDOM_SAMPLE, 0}),
                 .rows.count = smaller(count, affordable_rows(figures->model, figures->arena))};
    set_take(&sample->rows, &figures->model->network, true, figures->arena);
}

/* The rows come to lie in a random order. */
void sample_add(Figures *figures, const Sighting *row) {
    Sample *sample = &figures->sample;
    const Network *network = &figures->model->network;
    if (sample->seen == sample->order.count)
        return;
    int64_t n = shuffle_at(&sample->order, sample->seen++);
    if (n >= sample->rows.count)
        return;
    RowSet place = set_part(&sample->rows, network, n, 1);
    memcpy(place.inputs, row->inputs, network->inputs * sizeof(double));
    memcpy(place.targets, row->targets, network->outputs * sizeof(double));
    *place.weights = row->weight;
}

/* The standard deviation of a column's known values. Hypotenuses do not overflow. */
static double deviation(const RowSet *rows, const double *column, int stride) {
    double mass = 0, mean = 0, root = 0;
    for (int64_t n = 0; n < rows->count; n++) {
        double offset = column[n * stride] - mean, weight = rows->weights[n];
        if (isnan(offset) || weight == 0)
            continue;
        root = hypot(root, offset * sqrt(weight * (mass / (mass + weight))));
        mass += weight;
        mean += offset * (weight / mass);
    }
    return mass > 0 ? root / sqrt(mass) : 0;
}

/* Changes are summed in units of the output scaling, in which their squares are of a sound size. */
typedef struct {
    const Model *model;
    const RowSet *rows;
    Slopes slopes;
    int outputs, inputs;
    double *deviations, *jacobian, *coded, *before;
    double *squares; /* inputs x outputs, weighted */
    double mass;
} Probe;

static void add_slopes(Probe *probe, const RowSet *row) {
    /* The one output of a two-class model is the last of its values. */
    const double *slopes =
        probe->jacobian + (int64_t)(layout_values(probe->model) - probe->outputs) * probe->inputs;
    for (int k = 0; k < probe->outputs; k++)
        for (int i = 0; i < probe->inputs; i++) {
            double change =
                *slopes++ * probe->deviations[i] / probe->model->output_scaling.spread[k];
            probe->squares[(int64_t)i * probe->outputs + k] += *row->weights * change * change;
        }
}

/* Two rows' values differ by the root of 2 standard deviations, so half the square is comparable
 * with a slope's. */
static void add_swaps(Probe *probe, const RowSet *row, const RowSet *other) {
    Predictor *predictor = &probe->slopes.predictor;
    memcpy(probe->before, predictor_row(predictor, row->inputs), probe->outputs * sizeof(double));
    memcpy(probe->coded, row->inputs, probe->model->network.inputs * sizeof(double));
    for (int i = 0; i < probe->inputs; i++) {
        RawInput input = probe->slopes.inputs.at[i];
        if (!input.variable->category_count)
            continue;
        memcpy(probe->coded + input.cell, other->inputs + input.cell, input.width * sizeof(double));
        const double *after = predictor_row(predictor, probe->coded);
        for (int k = 0; k < probe->outputs; k++)
            probe->squares[(int64_t)i * probe->outputs + k] +=
                *row->weights * pow(after[k] - probe->before[k], 2) / 2;
        memcpy(probe->coded + input.cell, row->inputs + input.cell, input.width * sizeof(double));
    }
}

static void probe_rows(Probe *probe) {
    const Network *network = &probe->model->network;
    const RowSet *rows = probe->rows;
    for (int i = 0; i < probe->inputs; i++)
        probe->deviations[i] =
            deviation(rows, rows->inputs + probe->slopes.inputs.at[i].cell, network->inputs);
    for (int64_t n = 0; n < rows->count; n++) {
        RowSet row = set_part(rows, network, n, 1);
        RowSet other = set_part(rows, network, (n + 1) % rows->count, 1);
        if (!slopes_at(&probe->slopes, row.inputs, probe->jacobian))
            continue;
        add_slopes(probe, &row);
        if (probe->slopes.inputs.numbers < probe->inputs)
            add_swaps(probe, &row, &other);
        probe->mass += *row.weights;
    }
}

/* What an output's root mean square is multiplied by. */
static double output_unit(const Probe *probe, int k) {
    double spread = probe->model->output_scaling.spread[k];
    if (probe->model->target_count < 2)
        return spread;
    double size = deviation(probe->rows, probe->rows->targets + k, probe->outputs);
    return size > 0 ? spread / size : 0;
}

/* Turns `squares` into each output's sensitivities, and gives each input's over all outputs. */
static void combine_outputs(Probe *probe, double *overall) {
    int classes = model_classes(probe->model);
    double parts = classes > 2 ? 1 : probe->outputs;
    for (int k = 0; k < probe->outputs; k++) {
        double unit = output_unit(probe, k);
        for (int i = 0; i < probe->inputs; i++) {
            double *cell = &probe->squares[(int64_t)i * probe->outputs + k];
            *cell = probe->mass > 0 ? sqrt(*cell / probe->mass) * unit : 0;
            overall[i] = hypot(overall[i], *cell / sqrt(parts));
        }
    }
}

static marq_status present(Figures *figures, const Probe *probe, const double *overall,
                           Error *error) {
    Arena *arena = figures->arena;
    int count = (int)smaller(probe->inputs, MOST_SHOWN), targets = figures->report->target_count;
    const int *ranked = ranked_indices(overall, probe->inputs, arena);
    Sensitivities found = {count, probe->inputs, probe->rows->count,
                           .has_categories = probe->slopes.inputs.numbers != probe->inputs};
    found.names = TAKE(arena, const char *, count + 1);
    found.values = TAKE(arena, double, count);
    found.by_target = targets > 1 ? TAKE(arena, double, count *targets) : NULL;
    TRY(arena_check(arena, error));
    for (int i = 0; i < count; i++) {
        RawInput input = probe->slopes.inputs.at[ranked[i]];
        found.names[i] = layout_input_name(&input, arena);
        found.values[i] = overall[ranked[i]];
        for (int k = 0; found.by_target && k < targets; k++)
            found.by_target[i * targets + k] =
                probe->squares[(int64_t)ranked[i] * probe->outputs + figures->shown[k]];
    }
    figures->report->sensitivities = found;
    return MARQ_OK;
}

marq_status sample_measure(Figures *figures, Error *error) {
    const Model *model = figures->model;
    Arena *arena = figures->arena;
    Probe probe = {model, &figures->sample.rows, .outputs = model->network.outputs};
    TRY(slopes_open(&probe.slopes, model, arena, error));
    probe.inputs = probe.slopes.inputs.count;
    probe.deviations = TAKE(arena, double, probe.inputs);
    probe.jacobian = TAKE(arena, double, (int64_t)layout_values(model) * probe.inputs);
    probe.coded = TAKE(arena, double, model->network.inputs);
    probe.before = TAKE(arena, double, probe.outputs);
    probe.squares = TAKE(arena, double, (int64_t)probe.inputs *probe.outputs);
    double *overall = TAKE(arena, double, probe.inputs);
    TRY(arena_check(arena, error));
    probe_rows(&probe);
    combine_outputs(&probe, overall);
    return present(figures, &probe, overall, error);
}
