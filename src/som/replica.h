/* A model's map on a device, and the way between raw float64 values and the device's float32. */
#ifndef MARQ_SOM_REPLICA_H
#define MARQ_SOM_REPLICA_H

#include "core/model.h"
#include "kernels/backend.h"

typedef enum { FOR_SCORING, FOR_BATCH, FOR_ONLINE } Purpose;

/* The caller starts it with replica_describe, and sets map.capacity and the flags. */
typedef struct {
    Backend *backend;
    const Model *model;
    Purpose purpose;
    bool weighted;
    DeviceMap map;
    int64_t legs; /* of map.capacity rows each; 1 at first */
    double kept_bytes;

    Belt belt; /* a leg is its rows, and then any weights */
    Arena arena;
    int mark;
    /* The device holds (raw - training mean) factor. That is the model's scaling, over `unit`: a
     * power of 2, which changes no result but keeps any data within the range of float32. */
    double unit, *factors;
    float *staging; /* for a piece of a leg, laid out likewise */
} Replica;

Replica replica_describe(Backend *backend, const Model *model, Purpose purpose);
/* Of the device's memory. */
double replica_bytes(Replica replica);

/* The largest scaled offset of a row or code from the training mean; -1 if all its cells are
 * missing. Sets `*gaps` if any is. */
double row_extent(const Model *model, const double *cells, bool *gaps);
/* That of row n, or -1 if it has no weight either. */
double counted_extent(const Model *model, const Rows *rows, int64_t n, bool *gaps);
double codes_extent(const Model *model);

/* Scaled offsets up to `extent` become at most 1. Close the replica after a failure too. */
marq_status replica_open(Replica *replica, double extent, Error *error);
/* The part of that which replica_distance needs. The caller gives room for the factors. */
marq_status replica_choose_unit(Replica *replica, double extent, Error *error);
void replica_close(Replica *replica);

/* rows_share, on the back end's threads. */
void replica_share(const Replica *replica, const Rows *rows, int64_t first, int64_t count,
                   void (*work)(void *job, int part, int64_t first, int64_t end), void *job);

/* Where rows go, in the device's form. `weights` may be NULL. */
typedef struct {
    float *cells;
    double *weights;
} Berth;

/* Of a leg, or of room for as many rows. */
Berth replica_berth(const Replica *replica, void *memory, int64_t rows);
/* Converts `count` raw rows from `first`: into the host's memory, or into the device's. */
void replica_convert(const Replica *replica, Berth to, const Rows *rows, int64_t first,
                     int64_t count);
void replica_put_rows(Replica *replica, Berth to, const Rows *rows, int64_t first, int64_t count);
/* Likewise for a plain table. */
void replica_put(Replica *replica, float *to, const double *table, int64_t count);
/* Likewise for the model's codes. */
void replica_put_codes(Replica *replica);
/* Waits for the device. */
void replica_get_codes(Replica *replica, double *codes);
void replica_clear(Replica *replica, void *memory, size_t bytes);

/* The scaled distance between two raw rows, over the cells that the first has. */
double replica_distance(const Replica *replica, const double *cells, const double *code);

#endif
