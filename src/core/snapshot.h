/* The changing state of a training run, as named lists of numbers in host memory. A trainer lists
 * its state once, with the functions below: they copy it into the snapshot, or if that is
 * `restoring`, out of it. */
#ifndef MARQ_CORE_SNAPSHOT_H
#define MARQ_CORE_SNAPSHOT_H

#include "core/arena.h"
#include "core/device.h"

typedef struct SnapshotField {
    const char *name;
    int64_t count;
    double *values;
    struct SnapshotField *next;
} SnapshotField;

/* Starts as {0}, and may be filled again and again by one trainer. */
typedef struct {
    Arena arena;
    SnapshotField *fields;
    bool restoring;
    const char *fault; /* the first field that could not be restored */
    /* If not NULL, it gets the weights, or a map's codes, of the best model so far. */
    double *model;
} Snapshot;

/* NULL if there is none of that name. */
const SnapshotField *snapshot_find(const Snapshot *snapshot, const char *name);

/* The field's values, to write or to read. NULL is a failure, which snapshot_check reports. */
double *snapshot_field(Snapshot *snapshot, const char *name, int64_t count);

void snapshot_values(Snapshot *snapshot, const char *name, double *values, int64_t count);
void snapshot_number(Snapshot *snapshot, const char *name, double *value);
/* These are from 0 to `most`. */
void snapshot_count(Snapshot *snapshot, const char *name, int64_t *value, int64_t most);
void snapshot_int(Snapshot *snapshot, const char *name, int *value, int most);
/* In a device's memory. It does nothing for NULL. */
void snapshot_vector(Snapshot *snapshot, const char *name, Device *device, double *values,
                     int64_t count);

marq_status snapshot_check(const Snapshot *snapshot, Error *error);
void snapshot_free(Snapshot *snapshot);

#endif
