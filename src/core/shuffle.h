/* A seeded permutation of the numbers below `count`, which needs no table of them. */
#ifndef MARQ_CORE_SHUFFLE_H
#define MARQ_CORE_SHUFFLE_H

#include "core/random.h"

typedef struct {
    int64_t count;
    uint64_t key;
    int half_bits;
} Shuffle;

/* Folds a word into a hash. It is SplitMix64's finaliser, which costs a tenth of a Philox draw. */
PORTABLE uint64_t scramble(uint64_t hash, uint64_t word) {
    uint64_t bits = hash + word * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

enum { FEISTEL_ROUNDS = 8, LEAST_HALF_BITS = 4 };

/* Fewer bits than LEAST_HALF_BITS are quicker for a small count, but mix it less evenly. */
PORTABLE Shuffle shuffle_keyed(int64_t count, uint64_t key, int least_half_bits) {
    Shuffle shuffle = {count, key, least_half_bits};
    while ((uint64_t)count >> shuffle.half_bits >> shuffle.half_bits)
        shuffle.half_bits++;
    return shuffle;
}

PORTABLE Shuffle shuffle_make(int64_t count, Random stream) {
    return shuffle_keyed(count, random_bits(stream, 0), LEAST_HALF_BITS);
}

/* A Feistel network, which permutes the numbers of 2 half_bits bits. */
PORTABLE uint64_t shuffle_once(const Shuffle *shuffle, uint64_t place) {
    int bits = shuffle->half_bits;
    uint64_t left = place >> bits, right = place - (left << bits);
    for (uint64_t round = 0; round < FEISTEL_ROUNDS; round++) {
        uint64_t next = left ^ scramble(shuffle->key, round << 32 | right) >> 32 >> (32 - bits);
        left = right;
        right = next;
    }
    return left << bits | right;
}

/* Applied until the result is below the count again, that permutes those numbers. */
PORTABLE int64_t shuffle_at(const Shuffle *shuffle, int64_t index) {
    uint64_t place = (uint64_t)index;
    do
        place = shuffle_once(shuffle, place);
    while (place >= (uint64_t)shuffle->count);
    return (int64_t)place;
}

enum { MOST_SHUFFLED = 64 };

/* Replaces each place by its shuffle_at in `order`, with a key of its own if `own_keys` is given; a
 * place beyond the order stays. One at a time, that long chain of multiplies and the branch after
 * it take longer than a small network's work on the row, so all go through it together. */
static inline void shuffle_places(Shuffle order, const uint64_t *own_keys, int all,
                                  int64_t *places) {
    uint64_t keys[MOST_SHUFFLED], walked[MOST_SHUFFLED];
    int owners[MOST_SHUFFLED], count = 0;
    for (int i = 0; i < all; i++) {
        keys[count] = own_keys ? own_keys[i] : order.key;
        walked[count] = (uint64_t)places[i];
        owners[count] = i;
        count += places[i] < order.count;
    }
    for (int again = 0; count > 0; count = again, again = 0) {
        for (int i = 0; i < count; i++) {
            order.key = keys[i];
            walked[i] = shuffle_once(&order, walked[i]);
        }
        for (int i = 0; i < count; i++) {
            places[owners[i]] = (int64_t)walked[i];
            keys[again] = keys[i];
            walked[again] = walked[i];
            owners[again] = owners[i];
            again += walked[i] >= (uint64_t)order.count;
        }
    }
}

/* A second kind of order shuffles blocks of rows, and then the rows within each window of blocks.
 * So it needs only one window of the data at a time. A last block that is not full stays last. */
enum { BLOCK_ROWS = 64, WINDOW_ROWS = 1024 * BLOCK_ROWS };

/* It takes the bits of the last place and not of the count, so a full window is walked only once.
 */
PORTABLE Shuffle window_order(int64_t count, int64_t window_rows, uint64_t key, int64_t window) {
    int64_t last = smaller(window_rows, count - window * window_rows) - 1;
    Shuffle order = shuffle_keyed(last, scramble(key, (uint64_t)window + 1), LEAST_HALF_BITS);
    order.count++;
    return order;
}

PORTABLE Shuffle block_order(int64_t count, uint64_t key) {
    return shuffle_keyed(count / BLOCK_ROWS, key, LEAST_HALF_BITS);
}

PORTABLE int64_t windowed_at(int64_t count, int64_t window_rows, uint64_t key, int64_t index) {
    Shuffle within = window_order(count, window_rows, key, index / window_rows);
    int64_t place = index - index % window_rows + shuffle_at(&within, index % window_rows);
    Shuffle among = block_order(count, key);
    if (place / BLOCK_ROWS == among.count)
        return place;
    return shuffle_at(&among, place / BLOCK_ROWS) * BLOCK_ROWS + place % BLOCK_ROWS;
}

#endif
