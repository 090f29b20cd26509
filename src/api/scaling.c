#include "api/scaling.h"

#include <float.h>

#include "api/settings.h"
#include "core/names.h"

/* A column whose values differ by less than this share of their size is taken to be constant. */
static const double ROUNDING = 64 * DBL_EPSILON;
/* Targets fill this much of a bounded output's range, so that none is out of its reach. */
static const double REACH = 0.8;

/* Of each column's values in the rows that have weight. A column with none has all 0. */
typedef struct {
    int width;
    double *least, *most, *mean, *deviation;
    double *unit;    /* a power of 2 in which squares neither overflow nor vanish */
    double *inverse; /* of the unit, which is exact */
    double *mass;
    double *figures; /* room for a Survey's */
    bool *one_hot;
    double common; /* the root of the mean variance of the columns that are numbers */
} Moments;

/* One pass over a table. Each part of the rows has two figures for each column. */
typedef struct {
    const Rows *set;
    const double *table;
    const Moments *moments;
    int threads, parts;
    double *figures;
    const double *origin;
    bool squared;
} Survey;

/* Parts must not share a cache line. */
static int64_t figures_apart(int width) {
    return 2L * width + 16;
}

static double *part_figures(const Survey *survey, int part) {
    return survey->figures + part * figures_apart(survey->moments->width);
}

static void run_survey(Survey *survey, void (*work)(void *, int, int64_t, int64_t), double first,
                       double second) {
    int width = survey->moments->width;
    for (int part = 0; part < survey->parts; part++)
        for (int c = 0; c < 2 * width; c++)
            part_figures(survey, part)[c] = c < width ? first : second;
    rows_share(survey->set, (RowWork){work, survey, 0, survey->set->count, width, survey->threads});
}

static void add_extremes(void *job, int part, int64_t first, int64_t end) {
    const Survey *survey = job;
    int width = survey->moments->width;
    double *least = part_figures(survey, part), *most = least + width;
    for (int64_t n = first; n < end; n++) {
        const double *values = survey->table + stored_row(survey->set, n) * width;
        for (int c = rows_weight(survey->set, n) > 0 ? 0 : width; c < width; c++) {
            least[c] = values[c] < least[c] ? values[c] : least[c];
            most[c] = values[c] > most[c] ? values[c] : most[c];
        }
    }
}

static void find_extremes(Comm *comm, Survey *survey) {
    const Moments *moments = survey->moments;
    int width = moments->width;
    double *least = moments->least, *most = moments->most;
    run_survey(survey, add_extremes, INFINITY, -INFINITY);
    for (int c = 0; c < width; c++) {
        least[c] = INFINITY, most[c] = -INFINITY;
        for (int part = 0; part < survey->parts; part++) {
            least[c] = fmin(least[c], part_figures(survey, part)[c]);
            most[c] = fmax(most[c], part_figures(survey, part)[width + c]);
        }
    }
    comm_reduce(comm, least, width, COMM_MIN);
    comm_reduce(comm, most, width, COMM_MAX);
    for (int c = 0; c < width; c++) {
        if (least[c] > most[c])
            least[c] = most[c] = 0;
        moments->unit[c] = ldexp(1, ilogb(fmax(DBL_MIN, fmax(-least[c], most[c]))));
        moments->inverse[c] = 1 / moments->unit[c];
    }
}

static void add_offsets(void *job, int part, int64_t first, int64_t end) {
    const Survey *survey = job;
    int width = survey->moments->width;
    const double *inverse = survey->moments->inverse, *origin = survey->origin;
    double *sums = part_figures(survey, part), *mass = sums + width;
    for (int64_t n = first; n < end; n++) {
        const double *values = survey->table + stored_row(survey->set, n) * width;
        double weight = rows_weight(survey->set, n);
        for (int c = 0; c < width && weight > 0; c++) {
            double offset = values[c] * inverse[c] - origin[c] * inverse[c];
            if (isnan(offset))
                continue;
            sums[c] += weight * (survey->squared ? offset * offset : offset);
            mass[c] += weight;
        }
    }
}

/* The weighted mean of (value - origin) / unit, or of its square. */
static void average(Comm *comm, Survey *survey, const double *origin, bool squared, double *means) {
    int width = survey->moments->width;
    double *mass = survey->moments->mass;
    survey->origin = origin;
    survey->squared = squared;
    run_survey(survey, add_offsets, 0, 0);
    for (int c = 0; c < width; c++) {
        mass[c] = 0;
        for (int part = 0; part < survey->parts; part++) {
            means[c] += part_figures(survey, part)[c];
            mass[c] += part_figures(survey, part)[width + c];
        }
    }
    comm_reduce(comm, means, width, COMM_SUM);
    comm_reduce(comm, mass, width, COMM_SUM);
    for (int c = 0; c < width; c++)
        means[c] = mass[c] > 0 ? means[c] / mass[c] : 0;
}

static void measure(Comm *comm, int threads, const Rows *set, const double *table,
                    Moments *moments) {
    Survey survey = {set,
                     table,
                     moments,
                     threads,
                     rows_parts(set->count, moments->width),
                     .figures = moments->figures};
    find_extremes(comm, &survey);
    average(comm, &survey, moments->least, false, moments->mean);
    for (int c = 0; c < moments->width; c++)
        moments->mean[c] =
            (moments->mean[c] + moments->least[c] / moments->unit[c]) * moments->unit[c];
    average(comm, &survey, moments->mean, true, moments->deviation);
    for (int c = 0; c < moments->width; c++)
        moments->deviation[c] = sqrt(moments->deviation[c]) * moments->unit[c];
}

static Moments take_moments(Arena *arena, const Rows *set, int width) {
    Moments moments = {.width = width, .one_hot = TAKE(arena, bool, width)};
    double **fields[] = {&moments.least, &moments.most, &moments.mean,   &moments.deviation,
                         &moments.unit,  &moments.mass, &moments.inverse};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        *fields[i] = TAKE(arena, double, width);
    moments.figures = TAKE(arena, double, rows_parts(set->count, width) * figures_apart(width));
    return moments;
}

static bool is_constant(const Moments *moments, int c) {
    return moments->most[c] - moments->least[c] <= ROUNDING * moments->unit[c] ||
           moments->deviation[c] < DBL_MIN;
}

static void pool_deviations(Moments *moments) {
    double norm = 0, numbers = 0;
    for (int c = 0; c < moments->width; c++)
        if (!moments->one_hot[c]) {
            norm = hypot(norm, is_constant(moments, c) ? 0 : moments->deviation[c]);
            numbers++;
        }
    moments->common = norm / sqrt(fmax(numbers, 1));
}

static void mark_one_hot(const Model *model, bool *one_hot) {
    int c = 0;
    for (int lag = 0; lag < larger(1, model->input_lags.count); lag++)
        for (int i = 0; i < model->input_count; i++)
            for (int end = c + variable_width(&model->inputs[i]); c < end; c++)
                one_hot[c] = model->inputs[i].category_count > 0;
    for (; c < model->network.inputs; c++)
        one_hot[c] = model_classes(model) > 0;
}

/* Maps column c to a mean of 0 and a deviation of 1, or onto -1 to 1. */
static void scale_column(const Moments *moments, int c, marq_scale scale, Scaling scaling) {
    double least = moments->least[c], most = moments->most[c];
    scaling.centre[c] = scale == MARQ_MINMAX ? least / 2 + most / 2 : moments->mean[c];
    scaling.spread[c] = scale == MARQ_MINMAX ? most / 2 - least / 2 : moments->deviation[c];
    if (is_constant(moments, c))
        scaling.spread[c] = fabs(most) >= DBL_MIN ? fabs(most) : 1;
    if (scale == MARQ_COMMON && moments->common >= DBL_MIN)
        scaling.spread[c] = moments->common;
    if (scale == MARQ_UNSCALED)
        scaling.centre[c] = 0, scaling.spread[c] = 1;
}

/* One-hot columns stay 0 and 1: a z-score would make a rare category a huge input. */
static void scale_inputs(const Moments *moments, marq_scale scale, Model *model, bool *constant) {
    for (int c = 0; c < moments->width; c++) {
        scale_column(moments, c, moments->one_hot[c] ? MARQ_UNSCALED : scale, model->input_scaling);
        model->fill[c] = moments->mean[c];
        constant[c] = is_constant(moments, c);
    }
}

bool activation_is_bounded(marq_activation kind) {
    return kind != MARQ_LINEAR;
}

/* Of a bounded activation. ReLU is given 0 to 1, though it reaches higher. */
static void output_range(Activation output, double *low, double *high) {
    *high = output.kind == MARQ_TANH ? output.amplitude : 1;
    *low = output.kind == MARQ_TANH || output.kind == MARQ_BIPOLAR ? -*high : 0;
}

static marq_status scale_target(const Moments *moments, int k, marq_scale scale, Model *model,
                                Error *error) {
    Activation output = model->network.layer[model->network.depth - 1].activation;
    Scaling scaling = model->output_scaling;
    scale_column(moments, k, scale, scaling);
    if (model_classes(model))
        return MARQ_OK;
    if (moments->mass[k] == 0)
        return BAD_INPUT(error, "the target '%s' is missing in every training row",
                         model->targets[k].name);
    if (!activation_is_bounded(output.kind))
        return MARQ_OK;
    double low = 0, high = 0;
    output_range(output, &low, &high);
    if (scale == MARQ_MINMAX) {
        scaling.spread[k] /= REACH * (high - low) / 2;
        scaling.centre[k] -= scaling.spread[k] * (high + low) / 2;
    } else if (moments->least[k] < low || (moments->most[k] > high && output.kind != MARQ_RELU)) {
        return BAD_INPUT(error, "the target '%s' runs from %g to %g, beyond a %s output; use %s",
                         model->targets[k].name, moments->least[k], moments->most[k],
                         ACTIVATION_NAMES[output.kind],
                         model->network.loss == MARQ_CROSS_ENTROPY ? "--task classify for classes"
                                                                   : "--scale-targets minmax");
    }
    return MARQ_OK;
}

static Scaling take_scaling(Arena *arena, int width) {
    return (Scaling){TAKE(arena, double, width), TAKE(arena, double, width)};
}

static marq_status fit(marq_context *context, const marq_settings *settings, const Rows *train,
                       Model *model, bool *constant, Arena *scratch) {
    const Network *network = &model->network;
    Moments inputs = take_moments(scratch, train, network->inputs);
    Moments targets = take_moments(scratch, train, network->outputs);
    model->input_scaling = take_scaling(&model->arena, network->inputs);
    model->output_scaling = take_scaling(&model->arena, network->outputs);
    model->fill = TAKE(&model->arena, double, network->inputs);
    AGREE(context, arena_check(scratch, &context->error));
    AGREE(context, arena_check(&model->arena, &context->error));
    measure(context->comm, settings_threads(context, settings), train, train->inputs, &inputs);
    measure(context->comm, settings_threads(context, settings), train, train->targets, &targets);
    mark_one_hot(model, inputs.one_hot);
    pool_deviations(&inputs);
    pool_deviations(&targets);
    scale_inputs(&inputs, settings->scale, model, constant);
    for (int k = 0; k < network->outputs && !model_is_map(model); k++)
        TRY(scale_target(&targets, k, settings->scale_targets, model, &context->error));
    return MARQ_OK;
}

marq_status scaling_fit(marq_context *context, const marq_settings *settings, const Rows *train,
                        Model *model, bool *constant) {
    Arena scratch = {0};
    marq_status status = fit(context, settings, train, model, constant, &scratch);
    arena_free(&scratch);
    return status;
}

void scaling_describe(const Model *model, RawColumn *columns) {
    Scaling in = model->input_scaling, out = model->output_scaling;
    for (int c = 0; c < model->network.inputs; c++)
        *columns++ = (RawColumn){in.centre[c], 1 / in.spread[c],
                                 (model->fill[c] - in.centre[c]) / in.spread[c]};
    for (int k = 0; k < model->network.outputs; k++)
        *columns++ = (RawColumn){out.centre[k], 1 / out.spread[k], NAN};
}

static inline double scaled(Scaling scaling, int c, double raw) {
    return scaled_value(raw, scaling.centre[c], scaling.spread[c]);
}

void scaling_of_inputs(const Model *model, const RowSet *set, double *inputs) {
    int width = model->network.inputs;
    Scaling scaling = model->input_scaling;
    const double *fills = model->fill;
    for (int64_t n = 0; n < set->count; n++) {
        /* A row without weight must have no effect, however wild its values. */
        const double *raw = set_weight(set, n) == 0 ? fills : set->inputs + n * width;
#pragma omp simd
        for (int c = 0; c < width; c++) {
            double value = raw[c], fill = fills[c];
            inputs[n * width + c] = scaled(scaling, c, isnan(value) ? fill : value);
        }
    }
}

void scaling_of_targets(const Model *model, const RowSet *set, double *targets) {
    int width = model->network.outputs;
    for (int64_t n = 0; n < set->count; n++)
        for (int k = 0; k < width; k++)
            targets[n * width + k] = set_weight(set, n) == 0 ? NAN
                                                             : scaled(model->output_scaling, k,
                                                                      set->targets[n * width + k]);
}

typedef struct {
    const Model *model;
    const RowSet *set;
} Scaler;

static void scale_rows(void *job, int part, int64_t first, int64_t end) {
    (void)part;
    const Scaler *scaler = job;
    RowSet block = set_part(scaler->set, &scaler->model->network, first, end - first);
    scaling_of_inputs(scaler->model, &block, block.inputs);
    scaling_of_targets(scaler->model, &block, block.targets);
}

void scaling_apply(const Model *model, RowSet *set, int threads) {
    Rows rows = set_rows(set);
    rows_share(&rows, (RowWork){scale_rows, &(Scaler){model, set}, 0, set->count,
                                model->network.inputs + model->network.outputs, threads});
}
