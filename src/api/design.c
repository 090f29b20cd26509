#include "api/design.h"

#include <string.h>

#include "api/map_design.h"
#include "api/pretraining.h"
#include "api/scaling.h"
#include "api/text.h"
#include "core/names.h"

/* The default hidden layer gives each weight this many targets, within the widths below, and stays
 * within a count of weights that trains in seconds. */
enum { TARGETS_PER_WEIGHT = 5, LEAST_WIDTH = 8, MOST_WIDTH = 32, MOST_WEIGHTS = 3000 };

static const char DEFAULT_ACTIVATION[] = "tanh";

static marq_status settle_classes(marq_settings *settings, int classes, Error *error) {
    int output = settings->output_activation;
    bool probabilities = output == MARQ_AUTO || output == MARQ_SOFTMAX || output == MARQ_LOGISTIC;
    choose(&settings->loss, probabilities ? MARQ_CROSS_ENTROPY : MARQ_SQUARED_ERROR);
    choose(&settings->output_activation,
           classes > 2 && settings->loss == MARQ_CROSS_ENTROPY ? MARQ_SOFTMAX : MARQ_LOGISTIC);
    choose(&settings->scale_targets, MARQ_UNSCALED);
    if (settings->scale_targets != MARQ_UNSCALED)
        return BAD_INPUT(error, "classes are not scaled; leave out --scale-targets");
    return MARQ_OK;
}

static marq_status settle_regression(marq_settings *settings, Error *error) {
    choose(&settings->loss, MARQ_SQUARED_ERROR);
    bool probabilities = settings->loss == MARQ_CROSS_ENTROPY;
    choose(&settings->output_activation, probabilities ? MARQ_LOGISTIC : MARQ_LINEAR);
    if (settings->output_activation == MARQ_SOFTMAX)
        return BAD_INPUT(error, "a softmax output is for classes; add --task classify");
    bool bounded = activation_is_bounded(settings->output_activation);
    if (probabilities)
        choose(&settings->scale_targets, MARQ_UNSCALED);
    choose(&settings->scale_targets, bounded ? MARQ_MINMAX : MARQ_ZSCORE);
    if (bounded &&
        (settings->scale_targets == MARQ_ZSCORE || settings->scale_targets == MARQ_COMMON))
        return BAD_INPUT(error, "a %s output cannot reach z-scores; use --scale-targets minmax",
                         ACTIVATION_NAMES[settings->output_activation]);
    return MARQ_OK;
}

marq_status design_inputs(Model *model, Error *error) {
    if (model_coded_inputs(model) > MAX_WIDTH)
        return BAD_INPUT(error, "the columns code to more than %d inputs", MAX_WIDTH);
    model->network.inputs = (int)model_coded_inputs(model);
    return MARQ_OK;
}

marq_status design_ends(marq_settings *settings, Model *model, Error *error) {
    if (settings->map)
        return map_ends(settings, model, error);
    int classes = model_classes(model);
    settings->task = classes ? MARQ_CLASSIFY : MARQ_REGRESS;
    /* Pretraining learns more from pixels as Bernoulli units, which need a bounded range. */
    if (model->image)
        choose(&settings->scale,
               pretraining_stages(settings->pretrain) ? MARQ_MINMAX : MARQ_COMMON);
    choose(&settings->scale, MARQ_ZSCORE);
    TRY(classes ? settle_classes(settings, classes, error) : settle_regression(settings, error));
    model->network.outputs = classes ? classes : (int)larger(1, model->target_count);
    if (classes == 2 && settings->output_activation != MARQ_SOFTMAX)
        model->network.outputs = 1;
    return design_inputs(model, error);
}

static const char *default_hidden(double mass, Model *model) {
    const Network *network = &model->network;
    double weights = fmin(mass * network->outputs / TARGETS_PER_WEIGHT, MOST_WEIGHTS);
    double width = floor(weights / (network->inputs + 1 + network->outputs));
    char numeral[NUMBER_SIZE];
    number_format(fmin(fmax(width, LEAST_WIDTH), MOST_WIDTH), numeral);
    return arena_text(&model->arena, numeral);
}

static marq_status read_widths(const char *list, int64_t *widths, int *count, Error *error) {
    if (strcmp(list, "none") == 0 || strcmp(list, "0") == 0)
        return MARQ_OK;
    for (const char *text = list;; text++) {
        if (*count == MAX_LAYERS - 1)
            return BAD_INPUT(error, "--hidden takes at most %d layers", MAX_LAYERS - 1);
        int64_t width = widths[(*count)++] = digits_read(&text);
        if (width < 1 || (*text && *text != ','))
            return BAD_INPUT(error, "--hidden takes widths such as 20,20, or none, not '%s'", list);
        if (!*text)
            return MARQ_OK;
    }
}

static marq_status read_activations(const char *list, int layers, Activation *activations,
                                    Error *error) {
    int count = 0;
    for (const char *text = list; text && count < MAX_LAYERS; count++) {
        char word[NUMBER_SIZE];
        size_t length = strcspn(text, ",");
        (void)snprintf(word, sizeof word, "%.*s", (int)length, text);
        int kind = name_index(ACTIVATION_NAMES, word);
        if (kind < 0 || kind == MARQ_SOFTMAX)
            return BAD_INPUT(error,
                             "--activation takes tanh, logistic, bipolar, relu or linear, not '%s'",
                             word);
        activations[count].kind = kind;
        text = text[length] ? text + length + 1 : NULL;
    }
    if (count != 1 && count != layers)
        return BAD_INPUT(error, "--activation has %d names, but there %s %d hidden layer%s", count,
                         layers == 1 ? "is" : "are", layers, layers == 1 ? "" : "s");
    for (int l = count; l < layers; l++)
        activations[l].kind = activations[0].kind;
    return MARQ_OK;
}

/* Gives the hidden layers' count, widths and kinds of activation. */
static marq_status read_layers(const marq_settings *settings, int *hidden, int64_t *widths,
                               Activation *activations, Error *error) {
    *hidden = settings->hidden ? 0 : 1;
    if (settings->hidden)
        TRY(read_widths(settings->hidden, widths, hidden, error));
    return read_activations(settings->activation ? settings->activation : DEFAULT_ACTIVATION,
                            *hidden, activations, error);
}

marq_status design_check(const marq_settings *settings, Error *error) {
    int64_t widths[MAX_LAYERS];
    Activation activations[MAX_LAYERS];
    int hidden = 0;
    return read_layers(settings, &hidden, widths, activations, error);
}

static marq_status lay_out(const marq_settings *settings, Network *network, Error *error) {
    int64_t widths[MAX_LAYERS + 1] = {network->inputs};
    Activation activations[MAX_LAYERS];
    int hidden = 0;
    TRY(read_layers(settings, &hidden, widths + 1, activations, error));
    widths[hidden + 1] = network->outputs;
    activations[hidden].kind = settings->output_activation;
    for (int l = 0; l <= hidden; l++) {
        marq_activation kind = activations[l].kind;
        bool sloped = kind == MARQ_TANH || kind == MARQ_LOGISTIC || kind == MARQ_BIPOLAR;
        activations[l].slope = sloped ? settings->slope : 1;
        activations[l].amplitude = kind == MARQ_TANH ? settings->amplitude : 1;
    }
    return network_init(network, hidden + 1, widths, activations, settings->loss, error);
}

static marq_status settle_start(marq_settings *settings, const Network *network, Error *error) {
    if (settings->start_range != 0)
        choose(&settings->start, MARQ_UNIFORM);
    choose(&settings->start, network->layer->activation.kind == MARQ_RELU ? MARQ_HE : MARQ_XAVIER);
    if (settings->start != MARQ_UNIFORM && settings->start_range != 0)
        return BAD_INPUT(error, "--start-range is for --start uniform only");
    if (settings->start == MARQ_UNIFORM && settings->start_range == 0)
        settings->start_range = 0.5;
    return MARQ_OK;
}

marq_status design_layers(marq_settings *settings, double mass, Model *model, Error *error) {
    if (settings->map)
        return map_lay_out(settings, mass, model, error);
    settings->hidden = settings->hidden ? settings->hidden : default_hidden(mass, model);
    settings->activation = settings->activation ? settings->activation : DEFAULT_ACTIVATION;
    settings->slope = settings->slope != 0 ? settings->slope : 1;
    settings->amplitude = settings->amplitude != 0 ? settings->amplitude : 1;
    TRY(arena_check(&model->arena, error));
    TRY(lay_out(settings, &model->network, error));
    return settle_start(settings, &model->network, error);
}

marq_status design_measure(marq_settings *settings, const Model *model, Error *error) {
    bool classes = model_classes(model) > 0;
    choose(&settings->measure, classes ? MARQ_MISCLASSIFIED : MARQ_MEAN_SQUARED);
    if (settings->measure == (classes ? MARQ_MEAN_RELATIVE : MARQ_MISCLASSIFIED))
        return BAD_INPUT(error, "--measure %s is not for %s", MEASURE_NAMES[settings->measure],
                         classes ? "classes" : "a regression");
    return MARQ_OK;
}

void design_start(const marq_settings *settings, const bool *constant, Model *model) {
    network_start(&model->network, settings->start, settings->start_range, (uint64_t)settings->seed,
                  model->weights);
    const Layer *layer = model->network.layer;
    for (int c = 0; c < layer->inputs; c++)
        for (int j = 0; constant[c] && j < layer->outputs; j++)
            model->weights[j * (layer->inputs + 1) + c] = 0;
}
