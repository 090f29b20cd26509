#include "train/lessons.h"

/* A default epoch has at least this many steps, if a batch within these bounds allows. */
enum { EPOCH_STEPS = 64, LEAST_BATCH = 32, MOST_BATCH = 512 };
/* A default run has about this many, within these epochs. */
enum { RUN_STEPS = 20000, LEAST_EPOCHS = 20, MOST_EPOCHS = 2000 };
/* A falling rate first rises, over this part of the run: the first steps are the least stable. The
 * bound is for a run whose epochs are many because a time limit or a goal is to end it. */
enum { WARM_UP_PARTS = 32, MOST_WARM_UP = 2000 };
enum { MOST_SLOTS = 1 << 30, VALIDATION_SLOTS = 2048, VALIDATION_CELLS = 1 << 22 };

static const double PRETRAINING_MOMENTUM = 0.9;

int64_t default_batch(int64_t rows) {
    int64_t batch = LEAST_BATCH;
    while (batch < MOST_BATCH && 2 * batch * EPOCH_STEPS <= rows)
        batch *= 2;
    return batch;
}

int64_t default_epochs(int64_t rows, int64_t batch) {
    int64_t steps = pieces(larger(rows, 1), smaller(batch, MOST_SLOTS));
    return larger(LEAST_EPOCHS, smaller(MOST_EPOCHS, pieces(RUN_STEPS, steps)));
}

static double widest(const Layer *layers, int count) {
    int64_t width = 0;
    for (int l = 0; l < count; l++)
        width = larger(width, larger(layers[l].inputs, layers[l].outputs));
    return (double)width;
}

/* Adam moves every weight by about its rate, so a neuron's sum moves more the more inputs it has.
 * Small batches are noisier. */
static double adam_rate(double width, int64_t batch) {
    return 0.015 * fmin(1, 128 / width) * fmin(1, sqrt((double)batch / 32));
}

/* A step is stable below about 2 / curvature. The curvature of a squared error grows with the
 * width, and that of a cross-entropy fades as the classes are learnt. A batch's heaviest row must
 * not overshoot either; rates that suit plain rows leave room for a few times their pull. */
static double sgd_rate(const Network *network, int64_t batch, double momentum, double pull) {
    const double room = 4;
    double width = widest(network->layer, network->depth);
    double rate = network->loss == MARQ_CROSS_ENTROPY ? 0.1 * fmin(1, sqrt(128 / width))
                                                      : 0.05 * fmin(1, 32 / width);
    double rows = (double)batch * fmin(1, room / pull);
    return rate * fmin(1, rows / 32) * fmin(1, 10 * (1 - momentum));
}

/* To two digits, so that it reads as a setting. */
double default_rate(const Fit *fit, const Minibatch *options, double pull) {
    const Network *network = &fit->network;
    int64_t batch = smaller(options->batch, (int64_t)fit->all_rows);
    double rate = fit->rules.method == MARQ_ADAM
                      ? adam_rate(widest(network->layer, network->depth), batch)
                      : sgd_rate(network, batch, options->momentum, pull);
    double unit = pow(10, 1 - floor(log10(rate)));
    return round(rate * unit) / unit;
}

/* Nothing bounds a Gaussian unit's error, so it needs the smaller steps. */
static double contrast_rate(const Layer *layer, Activation visible, int64_t batch) {
    double units = layer->inputs + layer->outputs;
    double rate = visible.kind == MARQ_LINEAR ? fmin(0.01, 2 / units) : fmin(0.05, 32 / units);
    return rate * fmin(1, (double)batch / 32);
}

int lessons_list(const Job *job, Lesson lessons[MOST_LESSONS]) {
    const Activation linear = {MARQ_LINEAR, 1, 1};
    const Minibatch *options = &job->minibatch;
    int count = 0, hidden = job->network->depth - 1;
    for (int l = 1; l <= hidden && options->contrast.epochs > 0; l++)
        lessons[count++] = (Lesson){LESSON_CONTRAST, l, options->contrast.epochs, linear};
    if (hidden > 0 && options->autoencoder.epochs > 0)
        lessons[count++] =
            (Lesson){LESSON_AUTOENCODER, hidden, options->autoencoder.epochs, linear};
    if (is_minibatch(job->rules.method) && !options->unlabelled)
        lessons[count++] = (Lesson){LESSON_TARGETS, hidden + 1, job->rules.iterations, linear};
    return count;
}

static Optimiser optimiser_of(const Lesson *lesson, const Minibatch *options, const Fit *fit,
                              int64_t batch) {
    const Layer *layers = fit->network.layer;
    Optimiser optimiser = {.adam = lesson->kind == LESSON_AUTOENCODER,
                           .momentum = PRETRAINING_MOMENTUM,
                           .square_momentum = 0.999,
                           .epsilon = 1e-8,
                           .schedule = MARQ_COSINE_RATE};
    if (lesson->kind == LESSON_TARGETS) {
        optimiser.adam = fit->rules.method == MARQ_ADAM;
        optimiser.rate = fit->rules.rate;
        optimiser.momentum = options->momentum;
        optimiser.decay = options->decay;
        optimiser.schedule = options->schedule;
    } else if (lesson->kind == LESSON_CONTRAST) {
        optimiser.rate = options->contrast.rate > 0
                             ? options->contrast.rate
                             : contrast_rate(&layers[lesson->layers - 1], lesson->visible, batch);
    } else {
        optimiser.rate = options->autoencoder.rate > 0
                             ? options->autoencoder.rate
                             : adam_rate(widest(layers, lesson->layers), batch) / 2;
    }
    return optimiser;
}

/* The total weight of the rows that count: `mass` is that times the terms of a row's loss. */
static double row_mass(const Lesson *lesson, const Fit *fit) {
    const Network *network = &fit->network;
    const Layer *top = &network->layer[lesson->layers - 1];
    double terms = lesson->kind == LESSON_CONTRAST ? top->inputs : network->inputs;
    if (lesson->kind == LESSON_TARGETS)
        terms = (network->loss == MARQ_CROSS_ENTROPY ? 2 : 1) *
                (top->activation.kind == MARQ_SOFTMAX ? 1 : top->outputs);
    return fit->mass.train.loss / terms;
}

/* A far row steepens a squared error by its length squared, unless a bounded layer blunts it. */
double greatest_pull(const Fit *fit, const Rows *rows, double *scratch) {
    const Network *network = &fit->network;
    bool steepens = network->loss == MARQ_SQUARED_ERROR && !is_bounded(network->layer->activation);
    double plain_square = fmax(32, widest(network->layer, network->depth)), most = 0;
    for (int64_t n = 0; n < rows->count; n++) {
        double square = 0;
        if (steepens)
            rows_copy(rows, network->inputs, network->outputs, n, 1, scratch, NULL);
        for (int i = 0; steepens && i < network->inputs; i++)
            square += scratch[i] * scratch[i];
        most = fmax(most, rows_weight(rows, n) * fmax(1, square / plain_square));
        rows_pass(rows, n);
    }
    Lesson targets = {LESSON_TARGETS, .layers = network->depth};
    return fmin(most * fit->all_rows / row_mass(&targets, fit), 1e100);
}

static Dealer validation_dealer(const Fit *fit) {
    int64_t slots = VALIDATION_CELLS / (fit->network.inputs + fit->network.all_outputs);
    return dealer_in_order(fit->validation, larger(1, smaller(slots, VALIDATION_SLOTS)));
}

marq_status lesson_program(const Lesson *lesson, const Minibatch *options, const Fit *fit,
                           bool validated, Program *program, Arena *arena, Error *error) {
    uint64_t seed = scramble(scramble(fit->rules.seed, lesson->kind + 1), (uint64_t)lesson->layers);
    Dealer dealer = dealer_shuffled(fit->train, larger(1, (int64_t)fit->all_rows),
                                    smaller(options->batch, MOST_SLOTS), seed);
    *program = (Program){.precision = options->precision,
                         .routines = {{dealer}, {validated ? validation_dealer(fit) : dealer}},
                         .optimiser = optimiser_of(lesson, options, fit, dealer.strata),
                         .fit = fit};
    Optimiser *optimiser = &program->optimiser;
    optimiser->steps =
        (int64_t)fmin(fmax(1, (double)lesson->epochs * (double)dealer.epoch_steps), 1e18);
    if (optimiser->schedule != MARQ_CONSTANT_RATE)
        optimiser->warm_up = smaller(optimiser->steps / WARM_UP_PARTS, MOST_WARM_UP);
    optimiser->scale = (double)dealer.epoch_steps / row_mass(lesson, fit);
    if (lesson->kind == LESSON_CONTRAST)
        return program_contrast(program, &fit->network, lesson->layers - 1, lesson->visible,
                                options->contrast_steps, arena, error);
    if (lesson->kind == LESSON_AUTOENCODER)
        return program_autoencoder(program, &fit->network, lesson->layers, lesson->visible, arena,
                                   error);
    return program_backpropagation(program, &fit->network, options->dropout, arena, error);
}

double step_seconds(const Program *program, const Rates *rates, int ranks) {
    /* With few rows, a product takes as long to read its weights as it would to use them for this
     * many. An update also reads and writes the optimiser's state. */
    const double least_rows = 8, update_rows = 24;
    const double sum_seconds = 1e-5, summed_rate = 2e9;
    const Routine *routine = &program->routines[ROUTINE_TRAIN];
    double rows = fmax(least_rows, (double)routine->dealer.strata / ranks), seconds = 0;
    for (const Stage *stage = routine->stages; stage < routine->stages + routine->stage_count;
         stage++) {
        Link link = program->links[stage->link];
        double weights = stage->kind == STAGE_GATHER ? 0 : (link.inputs + 1.0) * link.outputs;
        bool updates = stage->kind == STAGE_UPDATE;
        seconds += rates->stage_seconds +
                   weights * (updates ? rows * stage->term_count + update_rows : rows) /
                       rates->dense_rates[program->precision];
        if (!updates)
            seconds +=
                rows *
                (stage->backward || stage->kind == STAGE_GATHER ? link.inputs : link.outputs) /
                rates->activation_rate;
        else if (ranks > 1)
            seconds += sum_seconds + weights / summed_rate;
    }
    return seconds;
}
