#include "search/folds.h"

#include <stdlib.h>
#include <string.h>

typedef struct Card {
    uint64_t key; /* its group's place in the deck */
    int64_t row;
    int stratum;
} Card;

/* A group's cards. */
typedef struct Hand {
    const Card *cards;
    int64_t size;
} Hand;

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_key(const void *left, const void *right) {
    const Card *a = left, *b = right;
    return a->key != b->key ? ORDER(a->key, b->key) : ORDER(a->row, b->row);
}

static int most(const int *values, int64_t count) {
    int found = 0;
    for (int64_t n = 0; values && n < count; n++)
        found = values[n] > found ? values[n] : found;
    return found;
}

/* A group is known by the place of its first row among those that take part, so neither its name
 * nor the rows that take no part change the folds. `firsts` holds that place plus 1. */
static void write_cards(Deck *deck, const Population *population, int64_t *firsts) {
    for (int64_t row = 0; row < population->rows; row++) {
        int stratum = population->strata ? population->strata[row] : 0;
        if (stratum < 0)
            continue;
        int64_t *first = firsts + (population->groups ? population->groups[row] : 0);
        if (!population->groups || *first == 0)
            *first = deck->count + 1;
        uint64_t key = (uint64_t)*first;
        deck->cards[deck->count++] =
            (Card){deck->contiguous ? key : random_bits(population->stream, key), row, stratum};
    }
}

marq_status deck_open(Deck *deck, const Population *population, Arena *arena, Error *error) {
    int64_t rows = population->rows;
    *deck = (Deck){.rows = rows,
                   .stratum_count = most(population->strata, rows) + 1,
                   .contiguous = population->contiguous,
                   .forward = population->forward,
                   .cards = TAKE(arena, Card, rows),
                   .groups = TAKE(arena, Hand, rows)};
    int64_t *firsts = TAKE(arena, int64_t, most(population->groups, rows) + 1);
    TRY(arena_check(arena, error));
    write_cards(deck, population, firsts);
    qsort(deck->cards, (size_t)deck->count, sizeof(Card), by_key);
    for (const Card *card = deck->cards; card < deck->cards + deck->count; card++) {
        if (card == deck->cards || card->key != card[-1].key)
            deck->groups[deck->group_count++].cards = card;
        deck->groups[deck->group_count - 1].size++;
    }
    return MARQ_OK;
}

static void place(Hand hand, int fold, int *fold_of) {
    for (int64_t c = 0; c < hand.size; c++)
        fold_of[hand.cards[c].row] = fold;
}

/* A group goes to the fold in which its middle falls, unless that would leave one empty. */
static void deal_in_order(const Deck *deck, int folds, int *fold_of) {
    int64_t fold = -1;
    for (int64_t g = 0; g < deck->group_count; g++) {
        Hand hand = deck->groups[g];
        int64_t middle = 2 * (hand.cards - deck->cards) + hand.size;
        if (fold < middle * folds / (2 * deck->count) || folds - 1 - fold == deck->group_count - g)
            fold++;
        place(hand, (int)fold, fold_of);
    }
}

/* Small groups come last, to even out what the large ones leave. */
static int by_size(const void *left, const void *right) {
    const Hand *a = left, *b = right;
    if (a->size != b->size)
        return ORDER(b->size, a->size);
    if (a->cards->stratum != b->cards->stratum)
        return ORDER(a->cards->stratum, b->cards->stratum);
    return ORDER(a->cards->key, b->cards->key);
}

typedef struct {
    int folds;
    double *totals; /* rows of each stratum */
    double *held;   /* strata x folds: the rows dealt so far */
    double *sizes, *costs;
} Table;

/* The fold where the group adds least to the sum of squares of each stratum's shares. */
static int neediest(const Table *table, Hand hand) {
    double *costs = memset(table->costs, 0, table->folds * sizeof *costs);
    for (int64_t c = 0; c < hand.size; c++) {
        int64_t stratum = hand.cards[c].stratum;
        double weight = 1 / (table->totals[stratum] * table->totals[stratum]);
        for (int f = 0; f < table->folds; f++)
            costs[f] += weight * table->held[stratum * table->folds + f];
    }
    int best = 0;
    for (int f = 1; f < table->folds; f++)
        if (costs[f] < costs[best] ||
            (costs[f] == costs[best] && table->sizes[f] < table->sizes[best]))
            best = f;
    return best;
}

static marq_status deal_evenly(const Deck *deck, int folds, int *fold_of, Arena *arena,
                               Error *error) {
    Table table = {folds, TAKE(arena, double, deck->stratum_count),
                   arena_take(arena, deck->stratum_count, folds * sizeof(double)),
                   TAKE(arena, double, folds), TAKE(arena, double, folds)};
    Hand *hands = TAKE(arena, Hand, deck->group_count);
    TRY(arena_check(arena, error));
    memcpy(hands, deck->groups, deck->group_count * sizeof *hands);
    qsort(hands, (size_t)deck->group_count, sizeof *hands, by_size);
    for (int64_t c = 0; c < deck->count; c++)
        table.totals[deck->cards[c].stratum]++;
    for (const Hand *hand = hands; hand < hands + deck->group_count; hand++) {
        int fold = neediest(&table, *hand);
        place(*hand, fold, fold_of);
        table.sizes[fold] += (double)hand->size;
        for (int64_t c = 0; c < hand->size; c++)
            table.held[(int64_t)hand->cards[c].stratum * folds + fold]++;
    }
    return MARQ_OK;
}

marq_status deck_deal(const Deck *deck, int folds, int *fold_of, Error *error) {
    for (int64_t row = 0; row < deck->rows; row++)
        fold_of[row] = NO_FOLD;
    if (deck->contiguous) {
        deal_in_order(deck, folds + deck->forward, fold_of);
        for (const Card *card = deck->cards; deck->forward && card < deck->cards + deck->count;
             card++)
            fold_of[card->row] = fold_of[card->row] ? fold_of[card->row] - 1 : BEFORE_FOLDS;
        return MARQ_OK;
    }
    Arena arena = {0};
    marq_status status = deal_evenly(deck, folds, fold_of, &arena, error);
    arena_free(&arena);
    return status;
}

bool fold_teaches(bool forward, int fold, int held) {
    return fold != NO_FOLD && (forward ? fold < held : fold != held);
}

void deck_carve(const Deck *deck, const int *fold_of, int skipped, double share, bool *carved) {
    memset(carved, 0, deck->rows * sizeof *carved);
    int64_t rows = deck->count, taken = 0;
    for (int64_t row = 0; fold_of && row < deck->rows; row++)
        rows -= fold_of[row] != NO_FOLD && !fold_teaches(deck->forward, fold_of[row], skipped);
    for (int64_t g = deck->group_count - 1; g >= 0 && share > 0; g--) {
        Hand hand = deck->groups[g];
        if (fold_of && !fold_teaches(deck->forward, fold_of[hand.cards->row], skipped))
            continue;
        bool enough = taken > 0 && (double)taken + 0.5 * (double)hand.size > share * (double)rows;
        if (enough || taken + hand.size == rows)
            return;
        taken += hand.size;
        for (int64_t c = 0; c < hand.size; c++)
            carved[hand.cards[c].row] = true;
    }
}
