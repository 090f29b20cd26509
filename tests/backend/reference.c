#include "reference.h"

long double reference_activation(Activation f, long double x) {
    switch (f.kind) {
    case MARQ_TANH:
        return f.amplitude * tanhl(f.slope * x);
    case MARQ_LOGISTIC:
        return 1 / (1 + expl(-f.slope * x));
    case MARQ_BIPOLAR:
        return tanhl(f.slope * x / 2);
    case MARQ_RELU:
        return x <= 0 ? 0 : x;
    default:
        return x;
    }
}

static double slope_at(Activation f, double x) {
    switch (f.kind) {
    case MARQ_TANH:
        return f.amplitude * f.slope / pow(cosh(f.slope * x), 2);
    case MARQ_LOGISTIC:
        return f.slope / (2 + 2 * cosh(f.slope * x));
    case MARQ_BIPOLAR:
        return f.slope / (1 + cosh(f.slope * x));
    case MARQ_RELU:
        return x > 0;
    default:
        return 1;
    }
}

/* One row in the network, with an entry for each neuron. */
typedef struct {
    const Network *network;
    const double *weights, *inputs;
    double *sums, *values, *deltas;
} Trace;

static Trace trace_of(Problem *problem, const double *weights) {
    int neurons = problem->network.all_outputs;
    return (Trace){.network = &problem->network,
                   .weights = weights,
                   .sums = problem_vector(problem, neurons),
                   .values = problem_vector(problem, neurons),
                   .deltas = problem_vector(problem, neurons)};
}

static const Layer *last_layer(const Network *network) {
    return &network->layer[network->depth - 1];
}

static double input_of(const Trace *trace, int l, int i) {
    const Layer *layer = &trace->network->layer[l];
    if (i == layer->inputs)
        return 1;
    return l == 0 ? trace->inputs[i] : trace->values[layer[-1].first_output + i];
}

static int weight_at(const Layer *layer, int neuron, int input) {
    return layer->first_weight + neuron * (layer->inputs + 1) + input;
}

/* Returns the outputs. */
static const double *trace_row(Trace *trace, const Rows *rows, int64_t n) {
    const Network *network = trace->network;
    trace->inputs = rows->inputs + n * network->inputs;
    for (int l = 0; l < network->depth; l++) {
        const Layer *layer = &network->layer[l];
        for (int j = 0; j < layer->outputs; j++) {
            double sum = 0;
            for (int i = 0; i <= layer->inputs; i++)
                sum += trace->weights[weight_at(layer, j, i)] * input_of(trace, l, i);
            trace->sums[layer->first_output + j] = sum;
            trace->values[layer->first_output + j] =
                (double)reference_activation(layer->activation, sum);
        }
    }
    double *outputs = trace->values + last_layer(network)->first_output;
    if (last_layer(network)->activation.kind == MARQ_SOFTMAX) {
        double total = 0;
        for (int k = 0; k < network->outputs; k++)
            total += exp(outputs[k]);
        for (int k = 0; k < network->outputs; k++)
            outputs[k] = exp(outputs[k]) / total;
    }
    return outputs;
}

double *reference_outputs(Problem *problem, const double *weights, const Rows *rows) {
    int count = problem->network.outputs;
    double *all = problem_vector(problem, rows->count * count);
    Trace trace = trace_of(problem, weights);
    for (int64_t n = 0; n < rows->count; n++) {
        const double *outputs = trace_row(&trace, rows, n);
        for (int k = 0; k < count; k++)
            all[n * count + k] = outputs[k];
    }
    return all;
}

static double output_loss(const Network *network, double output, double target) {
    if (network->loss == MARQ_SQUARED_ERROR)
        return (target - output) * (target - output);
    if (last_layer(network)->activation.kind == MARQ_SOFTMAX)
        return -2 * target * log(output);
    return -2 * log(target == 1 ? output : 1 - output);
}

static int class_of(const Problem *problem, const double *values) {
    if (problem->network.outputs == 1)
        return values[0] * problem->spread[0] + problem->centre[0] > 0.5;
    int best = 0;
    for (int k = 1; k < problem->network.outputs; k++)
        if (values[k] > values[best])
            best = k;
    return best;
}

Score reference_row_score(const Problem *problem, const double *outputs, const double *targets,
                          marq_measure measure) {
    Score score = {0, 0};
    for (int k = 0; k < problem->network.outputs; k++) {
        if (isnan(targets[k]))
            continue;
        double target = targets[k] * problem->spread[k] + problem->centre[k];
        double miss = (targets[k] - outputs[k]) * problem->spread[k];
        score.loss += output_loss(&problem->network, outputs[k], targets[k]);
        if (measure == MARQ_MEAN_SQUARED)
            score.error += miss * miss;
        else if (fabs(target) > 1e-14)
            score.error += fabs(miss / target);
    }
    if (measure == MARQ_MISCLASSIFIED)
        score.error =
            !isnan(targets[0]) && class_of(problem, outputs) != class_of(problem, targets);
    return score;
}

static double row_weight(const Rows *rows, int64_t n) {
    return rows->weights ? rows->weights[n] : 1;
}

Score reference_score(Problem *problem, const double *weights, const Rows *rows,
                      marq_measure measure) {
    Trace trace = trace_of(problem, weights);
    long double loss = 0;
    long double error = 0;
    for (int64_t n = 0; n < rows->count; n++) {
        const double *targets = rows->targets + n * problem->network.outputs;
        Score score = reference_row_score(problem, trace_row(&trace, rows, n), targets, measure);
        loss += row_weight(rows, n) * score.loss;
        error += row_weight(rows, n) * score.error;
    }
    return (Score){(double)loss, (double)error};
}

/* For cross-entropy, Gauss-Newton is least squares with each output over its deviation. */
double reference_scale(const Problem *problem, int64_t n, int k, double output) {
    const Network *network = &problem->network;
    if (isnan(problem->train.targets[n * network->outputs + k]))
        return 0;
    double variance = 1;
    if (network->loss == MARQ_CROSS_ENTROPY)
        variance =
            last_layer(network)->activation.kind == MARQ_SOFTMAX ? output : output * (1 - output);
    return sqrt(row_weight(&problem->train, n) / variance);
}

/* The derivative of output k by each neuron's sum. */
static void trace_back(Trace *trace, int k) {
    const Layer *last = last_layer(trace->network);
    const double *outputs = trace->values + last->first_output;
    for (int j = 0; j < last->outputs; j++)
        trace->deltas[last->first_output + j] =
            last->activation.kind == MARQ_SOFTMAX
                ? outputs[k] * ((j == k) - outputs[j])
                : (j == k) * slope_at(last->activation, trace->sums[last->first_output + j]);
    for (const Layer *layer = last; layer > trace->network->layer; layer--) {
        for (int i = 0; i < layer->inputs; i++) {
            double sum = 0;
            for (int j = 0; j < layer->outputs; j++)
                sum +=
                    trace->deltas[layer->first_output + j] * trace->weights[weight_at(layer, j, i)];
            int neuron = layer[-1].first_output + i;
            trace->deltas[neuron] = sum * slope_at(layer[-1].activation, trace->sums[neuron]);
        }
    }
}

static void write_derivatives(const Trace *trace, double scale, double *row) {
    for (int l = 0; l < trace->network->depth; l++) {
        const Layer *layer = &trace->network->layer[l];
        for (int j = 0; j < layer->outputs; j++)
            for (int i = 0; i <= layer->inputs; i++)
                *row++ = scale * trace->deltas[layer->first_output + j] * input_of(trace, l, i);
    }
}

void reference_linearise(Problem *problem) {
    const Network *network = &problem->network;
    Trace trace = trace_of(problem, problem->weights);
    for (int64_t n = 0, entry = 0; n < problem->train.count; n++) {
        const double *outputs = trace_row(&trace, &problem->train, n);
        for (int k = 0; k < network->outputs; k++, entry++) {
            double scale = reference_scale(problem, n, k, outputs[k]);
            if (scale == 0)
                continue;
            trace_back(&trace, k);
            write_derivatives(&trace, scale, problem->jacobian + entry * network->weights);
            problem->residual[entry] = scale * (problem->train.targets[entry] - outputs[k]);
        }
    }
}

/* In extended precision, so that the reference's own rounding does not grow with the rows. */
static double dot(const double *a, int64_t step, const double *b, int64_t count) {
    long double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i * step] * b[i];
    return (double)sum;
}

double *reference_push(Problem *problem, const double *vector) {
    int64_t weights = problem->network.weights;
    double *result = problem_vector(problem, problem_entries(problem));
    for (int64_t e = 0; e < problem_entries(problem); e++)
        result[e] = dot(problem->jacobian + e * weights, 1, vector, weights);
    return result;
}

double *reference_pull(Problem *problem, const double *vector) {
    int64_t weights = problem->network.weights;
    double *result = problem_vector(problem, weights);
    for (int64_t p = 0; p < weights; p++)
        result[p] = dot(problem->jacobian + p, weights, vector, problem_entries(problem));
    return result;
}

double *reference_norms(Problem *problem) {
    int64_t length = (int64_t)problem->network.outputs * problem->network.weights;
    double *norms = problem_vector(problem, problem->train.count);
    for (int64_t n = 0; n < problem->train.count; n++)
        norms[n] = dot(problem->jacobian + n * length, 1, problem->jacobian + n * length, length);
    return norms;
}

/* J'J + decay I, or JJ' + decay I if that is smaller. */
static double *damped_gram(Problem *problem, double decay, int64_t order) {
    int64_t weights = problem->network.weights;
    bool dual = order < weights;
    int64_t terms = dual ? weights : problem_entries(problem);
    int64_t down = dual ? weights : 1, across = dual ? 1 : weights;
    double *gram = problem_vector(problem, order * order);
    for (int64_t at = 0; at < order * order; at++) {
        const double *left = problem->jacobian + at / order * down;
        const double *right = problem->jacobian + at % order * down;
        gram[at] = at / order == at % order ? decay : 0;
        for (int64_t t = 0; t < terms; t++)
            gram[at] += left[t * across] * right[t * across];
    }
    return gram;
}

/* By Gauss-Jordan elimination in place. */
double reference_gamma(Problem *problem, double decay, double *occam) {
    *occam = 0;
    int64_t order = smaller(problem->network.weights, problem_entries(problem));
    double *matrix = damped_gram(problem, decay, order);
    for (int64_t k = 0; k < order; k++) {
        double *pivot_row = matrix + k * order, pivot = pivot_row[k];
        *occam += log(pivot / decay);
        pivot_row[k] = 1;
        for (int64_t j = 0; j < order; j++)
            pivot_row[j] /= pivot;
        for (double *row = matrix; row < matrix + order * order; row += order) {
            double share = row == pivot_row ? 0 : row[k];
            row[k] -= share;
            for (int64_t j = 0; j < order; j++)
                row[j] -= share * pivot_row[j];
        }
    }
    double gamma = 0;
    for (int64_t k = 0; k < order; k++)
        gamma += 1 - decay * matrix[k * order + k];
    return gamma;
}
