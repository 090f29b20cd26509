/* Counter-based randomness: a number depends on its seed, purpose, round and index alone, and so
 * not on ranks, threads or device. */
#ifndef MARQ_CORE_RANDOM_H
#define MARQ_CORE_RANDOM_H

#include <Random123/philox.h>

#include "core/portable.h"

/* The values are part of what a seed means: add to the end. */
typedef enum {
    RANDOM_START,
    RANDOM_SPLIT,
    RANDOM_SAMPLE,
    RANDOM_EXAMPLE,
    RANDOM_CANDIDATES,
    RANDOM_FOLDS,
    RANDOM_FIT,
    RANDOM_PROBE,
    RANDOM_MAP
} RandomPurpose;

typedef struct {
    uint64_t seed;
    RandomPurpose purpose;
    uint32_t round; /* an iteration, a layer or a column: whatever tells like streams apart */
} Random;

PORTABLE uint64_t random_bits(Random stream, uint64_t index) {
    philox4x32_ctr_t counter = {
        {(uint32_t)index, (uint32_t)(index >> 32), stream.round, (uint32_t)stream.purpose}};
    philox4x32_key_t key = {{(uint32_t)stream.seed, (uint32_t)(stream.seed >> 32)}};
    philox4x32_ctr_t bits = philox4x32(counter, key);
    return (uint64_t)bits.v[0] << 32 | bits.v[1];
}

/* Strictly between 0 and 1. */
PORTABLE double random_uniform(Random stream, uint64_t index) {
    return ((double)(random_bits(stream, index) >> 12) + 0.5) / 4503599627370496.0;
}

/* Uses up the uniform numbers 2 index and 2 index + 1. */
PORTABLE double random_normal(Random stream, uint64_t index) {
    return sqrt(-2 * log(random_uniform(stream, 2 * index))) *
           cos(2 * M_PI * random_uniform(stream, 2 * index + 1));
}

#endif
