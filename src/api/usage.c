#include "api/usage.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/recall.h"
#include "api/settings.h"
#include "api/text.h"
#include "mpi/ledger.h"

static const char *const ACTIVITY_NAMES[] = {"other", "input", "compute", "solving",
                                             "communication"};

static const char *const HOLDINGS[2][2] = {{"resident", "streamed"},
                                           {"paged", "paged and streamed"}};

enum { HOST_SIZE = 256, UUID_BYTES = sizeof((Device *)NULL)->uuid };

/* One rank's part in the job. */
typedef struct {
    char host[HOST_SIZE], device[sizeof((Device *)NULL)->name];
    unsigned char uuid[UUID_BYTES];
    bool on_gpu, paged, streamed;
    int threads;
    int64_t rows;
    double row_bytes, working_bytes;
} Part;

void usage_begin(marq_context *context) {
    json_decref(context->layout);
    context->layout = NULL;
    context->announced = false;
    ledger_restart(context->comm, ACTIVITY_INPUT);
    ledger_watch(context->comm, true);
}

void usage_end(marq_context *context) {
    ledger_watch(context->comm, false);
}

static void count_rows(const Training *training, Part *part) {
    const Network *network = &training->model->network;
    for (const RowSet *set = training->sets; set < training->sets + SET_COUNT; set++) {
        int width = network->inputs + (set->targets ? network->outputs : 0) + !!set->weights;
        part->rows += set->count;
        part->paged |= set->pager != NULL;
        part->row_bytes += (double)set->count * width * sizeof(double);
    }
}

static void describe_part(const Training *training, const Device *device, Part *part) {
    if (gethostname(part->host, sizeof part->host - 1) != 0)
        *part->host = '\0';
    memcpy(part->device, device->name, sizeof part->device);
    memcpy(part->uuid, device->uuid, sizeof part->uuid);
    part->on_gpu = !device->is_host;
    part->threads = settings_threads(training->context, &training->settings);
    count_rows(training, part);
}

/* As nvidia-smi -L shows it. */
static json_t *uuid_json(const unsigned char *u) {
    return json_sprintf("GPU-%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-%02x%02x%02x%02x%02x%02x",
                        u[0], u[1], u[2], u[3], u[4], u[5], u[6], u[7], u[8], u[9], u[10], u[11],
                        u[12], u[13], u[14], u[15]);
}

static json_t *part_json(const Part *part) {
    json_t *object = json_object();
    put_text(object, "host", part->host);
    put_text(object, "device_name", part->device);
    json_object_set_new(object, "gpu", part->on_gpu ? uuid_json(part->uuid) : json_null());
    put_count(object, "threads", part->threads);
    put_count(object, "rows", part->rows);
    put_text(object, "held", HOLDINGS[part->paged][part->streamed]);
    put_number(object, "row_bytes", part->row_bytes);
    put_number(object, "planned_bytes", part->working_bytes);
    return object;
}

static int64_t count_distinct(const json_t *ranks, const char *key) {
    json_t *seen = json_object();
    for (size_t r = 0; r < json_array_size(ranks); r++) {
        const char *text = recall_text(json_array_get(ranks, r), key);
        if (text)
            json_object_set_new(seen, text, json_null());
    }
    size_t count = json_object_size(seen);
    json_decref(seen);
    return (int64_t)count;
}

static void show_layout(marq_context *context, const Part *parts, const char *transport) {
    json_t *ranks = json_array(), *layout = context->layout = json_object();
    for (int r = 0; r < marq_ranks(context); r++)
        json_array_append_new(ranks, part_json(&parts[r]));
    put_count(layout, "hosts", count_distinct(ranks, "host"));
    put_count(layout, "gpus", count_distinct(ranks, "gpu"));
    put_text(layout, "transport", transport);
    json_object_set_new(layout, "ranks", ranks);
    char *text = context->show_layout ? json_dumps(layout, 0) : NULL;
    if (text)
        context->show_layout(context->layout_user, text);
    free(text);
}

/* Collective. The caller frees `*all`, after a failure too. */
static marq_status gather(marq_context *context, const void *mine, size_t bytes, void **all) {
    *all = calloc((size_t)marq_ranks(context), bytes);
    AGREE(context, *all ? MARQ_OK : FAILURE(&context->error, "out of memory"));
    comm_gather(context->comm, mine, bytes, *all);
    return MARQ_OK;
}

marq_status usage_announce(const Training *training, const Device *device, double working_bytes,
                           bool streamed) {
    marq_context *context = training->context;
    ledger_watch(context->comm, true);
    if (context->announced)
        return MARQ_OK;
    context->announced = true;
    Part mine = {.streamed = streamed, .working_bytes = working_bytes};
    describe_part(training, device, &mine);
    void *parts = NULL;
    marq_status status = gather(context, &mine, sizeof mine, &parts);
    if (status == MARQ_OK && marq_rank(context) == 0)
        show_layout(context, parts, training->transport);
    free(parts);
    return status;
}

static json_t *time_json(const Spending *all, int ranks) {
    json_t *object = json_object(), *lumped = json_array();
    for (int a = 0; a < ACTIVITY_COUNT; a++) {
        double sum = 0;
        bool any_lumped = false;
        for (int r = 0; r < ranks; r++) {
            sum += all[r].seconds[a];
            any_lumped |= all[r].lumped[a];
        }
        put_number(object, ACTIVITY_NAMES[a], sum / ranks);
        if (any_lumped)
            json_array_append_new(lumped, json_string(ACTIVITY_NAMES[a]));
    }
    json_object_set_new(object, "in_compute", lumped);
    put_number(object, "sampled", all->sampled_seconds);
    return object;
}

static marq_status publish(marq_context *context, const Spending *all) {
    json_t *result = json_loads(marq_json(context), 0, NULL);
    const json_t *ranks = json_object_get(context->layout, "ranks");
    for (size_t r = 0; r < json_array_size(ranks); r++)
        put_number(json_array_get(ranks, r), "compute", all[r].seconds[ACTIVITY_COMPUTE]);
    json_object_set_new(result, "time", time_json(all, marq_ranks(context)));
    json_object_set(result, "layout", context->layout);
    return context_publish(context, result);
}

marq_status usage_publish(marq_context *context) {
    ledger_turn(context->comm, ACTIVITY_OTHER);
    Spending mine = ledger_read(context->comm);
    void *all = NULL;
    marq_status status = gather(context, &mine, sizeof mine, &all);
    if (status == MARQ_OK)
        status = context_agree(context, marq_rank(context) == 0 ? publish(context, all) : MARQ_OK);
    free(all);
    return status;
}
