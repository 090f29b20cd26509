#include "problem.h"

#include <stdio.h>

#include "core/random.h"
#include "reference.h"
#include "suite.h"

static double draw(Problem *problem, double low, double high) {
    Random stream = {.seed = (uint64_t)problem->seed, .purpose = RANDOM_EXAMPLE};
    return low + (high - low) * random_uniform(stream, problem->draws++);
}

static int draw_below(Problem *problem, int count) {
    return (int)draw(problem, 0, count);
}

double *problem_vector(Problem *problem, int64_t count) {
    double *vector = TAKE(&problem->arena, double, count);
    assert_non_null(vector);
    return vector;
}

static double *draw_vector(Problem *problem, int64_t count, double low, double high) {
    double *vector = problem_vector(problem, count);
    for (int64_t i = 0; i < count; i++)
        vector[i] = draw(problem, low, high);
    return vector;
}

static double *draw_weights(Problem *problem) {
    double *weights = problem_vector(problem, problem->network.weights);
    double *next = weights;
    for (int l = 0; l < problem->network.depth; l++) {
        const Layer *layer = &problem->network.layer[l];
        for (int i = 0; i < (layer->inputs + 1) * layer->outputs; i++)
            *next++ = draw(problem, -1.5, 1.5) / sqrt(layer->inputs + 1);
    }
    return weights;
}

/* In its own units it is 0, which has no relative error, or else far enough from 0 for that error
 * to be well conditioned. */
static double draw_value(Problem *problem, int k) {
    double value = draw(problem, -1, 1);
    double zero = -problem->centre[k] / problem->spread[k];
    return fabs(value - zero) < 0.1 ? zero : value;
}

static void draw_targets(Problem *problem, double *targets, double missing) {
    const Network *network = &problem->network;
    bool one_class = network->layer[network->depth - 1].activation.kind == MARQ_SOFTMAX;
    int class = draw_below(problem, network->outputs);
    bool unlabelled = draw(problem, 0, 1) < missing;
    for (int k = 0; k < network->outputs; k++) {
        if (network->loss == MARQ_CROSS_ENTROPY)
            targets[k] = unlabelled ? NAN : one_class ? k == class : (double)draw_below(problem, 2);
        else
            targets[k] = draw(problem, 0, 1) < missing ? NAN : draw_value(problem, k);
    }
}

static Rows draw_rows(Problem *problem, int64_t count, bool weighted, double missing) {
    const Network *network = &problem->network;
    double *targets = problem_vector(problem, count * network->outputs);
    double *weights = weighted ? draw_vector(problem, count, -0.5, 3) : NULL;
    for (int64_t n = 0; n < count; n++) {
        draw_targets(problem, targets + n * network->outputs, missing);
        if (weighted)
            weights[n] = fmax(0, weights[n]);
    }
    double *inputs = draw_vector(problem, count * network->inputs, -2, 2);
    return (Rows){.count = count,
                  .first = draw_below(problem, 1000),
                  .inputs = inputs,
                  .targets = targets,
                  .weights = weights};
}

/* Targets are scaled by powers of two, which keeps classes and zeros exact. */
static RawColumn *draw_raw_columns(Problem *problem) {
    const Network *network = &problem->network;
    RawColumn *raw = TAKE(&problem->arena, RawColumn, network->inputs + network->outputs);
    for (int i = 0; i < network->inputs; i++) {
        const double *values = draw_vector(problem, 3, -0.5, 0.5);
        raw[i] = (RawColumn){values[0], 1 + values[1], values[2]};
    }
    for (int k = 0; k < network->outputs; k++)
        raw[network->inputs + k] = (RawColumn){0, 2 << k % 8, NAN};
    return raw;
}

/* Redraws `plain` as rows picked from a larger raw table, and returns that form. */
static Rows draw_indexed(Problem *problem, Rows *plain, double missing) {
    int width = problem->network.inputs;
    int outputs = problem->network.outputs;
    Rows rows = *plain;
    rows.stored = 2 * plain->count + 3;
    rows.raw = draw_raw_columns(problem);
    Rows table = draw_rows(problem, rows.stored, false, missing);
    for (int64_t i = 0; i < rows.stored * width; i += 1 + draw_below(problem, 20))
        ((double *)table.inputs)[i] = NAN;
    for (int64_t i = 0; i < rows.stored * outputs; i++)
        ((double *)table.targets)[i] /= rows.raw[width + i % outputs].scale;
    int64_t *index = TAKE(&problem->arena, int64_t, rows.count);
    for (int64_t n = 0; n < rows.count; n++)
        index[n] = 3 + 2 * n + draw_below(problem, 2);
    rows.inputs = table.inputs;
    rows.targets = table.targets;
    rows.index = index;
    rows_copy(&rows, width, outputs, 0, rows.count, (double *)plain->inputs,
              (double *)plain->targets);
    return rows;
}

static void describe(Problem *problem) {
    char *name = problem->name;
    int length = snprintf(name, sizeof problem->name, "seed %d, %ld%s rows, %d", problem->seed,
                          (long)problem->train.count, problem->given_train.index ? " indexed" : "",
                          problem->network.inputs);
    for (int l = 0; l < problem->network.depth; l++)
        length += snprintf(name + length, sizeof problem->name - (size_t)length, "-%d",
                           problem->network.layer[l].outputs);
}

static void draw_data(Problem *problem, int64_t rows, bool weighted, double missing) {
    const Network *network = &problem->network;
    double scaling = network->loss == MARQ_SQUARED_ERROR;
    problem->centre = draw_vector(problem, network->outputs, -scaling, scaling);
    problem->spread = draw_vector(problem, network->outputs, 1 - scaling / 2, 1 + scaling);
    problem->train = draw_rows(problem, rows, weighted, missing);
    problem->validation = draw_rows(problem, draw_below(problem, 3) * 41, weighted, missing);
    bool indexed = problem->seed % 3 == 2;
    problem->given_train =
        indexed ? draw_indexed(problem, &problem->train, missing) : problem->train;
    problem->given_validation =
        indexed ? draw_indexed(problem, &problem->validation, missing) : problem->validation;
    problem->weights = draw_weights(problem);
    describe(problem);
}

static void fill(Problem *problem, int64_t rows, bool weighted, double missing) {
    const Network *network = &problem->network;
    draw_data(problem, rows, weighted, missing);
    problem->trial = draw_weights(problem);
    problem->direction = draw_weights(problem);
    problem->jacobian = problem_vector(problem, problem_entries(problem) * network->weights);
    problem->residual = problem_vector(problem, problem_entries(problem));
    reference_linearise(problem);
}

static Activation draw_activation(Problem *problem, marq_activation kind) {
    Activation activation = {kind, 1, 1};
    if (kind <= MARQ_BIPOLAR && draw_below(problem, 2))
        activation.slope = draw(problem, 0.5, 1.5);
    if (kind == MARQ_TANH && draw_below(problem, 2))
        activation.amplitude = draw(problem, 0.5, 2);
    return activation;
}

/* By the seed, each output with squared error, and then the two with cross-entropy. */
static const marq_activation OUTPUTS[] = {MARQ_LINEAR, MARQ_TANH,     MARQ_LOGISTIC, MARQ_BIPOLAR,
                                          MARQ_RELU,   MARQ_LOGISTIC, MARQ_SOFTMAX};

/* Takes the hidden layers' activations, and adds the last. */
static void finish_network(Problem *problem, int depth, int64_t *widths, Activation *activations) {
    int pairing = problem->seed % COUNT(OUTPUTS);
    activations[depth - 1] = draw_activation(problem, OUTPUTS[pairing]);
    marq_loss loss = pairing < 5 ? MARQ_SQUARED_ERROR : MARQ_CROSS_ENTROPY;
    Error error;
    assert_ok(network_init(&problem->network, depth, widths, activations, loss, &error), &error);
}

static bool has_softmax(int seed) {
    return OUTPUTS[seed % COUNT(OUTPUTS)] == MARQ_SOFTMAX;
}

void problem_random(Problem *problem, int seed) {
    static const int64_t rows[] = {37, 0, 1, 2, 31, 64, 129, 333, 700, 1501};
    static const int64_t sizes[] = {1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 17, 26};
    *problem = (Problem){.seed = seed};
    int depth = 1 + draw_below(problem, 5);
    int64_t widths[6];
    Activation activations[5];
    for (int l = 0; l < depth; l++) {
        widths[l] = sizes[draw_below(problem, COUNT(sizes))];
        activations[l] = draw_activation(problem, draw_below(problem, MARQ_SOFTMAX));
    }
    widths[depth] = sizes[draw_below(problem, 7)] + has_softmax(seed);
    finish_network(problem, depth, widths, activations);
    bool weighted = draw_below(problem, 2);
    fill(problem, rows[seed % COUNT(rows)], weighted, 0.2 * draw_below(problem, 2));
}

void problem_wide(Problem *problem, int seed, const int64_t *given_widths, int64_t rows) {
    *problem = (Problem){.seed = seed};
    int64_t widths[MAX_LAYERS + 1] = {given_widths[0]};
    Activation activations[MAX_LAYERS];
    int depth = 0;
    for (; given_widths[depth + 1]; depth++) {
        widths[depth + 1] = given_widths[depth + 1];
        activations[depth] = draw_activation(problem, (seed + depth) % MARQ_SOFTMAX);
    }
    widths[depth] += has_softmax(seed) && widths[depth] == 1;
    finish_network(problem, depth, widths, activations);
    bool weighted = draw_below(problem, 2);
    draw_data(problem, rows, weighted, 0.2 * draw_below(problem, 2));
}

static void shape(Problem *problem, const int64_t *widths) {
    *problem = (Problem){0};
    Activation activations[MAX_LAYERS];
    int depth = 0;
    for (; widths[depth + 1]; depth++)
        activations[depth] = (Activation){widths[depth + 2] ? MARQ_TANH : MARQ_LINEAR, 1, 1};
    Error error;
    assert_ok(
        network_init(&problem->network, depth, widths, activations, MARQ_SQUARED_ERROR, &error),
        &error);
}

void problem_shaped(Problem *problem, const int64_t *widths, int64_t rows) {
    shape(problem, widths);
    fill(problem, rows, rows > 1, 0);
}

void problem_without_reference(Problem *problem, const int64_t *widths, int64_t rows) {
    shape(problem, widths);
    draw_data(problem, rows, true, 0);
}

void problem_free(Problem *problem) {
    arena_free(&problem->arena);
}

int64_t problem_entries(const Problem *problem) {
    return problem->train.count * problem->network.outputs;
}
