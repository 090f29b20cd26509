/* What a run keeps on a device. Values that fits only read are copied once, however many read them.
 */
#ifndef MARQ_TRAIN_STORE_H
#define MARQ_TRAIN_STORE_H

#include "core/arena.h"
#include "core/device.h"
#include "core/network.h"
#include "core/rows.h"

typedef struct Store {
    Device *device;
    int mark;     /* the device's, when the store was opened */
    double bytes; /* of the copies */
    struct StoredCopy *copies;
    const struct Store *lender; /* an older store, whose copies serve this one too; or NULL */
    Arena arena;                /* host memory that lasts as long */
} Store;

Store store_open(Device *device);
/* Frees all that the device has allocated since the store was opened. */
void store_close(Store *store);

/* The device's copy, known by the host's address. A CPU reads the values where they are. */
const void *store_values(Store *store, const void *host, size_t bytes);
/* Makes the rows point to the device's copies. */
void store_rows(Store *store, Rows *rows, const Network *network);
/* Instead leaves the rows with the host, all but `raw`, and locks them there if it can. */
void store_streamed(Store *store, Rows *rows, const Network *network);
/* What store_rows would still have to copy. */
double store_rows_bytes(const Store *store, const Rows *rows, const Network *network);

#endif
