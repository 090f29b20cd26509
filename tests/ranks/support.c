#include "tests/ranks/support.h"

#include <stdlib.h>
#include <string.h>

#include "core/clock.h"

/* Turns a host address into one that cannot be dereferenced, and back. */
static void *flip(const MockGpu *gpu, const void *pointer) {
    uintptr_t address = (uintptr_t)pointer ^ (uintptr_t)gpu->opaque << 54;
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static void *allocate(Device *device, size_t bytes) {
    MockGpu *gpu = (MockGpu *)device;
    return flip(gpu, TAKE(&gpu->memory, char, (int64_t)bytes));
}

static void copy(MockGpu *gpu, void *to, const void *from, size_t bytes) {
    if (bytes > gpu->largest_copy)
        gpu->largest_copy = bytes;
    if (!gpu->broken)
        memcpy(to, from, bytes);
}

static void upload(Device *device, void *to, const void *host, size_t bytes) {
    copy((MockGpu *)device, flip((MockGpu *)device, to), host, bytes);
}

static void download(Device *device, void *host, const void *from, size_t bytes) {
    copy((MockGpu *)device, host, flip((MockGpu *)device, from), bytes);
}

static marq_status poll(Device *device, bool *idle, Error *error) {
    const MockGpu *gpu = (MockGpu *)device;
    *idle = clock_seconds() >= gpu->busy_until;
    return gpu->broken ? FAILURE(error, "the GPU fell off the bus") : MARQ_OK;
}

int open_fixture(void **state) {
    Fixture *fixture = *state = calloc(1, sizeof *fixture);
    if (!fixture || comm_open(&fixture->comm, false, &fixture->error) != MARQ_OK)
        return -1;
    fixture->comm->piece_bytes = SMALL_PIECE;
    fixture->rank = comm_rank(fixture->comm);
    fixture->size = comm_size(fixture->comm);
    Device *device = &fixture->gpu.device;
    *device = (Device){.allocate = allocate, .upload = upload, .download = download, .poll = poll};
    device->uuid[sizeof device->uuid - 1] = (char)(1 + fixture->rank);
    static bool stream;
    device->stream = &stream;
    return 0;
}

int close_fixture(void **state) {
    Fixture *fixture = *state;
    comm_close(fixture->comm);
    arena_free(&fixture->gpu.memory);
    free(fixture);
    return 0;
}

marq_status attach(Fixture *fixture, marq_reduce reduce) {
    return comm_attach(fixture->comm, &fixture->gpu.device, reduce, &fixture->error);
}

static void check_sum_of_floats(Fixture *fixture) {
    enum { COUNT = 37 };
    Device *device = &fixture->gpu.device;
    float values[COUNT + 1], *on_device = device->allocate(device, sizeof values);
    for (int i = 0; i <= COUNT; i++)
        values[i] = (float)(2 * fixture->rank + i);
    device->upload(device, on_device, values, sizeof values);
    comm_stream_sum(fixture->comm, on_device, COUNT, true, device->stream);
    device->download(device, values, on_device, sizeof values);
    for (int i = 0; i < COUNT; i++)
        assert_true(values[i] == (float)(fixture->size * (fixture->size - 1 + i)));
    assert_true(values[COUNT] == (float)(2 * fixture->rank + COUNT));
    assert_true(comm_queues(fixture->comm) == !strcmp(comm_transport(fixture->comm), "nccl"));
}

void check_device_collectives(Fixture *fixture) {
    check_sum_of_floats(fixture);
    enum { COUNT = 23 };
    Device *device = &fixture->gpu.device;
    double values[2 * COUNT], *on_device = device->allocate(device, sizeof values);
    for (int i = 0; i < 2 * COUNT; i++)
        values[i] = 100 * fixture->rank + i;
    device->upload(device, on_device, values, sizeof values);

    fixture->gpu.largest_copy = 0;
    comm_device_sum(fixture->comm, on_device, COUNT);
    comm_device_broadcast(fixture->comm, on_device + COUNT, (COUNT - 1) * sizeof *values);
    assert_int_equal(comm_wait(fixture->comm, &fixture->error), MARQ_OK);
    assert_true(fixture->gpu.largest_copy <= SMALL_PIECE);

    device->download(device, values, on_device, sizeof values);
    int size = fixture->size;
    for (int i = 0; i < COUNT; i++)
        assert_true(values[i] == 50 * size * (size - 1) + size * i);
    for (int i = COUNT; i < 2 * COUNT - 1; i++)
        assert_true(values[i] == i);
    assert_true(values[2 * COUNT - 1] == 100 * fixture->rank + 2 * COUNT - 1);
}

void assert_message_has(const Error *error, const char *text) {
    if (!strstr(error->message, text))
        fail_msg("'%s' is not in '%s'", text, error->message);
}
