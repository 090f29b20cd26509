#include "train/store.h"

struct StoredCopy {
    const void *host, *placed;
    size_t bytes;
    struct StoredCopy *next;
};

typedef struct {
    const void *host;
    int64_t rows;
    size_t row_bytes;
} Array;

static size_t array_bytes(Array array) {
    return (size_t)array.rows * array.row_bytes;
}

enum { INPUTS, TARGETS, WEIGHTS, INDEX, RAW, ARRAYS };

Store store_open(Device *device) {
    return (Store){.device = device, .mark = device->mark ? device->mark(device) : 0};
}

void store_close(Store *store) {
    if (store->device)
        device_release(store->device, store->mark);
    arena_free(&store->arena);
}

static const struct StoredCopy *find(const Store *store, Array array) {
    const struct StoredCopy *copy = store->copies;
    while (copy && (copy->host != array.host || copy->bytes != array_bytes(array)))
        copy = copy->next;
    return copy || !store->lender ? copy : find(store->lender, array);
}

static const void *remember(Store *store, Array array, const void *placed) {
    struct StoredCopy *copy = TAKE(&store->arena, struct StoredCopy, 1);
    if (!copy || !placed)
        return NULL;
    *copy = (struct StoredCopy){array.host, placed, array_bytes(array), store->copies};
    store->copies = copy;
    return placed;
}

static const void *store_array(Store *store, Array array, const Pager *pager) {
    const int64_t legs_at_once = 32;
    Device *device = store->device;
    if (device->is_host || !array.host)
        return array.host;
    const struct StoredCopy *found = find(store, array);
    if (found)
        return found->placed;
    char *placed = device->allocate(device, array_bytes(array));
    int64_t most = pager ? legs_at_once * pager->leg_rows : array.rows;
    for (int64_t row = 0; placed && row < array.rows; row += most) {
        size_t skipped = row * array.row_bytes;
        device->upload(device, placed + skipped, (const char *)array.host + skipped,
                       smaller(most, array.rows - row) * array.row_bytes);
        pager_leave(pager, array.host, row, row + most);
    }
    store->bytes += (double)array_bytes(array);
    return remember(store, array, placed);
}

const void *store_values(Store *store, const void *host, size_t bytes) {
    return store_array(store, (Array){host, 1, bytes}, NULL);
}

static void list_arrays(const Rows *rows, const Network *network, Array arrays[ARRAYS]) {
    int64_t stored = rows->index ? rows->stored : rows->count;
    arrays[INPUTS] = (Array){rows->inputs, stored, sizeof(double) * network->inputs};
    arrays[TARGETS] = (Array){rows->targets, stored, sizeof(double) * network->outputs};
    arrays[WEIGHTS] = (Array){rows->weights, rows->count, sizeof(double)};
    arrays[INDEX] = (Array){rows->index, rows->count, sizeof(int64_t)};
    arrays[RAW] = (Array){rows->raw, network->inputs + network->outputs, sizeof(RawColumn)};
}

void store_rows(Store *store, Rows *rows, const Network *network) {
    Array arrays[ARRAYS];
    list_arrays(rows, network, arrays);
    for (int i = 0; i < ARRAYS; i++)
        arrays[i].host = store_array(store, arrays[i], rows->pager);
    rows->inputs = arrays[INPUTS].host;
    rows->targets = arrays[TARGETS].host;
    rows->weights = arrays[WEIGHTS].host;
    rows->index = arrays[INDEX].host;
    rows->raw = arrays[RAW].host;
    rows->pager = store->device->is_host ? rows->pager : NULL;
}

static bool lock(Store *store, Array array) {
    if (!array.host || array.rows == 0)
        return true;
    const struct StoredCopy *found = find(store, array);
    if (found)
        return found->placed == array.host;
    return store->device->lock(store->device, array.host, array_bytes(array)) &&
           remember(store, array, array.host);
}

void store_streamed(Store *store, Rows *rows, const Network *network) {
    Array arrays[ARRAYS];
    list_arrays(rows, network, arrays);
    rows->raw = store_array(store, arrays[RAW], NULL);
    rows->distant = rows->pager != NULL;
    for (int i = 0; i < RAW && !rows->distant; i++)
        rows->distant = !lock(store, arrays[i]);
}

double store_rows_bytes(const Store *store, const Rows *rows, const Network *network) {
    Array arrays[ARRAYS];
    list_arrays(rows, network, arrays);
    double bytes = 0;
    for (int i = 0; i < ARRAYS; i++)
        bytes += arrays[i].host && !find(store, arrays[i]) ? (double)array_bytes(arrays[i]) : 0;
    return bytes;
}
