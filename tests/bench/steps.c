/* Times a minibatch program's steps on random data, without the command around them.
 *
 *     steps cpu|gpu sgd|adam|cd|autoencoder PRECISION ROWS BATCH WIDTH WIDTH...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "core/names.h"
#include "kernels/backend.h"
#include "train/programs.h"
#include "train/store.h"

enum { FIRST_WIDTH = 6, REPEATS = 7 };

static double *draw(Arena *arena, int64_t count, double range) {
    double *values = TAKE(arena, double, count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = range * ((double)(scramble(0, (uint64_t)i) >> 40) / (1 << 24) - 0.5);
    return values;
}

static marq_status read_network(int count, char **texts, Network *network, Error *error) {
    int64_t widths[MAX_LAYERS + 1];
    Activation activations[MAX_LAYERS + 1];
    for (int l = 0; l < count; l++) {
        widths[l] = strtol(texts[l], NULL, 10);
        activations[l] = (Activation){l == count - 2 ? MARQ_SOFTMAX : MARQ_TANH, 1, 1};
    }
    return network_init(network, count - 1, widths, activations, MARQ_CROSS_ENTROPY, error);
}

static marq_status build(const char *kind, Program *program, Arena *arena, Error *error) {
    const Network *network = &program->fit->network;
    Activation visible = {MARQ_LOGISTIC, 1, 1};
    if (strcmp(kind, "cd") == 0)
        return program_contrast(program, network, 0, visible, 1, arena, error);
    if (strcmp(kind, "autoencoder") == 0)
        return program_autoencoder(program, network, network->depth - 1, visible, arena, error);
    return program_backpropagation(program, network, (Dropout){0}, arena, error);
}

static void time_epochs(const Engines *engines, Engine *engine, int64_t steps) {
    double least = INFINITY;
    Score score = {0, 0};
    for (int epoch = 0; epoch < REPEATS; epoch++) {
        double start = clock_seconds();
        engines->run(engine, ROUTINE_TRAIN, epoch * steps, steps);
        score = engines->collect(engine, ROUTINE_TRAIN);
        least = fmin(least, clock_seconds() - start);
    }
    printf("%.3f ms an epoch, %.2f us a step; loss %.6g\n", 1e3 * least,
           1e6 * least / (double)steps, score.loss);
}

static marq_status measure(int count, char **words, Backend *backend, Store *store, Error *error) {
    Arena *arena = &store->arena;
    Fit fit = {.rules.measure = MARQ_MISCLASSIFIED};
    const Network *network = &fit.network;
    TRY(read_network(count - FIRST_WIDTH, words + FIRST_WIDTH, &fit.network, error));
    Rows rows = {.count = strtol(words[4], NULL, 10)};
    rows.inputs = draw(arena, rows.count * network->inputs, 1);
    double *targets = TAKE(arena, double, rows.count * network->outputs);
    const double *weights = draw(arena, 2L * network->weights + 2, 1.0 / 16);
    TRY(arena_check(arena, error));
    for (int64_t n = 0; n < rows.count; n++)
        targets[n * network->outputs + n % network->outputs] = 1;
    rows.targets = targets;
    store_rows(store, &rows, network);
    fit.centre = fit.spread = store_values(store, weights, sizeof(double) * network->outputs);
    Dealer dealer = dealer_shuffled(rows, rows.count, strtol(words[5], NULL, 10), 0);
    Program program = {.precision = name_index(PRECISION_NAMES, words[3]),
                       .routines[ROUTINE_TRAIN].dealer = dealer,
                       .optimiser = {strcmp(words[2], "adam") == 0, 1e-3, 0.9, 0, 0.999, 1e-8,
                                     MARQ_CONSTANT_RATE, 1, 0, 1 / (double)dealer.strata},
                       .fit = &fit};
    TRY(build(words[2], &program, arena, error));
    Engine *engine = NULL;
    TRY(backend->engines.open(backend, &program, &engine, error));
    for (int l = 0; l < program.link_count; l++)
        backend->engines.put(engine, l, LINK_WEIGHTS, weights);
    time_epochs(&backend->engines, engine, dealer.epoch_steps);
    backend->engines.close(engine);
    return device_status(&backend->device, error);
}

int main(int count, char **words) {
    Error error = {"usage: steps cpu|gpu sgd|adam|cd|autoencoder PRECISION ROWS BATCH WIDTH..."};
    marq_status status = MARQ_BAD_INPUT;
    Backend *backend = NULL;
    if (count >= FIRST_WIDTH + 2 && count <= FIRST_WIDTH + MAX_LAYERS)
        status =
            strcmp(words[1], "gpu") ? cpu_open(1, &backend, &error) : gpu_open(0, &backend, &error);
    if (status == MARQ_OK) {
        Store store = store_open(&backend->device);
        status = measure(count, words, backend, &store, &error);
        store_close(&store);
        backend->close(backend);
    }
    if (status != MARQ_OK)
        (void)fprintf(stderr, "%s\n", error.message);
    return (int)status;
}
