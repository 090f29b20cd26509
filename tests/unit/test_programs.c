/* That the programs are the algorithms that they are named for, and that rows are dealt fairly. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/backend.h"
#include "train/programs.h"

enum { ROWS = 24, INPUTS = 6, MOST_WIDTH = 8, LAYERS = 3, CELLS = MOST_WIDTH * MOST_WIDTH };
enum { MOST_DEALT = 90, MOST_RANKS = 7, DEALS = 600 };

static const Activation LOGISTIC = {MARQ_LOGISTIC, 1, 1}, LINEAR = {MARQ_LINEAR, 1, 1};

static double uniform(uint64_t seed, int index) {
    return random_uniform((Random){.seed = seed}, (uint64_t)index);
}

static int64_t below(uint64_t seed, int index, int64_t limit) {
    return (int64_t)(uniform(seed, index) * (double)limit);
}

/* Notes in `dealt` where the rank's rows come in one epoch, as step x strata + stratum. */
static void deal_epoch(Dealer dealer, int64_t epoch, int64_t *dealt) {
    assert_true(dealer.slots >= 1 && dealer.first_slot + dealer.slots <= dealer.strata);
    for (int64_t step = 0; step < dealer.epoch_steps; step++)
        for (int slot = 0; slot < dealer.slots; slot++) {
            int64_t row = dealt_row(&dealer, epoch * dealer.epoch_steps + step, slot);
            if (row < 0)
                continue;
            assert_true(row < dealer.rows.count && dealt[dealer.rows.first + row] == 0);
            dealt[dealer.rows.first + row] = 1 + step * dealer.strata + dealer.first_slot + slot;
        }
}

static void each_row_is_dealt_once_an_epoch_whatever_the_ranks(void **state) {
    for (uint64_t seed = 0; seed < DEALS; seed++) {
        int64_t rows = 1 + below(seed, 0, seed % 2 ? MOST_DEALT : 5), epoch = below(seed, 1, 4);
        int64_t batch = 1 + below(seed, 2, rows + 3), ranks = 1 + below(seed, 3, MOST_RANKS);
        int64_t alone[MOST_DEALT] = {0}, shared[MOST_DEALT] = {0};
        deal_epoch(dealer_shuffled((Rows){.count = rows}, rows, batch, seed), epoch, alone);
        for (int64_t rank = 0, first = 0; rank < ranks; rank++) {
            int64_t left = rows - first;
            Rows mine = {.count = rank + 1 < ranks ? below(seed, 10 + (int)rank, left + 1) : left,
                         .first = first};
            deal_epoch(dealer_shuffled(mine, rows, batch, seed), epoch, shared);
            first += mine.count;
        }
        for (int64_t n = 0; n < rows; n++)
            assert_true(alone[n] > 0 && shared[n] == alone[n]);
    }
}

static void epochs_differ_in_their_order(void **state) {
    int64_t orders[2][MOST_DEALT] = {0};
    for (int epoch = 0; epoch < 2; epoch++)
        deal_epoch(dealer_shuffled((Rows){.count = MOST_DEALT}, MOST_DEALT, 3, 0), epoch,
                   orders[epoch]);
    assert_memory_not_equal(orders[0], orders[1], sizeof *orders);
}

/* Each window reads few blocks, and a batch has rows from all over the blocks and the strata. */
static void long_strata_are_dealt_by_windows(void **state) {
    enum { MANY = (1 << 20) + 777, STRATA = 100 };
    Dealer dealer = dealer_shuffled((Rows){.count = MANY}, MANY, STRATA, 5);
    int64_t *dealt = test_calloc(MANY, sizeof *dealt), splits = 0, early = 0, even = 0;
    deal_epoch(dealer, 1, dealt);
    for (int64_t n = 0; n < MANY; n++) {
        assert_true(dealt[n] > 0);
        int64_t step = (dealt[n] - 1) / STRATA, before = (dealt[n ? n - 1 : 0] - 1) / STRATA;
        splits += step / dealer.window_rows != before / dealer.window_rows;
        early += step == 0 && n % (MANY / STRATA) < MANY / STRATA / 2;
        even += step == 0 && n % 2 == 0;
    }
    test_free(dealt);
    assert_in_range(splits, MANY / BLOCK_ROWS / 2, MANY / BLOCK_ROWS + STRATA);
    assert_in_range(early, 30, 70);
    assert_in_range(even, 30, 70);
}

/* A small network on the CPU, trained by plain gradient descent on the mean over a batch. */
typedef struct {
    Fit fit;
    Program program;
    double inputs[ROWS][INPUTS], weights[ROWS];
    double links[LAYERS][CELLS];
    Arena arena;
    Error error;
} Bench;

static void lay_out(Bench *bench, int depth, const int64_t *widths, const Activation *activations,
                    int64_t batch, double rate) {
    assert_int_equal(network_init(&bench->fit.network, depth, widths, activations,
                                  MARQ_SQUARED_ERROR, &bench->error),
                     MARQ_OK);
    Rows rows = {.count = ROWS, .inputs = *bench->inputs, .weights = bench->weights};
    bench->program = (Program){
        MARQ_FLOAT64, .routines = {{dealer_shuffled(rows, ROWS, batch, 1)}},
        .optimiser = {.rate = rate, .steps = 1, .scale = 1.0 / (double)batch}, .fit = &bench->fit};
    for (int i = 0; i < LAYERS * CELLS; i++)
        bench->links[i / CELLS][i % CELLS] = uniform(2, i) - 0.5;
}

static void run_steps(Bench *bench, int64_t steps) {
    Backend *cpu = NULL;
    Engine *engine = NULL;
    assert_int_equal(cpu_open(1, &cpu, &bench->error), MARQ_OK);
    assert_int_equal(cpu->engines.open(cpu, &bench->program, &engine, &bench->error), MARQ_OK);
    for (int l = 0; l < bench->program.link_count; l++)
        cpu->engines.put(engine, l, LINK_WEIGHTS, bench->links[l]);
    cpu->engines.run(engine, ROUTINE_TRAIN, 0, steps);
    for (int l = 0; l < bench->program.link_count; l++)
        cpu->engines.get(engine, l, LINK_WEIGHTS, bench->links[l]);
    cpu->engines.close(engine);
    cpu->close(cpu);
    arena_free(&bench->arena);
}

static double apply(Activation f, double z) {
    if (f.kind == MARQ_TANH)
        return f.amplitude * tanh(f.slope * z);
    if (f.kind == MARQ_LOGISTIC)
        return 1 / (1 + exp(-f.slope * z));
    return f.kind == MARQ_RELU ? fmax(z, 0) : z;
}

/* Through a link or back, in place. */
static void cross(const Layer *layer, const double *link, bool back, Activation f, double *values) {
    int from = back ? layer->outputs : layer->inputs, to = back ? layer->inputs : layer->outputs;
    double given[MOST_WIDTH];
    memcpy(given, values, sizeof given);
    given[from] = 1;
    for (int j = 0; j < to; j++) {
        double z = 0;
        for (int i = 0; i <= from; i++)
            z += given[i] * link[back ? i * (to + 1) + j : j * (from + 1) + i];
        values[j] = apply(f, z);
    }
}

static double rebuilding_loss(const Bench *bench, Activation visible) {
    const Network *network = &bench->fit.network;
    const Layer *layers = network->layer;
    double loss = 0;
    for (int n = 0; n < ROWS; n++) {
        double y[MOST_WIDTH] = {0};
        memcpy(y, bench->inputs[n], sizeof *bench->inputs);
        for (int l = 0; l < network->depth; l++)
            cross(&layers[l], bench->links[l], false, layers[l].activation, y);
        for (int l = network->depth - 1; l >= 0; l--)
            cross(&layers[l], bench->links[l], true, l ? layers[l - 1].activation : visible, y);
        for (int i = 0; i < INPUTS; i++) {
            double x = bench->inputs[n][i];
            loss += bench->weights[n] * (visible.kind == MARQ_LINEAR
                                             ? (x - y[i]) * (x - y[i]) / 2
                                             : -x * log(y[i]) - (1 - x) * log(1 - y[i]));
        }
    }
    return loss / ROWS;
}

static void check_tied_gradient(int depth, Activation visible) {
    const int64_t widths[] = {INPUTS, 5, 7, 3};
    const Activation activations[] = {
        {MARQ_TANH, 0.7, 1.6}, {MARQ_RELU, 1, 1}, {MARQ_LOGISTIC, 2, 1}};
    const double nudge = 1e-6;
    Bench bench = {0};
    for (int i = 0; i < ROWS * INPUTS; i++)
        bench.weights[i / INPUTS] = 2 * (bench.inputs[i / INPUTS][i % INPUTS] = uniform(3, i));
    lay_out(&bench, depth, widths, activations, ROWS, 1);
    Bench start = bench;
    assert_int_equal(program_autoencoder(&bench.program, &bench.fit.network, depth, visible,
                                         &bench.arena, &bench.error),
                     MARQ_OK);
    run_steps(&bench, 1);
    for (int l = 0; l < depth; l++)
        for (int i = 0; i < (widths[l] + 1) * (widths[l + 1] + 1); i++) {
            double weight = start.links[l][i], losses[2];
            for (int side = 0; side < 2; side++) {
                start.links[l][i] = weight + (side ? nudge : -nudge);
                losses[side] = rebuilding_loss(&start, visible);
            }
            start.links[l][i] = weight;
            double fall = (losses[0] - losses[1]) / (2 * nudge);
            assert_true(fabs(bench.links[l][i] - weight - fall) < 1e-8);
        }
}

static void the_tied_gradient_matches_finite_differences(void **state) {
    for (int depth = 1; depth <= LAYERS; depth++) {
        check_tied_gradient(depth, LINEAR);
        check_tied_gradient(depth, LOGISTIC);
    }
}

/* The logarithm of a visible state's weight, with the hidden units summed out. */
static double log_weight(const Bench *bench, const double *visible) {
    const Layer *layer = bench->fit.network.layer;
    double z[MOST_WIDTH] = {0}, sum = 0;
    memcpy(z, visible, sizeof *bench->inputs);
    cross(layer, bench->links[0], false, LINEAR, z);
    for (int j = 0; j < layer->outputs; j++)
        sum += log1p(exp(z[j]));
    for (int i = 0; i < INPUTS; i++)
        sum += bench->links[0][layer->outputs * (INPUTS + 1) + i] * visible[i];
    return sum;
}

static void unpack(int bits, double *visible) {
    for (int i = 0; i < INPUTS; i++)
        visible[i] = bits >> i & 1;
}

static double mean_log_likelihood(const Bench *bench) {
    double partition = 0, sum = 0, visible[INPUTS];
    for (int bits = 0; bits < 1 << INPUTS; bits++) {
        unpack(bits, visible);
        partition += exp(log_weight(bench, visible));
    }
    for (int n = 0; n < ROWS; n++)
        sum += log_weight(bench, bench->inputs[n]);
    return sum / ROWS - log(partition);
}

static double likelihood_after(int k, int64_t steps) {
    /* Each input is on half of the time, so biases alone can do no better than 6 log 2. */
    const int patterns[] = {0x07, 0x38, 0x0f, 0x30};
    Bench bench = {0};
    for (int n = 0; n < ROWS; n++) {
        unpack(patterns[n % 4], bench.inputs[n]);
        bench.weights[n] = 1;
    }
    lay_out(&bench, 1, (int64_t[]){INPUTS, 4}, &LOGISTIC, 8, 0.1);
    assert_int_equal(program_contrast(&bench.program, &bench.fit.network, 0, LOGISTIC, k,
                                      &bench.arena, &bench.error),
                     MARQ_OK);
    run_steps(&bench, steps);
    return mean_log_likelihood(&bench);
}

static void contrastive_divergence_raises_the_exact_likelihood(void **state) {
    for (int k = 1; k <= 5; k += 4) {
        double start = likelihood_after(k, 1), early = likelihood_after(k, 100);
        double late = likelihood_after(k, 300);
        assert_true(start < -INPUTS * log(2) + 0.05 && early > start && late > early);
        assert_true(late > -log(4) - 0.6 && late <= -log(4));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_dealt_once_an_epoch_whatever_the_ranks),
        cmocka_unit_test(epochs_differ_in_their_order),
        cmocka_unit_test(long_strata_are_dealt_by_windows),
        cmocka_unit_test(the_tied_gradient_matches_finite_differences),
        cmocka_unit_test(contrastive_divergence_raises_the_exact_likelihood)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
