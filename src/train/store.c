#include "train/store.h"

struct StoredCopy {
    const void *host, *placed;
    size_t bytes;
    struct StoredCopy *next;
};

typedef struct {
    const void *host;
    size_t bytes;
} Array;

enum { INPUTS, TARGETS, WEIGHTS, INDEX, RAW, ARRAYS };

Store store_open(Device *device) {
    return (Store){.device = device, .mark = device->mark ? device->mark(device) : 0};
}

void store_close(Store *store) {
    if (store->device && store->device->release)
        store->device->release(store->device, store->mark);
    arena_free(&store->arena);
}

static const struct StoredCopy *find(const Store *store, Array array) {
    const struct StoredCopy *copy = store->copies;
    while (copy && (copy->host != array.host || copy->bytes != array.bytes))
        copy = copy->next;
    return copy || !store->lender ? copy : find(store->lender, array);
}

const void *store_values(Store *store, const void *host, size_t bytes) {
    Device *device = store->device;
    if (device->is_host || !host)
        return host;
    const struct StoredCopy *found = find(store, (Array){host, bytes});
    if (found)
        return found->placed;
    struct StoredCopy *copy = TAKE(&store->arena, struct StoredCopy, 1);
    void *placed = device->allocate(device, bytes);
    if (!copy || !placed)
        return NULL;
    device->upload(device, placed, host, bytes);
    *copy = (struct StoredCopy){host, placed, bytes, store->copies};
    store->copies = copy;
    store->bytes += (double)bytes;
    return placed;
}

static void list_arrays(const Rows *rows, const Network *network, Array arrays[ARRAYS]) {
    size_t column = sizeof(double) * (size_t)(rows->index ? rows->stored : rows->count);
    arrays[INPUTS] = (Array){rows->inputs, column * network->inputs};
    arrays[TARGETS] = (Array){rows->targets, column * network->outputs};
    arrays[WEIGHTS] = (Array){rows->weights, sizeof(double) * rows->count};
    arrays[INDEX] = (Array){rows->index, sizeof(int64_t) * rows->count};
    arrays[RAW] = (Array){rows->raw, sizeof(RawColumn) * (network->inputs + network->outputs)};
}

void store_rows(Store *store, Rows *rows, const Network *network) {
    Array arrays[ARRAYS];
    list_arrays(rows, network, arrays);
    for (int i = 0; i < ARRAYS; i++)
        arrays[i].host = store_values(store, arrays[i].host, arrays[i].bytes);
    rows->inputs = arrays[INPUTS].host;
    rows->targets = arrays[TARGETS].host;
    rows->weights = arrays[WEIGHTS].host;
    rows->index = arrays[INDEX].host;
    rows->raw = arrays[RAW].host;
}

double store_rows_bytes(const Store *store, const Rows *rows, const Network *network) {
    Array arrays[ARRAYS];
    list_arrays(rows, network, arrays);
    double bytes = 0;
    for (int i = 0; i < ARRAYS; i++)
        bytes += arrays[i].host && !find(store, arrays[i]) ? (double)arrays[i].bytes : 0;
    return bytes;
}
