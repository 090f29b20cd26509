/* The engines of the minibatch methods, on the programs that those really run. */
#include <float.h>
#include <stdlib.h>

#include "dense_trial.h"
#include "suite.h"

enum { MOST_STEPS = 74 };

/* In the reference's multiply-adds. */
static const double trial_work = 2e6, cell_work = 30, weight_work = 10;

/* `what` tells a seed's choices apart. */
static int choose(int seed, int what, int count) {
    return (int)(scramble(scramble(1, seed), what) % count);
}

static Optimiser optimiser_for(int seed, const int64_t *widths, int64_t batch) {
    int64_t widest = 0;
    while (*widths)
        widest = larger(widest, *widths++);
    bool adam = seed / 4 % 2;
    /* As fast as is stable. A large epsilon keeps Adam from magnifying the rounding of a 0. */
    return (Optimiser){.adam = adam,
                       .rate = adam ? 0.02 / sqrt((double)widest + 10)
                                    : 0.15 / (5 + (double)widest / (double)smaller(batch, 8)),
                       .momentum = (double[]){0, 0.5, 0.9}[choose(seed, 20, 3)],
                       .decay = 0.05 * choose(seed, 21, 2),
                       .square_momentum = 0.99,
                       .epsilon = 0.01,
                       .schedule = choose(seed, 22, 4),
                       .warm_up = 3 * choose(seed, 23, 2),
                       .scale = 1 / (double)batch};
}

static void choose_settings(Trial *trial, int seed) {
    const Network *network = &trial->problem.network;
    trial->measure = network->loss == MARQ_CROSS_ENTROPY ? MARQ_MISCLASSIFIED
                     : choose(seed, 10, 2)               ? MARQ_MEAN_RELATIVE
                                                         : MARQ_MEAN_SQUARED;
    trial->dropout = (Dropout){0.25 * (choose(seed, 11, 3) == 0), 0.375 * choose(seed, 12, 2)};
    trial->visible = (Activation){seed / 8 % 2 ? MARQ_LINEAR : MARQ_LOGISTIC, 1, 1};
    trial->gibbs_steps = 1 + choose(seed, 13, 3);
    trial->validation_slots = (int[]){0, 15, 100}[choose(seed, 14, 3)];
    trial->reduces = choose(seed, 15, 3) == 0;
    trial->resumes = choose(seed, 16, 4) == 0;
}

/* This rank has about `slots` of each batch. Some ranks hold part of the rows, and some none. */
static Trial trial_shaped(Recipe recipe, int seed, const int64_t *widths, int slots) {
    Trial trial = {.recipe = recipe, .precision = seed % 4, .batch = slots};
    int64_t rows = slots * (1 + choose(seed, 30, 3)) + choose(seed, 31, 2 * slots + 8);
    if (seed % 5 == 3) {
        trial.batch *= 3;
        trial.rows_before = rows + 1;
        trial.rows_after = rows + 2;
    }
    problem_wide(&trial.problem, seed, widths, seed % 25 == 13 ? 0 : rows);
    trial.optimiser = optimiser_for(seed, widths, trial.batch);
    /* Tied weights act twice. */
    trial.optimiser.rate /= recipe == AUTOENCODER ? 3 : 1;
    choose_settings(&trial, seed);
    return trial;
}

static void try_trial(Backend *const *backends, Trial trial, int64_t steps) {
    trial.steps = steps;
    trial_check(backends, &trial);
    problem_free(&trial.problem);
}

static double step_work(const int64_t *widths, int slots) {
    double work = 0;
    for (; widths[1]; widths++)
        work += ((slots + weight_work) * (double)widths[0] + cell_work * slots) * (double)widths[1];
    return work;
}

static void try_seed(Backend *const *backends, Recipe recipe, int seed) {
    static const int64_t sizes[] = {1, 2, 7, 15, 16, 25, 33, 63, 64, 65, 130, 257};
    static const int64_t outputs[] = {1, 1, 10, 10, 17, 40, 300};
    static const int slot_counts[] = {1, 1, 2, 7, 8, 32, 33, 65, 130, 257, 500};
    int64_t widths[5] = {0};
    int depth = 1 + choose(seed, 0, 3);
    for (int l = 0; l <= depth; l++)
        widths[l] = sizes[choose(seed, 1 + l, COUNT(sizes))];
    if (recipe == BACKPROPAGATION)
        widths[depth] = outputs[choose(seed, 6, COUNT(outputs))];
    int slots = slot_counts[choose(seed, 7, COUNT(slot_counts))];
    while (step_work(widths, slots) > 3 * trial_work)
        slots = slots / 2 + 1;
    double steps = fmax(2, fmin(MOST_STEPS, trial_work / step_work(widths, slots)));
    try_trial(backends, trial_shaped(recipe, seed, widths, slots), (int64_t)steps);
}

void check_backpropagation(Backend *const *backends, int seeds) {
    for (int seed = 0; seed < seeds; seed++)
        try_seed(backends, BACKPROPAGATION, seed);
}

/* A hidden layer is never a softmax, which every seventh seed's last layer is. */
static void try_pretraining(Backend *const *backends, Recipe recipe, int first, int seeds) {
    for (int seed = first; seed < first + seeds; seed++)
        if (seed % 7 != 6)
            try_seed(backends, recipe, seed);
}

void check_contrast(Backend *const *backends, int seeds) {
    try_pretraining(backends, CONTRAST, 100, seeds);
}

void check_autoencoder(Backend *const *backends, int seeds) {
    try_pretraining(backends, AUTOENCODER, 200, seeds);
}

/* A CPU flushes them to 0 while it works. */
void test_engine_leaves_subnormals(void **state) {
    try_trial(*state, trial_shaped(BACKPROPAGATION, 1, (int64_t[]){3, 4, 2, 0}, 5), 2);
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    assert_true(half * 2 == least);
}

/* Through two epochs of strata that end in a short window and a short block. */
void test_engine_deals_by_windows(void **state) {
    enum { STEPS = 5 * BLOCK_ROWS + 9, SLOTS = 35 };
    const int64_t widths[] = {2, 2, 1, 0};
    Trial trial = {.recipe = BACKPROPAGATION,
                   .precision = MARQ_FLOAT64,
                   .batch = SLOTS,
                   .window_rows = 2 * BLOCK_ROWS,
                   .optimiser = optimiser_for(0, widths, SLOTS)};
    problem_wide(&trial.problem, 0, widths, STEPS * SLOTS - 3);
    choose_settings(&trial, 0);
    try_trial(*state, trial, 2 * STEPS);
}

/* Sums of over a thousand terms in each kind of product, and enough work for several threads. */
void large_engine_edges(void **state) {
    for (int seed = 0; seed < 2; seed++) {
        try_trial(*state, trial_shaped(AUTOENCODER, seed, (int64_t[]){1100, 17, 1030, 0}, 33), 2);
        try_trial(*state,
                  trial_shaped(BACKPROPAGATION, 20 + seed, (int64_t[]){65, 128, 10, 0}, 1100), 2);
        try_trial(*state, trial_shaped(BACKPROPAGATION, 30 + seed, (int64_t[]){5, 9, 2000, 0}, 9),
                  2);
    }
}

void large_engine_mnist(void **state) {
    Backend *const *backends = *state;
    if (backends[0]->device.is_host && !getenv("MARQ_SLOW"))
        skip();
    for (marq_precision precision = MARQ_FLOAT32; precision <= MARQ_BFLOAT16; precision++) {
        Trial trial = trial_shaped(BACKPROPAGATION, 6, (int64_t[]){784, 800, 800, 10, 0}, 500);
        /* With nothing that can flip, the reference need run only once. */
        trial.problem.network.layer[0].activation = (Activation){MARQ_TANH, 1, 1};
        trial.problem.network.layer[1].activation = (Activation){MARQ_TANH, 1, 1};
        trial.measure = MARQ_MEAN_SQUARED;
        trial.precision = precision;
        try_trial(backends, trial, 2);
    }
    Trial contrast = trial_shaped(CONTRAST, 2, (int64_t[]){784, 800, 0}, 500);
    contrast.gibbs_steps = 1;
    try_trial(backends, contrast, 1);
}
