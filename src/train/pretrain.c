/* The bounded activations are one curve, stretched and shifted, so a layer can change from one to
 * another with no change to what the network computes. The machines are trained as logistic layers,
 * and the autoencoder as plain tanh ones, in which the machines' weights are still tied. A relu or
 * linear layer takes the weights of a tanh layer, which it resembles near 0. */
#include "train/pretrain.h"

static const Activation LOGISTIC = {MARQ_LOGISTIC, 1, 1}, TANH = {MARQ_TANH, 1, 1};

typedef struct {
    School *school;
    const Job *job;
    Fit fit;            /* its network has the activations that the weights are for just now */
    Activation visible; /* of the inputs */
    /* Weighted sums over the training rows: of 1, of the inputs' squares, and of each input. */
    double *sums;
    double *sizes; /* the greatest of each input's magnitudes */
    double *spare_biases;

    const Watch *watch;
    marq_pretraining progress;
    const Outcome *outcome;
    int passed; /* lessons */
} Pretraining;

enum { SUM_WEIGHTS, SUM_SQUARES, SUM_INPUTS };

/* f(z) = low + range logistic(gain z). */
typedef struct {
    double gain, low, range;
} Curve;

static Curve curve_of(Activation f) {
    if (f.kind == MARQ_LOGISTIC)
        return (Curve){f.slope, 0, 1};
    if (f.kind == MARQ_BIPOLAR)
        return (Curve){f.slope, -1, 2};
    return (Curve){2 * f.slope, -f.amplitude, 2 * f.amplitude};
}

/* A layer's inputs were `factor` times their new values, plus `shift`. */
static void change_inputs(const Layer *layer, double *weights, double factor, double shift) {
    for (int j = 0; j < layer->outputs; j++, weights += layer->inputs + 1)
        for (int i = 0; i < layer->inputs; i++) {
            weights[layer->inputs] += shift * weights[i];
            weights[i] *= factor;
        }
}

/* The output layer is left alone: every layer ends with the activation that it began with. */
static void change_activation(Pretraining *pretraining, int l, Activation to) {
    Network *network = &pretraining->fit.network;
    Layer *layer = &network->layer[l];
    School *school = pretraining->school;
    Curve old = curve_of(layer->activation), new = curve_of(to);
    double gain = old.gain / new.gain, factor = old.range / new.range;
    double shift = old.low - factor * new.low;
    double *weights = school->weights + layer->first_weight;
    for (int j = 0; j < layer->outputs; j++)
        for (int i = 0; i <= layer->inputs; i++, weights++) {
            school->back_biases[layer->first_input + i] += i < layer->inputs ? shift * *weights : 0;
            *weights *= gain;
        }
    if (l + 2 < network->depth && is_bounded(to) && is_bounded(layer->activation)) {
        change_inputs(layer + 1, weights, factor, shift);
        for (int j = 0; j < layer->outputs; j++)
            school->back_biases[layer[1].first_input + j] *= gain;
    }
    layer->activation = to;
}

/* Of all bounded hidden layers: to one activation, or for NULL back to their own. */
static void change_activations(Pretraining *pretraining, const Activation *to) {
    const Network *own = pretraining->job->network;
    for (int l = 0; l < own->depth - 1; l++)
        if (is_bounded(own->layer[l].activation))
            change_activation(pretraining, l, to ? *to : own->layer[l].activation);
}

/* Fills in the sums and sizes, and returns the least input. `row` is room for one. */
static double survey_rows(Pretraining *pretraining, double *row) {
    const Rows *rows = &pretraining->job->train;
    const Network *network = pretraining->job->network;
    double *sums = pretraining->sums, *sizes = pretraining->sizes, least = 0;
    for (int64_t n = 0; n < rows->count; n++) {
        double weight = rows_weight(rows, n), squares = 0;
        rows_copy(rows, network->inputs, network->outputs, n, 1, row, NULL);
        for (int i = 0; i < network->inputs && weight > 0; i++) {
            sums[SUM_INPUTS + i] += weight * row[i];
            squares += row[i] * row[i];
            sizes[i] = fabs(row[i]) > sizes[i] ? fabs(row[i]) : sizes[i];
            least = row[i] < least ? row[i] : least;
        }
        sums[SUM_WEIGHTS] += weight;
        sums[SUM_SQUARES] += weight * squares;
    }
    Comm *comm = pretraining->school->comm;
    comm_reduce(comm, sums, SUM_INPUTS + network->inputs, COMM_SUM);
    comm_reduce(comm, sizes, network->inputs, COMM_MAX);
    comm_reduce(comm, &least, 1, COMM_MIN);
    return least;
}

/* Inputs within 0 to 1, or -1 to 1, are taken for the means of two-valued units. Each unit starts
 * with the bias that gives its input's mean, or the first steps would spend the weights on that. */
static void choose_visible(Pretraining *pretraining, double least) {
    const double rounding = 1e-9, surest = 1e-3;
    int inputs = pretraining->job->network->inputs;
    double most = 0;
    for (int i = 0; i < inputs; i++)
        most = fmax(most, pretraining->sizes[i]);
    pretraining->visible = least < -rounding ? TANH : LOGISTIC;
    if (most > 1 + rounding)
        pretraining->visible.kind = MARQ_LINEAR;
    Curve curve = curve_of(pretraining->visible);
    for (int i = 0; i < inputs; i++) {
        double mean = pretraining->sums[SUM_INPUTS + i] / pretraining->sums[SUM_WEIGHTS];
        double chance = fmin(fmax((mean - curve.low) / curve.range, surest), 1 - surest);
        pretraining->school->back_biases[i] =
            is_bounded(pretraining->visible) ? log(chance / (1 - chance)) / curve.gain : mean;
    }
}

/* An input that is 0 in every training row is to have no effect on new rows. */
static void silence_unseen(const Pretraining *pretraining) {
    const Layer *layer = pretraining->job->network->layer;
    for (int64_t j = 0; j < layer->outputs; j++)
        for (int i = 0; i < layer->inputs; i++)
            if (pretraining->sizes[i] == 0)
                pretraining->school->weights[j * (layer->inputs + 1) + i] = 0;
}

static bool observe(void *user, const marq_iteration *iteration) {
    Pretraining *pretraining = user;
    marq_pretraining *progress = &pretraining->progress;
    const Watch *watch = pretraining->watch;
    progress->epoch = iteration->iteration;
    progress->seconds = iteration->seconds;
    progress->error = iteration->loss;
    progress->rate = pretraining->outcome->rate;
    return watch->observe_pretraining && watch->observe_pretraining(watch->user, progress);
}

static bool attend(void *user) {
    const Watch *watch = ((Pretraining *)user)->watch;
    return watch->attend && watch->attend(watch->user);
}

static void count_epochs(Outcome *outcome) {
    outcome->pretrained += outcome->iterations;
    outcome->iterations = outcome->best_iteration = outcome->trials = 0;
}

/* Only the rules that end it after its epochs apply, and its loss is a mean over what it rebuilds.
 */
static marq_status run_lesson(Pretraining *pretraining, Lesson lesson, Outcome *outcome,
                              Error *error) {
    /* A resumed run goes through its earlier lessons only for their changes of activation. */
    if (pretraining->passed++ < pretraining->school->lesson)
        return MARQ_OK;
    Fit *fit = &pretraining->fit;
    bool contrasts = lesson.kind == LESSON_CONTRAST;
    int rebuilt = contrasts ? lesson.layers - 1 : 0;
    if (rebuilt == 0 || is_bounded(fit->network.layer[rebuilt - 1].activation))
        lesson.visible = rebuilt ? LOGISTIC : pretraining->visible;
    double mass = pretraining->sums[SUM_WEIGHTS] * fit->network.layer[rebuilt].inputs;
    fit->mass = (Scores){.train = {mass, mass}};
    fit->constant_loss = rebuilt ? 0 : pretraining->sums[SUM_SQUARES];
    fit->rules =
        (Rules){MARQ_SGD, .iterations = lesson.epochs, .goal = -1, .seed = fit->rules.seed};
    pretraining->progress = (marq_pretraining){
        contrasts ? "cd" : "autoencoder", contrasts ? lesson.layers : 0, .epochs = lesson.epochs};
    Watch watch = {pretraining->watch->seconds, observe, pretraining, attend,
                   .keeper = pretraining->watch->keeper};
    TRY(epochs_run(pretraining->school, &lesson, fit, &watch, outcome, error));
    pretraining->school->lesson++;
    count_epochs(outcome);
    if (outcome->stop == MARQ_STOP_DIVERGED)
        outcome->too_high = contrasts ? "cd-rate" : "autoencoder-rate";
    return MARQ_OK;
}

static marq_status run_machine(Pretraining *pretraining, Lesson lesson, Outcome *outcome,
                               Error *error) {
    int l = lesson.layers - 1;
    Activation *activation = &pretraining->fit.network.layer[l].activation, own = *activation;
    if (!is_bounded(own) && pretraining->school->options.warm)
        change_activation(pretraining, l, LOGISTIC);
    *activation = LOGISTIC;
    TRY(run_lesson(pretraining, lesson, outcome, error));
    if (!is_bounded(own))
        change_activation(pretraining, l, own);
    return MARQ_OK;
}

static void conclude(Pretraining *pretraining) {
    change_activations(pretraining, NULL);
    if (!pretraining->school->options.warm)
        silence_unseen(pretraining);
}

/* Does to a copy of the weights what would be done if pretraining ended here. */
static void amend(void *amender, double *model, Outcome *outcome) {
    Pretraining copy = *(Pretraining *)amender;
    School school = *copy.school;
    count_epochs(outcome);
    if (!model)
        return;
    school.weights = model;
    school.back_biases = copy.spare_biases;
    copy.school = &school;
    const Network *own = copy.job->network;
    for (int l = 0; l < own->depth - 1; l++)
        if (!is_bounded(own->layer[l].activation) &&
            is_bounded(copy.fit.network.layer[l].activation))
            change_activation(&copy, l, own->layer[l].activation);
    conclude(&copy);
}

static marq_status run_lessons(Pretraining *pretraining, const Lesson *lessons, int count,
                               Outcome *outcome, Error *error) {
    Network *network = &pretraining->fit.network;
    const Activation *first = lessons->kind == LESSON_CONTRAST ? &LOGISTIC : &TANH;
    /* Random weights are as good a start for any activation. */
    for (int l = 0; l < network->depth - 1 && !pretraining->school->options.warm; l++)
        if (is_bounded(network->layer[l].activation))
            network->layer[l].activation = *first;
    change_activations(pretraining, first);
    for (int i = 0; i < count && outcome->stop == MARQ_RUNNING; i++) {
        if (lessons[i].kind == LESSON_CONTRAST) {
            TRY(run_machine(pretraining, lessons[i], outcome, error));
        } else {
            change_activations(pretraining, &TANH);
            TRY(run_lesson(pretraining, lessons[i], outcome, error));
        }
    }
    conclude(pretraining);
    return MARQ_OK;
}

marq_status pretrain_run(School *school, const Job *job, const Fit *fit, const Lesson *lessons,
                         int count, const Watch *watch, Outcome *outcome, Error *error) {
    Arena arena = {0};
    int inputs = job->network->inputs;
    Pretraining pretraining = {school, job, *fit, .watch = watch, .outcome = outcome};
    pretraining.sums = TAKE(&arena, double, SUM_INPUTS + inputs);
    pretraining.sizes = TAKE(&arena, double, inputs);
    pretraining.spare_biases = TAKE(&arena, double, job->network->all_inputs);
    Keeper *keeper = watch->keeper ? watch->keeper : &(Keeper){0};
    keeper->amend = amend;
    keeper->amender = &pretraining;
    marq_status status = comm_agree(school->comm, arena_check(&arena, error), error);
    if (status == MARQ_OK) {
        choose_visible(&pretraining, survey_rows(&pretraining, school->link));
        status = run_lessons(&pretraining, lessons, count, outcome, error);
    }
    keeper->amend = NULL;
    keeper->amender = NULL;
    arena_free(&arena);
    return status;
}
