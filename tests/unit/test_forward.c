/* The loops of forward.h, for each instruction set, against plain sums in long double. */
#include "files.h"
#include "kernels/cpu/forward.h"

enum { WIDEST = 700, MOST_ROWS = 150 };

static long double plain_activation(Activation f, long double x) {
    long double logistic = 1 / (1 + expl(-f.slope * x));
    long double values[] = {
        f.amplitude * tanhl(f.slope * x), logistic, 2 * logistic - 1, fmaxl(x, 0), x, expl(x)};
    return values[f.kind];
}

/* Scaled input `moved` is raised by `step`. */
static void plain_outputs(const Model *model, const double *inputs, int moved, long double step,
                          long double *values) {
    const Network *network = &model->network;
    for (int i = 0; i < network->inputs; i++)
        values[i] =
            ((isnan(inputs[i]) ? model->fill[i] : inputs[i]) - model->input_scaling.centre[i]) /
                model->input_scaling.spread[i] +
            (i == moved) * step;
    const double *weight = model->weights;
    for (const Layer *layer = network->layer; layer < network->layer + network->depth; layer++) {
        long double next[WIDEST], total = 0;
        for (int j = 0; j < layer->outputs; j++) {
            long double sum = 0;
            for (int i = 0; i < layer->inputs; i++)
                sum += *weight++ * values[i];
            total += next[j] = plain_activation(layer->activation, sum + *weight++);
        }
        for (int j = 0; j < layer->outputs; j++)
            values[j] = layer->activation.kind == MARQ_SOFTMAX ? next[j] / total : next[j];
    }
}

static double *draw(Dice *dice, int64_t count, double least, double most, Arena *arena) {
    double *values = TAKE(arena, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = least + (most - least) * ldexp((double)roll_bits(dice), -64);
    return values;
}

/* `widths` has depth + 1 entries. */
static void draw_model(Dice *dice, int depth, const int64_t *widths, Model *model) {
    Activation activations[4];
    for (int l = 0; l < depth; l++) {
        bool may_be_softmax = l == depth - 1 && widths[depth] > 1;
        activations[l] = (Activation){roll(dice, MARQ_SOFTMAX + may_be_softmax), 0.7, 1.7};
    }
    Error error;
    marq_loss loss =
        activations[depth - 1].kind == MARQ_SOFTMAX ? MARQ_CROSS_ENTROPY : MARQ_SQUARED_ERROR;
    assert_ok(network_init(&model->network, depth, widths, activations, loss, &error), error);
    Arena *arena = &model->arena;
    double size = 1 / sqrt((double)widths[0]);
    model->weights = draw(dice, model->network.weights, -size, size, arena);
    model->input_scaling =
        (Scaling){draw(dice, widths[0], 9, 11, arena), draw(dice, widths[0], 1, 3, arena)};
    model->fill = draw(dice, widths[0], 9, 11, arena);
}

static void assert_near(double found, long double expected, double tolerance) {
    if (!(fabsl(found - expected) <= tolerance * (1 + fabsl(expected))))
        fail_msg("%.17g is not %.17Lg", found, expected);
}

static void check_row(const ForwardLoops *loops, Forward *forward, const double *inputs,
                      int moved) {
    const long double step = 1e-7L;
    long double values[WIDEST] = {0}, above[WIDEST] = {0}, below[WIDEST] = {0};
    plain_outputs(forward->model, inputs, 0, 0, values);
    plain_outputs(forward->model, inputs, moved, step, above);
    plain_outputs(forward->model, inputs, moved, -step, below);
    const double *outputs = forward->row(forward, inputs);
    for (int k = 0; k < forward->model->network.outputs; k++) {
        assert_near(outputs[k], values[k], 1e-12);
        assert_near(loops->slopes(forward, k)[moved], (above[k] - below[k]) / (2 * step), 1e-7);
    }
}

static void check_rows(const ForwardLoops *loops, const Forward *forward, double *inputs, int count,
                       Arena *arena) {
    const Network *network = &forward->model->network;
    double *outputs = TAKE(arena, double, count * network->outputs), alone[WIDEST];
    assert_true(loops->rows(forward, inputs, count, outputs));
    inputs[count * network->inputs - 1] = NAN;
    assert_false(loops->rows(forward, inputs, count, outputs));
    for (int n = count - 1; n >= 0; n -= 13) {
        long double values[WIDEST] = {0};
        plain_outputs(forward->model, inputs + n * network->inputs, 0, 0, values);
        for (int k = 0; k < network->outputs; k++)
            assert_near(outputs[n * network->outputs + k], values[k], 1e-12);
        loops->rows(forward, inputs + n * network->inputs, 1, alone);
        assert_memory_equal(alone, outputs + n * network->outputs,
                            network->outputs * sizeof *alone);
    }
}

static void check_shape(Dice *dice, int depth, const int64_t *widths, int count) {
    Model model = {0};
    draw_model(dice, depth, widths, &model);
    Arena *arena = &model.arena;
    for (int index = 0; usable_kernels(index); index++) {
        const ForwardLoops *loops = usable_kernels(index)->forward;
        Forward forward = {&model, TAKE(arena, double, forward_scratch(&model.network)),
                           .row = loops->row};
        double *inputs = draw(dice, count * widths[0], 7, 13, arena);
        check_rows(loops, &forward, inputs, count, arena);
        check_row(loops, &forward, inputs, roll(dice, (int)widths[0]));
        forward.packed = TAKE(arena, double, forward_packed_size(&model.network));
        loops->pack(&forward);
        check_row(loops, &forward, inputs + (count - 1) * widths[0], roll(dice, (int)widths[0]));
    }
    arena_free(arena);
}

static void random_shapes_match_plain_sums(void **state) {
    static const int LIMITS[] = {2, 4, 9, 20, 80};
    Dice dice = {.seed = 1};
    for (int round = 0; round < rounds(300); round++) {
        int64_t widths[5];
        int depth = 1 + roll(&dice, 4);
        for (int l = 0; l <= depth; l++)
            widths[l] = 1 + roll(&dice, LIMITS[round % COUNT(LIMITS)]);
        check_shape(&dice, depth, widths, 1 + roll(&dice, 70));
    }
}

static void large_layers_are_summed_in_pieces(void **state) {
    Dice dice = {.seed = 2};
    check_shape(&dice, 2, (int64_t[]){WIDEST, 200, 3}, MOST_ROWS);
    check_shape(&dice, 2, (int64_t[]){30, 512, 2}, 33);
}

/* One neuron, whose input is packed unless its spread is extreme. */
static void one_row_keeps_its_digits_at_any_size(void **state) {
    double weights[] = {1, 0}, zero = 0, spread = 1, packed[2 * LINE] = {0};
    Model model = {.weights = weights, .input_scaling = {&zero, &spread}, .fill = &zero};
    Error error;
    for (int index = 0; usable_kernels(index); index++)
        for (int round = 0; round < 6; round++) {
            Activation f = {round % 3, 1, 1};
            spread = round < 3 ? 1 : 0x1p-1030;
            assert_ok(
                network_init(&model.network, 1, (int64_t[]){1, 1}, &f, MARQ_SQUARED_ERROR, &error),
                error);
            Forward forward = {&model, TAKE(&model.arena, double, forward_scratch(&model.network)),
                               .packed = packed};
            usable_kernels(index)->forward->pack(&forward);
            for (int step = 0; step < 310; step++) {
                double raw = 1e-10 * pow(-1.1, step) * spread, x = raw / spread;
                long double expected =
                    f.kind == MARQ_BIPOLAR ? tanhl(x / 2) : plain_activation(f, x);
                assert_near(*forward.row(&forward, &raw) / (double)expected, 1,
                            5e-16 * (1 + fabs(x)));
            }
            assert_false(forward.saw_gaps);
            assert_near(*forward.row(&forward, &(double){INFINITY}), 1, 0);
            assert_true(forward.saw_gaps);
        }
    arena_free(&model.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_shapes_match_plain_sums),
                                       cmocka_unit_test(one_row_keeps_its_digits_at_any_size),
                                       cmocka_unit_test(large_layers_are_summed_in_pieces)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
