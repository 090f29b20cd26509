#include "api/advice.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "api/pretraining.h"
#include "api/recall.h"

enum { SAMPLE_ROWS = 1000, LEAST_ROWS = 20 };

/* The first cells of a column. */
typedef struct {
    const double *cells;
    int64_t count, stride;
} Sample;

/* A rare repeat is allowed, as in a file that has two rows for a few of its subjects. */
static bool numbers_its_rows(Sample sample) {
    int64_t repeats = 0;
    for (int64_t n = 0; n < sample.count; n++) {
        double cell = sample.cells[n * sample.stride];
        int64_t earlier = 0;
        while (earlier < n && sample.cells[earlier * sample.stride] != cell)
            earlier++;
        repeats += earlier < n;
        if (cell != trunc(cell) || repeats * 10 > sample.count)
            return false;
    }
    return true;
}

static bool is_two_labels(Sample sample, double low) {
    int64_t lows = 0, ones = 0;
    for (int64_t n = 0; n < sample.count; n++) {
        lows += sample.cells[n * sample.stride] == low;
        ones += sample.cells[n * sample.stride] == 1;
    }
    return lows && ones && lows + ones == sample.count;
}

static bool could_be_identifier(const Variable *input) {
    const char *word = input->name + strlen(input->name);
    while (word > input->name && !strchr("_ .-", word[-1]))
        word--;
    return !input->category_count &&
           (input->position == 0 || strcasecmp(word, "id") == 0 || strcasecmp(word, "date") == 0);
}

/* Labels that nobody chose, neither the user nor the file's format, may be a measurement. */
static void advise_on_classes(const marq_context *context, const marq_settings *settings,
                              const Sheet *sheet, const Model *model, Placement placement) {
    const Source *table = &sheet->table;
    if (settings->target || !sheet->source || table->rows < LEAST_ROWS ||
        model_classes(model) <= table->rows / 2 || table->columns[placement.targets[0]].is_target)
        return;
    context_note(context,
                 "%s: the labels are taken from column '%s', which has %d different values in "
                 "%" PRId64 " rows; if the classes are in another column, name it with --target",
                 table->path, model->targets->name, model_classes(model), table->rows);
}

void advise_on_columns(const marq_context *context, const marq_settings *settings, Sheet *sheet,
                       const Model *model, Placement placement) {
    advise_on_classes(context, settings, sheet, model, placement);
    int64_t rows = smaller(smaller(SAMPLE_ROWS, sheet->block), sheet->table.rows);
    Error later; /* the rows are read again, by every rank */
    if (marq_rank(context) != 0 || !sheet->source || rows < LEAST_ROWS ||
        source_read(sheet->source, 0, rows, sheet->cells, &later) != MARQ_OK)
        return;
    int width = sheet->source->column_count;
    for (int i = 0; i < model->input_count && model->input_count > 1; i++)
        if (could_be_identifier(&model->inputs[i]) &&
            numbers_its_rows((Sample){sheet->cells + placement.inputs[i], rows, width}))
            context_note(context,
                         "%s: column '%s' is an input, but looks like an identifier or a row "
                         "number; --ignore %d leaves it out",
                         sheet->table.path, model->inputs[i].name, placement.inputs[i] + 1);
    bool by_default = settings->task == MARQ_AUTO && settings->loss == MARQ_AUTO &&
                      !sheet->labels && !model_classes(model) && model->target_count == 1;
    for (int low = -1; by_default && low <= 0; low++)
        if (is_two_labels((Sample){sheet->cells + placement.targets[0], rows, width}, low))
            context_note(context,
                         "%s: the target '%s' is fitted as a number; if its %d and 1 are classes, "
                         "give --task classify",
                         sheet->table.path, model->targets->name, low);
}

static void note_idle(const marq_context *context, bool idle, const char *option,
                      const char *reason) {
    if (idle)
        context_note(context, "--%s has no effect, because %s", option, reason);
}

static void advise_on_network(const marq_context *context, const marq_settings *settings,
                              const Network *network) {
    bool slope = settings->slope != 1, amplitude = settings->amplitude != 1;
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++) {
        slope &= layer->activation.slope == 1;
        amplitude &= layer->activation.amplitude == 1;
    }
    note_idle(context, slope, "slope", "no layer is tanh, logistic or bipolar");
    note_idle(context, amplitude, "amplitude", "no layer is tanh");
    note_idle(context, network->depth == 1 && strcmp(settings->activation, "tanh") != 0,
              "activation", "there is no hidden layer");
    note_idle(context, network->depth == 1 && pretraining_stages(settings->pretrain), "pretrain",
              "there is no hidden layer");
    note_idle(context, network->depth == 1 && settings->dropout > 0, "dropout",
              "there is no hidden layer");
}

static bool names_file(const char *text, const char *path) {
    return text && path && strcmp(text, path) == 0;
}

/* The test rows of a run are clean only if the first run, on the same file, held them out too. */
static bool reuses_rows(const marq_data *data, const marq_settings *settings) {
    json_t *first = json_loads(settings->init->core.settings, 0, NULL);
    bool reuses = names_file(recall_text(first, "data"), data->path) &&
                  (recall_count(first, "seed") != settings->seed ||
                   json_number_value(json_object_get(first, "test")) < settings->test);
    json_decref(first);
    return reuses;
}

void advise_on_options(const marq_context *context, const marq_data *data,
                       const marq_settings *settings, const Network *network) {
    if (!settings->init && !settings->map)
        advise_on_network(context, settings, network);
    bool patience =
        !settings->map && settings->patience != rules_default(settings->method).patience;
    note_idle(context, settings->validation == 0 && patience && settings->method != MARQ_BR,
              "patience", "there are no validation rows");
    note_idle(context, settings->device == MARQ_DEVICE_CPU && settings->reduce == MARQ_REDUCE_NCCL,
              "reduce", "NCCL is for GPUs");
    if (settings->test_data && names_file(settings->test_data->path, data->path))
        context_note(context, "the --test file is the training file, so its figures flatter");
    if (settings->init && settings->test > 0 && reuses_rows(data, settings))
        context_note(context, "the --init model has seen some of these test rows, so their figures "
                              "flatter; give the --seed and --test of its own run");
}
