/* A network or an ensemble as a function from raw inputs to values, which is what exports write. */
#ifndef MARQ_IO_BLUEPRINT_H
#define MARQ_IO_BLUEPRINT_H

#include "core/model.h"

/* One number of a raw row: a quantity, or the index of a category. */
typedef struct {
    const char *name; /* with its lag, if any */
    int category_count;
    const char *const *categories;
    int cells; /* its network inputs, which stand for its last categories */
} Port;

typedef struct {
    const Model *model;
    const char *name; /* an identifier */
    bool single;      /* float32 */
    int input_count, value_count;
    const Port *inputs;
    const char *const *values;  /* their names */
    const char *const *classes; /* one for each value, or NULL */
} Blueprint;

/* The category that a missing cell belongs to, or -1. */
int port_blank(const Port *port);

bool blueprint_has_categories(const Blueprint *blueprint);

/* The nearest number of the blueprint's precision. Compilers warn of subnormals, which become 0. */
double blueprint_round(const Blueprint *blueprint, double value);
/* Refuses a model that the precision cannot hold. */
marq_status blueprint_check(const Blueprint *blueprint, Error *error);

/* Members are averaged about the model's own centre, where their differences keep their digits.
 * This is what a member's output k is shifted by, after its spread. */
double blueprint_shift(const Blueprint *blueprint, const Model *member, int k);

/* The same function as amplitude x f(slope x), where f is never bipolar. */
Activation activation_plain(Activation activation);

#endif
