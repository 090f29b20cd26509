#include "core/snapshot.h"

#include <string.h>

const SnapshotField *snapshot_find(const Snapshot *snapshot, const char *name) {
    const SnapshotField *field = snapshot->fields;
    while (field && strcmp(field->name, name) != 0)
        field = field->next;
    return field;
}

static void blame(Snapshot *snapshot, const char *name) {
    if (!snapshot->fault)
        snapshot->fault = name;
}

static double *add_field(Snapshot *snapshot, const char *name, int64_t count) {
    SnapshotField *field = TAKE(&snapshot->arena, SnapshotField, 1);
    const char *copy = arena_text(&snapshot->arena, name);
    double *values = TAKE(&snapshot->arena, double, count);
    if (!field || !copy || !values)
        return NULL;
    *field = (SnapshotField){copy, count, values, snapshot->fields};
    snapshot->fields = field;
    return values;
}

double *snapshot_field(Snapshot *snapshot, const char *name, int64_t count) {
    const SnapshotField *field = snapshot_find(snapshot, name);
    if (field && field->count == count)
        return field->values;
    if (!field && !snapshot->restoring)
        return add_field(snapshot, name, count);
    blame(snapshot, name);
    return NULL;
}

void snapshot_values(Snapshot *snapshot, const char *name, double *values, int64_t count) {
    double *kept = snapshot_field(snapshot, name, count);
    if (kept)
        memcpy(snapshot->restoring ? values : kept, snapshot->restoring ? kept : values,
               (size_t)count * sizeof *values);
}

void snapshot_number(Snapshot *snapshot, const char *name, double *value) {
    snapshot_values(snapshot, name, value, 1);
}

void snapshot_count(Snapshot *snapshot, const char *name, int64_t *value, int64_t most) {
    double number = (double)*value;
    snapshot_number(snapshot, name, &number);
    if (number >= 0 && number <= fmin((double)most, 0x1p53))
        *value = (int64_t)number;
    else
        blame(snapshot, name);
}

void snapshot_int(Snapshot *snapshot, const char *name, int *value, int most) {
    int64_t count = *value;
    snapshot_count(snapshot, name, &count, most);
    *value = (int)count;
}

void snapshot_vector(Snapshot *snapshot, const char *name, Device *device, double *values,
                     int64_t count) {
    double *kept = values ? snapshot_field(snapshot, name, count) : NULL;
    if (kept && snapshot->restoring)
        device->upload(device, values, kept, (size_t)count * sizeof *values);
    else if (kept)
        device->download(device, kept, values, (size_t)count * sizeof *values);
}

marq_status snapshot_check(const Snapshot *snapshot, Error *error) {
    if (snapshot->fault)
        return BAD_INPUT(error, "the checkpoint's '%s' is missing or does not suit this run",
                         snapshot->fault);
    return arena_check(&snapshot->arena, error);
}

void snapshot_free(Snapshot *snapshot) {
    arena_free(&snapshot->arena);
    *snapshot = (Snapshot){0};
}
