#include "api/scores.h"

#include <float.h>

#include "api/scaling.h"
#include "api/text.h"

/* Weighted sums. They are all doubles, so that ranks can add them as an array. */
struct Totals {
    double rows;
    double mass, correct; /* of the rows that have a target */
    double loss, loss_mass;
    double relative, relative_mass;
};

/* Of one output, in scaled units. */
struct OutputSums {
    double mass, errors;    /* squared */
    double mean, variation; /* of the targets, updated row by row as Welford does */
};

enum { SUMS_PER_OUTPUT = sizeof(struct OutputSums) / sizeof(double) };
/* That a GPU takes at once, since each call costs it a millisecond. */
enum { GPU_BLOCKS = 32 };

marq_status tally_open(Tally *tally, const Model *model, Backend *backend, Arena *arena,
                       Error *error) {
    int outputs = model->network.outputs;
    *tally = (Tally){.model = model};
    tally->totals = TAKE(arena, struct Totals, 1);
    /* The second half is for all ranks together. */
    tally->sums = TAKE(arena, struct OutputSums, 2 * (int64_t)outputs);
    if (!backend)
        return arena_check(arena, error);
    int64_t rows = block_rows(model->network.inputs + outputs);
    rows *= backend->device.is_host ? 1 : GPU_BLOCKS;
    return predictor_open(&tally->predictor, model, backend, rows, arena, error);
}

int winning_class(const double *outputs, int count) {
    if (count == 1)
        return outputs[0] > 0.5;
    int winner = 0;
    for (int k = 1; k < count; k++)
        winner = outputs[k] > outputs[winner] ? k : winner;
    return winner;
}

static double output_loss(const Network *network, double target, double output) {
    if (network->loss == MARQ_SQUARED_ERROR)
        return (target - output) * (target - output);
    double loss = target == 0 ? 0 : -target * log(fmax(output, DBL_MIN));
    if (network->layer[network->depth - 1].activation.kind == MARQ_SOFTMAX)
        return loss;
    /* An output that rounded to 1 was within half an ulp of it. */
    return loss - (1 - target) * log(fmax(1 - output, DBL_EPSILON / 4));
}

static void add_output(Tally *tally, int k, double target, double output, double weight) {
    const Model *model = tally->model;
    struct OutputSums *sums = &tally->sums[k];
    double offset = target - sums->mean;
    sums->mass += weight;
    sums->mean += offset * (weight / sums->mass);
    sums->variation += weight * offset * (target - sums->mean);
    sums->errors += weight * (target - output) * (target - output);
    tally->totals->loss +=
        isfinite(output) ? weight * output_loss(&model->network, target, output) : INFINITY;
    tally->totals->loss_mass += weight;
    double zero = -model->output_scaling.centre[k] / model->output_scaling.spread[k];
    if (target != zero) {
        tally->totals->relative += weight * fabs((target - output) / (target - zero));
        tally->totals->relative_mass += weight;
    }
}

static void add_row(Tally *tally, const double *targets, const double *outputs, double weight) {
    int count = tally->model->network.outputs;
    bool known = false;
    for (int k = 0; k < count; k++) {
        if (isnan(targets[k]))
            continue;
        add_output(tally, k, targets[k], outputs[k], weight);
        known = true;
    }
    tally->totals->rows++;
    tally->totals->mass += known ? weight : 0;
    if (known && winning_class(targets, count) == winning_class(outputs, count))
        tally->totals->correct += weight;
}

static RowSet block_at(const Tally *tally, const RowSet *set, int64_t first) {
    return set_part(set, &tally->model->network, first,
                    smaller(tally->predictor.capacity, set->count - first));
}

void tally_add_outputs(Tally *tally, const RowSet *block, const double *scaled_targets,
                       const double *outputs) {
    int width = tally->model->network.outputs;
    for (int64_t n = 0; n < block->count; n++)
        add_row(tally, scaled_targets + n * width, outputs + n * width, set_weight(block, n));
}

marq_status tally_add(Tally *tally, const RowSet *set, Error *error) {
    Predictor *predictor = &tally->predictor;
    for (int64_t first = 0; first < set->count; first += predictor->capacity) {
        RowSet block = block_at(tally, set, first);
        TRY(predictor->backend->predict(predictor->backend, &tally->model->network,
                                        tally->model->weights, block.inputs, block.count,
                                        predictor->mean, error));
        if (device_gives_up(&predictor->backend->device))
            break;
        tally_add_outputs(tally, &block, block.targets, predictor->mean);
        Rows rows = set_rows(set);
        rows_leave(&rows, first, first + block.count);
    }
    return MARQ_OK;
}

marq_status tally_add_raw(Tally *tally, const RowSet *set, Error *error) {
    Predictor *predictor = &tally->predictor;
    for (int64_t first = 0; first < set->count; first += predictor->capacity) {
        RowSet block = block_at(tally, set, first);
        TRY(predictor_run(predictor, &block, error));
        /* The members are done with their room for outputs. */
        scaling_of_targets(tally->model, &block, predictor->outputs);
        tally_add_outputs(tally, &block, predictor->outputs, predictor->mean);
    }
    return MARQ_OK;
}

marq_status tally_add_listed(Tally *tally, const Rows *rows, Error *error) {
    Predictor *predictor = &tally->predictor;
    const Network *network = &tally->model->network;
    for (int64_t first = 0; first < rows->count; first += predictor->capacity) {
        RowSet block = {.count = smaller(predictor->capacity, rows->count - first),
                        .inputs = predictor->inputs,
                        .targets = predictor->outputs,
                        .weights = rows->weights ? (double *)rows->weights + first : NULL};
        rows_copy(rows, network->inputs, network->outputs, first, block.count, block.inputs,
                  block.targets);
        TRY(tally_add(tally, &block, error));
        if (device_gives_up(&predictor->backend->device))
            break;
    }
    return MARQ_OK;
}

marq_status tally_hand_over(Tally *tally, Bytes *bytes, Error *error) {
    size_t size = tally->model->network.outputs * sizeof *tally->sums;
    TRY(bytes_add(bytes, tally->totals, sizeof *tally->totals, error));
    TRY(bytes_add(bytes, tally->sums, size, error));
    memset(tally->totals, 0, sizeof *tally->totals);
    memset(tally->sums, 0, size);
    return MARQ_OK;
}

static void join_sums(struct OutputSums *sums, struct OutputSums more) {
    if (more.mass == 0)
        return;
    double offset = more.mean - sums->mean, share = more.mass / (sums->mass + more.mass);
    sums->variation += more.variation + sums->mass * share * offset * offset;
    sums->mean += offset * share;
    sums->mass += more.mass;
    sums->errors += more.errors;
}

void tally_take_over(Tally *tally, const Bytes *bytes) {
    const double *numbers = (const double *)bytes->data;
    for (size_t i = 0; i < sizeof *tally->totals / sizeof *numbers; i++)
        ((double *)tally->totals)[i] += *numbers++;
    for (int k = 0; k < tally->model->network.outputs; k++)
        join_sums(&tally->sums[k], ((const struct OutputSums *)numbers)[k]);
}

/* Leaves the sums of all ranks in tally->sums, each variation taken about the common mean. */
static void combine_outputs(Comm *comm, Tally *tally) {
    int count = tally->model->network.outputs;
    struct OutputSums *sums = tally->sums, *all = sums + count;
    for (int k = 0; k < count; k++)
        all[k] = (struct OutputSums){.mass = sums[k].mass, .mean = sums[k].mass * sums[k].mean};
    comm_reduce(comm, (double *)all, (int64_t)count * SUMS_PER_OUTPUT, COMM_SUM);
    for (int k = 0; k < count; k++) {
        all[k].mean = all[k].mass > 0 ? all[k].mean / all[k].mass : 0;
        sums[k].variation += sums[k].mass * pow(sums[k].mean - all[k].mean, 2);
    }
    comm_reduce(comm, (double *)sums, (int64_t)count * SUMS_PER_OUTPUT, COMM_SUM);
    for (int k = 0; k < count; k++)
        sums[k].mean = all[k].mean;
}

/* Targets that differ only by rounding have no R². */
marq_scores tally_of_output(const Tally *tally, int k) {
    const Scaling *scaling = &tally->model->output_scaling;
    const struct OutputSums *sums = &tally->sums[k];
    marq_scores scores = scores_unknown((int64_t)tally->totals->rows);
    scores.rmse = scaling->spread[k] * sqrt(sums->errors / sums->mass);
    double size = fabs(sums->mean) + fabs(scaling->centre[k] / scaling->spread[k]);
    if (sqrt(sums->variation / sums->mass) > 8 * DBL_EPSILON * size)
        scores.r2 = 1 - sums->errors / sums->variation;
    return scores;
}

static void score_regression(const Tally *tally, marq_scores *scores) {
    const Scaling *scaling = &tally->model->output_scaling;
    double root = 0, r2 = 0, varying = 0;
    for (int k = 0; k < tally->model->network.outputs; k++) {
        const struct OutputSums *sums = &tally->sums[k];
        root = hypot(root, scaling->spread[k] * sqrt(sums->errors / tally->totals->loss_mass));
        double own = tally_of_output(tally, k).r2;
        r2 += isnan(own) ? 0 : own;
        varying += !isnan(own);
    }
    scores->rmse = root;
    scores->r2 = r2 / varying;
    scores->relative_error = tally->totals->relative / tally->totals->relative_mass;
}

marq_scores scores_unknown(int64_t rows) {
    return (marq_scores){rows, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
}

marq_scores tally_finish(Comm *comm, Tally *tally) {
    const struct Totals *totals = tally->totals;
    comm_reduce(comm, (double *)tally->totals, sizeof *totals / sizeof(double), COMM_SUM);
    combine_outputs(comm, tally);
    const Network *network = &tally->model->network;
    bool softmax = network->layer[network->depth - 1].activation.kind == MARQ_SOFTMAX;
    marq_scores scores = scores_unknown((int64_t)totals->rows);
    scores.loss = totals->loss / (softmax ? totals->mass : totals->loss_mass);
    if (model_classes(tally->model))
        scores.accuracy = totals->correct / totals->mass;
    else
        score_regression(tally, &scores);
    return scores;
}

json_t *scores_json(const marq_scores *scores, bool classes) {
    json_t *object = json_object();
    put_count(object, "rows", scores->rows);
    if (scores->rows == 0)
        return object;
    if (!isnan(scores->quantization_error)) {
        put_number(object, "quantization_error", scores->quantization_error);
        put_number(object, "topographic_error", scores->topographic_error);
        if (!isnan(scores->accuracy))
            put_number(object, "accuracy", scores->accuracy);
        return object;
    }
    if (classes) {
        put_number(object, "accuracy", scores->accuracy);
    } else {
        put_number(object, "rmse", scores->rmse);
        put_number(object, "r2", scores->r2);
        put_number(object, "relative_error", scores->relative_error);
    }
    put_number(object, "loss", scores->loss);
    return object;
}
