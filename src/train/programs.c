#include "train/programs.h"

#include <string.h>

static const Activation LOGISTIC = {MARQ_LOGISTIC, 1, 1};

typedef struct {
    Program *program;
    const Layer *layers;
    Routine *routine; /* being written */
    int *widths;
    Stage *next;
} Builder;

/* No stage writes more than two new batches. */
static marq_status open_builder(Builder *builder, Program *program, const Network *network,
                                int links, int most_stages, Arena *arena, Error *error) {
    Link *shapes = TAKE(arena, Link, links);
    *builder = (Builder){program, network->layer, NULL, TAKE(arena, int, 2L * most_stages),
                         TAKE(arena, Stage, most_stages)};
    TRY(arena_check(arena, error));
    for (int l = 0; l < links; l++)
        shapes[l] = (Link){network->layer[l].inputs, network->layer[l].outputs};
    program->links = shapes;
    program->link_count = links;
    program->widths = builder->widths;
    program->batch_count = 0;
    for (int r = 0; r < ROUTINES; r++)
        program->routines[r].stage_count = 0;
    return MARQ_OK;
}

static bool wants_validation(const Program *program) {
    return program->routines[ROUTINE_VALIDATE].dealer.slots > 0;
}

static int add_batch(Builder *builder, int width) {
    builder->widths[builder->program->batch_count] = width;
    return builder->program->batch_count++;
}

static Stage *add_stage(Builder *builder, StageKind kind, int link) {
    *builder->next = (Stage){.kind = kind,
                             .link = link,
                             .in = NO_BATCH,
                             .out = NO_BATCH,
                             .other = NO_BATCH,
                             .drawn = NO_BATCH,
                             .activation = {MARQ_LINEAR, 1, 1},
                             .draws = (uint32_t)builder->routine->stage_count++};
    return builder->next++;
}

static Stage *begin_routine(Builder *builder, int routine) {
    builder->routine = &builder->program->routines[routine];
    builder->routine->stages = builder->next;
    Stage *gather = add_stage(builder, STAGE_GATHER, 0);
    gather->out = add_batch(builder, builder->layers->inputs);
    return gather;
}

/* A product that has no `out` yet. */
static Stage *add_product(Builder *builder, StageKind kind, int link, bool backward, int in,
                          Activation activation) {
    Stage *stage = add_stage(builder, kind, link);
    stage->backward = backward;
    stage->in = in;
    stage->activation = activation;
    return stage;
}

static Stage *give_out(Builder *builder, Stage *stage) {
    const Layer *layer = &builder->layers[stage->link];
    stage->out = add_batch(builder, stage->backward ? layer->inputs : layer->outputs);
    return stage;
}

/* Takes the deltas through the link, and then through the stage that wrote the values there. */
static int add_derivative(Builder *builder, int link, bool backward, int deltas,
                          const Stage *values) {
    Stage *stage = add_product(builder, STAGE_DERIVE, link, backward, deltas, values->activation);
    stage->other = values->out;
    stage->dropout = values->dropout;
    stage->draws = values->draws;
    return give_out(builder, stage)->out;
}

static void add_update(Builder *builder, int link, int count, const Term *terms) {
    Stage *stage = add_stage(builder, STAGE_UPDATE, link);
    stage->term_count = count;
    memcpy(stage->terms, terms, count * sizeof *terms);
}

/* Begins a routine with the way up. Stage l of those returned gives the inputs of layer l. */
static const Stage *add_ascent(Builder *builder, int routine, int layers, Dropout dropout) {
    Stage *values = begin_routine(builder, routine);
    values->dropout = dropout.inputs;
    for (int l = 0; l < layers; l++) {
        Stage *stage = add_product(builder, STAGE_ACTIVATE, l, false, values[l].out,
                                   builder->layers[l].activation);
        give_out(builder, stage)->dropout = dropout.hidden;
    }
    return values;
}

static Stage *add_loss(Builder *builder, int last, const Stage *values) {
    return add_product(builder, STAGE_LOSS, last, false, values[last].out,
                       builder->layers[last].activation);
}

marq_status program_backpropagation(Program *program, const Network *network, Dropout dropout,
                                    Arena *arena, Error *error) {
    Builder builder;
    int last = network->depth - 1;
    TRY(open_builder(&builder, program, network, last + 1, 4 * last + 5, arena, error));
    const Stage *values = add_ascent(&builder, ROUTINE_TRAIN, last, dropout);
    int deltas = give_out(&builder, add_loss(&builder, last, values))->out;
    /* With its update first, a layer's sum over the ranks overlaps the rest of the way down. */
    for (int l = last; l >= 0; l--) {
        add_update(&builder, l, 1, &(Term){deltas, values[l].out});
        if (l > 0)
            deltas = add_derivative(&builder, l, true, deltas, &values[l]);
    }
    if (wants_validation(program))
        add_loss(&builder, last, add_ascent(&builder, ROUTINE_VALIDATE, last, (Dropout){0}));
    return MARQ_OK;
}

/* From a sample of the hidden units to the means of the visible ones. */
static Stage *add_descent(Builder *builder, Stage *hidden, int sample, Activation visible) {
    hidden->drawn = sample;
    return add_product(builder, STAGE_ACTIVATE, hidden->link, true, sample, visible);
}

/* Begins a routine with the way up and once down. The stage before the one returned is the top. */
static Stage *add_reconstruction(Builder *builder, int routine, int layer, Activation visible) {
    int data = add_ascent(builder, routine, layer, (Dropout){0})[layer].out;
    Stage *hidden = add_product(builder, STAGE_ACTIVATE, layer, false, data, LOGISTIC);
    Stage *down =
        add_descent(builder, hidden, add_batch(builder, builder->layers[layer].outputs), visible);
    down->other = data;
    return give_out(builder, down);
}

marq_status program_contrast(Program *program, const Network *network, int layer,
                             Activation visible, int k, Arena *arena, Error *error) {
    Builder builder;
    TRY(open_builder(&builder, program, network, layer + 1, 2 * (layer + k + 3), arena, error));
    Stage *down = add_reconstruction(&builder, ROUTINE_TRAIN, layer, visible), *first = down - 1;
    Stage *last = add_product(&builder, STAGE_ACTIVATE, layer, false, down->out, LOGISTIC);
    for (int round = 1; round < k; round++) {
        add_descent(&builder, last, first->drawn, visible)->out = down->out;
        last = add_product(&builder, STAGE_ACTIVATE, layer, false, down->out, LOGISTIC);
    }
    give_out(&builder, first)->sign = 1;
    give_out(&builder, last)->sign = -1;
    add_update(&builder, layer, 2, (Term[]){{first->out, first->in}, {last->out, down->out}});
    if (wants_validation(program))
        add_reconstruction(&builder, ROUTINE_VALIDATE, layer, visible);
    return MARQ_OK;
}

/* Begins a routine with the way up and down again. Stage l of those returned gives the inputs of
 * layer l, and stage 2 layers - l their counterpart on the way down, or for 0 the error in that. */
static const Stage *add_round_trip(Builder *builder, int routine, int layers, Activation visible) {
    const Stage *values = add_ascent(builder, routine, layers, (Dropout){0});
    for (int l = layers - 1; l >= 0; l--) {
        Stage *stage = add_product(builder, l ? STAGE_ACTIVATE : STAGE_REBUILD, l, true,
                                   builder->next[-1].out, l ? values[l].activation : visible);
        give_out(builder, stage)->other = l ? NO_BATCH : values->out;
    }
    return values;
}

marq_status program_autoencoder(Program *program, const Network *network, int layers,
                                Activation visible, Arena *arena, Error *error) {
    Builder builder;
    TRY(open_builder(&builder, program, network, layers, 7 * layers + 1, arena, error));
    const Stage *values = add_round_trip(&builder, ROUTINE_TRAIN, layers, visible);
    const Stage *end = builder.next - 1;
    int misses[MAX_LAYERS + 1] = {end->out}; /* the deltas of the way down */
    for (int l = 0; l < layers; l++)
        misses[l + 1] = add_derivative(&builder, l, false, misses[l], end - l - 1);
    for (int l = layers - 1, deltas = misses[layers]; l >= 0; l--) {
        /* The way back uses the link transposed, so its values and deltas change places. */
        add_update(&builder, l, 2, (Term[]){{deltas, values[l].out}, {end[-l - 1].out, misses[l]}});
        if (l > 0)
            deltas = add_derivative(&builder, l, true, deltas, &values[l]);
    }
    if (wants_validation(program))
        add_round_trip(&builder, ROUTINE_VALIDATE, layers, visible);
    return MARQ_OK;
}

/* The inverse of share_start. */
static int64_t stratum_of(int64_t row, int64_t all_rows, int64_t strata) {
    int64_t size = all_rows / strata, longer = all_rows % strata;
    return row < longer * (size + 1) ? row / (size + 1) : (row - longer) / size;
}

/* The strata's windows together hold at least WINDOW_ROWS. A power of 4 is the quickest to shuffle.
 */
static int64_t window_rows(int64_t all_rows, int64_t strata) {
    const int64_t few_rows = 1 << 20;
    int64_t rows = 4L * BLOCK_ROWS;
    while (rows * strata < WINDOW_ROWS)
        rows *= 4;
    return all_rows > few_rows && all_rows / strata > 2 * rows ? rows : 0;
}

Dealer dealer_shuffled(Rows rows, int64_t all_rows, int64_t batch, uint64_t seed) {
    int64_t strata = smaller(batch, all_rows);
    Dealer dealer = {rows, 1, strata, 0, all_rows, pieces(all_rows, strata), .seed = seed};
    dealer.window_rows = window_rows(all_rows, strata);
    if (rows.count > 0) {
        dealer.first_slot = stratum_of(rows.first, all_rows, strata);
        int64_t last = stratum_of(rows.first + rows.count - 1, all_rows, strata);
        dealer.slots = (int)(last - dealer.first_slot + 1);
    }
    return dealer;
}

Dealer dealer_in_order(Rows rows, int64_t most_slots) {
    int64_t steps = pieces(rows.count, most_slots);
    return (Dealer){.rows = rows,
                    .slots = steps ? (int)pieces(rows.count, steps) : 1,
                    .all_rows = rows.count,
                    .epoch_steps = steps};
}

static size_t layer_bytes(const Layer *layer) {
    return sizeof(double) * layer->outputs * (layer->inputs + 1);
}

void link_from_weights(const Layer *layer, const double *weights, double *link) {
    memcpy(link, weights + layer->first_weight, layer_bytes(layer));
}

void link_to_weights(const Layer *layer, const double *link, double *weights) {
    memcpy(weights + layer->first_weight, link, layer_bytes(layer));
}
