/* This rank's training, validation and test rows, in the one copy that it holds of them. */
#ifndef MARQ_API_SETS_H
#define MARQ_API_SETS_H

#include "api/coder.h"
#include "api/housing.h"
#include "core/rows.h"
#include "core/shuffle.h"

/* Rows that can still be changed. */
typedef struct {
    int64_t count, first; /* as in Rows */
    int64_t total;        /* over all ranks */
    double *inputs, *targets, *weights;
    Pager *pager; /* as in Rows */
    /* Of the rows of all ranks, as they were coded, and their places in the file. Checkpoints hold
     * it, so its formula cannot change. */
    uint64_t hash;
} RowSet;

typedef enum { SET_TEST, SET_VALIDATION, SET_TRAIN, SET_COUNT } SetName;
extern const char *const SET_NAMES[];

/* Deals rows out to the sets. A row's set depends on the seed and its index in the file alone. */
typedef struct {
    int64_t rows;
    int64_t sizes[SET_COUNT];
    Shuffle order;
    bool in_time;          /* instead of the order: training rows first, and test rows last */
    const uint8_t *listed; /* instead of the order, or NULL */
} Split;

/* The shares are of all rows. The training set may come out empty. */
Split split_make(int64_t rows, double validation, double test, uint64_t seed);
/* From a list with each row's SetName. Validation rows stay among the training rows. */
Split split_off_test(int64_t rows, const uint8_t *sets);
/* Writes the SetName of each of `count` rows from `first`. */
void split_name(const Split *split, int64_t first, int64_t count, uint8_t *names);

static inline double set_weight(const RowSet *set, int64_t n) {
    return set->weights ? set->weights[n] : 1;
}

Rows set_rows(const RowSet *set);
/* Some consecutive rows, not copied. */
RowSet set_part(const RowSet *set, const Network *network, int64_t first, int64_t count);
/* As rows_pass. */
void set_pass(const RowSet *set, int64_t n);
/* Folds numbers into a hash. Files hold such hashes, so the formula cannot change. */
uint64_t hash_numbers(uint64_t hash, const double *values, int64_t count);
/* Collective. The sum of the ranks' sums of hashes. */
uint64_t hash_of_all(Comm *comm, uint64_t sum);

/* Takes room for set->count rows. */
void set_take(RowSet *set, const Network *network, bool weighted, Arena *arena);
/* Likewise, from set->pager if there is one. */
marq_status set_house(RowSet *set, const Network *network, bool weighted, Housing *housing,
                      Error *error);
/* What row `n`, the file's `row`, adds to the set's hash. */
uint64_t set_hash_row(const RowSet *set, int64_t n, const Network *network, int64_t row);
/* Codes one of the sheet's rows into row `n`. */
marq_status set_code_row(RowSet *set, int64_t n, const Coder *coder, int64_t row,
                         const double *cells);

/* Collective. Reads and codes the coder's rows into each set to which the split gives any. */
marq_status sets_load(marq_context *context, const Coder *coder, const Split *split,
                      Housing *housing, RowSet sets[SET_COUNT]);

/* Collective. Moves the training rows that `validates` marks, a list over all ranks, to the empty
 * validation set. */
marq_status sets_hold_out(marq_context *context, RowSet sets[SET_COUNT], const bool *validates,
                          const Network *network, Housing *housing);

/* Whether the row has a weight above 0, and a target unless `outputs` is 0. */
bool set_row_counts(const RowSet *set, int64_t n, int outputs);
/* Collective: the total weight of those rows. */
double set_mass(Comm *comm, const RowSet *set, int outputs);

/* Collective. Weight decay reads weights as counts of rows, so weights whose mean over the weighted
 * training rows is below 1 are raised to a mean of 1. */
void sets_raise_weights(Comm *comm, RowSet sets[SET_COUNT]);

#endif
