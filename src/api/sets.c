#include "api/sets.h"

#include <string.h>

#include "kernels/cpu/machine.h"

const char *const SET_NAMES[] = {
    [SET_TEST] = "test", [SET_VALIDATION] = "validation", [SET_TRAIN] = "train"};

Split split_make(int64_t rows, double validation, double test, uint64_t seed) {
    Split split = {.rows = rows, .order = shuffle_make(rows, (Random){seed, RANDOM_SPLIT, 0})};
    int64_t *sizes = split.sizes;
    sizes[SET_TEST] = smaller(rows, larger(test > 0, llround(test * (double)rows)));
    sizes[SET_VALIDATION] =
        smaller(rows - sizes[SET_TEST], larger(validation > 0, llround(validation * (double)rows)));
    sizes[SET_TRAIN] = rows - sizes[SET_TEST] - sizes[SET_VALIDATION];
    return split;
}

static SetName listed_set(const Split *split, int64_t row) {
    return split->listed[row] == SET_TEST ? SET_TEST : SET_TRAIN;
}

Split split_off_test(int64_t rows, const uint8_t *sets) {
    Split split = {.rows = rows, .listed = sets};
    for (int64_t row = 0; row < rows; row++)
        split.sizes[listed_set(&split, row)]++;
    return split;
}

static SetName set_at(const Split *split, int64_t place) {
    place -= split->sizes[SET_TEST];
    if (place < 0)
        return SET_TEST;
    return place < split->sizes[SET_VALIDATION] ? SET_VALIDATION : SET_TRAIN;
}

void split_name(const Split *split, int64_t first, int64_t count, uint8_t *names) {
    bool shuffled = !split->listed && !split->in_time && split->sizes[SET_TRAIN] < split->rows;
    for (int64_t end = first + count; first < end; first += MOST_SHUFFLED) {
        int64_t places[MOST_SHUFFLED];
        int some = (int)smaller(MOST_SHUFFLED, end - first);
        for (int i = 0; i < some; i++)
            places[i] = split->in_time ? split->rows - 1 - (first + i) : first + i;
        if (shuffled)
            shuffle_places(split->order, NULL, some, places);
        for (int i = 0; i < some; i++)
            *names++ = split->listed ? listed_set(split, first + i) : set_at(split, places[i]);
    }
}

Rows set_rows(const RowSet *set) {
    return (Rows){.count = set->count,
                  .first = set->first,
                  .inputs = set->inputs,
                  .targets = set->targets,
                  .weights = set->weights,
                  .pager = set->pager};
}

RowSet set_part(const RowSet *set, const Network *network, int64_t first, int64_t count) {
    return (RowSet){.count = count,
                    .inputs = set->inputs + first * network->inputs,
                    .targets = set->targets + first * network->outputs,
                    .weights = set->weights ? set->weights + first : NULL};
}

void set_pass(const RowSet *set, int64_t n) {
    if (!set->pager)
        return;
    Rows rows = set_rows(set);
    rows_pass(&rows, n);
}

void set_take(RowSet *set, const Network *network, bool weighted, Arena *arena) {
    set->inputs = take_pages(arena, set->count, network->inputs * sizeof(double));
    set->targets = take_pages(arena, set->count, network->outputs * sizeof(double));
    set->weights = weighted ? TAKE(arena, double, set->count) : NULL;
}

marq_status set_code_row(RowSet *set, int64_t n, const Coder *coder, int64_t row,
                         const double *cells) {
    const Network *network = &coder->model->network;
    return coder_row(coder, row, cells, set->inputs + n * network->inputs,
                     set->targets + n * network->outputs, set->weights ? set->weights + n : NULL);
}

marq_status set_house(RowSet *set, const Network *network, bool weighted, Housing *housing,
                      Error *error) {
    if (!set->pager) {
        set_take(set, network, weighted, &housing->arena);
        TRY(arena_check(&housing->arena, error));
        touch_pages(set->inputs, set->count * network->inputs * sizeof(double), housing->threads);
        touch_pages(set->targets, set->count * network->outputs * sizeof(double), housing->threads);
        return MARQ_OK;
    }
    TRY(pager_take(set->pager, set->count, network->inputs * sizeof(double), &set->inputs, error));
    TRY(pager_take(set->pager, set->count, network->outputs * sizeof(double), &set->targets,
                   error));
    return weighted ? pager_take(set->pager, set->count, sizeof(double), &set->weights, error)
                    : MARQ_OK;
}

/* Each value has an odd factor of its own, so the products do not wait for each other. */
static uint64_t hash_values(uint64_t hash, const double *values, int count) {
    uint64_t sum = 0, factor = 1;
    for (int i = 0; i < count; i++) {
        uint64_t bits = 1;
        if (!isnan(values[i]))
            memcpy(&bits, &values[i], sizeof bits);
        factor += 0x3c6ef372fe94f82a;
        bits = (bits ^ bits >> 32) * factor;
        sum += bits ^ bits >> 29;
    }
    return scramble(hash, sum);
}

uint64_t set_hash_row(const RowSet *set, int64_t n, const Network *network, int64_t row) {
    uint64_t hash = scramble(0, (uint64_t)row + 1);
    hash = hash_values(hash, set->inputs + n * network->inputs, network->inputs);
    hash = hash_values(hash, set->targets + n * network->outputs, network->outputs);
    return set->weights ? hash_values(hash, set->weights + n, 1) : hash;
}

uint64_t hash_numbers(uint64_t hash, const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        hash = scramble(hash, isnan(values[i]) ? 1 : bits);
    }
    return hash;
}

uint64_t hash_of_all(Comm *comm, uint64_t sum) {
    double halves[] = {(double)(sum >> 32), (double)(uint32_t)sum};
    comm_reduce(comm, halves, 2, COMM_SUM);
    return ((uint64_t)halves[0] << 32) + (uint64_t)halves[1];
}

static void move_row(const RowSet *from, int64_t n, RowSet *to, int64_t place,
                     const Network *network) {
    int inputs = network->inputs, outputs = network->outputs;
    memmove(to->inputs + place * inputs, from->inputs + n * inputs, inputs * sizeof(double));
    memmove(to->targets + place * outputs, from->targets + n * outputs, outputs * sizeof(double));
    if (from->weights)
        to->weights[place] = from->weights[n];
}

marq_status sets_hold_out(marq_context *context, RowSet sets[SET_COUNT], const bool *validates,
                          const Network *network, Housing *housing) {
    RowSet all = sets[SET_TRAIN];
    for (int64_t n = 0; n < all.count; n++)
        sets[SET_VALIDATION].count += validates[all.first + n];
    sets[SET_VALIDATION].pager = all.pager;
    AGREE(context,
          set_house(&sets[SET_VALIDATION], network, all.weights != NULL, housing, &context->error));
    sets[SET_TRAIN].count = sets[SET_VALIDATION].count = 0;
    for (int64_t n = 0; n < all.count; n++) {
        RowSet *set = &sets[validates[all.first + n] ? SET_VALIDATION : SET_TRAIN];
        move_row(&all, n, set, set->count++, network);
        set_pass(&all, n);
        if (set->pager && set->count % set->pager->leg_rows == 0)
            set_pass(set, set->count - 1);
    }
    for (RowSet *set = sets + SET_VALIDATION; set < sets + SET_COUNT; set++)
        comm_offsets(context->comm, set->count, &set->first, &set->total);
    return MARQ_OK;
}

bool set_row_counts(const RowSet *set, int64_t n, int outputs) {
    bool known = outputs == 0;
    for (int k = 0; k < outputs && !known; k++)
        known = !isnan(set->targets[n * outputs + k]);
    return known && set_weight(set, n) > 0;
}

double set_mass(Comm *comm, const RowSet *set, int outputs) {
    double mass = 0;
    for (int64_t n = 0; n < set->count; n++) {
        if (set_row_counts(set, n, outputs))
            mass += set_weight(set, n);
        set_pass(set, n);
    }
    comm_reduce(comm, &mass, 1, COMM_SUM);
    return mass;
}

void sets_raise_weights(Comm *comm, RowSet sets[SET_COUNT]) {
    const RowSet *train = &sets[SET_TRAIN];
    double sums[2] = {0};
    for (int64_t n = 0; train->weights && n < train->count; n++) {
        sums[0] += train->weights[n];
        sums[1] += train->weights[n] > 0;
        set_pass(train, n);
    }
    comm_reduce(comm, sums, 2, COMM_SUM);
    if (sums[0] >= sums[1])
        return;
    for (RowSet *set = sets; set < sets + SET_COUNT; set++)
        for (int64_t n = 0; set->weights && n < set->count; n++) {
            set->weights[n] /= sums[0] / sums[1];
            set_pass(set, n);
        }
}
